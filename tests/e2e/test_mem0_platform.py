"""`MemoryClient` against a mock of the hosted platform, where extraction is out of sight and adds finish later."""

import hashlib
from types import SimpleNamespace

import pytest
from mem0 import MemoryClient

from tests.support.agents import KEYS, MEM0_KEY, Agent, answer, openai_client
from tests.support.fake_mem0 import FakeMem0Platform
from tests.support.fake_openai import FakeOpenAI
from tests.support.recording import Recording
from tests.support.retained import assert_survives_retention

LOSSY = "I love Thai food, but I am allergic to peanuts."
ALLERGY = "Which food am I allergic to?"


class Hosted(Agent):
    def poll(self, queued):
        """The client has no method for this, so applications use its HTTP session."""
        return self.memory.client.get(f"/v1/event/{queued['event_id']}/").raise_for_status().json()


def polls_until_done(agent, platform, user):
    queued = agent.tell(user, "I live in Lisbon.")
    assert agent.poll(queued)["status"] == "PENDING"
    platform.work()
    assert agent.poll(queued)["status"] == "SUCCEEDED"
    return agent.ask(user, "Where do I live?")


def never_polls(agent, platform, user):
    agent.tell(user, "I live in Oslo.")
    platform.work()
    return agent.ask(user, "Where do I live?")


def event_lacks_the_fact(agent, platform, user):
    queued = agent.tell(user, LOSSY)
    platform.work()
    agent.poll(queued)
    return agent.ask(user, ALLERGY)


def listing_lacks_the_fact(agent, platform, user):
    agent.tell(user, LOSSY)
    platform.work()
    agent.memory.get_all(filters={"user_id": user})
    return agent.ask(user, ALLERGY)


def outcome_is_never_seen(agent, platform, user):
    agent.tell(user, LOSSY)
    platform.work()
    return agent.ask(user, ALLERGY, top_k=1)


def asks_before_it_is_indexed(agent, platform, user):
    agent.tell(user, "I love Thai food.")
    platform.work()
    queued = agent.tell(user, "I am allergic to peanuts.")
    too_early = agent.ask(user, ALLERGY)
    platform.work()
    agent.poll(queued)
    return too_early


def event_fails(agent, platform, user):
    agent.tell(user, "I love Thai food.")
    platform.work()
    queued = agent.tell(user, "I am allergic to peanuts.")
    platform.work("FAILED")
    agent.poll(queued)
    return agent.ask(user, ALLERGY)


def edits_and_deletes(agent, platform, user):
    texts = ("Lives in Rome", "Is allergic to peanuts", "Loves Thai food")
    city, allergy, _ = (agent.memory.add(text, user_id=user, infer=False)["results"][0]["id"] for text in texts)
    agent.memory.update(city, text="Lives in Milan")
    agent.memory.delete(allergy)
    return agent.ask(user, ALLERGY)


VERDICTS = {
    event_lacks_the_fact: ("extraction", "write"),
    listing_lacks_the_fact: ("extraction", "write"),
    outcome_is_never_seen: ("undetermined", None),
    asks_before_it_is_indexed: ("retrieval", "retrieve"),
    event_fails: ("storage", "write"),
    edits_and_deletes: ("deletion", "delete"),
}


def held_by(platform, user):
    return {memory["id"]: memory["memory"] for memory in platform.memories.values() if memory["user_id"] == user}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Each plot has a user of its own name."""
    recording = Recording(tmp_path_factory.mktemp("platform"))
    with (
        FakeOpenAI() as model,
        FakeMem0Platform(MEM0_KEY) as platform,
        recording.proxy(llm=model.url, mem0=platform.url) as proxy,
    ):
        agent = Hosted(MemoryClient(api_key=MEM0_KEY, host=proxy.url("mem0")), openai_client(proxy.url("llm")))
        answers = {plot: plot(agent, platform, plot.__name__) for plot in (polls_until_done, never_polls, *VERDICTS)}
    return SimpleNamespace(recording=recording, platform=platform, answers=answers)


@pytest.mark.parametrize("plot", [polls_until_done, never_polls], ids=lambda plot: plot.__name__)
def test_an_answer_traces_back_to_the_add_that_returned_no_id(day, plot):
    add = day.recording.ops("--user", plot.__name__, "--kind", "write")[0]
    trace = day.recording.trace(day.answers[plot])["operations"]
    assert add["id"] in {op["id"] for op in trace}
    assert {op["user"] for op in trace} == {plot.__name__}


def test_the_link_to_an_add_is_exact_only_when_its_event_was_seen(day):
    def is_inferred(plot):
        return any(e["evidence"] in ("similar", "timing") for e in day.recording.trace(day.answers[plot])["edges"])

    assert not is_inferred(polls_until_done)
    assert is_inferred(never_polls)


@pytest.mark.parametrize("plot", VERDICTS, ids=lambda plot: plot.__name__)
def test_a_verdict_goes_as_far_as_the_evidence(day, plot):
    verdict = day.recording.explain(day.answers[plot], "peanuts")
    assert (verdict["stage"], verdict["cause"] and verdict["cause"]["kind"]) == VERDICTS[plot], verdict["summary"]
    assert verdict["cause"]["user"] == plot.__name__ if verdict["cause"] else verdict["blind_spots"]


def test_retention_keeps_the_beliefs_and_each_flagged_answers_verdict(day):
    assert_survives_retention(day.recording.db, {day.answers[plot]: "peanuts" for plot in VERDICTS})


def test_beliefs_equal_the_platforms_contents(day):
    users = [plot.__name__ for plot in day.answers]
    assert {user: day.recording.beliefs(user) for user in users} == {u: held_by(day.platform, u) for u in users}


def test_neither_the_key_nor_the_clients_digest_of_it_is_stored(day):
    day.recording.assert_holds_none_of([*KEYS, hashlib.md5(MEM0_KEY.encode()).hexdigest()])


def test_rebuild_changes_nothing(day):
    day.recording.assert_rebuild_changes_nothing()


def test_the_older_client_on_the_v1_and_v2_routes(recording, model, mem0_1):
    with FakeMem0Platform(MEM0_KEY) as platform, recording.proxy(llm=model.url, mem0=platform.url) as proxy:
        mem0_1("MemoryClient", api_key=MEM0_KEY, host=proxy.url("mem0"))
        mem0_1("add", "I live in Lisbon.", user_id="ana")
        platform.work()
        [allergy] = mem0_1("add", "I am allergic to peanuts.", user_id="ana", async_mode=False)["results"]
        mem0_1("delete", allergy["id"])
        hits = mem0_1("search", ALLERGY, filters={"AND": [{"user_id": "ana"}]})["results"]
        wrong = answer(openai_client(proxy.url("llm")), ALLERGY, [hit["memory"] for hit in hits])

    [delete] = recording.ops("--kind", "delete")
    verdict = recording.explain(wrong.id, "peanuts")
    assert (verdict["stage"], verdict["cause"]["id"]) == ("deletion", delete["id"])
    assert recording.beliefs("ana") == held_by(platform, "ana")
