"""Real mem0ai under `memtap run`, with a scripted stand-in for the model."""

import os
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from memtap.demo import stand_in

from tests.e2e import test_planted_faults as faults
from tests.e2e.test_planted_faults import EXPECTED, FACT, QUESTION, Visit
from tests.run.support import RemoteError, agent_script, notices, on, remote_mem0, run
from tests.support.agents import KEYS, MEM0_KEY, Agent, answer, on_qdrant
from tests.support.fake_mem0 import FakeMem0Platform
from tests.support.fake_openai import WIDTH, FakeOpenAI
from tests.support.fake_qdrant import FakeQdrant
from tests.support.old_mem0 import OLD_MEM0
from tests.support.recording import Recording, moment
from tests.support.retained import assert_survives_retention

OPENAI_WIDTH = 1536


def chat(folder, *flags):
    def embedder(text):
        return [*stand_in.embed(text), *[0.0] * (OPENAI_WIDTH - WIDTH)]

    with FakeOpenAI(answerer=faults.answerer, embedder=embedder) as model:
        done = run(folder, agent_script("chat"), *flags, env=on(model), input=f"{FACT}\n{QUESTION}\n")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "You are allergic to peanuts."), done.stderr
    return Recording(folder), done.stderr


def test_the_quick_start_has_its_whole_lineage(tmp_path):
    recording, summary = chat(tmp_path)

    reply = recording.ops("--kind", "generate")[-1]
    lineage = recording.trace(reply["id"])
    assert {o["kind"] for o in lineage["operations"]} == {"generate", "retrieve", "write", "extract", "embed"}
    assert {edge["confidence"] for edge in lineage["edges"]} == {1}
    assert {operation["user"] for operation in recording.ops()} == {"alice"}
    assert list(recording.beliefs("alice").values()) == ["User is allergic to peanuts"]
    # Each turn searches once for its answer and once inside its add.
    assert (len(recording.ops("--kind", "write")), len(recording.ops("--kind", "retrieve"))) == (1, 4)
    assert recording.explain(reply["id"], EXPECTED)["stage"] == "none"
    assert recording.report("status")["unrecognised"] == 0
    patched = {body["library"]: body["error"] for target, body in notices(tmp_path) if target == "/patched"}
    assert patched == {"mem0ai": None, "qdrant-client": None}
    assert "The hook watched mem0ai 2." in summary
    recording.assert_rebuild_changes_nothing()
    recording.assert_holds_none_of(KEYS)


def test_without_the_hook_the_summary_says_that_the_store_was_not_seen(tmp_path):
    recording, summary = chat(tmp_path, "--no-hook")
    assert {operation["kind"] for operation in recording.ops()} == {"generate", "extract", "embed"}
    assert "No store's calls were seen. An embedded store is seen only without --no-hook." in summary


def store_refuses_the_vector(visit):
    def too_short_for_facts(text):
        return stand_in.embed(text)[: 8 if text.startswith("User") else None]

    with visit.fault(embedder=too_short_for_facts), pytest.raises(RemoteError, match="VectorStoreError"):
        visit.tell(FACT)
    visit.ask()


def library_drops_it_by_threshold(visit):
    visit.tell(FACT)
    with visit.fault():
        found = visit.agent.memory.search(QUESTION, filters={"user_id": visit.user}, threshold=0.99)["results"]
        visit.answer = answer(visit.agent.llm, QUESTION, [hit["memory"] for hit in found]).id


def agent_drops_every_hit(visit):
    visit.tell(FACT)
    with visit.fault():
        visit.agent.recall(visit.user, QUESTION)
        visit.answer = answer(visit.agent.llm, QUESTION, []).id


def agent_keeps_only_the_first_hit(visit):
    visit.tell(FACT)
    visit.tell("My cat is allergic to dry food.")
    with visit.fault():
        visit.answer = answer(visit.agent.llm, QUESTION, visit.agent.recall(visit.user, QUESTION)[:1]).id


PLOTS = {
    **{
        plot: blame
        for plot, blame in faults.PLOTS.items()
        if plot not in (faults.store_refuses_the_vector, faults.embedding_is_rate_limited)
    },
    store_refuses_the_vector: ("storage", "write"),
    # The store returns the fact in all three. Only the library's return value tells them apart.
    library_drops_it_by_threshold: ("retrieval", "retrieve"),
    agent_drops_every_hit: ("context", "generate"),
    agent_keeps_only_the_first_hit: ("context", "generate"),
}


def embedded(provider):
    width = {} if provider == "chroma" else {"embedding_model_dims": WIDTH}
    return {"vector_store": {"provider": provider, "config": {"path": "./store", **width}}}


def play(folder, kind, config, *flags):
    with FakeOpenAI(answerer=faults.answerer) as model, remote_mem0(folder, model, *flags) as memory:
        getattr(memory, kind)(config)
        agent = Agent(memory, memory.llm)
        visits = {plot: Visit(f"user-{number}", agent, model) for number, plot in enumerate(PLOTS)}
        for plot, visit in visits.items():
            visit.tell("I love Thai food.")
            plot(visit)
            assert (EXPECTED.encode() in model.calls[-1][1].body) == (PLOTS[plot][0] == "none"), plot
        played = moment()
        held = {visit.user: agent.memories(visit.user) for visit in visits.values()}
    return SimpleNamespace(recording=Recording(folder), visits=visits, held=held, played=played)


@pytest.fixture(scope="module", params=["Memory-qdrant", "Memory-chroma", "AsyncMemory-faiss"])
def day(request, tmp_path_factory):
    kind, provider = request.param.split("-")
    return play(tmp_path_factory.mktemp("run"), kind, embedded(provider))


@pytest.mark.parametrize("plot", PLOTS, ids=lambda plot: plot.__name__)
def test_the_verdict_names_the_planted_fault(day, plot):
    visit = day.visits[plot]
    verdict = day.recording.explain(visit.answer, EXPECTED)
    cause = verdict["cause"]

    assert (verdict["stage"], cause and cause["kind"]) == PLOTS[plot], verdict["summary"]
    if cause:
        began, ended = visit.fault_between
        assert began <= cause["started_at"] <= ended


def test_beliefs_are_what_mem0_holds_and_each_was_written_once(day):
    assert {user: day.recording.beliefs(user, "--at", day.played) for user in day.held} == day.held
    user = day.visits[faults.update_drops_the_detail].user
    kinds = Counter(operation["kind"] for operation in day.recording.ops("--user", user))
    assert (kinds["write"], kinds["update"], kinds["retrieve"]) == (2, 1, 3)


def test_retention_keeps_the_beliefs_and_each_flagged_answers_verdict(day):
    assert_survives_retention(day.recording.db, {visit.answer: EXPECTED for visit in day.visits.values()})


def test_without_the_hook_no_hidden_step_is_blamed(tmp_path):
    day = play(tmp_path, "Memory", embedded("qdrant"), "--no-hook")
    stages = {plot: day.recording.explain(visit.answer, EXPECTED)["stage"] for plot, visit in day.visits.items()}

    assert {
        plot.__name__: stage for plot, stage in stages.items() if stage not in (PLOTS[plot][0], "undetermined")
    } == {}
    hidden = [plot for plot, (stage, _) in PLOTS.items() if stage in ("storage", "update", "deletion", "retrieval")]
    assert {stages[plot] for plot in hidden} == {"undetermined"}


def tell_and_ask(memory, user):
    agent = Agent(memory, memory.llm)
    agent.tell(user, FACT)
    return agent.ask(user, QUESTION)


def store_calls(recording, user):
    found = recording.ops("--user", user)
    return [(o["kind"], o["backend"]) for o in found if o["kind"] in ("write", "retrieve")]


def test_a_store_on_a_server_is_seen_once_with_or_without_a_route(tmp_path):
    recording = Recording(tmp_path)
    with (
        FakeOpenAI(answerer=faults.answerer) as model,
        FakeQdrant() as server,
        remote_mem0(tmp_path, model, f"--route=store={server.url}") as memory,
    ):
        relay = memory.getenv("OPENAI_BASE_URL").removesuffix("/openai")
        for user, url in (("direct", server.url), ("routed", f"{relay}/store")):
            memory.Memory({"vector_store": on_qdrant(url)})
            tell_and_ask(memory, user)

    for user, backend in (("direct", "mem0_library"), ("routed", "qdrant")):
        assert store_calls(recording, user) == [("retrieve", backend), ("write", backend), ("retrieve", backend)]
        search = recording.show(recording.ops("--user", user, "--kind", "retrieve")[-1]["id"])
        assert search["detail"]["delivery"]["ids"] == list(recording.beliefs(user))
    recording.assert_holds_none_of(KEYS)


def test_the_library_s_own_calls_stand_in_for_an_extractor_and_an_embedder_out_of_sight(tmp_path):
    recording = Recording(tmp_path)
    with FakeOpenAI(answerer=faults.answerer) as model, remote_mem0(tmp_path, model) as memory:
        direct = {"provider": "openai", "config": {"openai_base_url": f"{model.url}/v1"}}
        memory.Memory(embedded("qdrant") | {"llm": direct, "embedder": direct})
        kept = tell_and_ask(memory, "kept")
        model.extractor = lambda turns: ["User has an allergy"]
        blurred = tell_and_ask(memory, "blurred")
        model.extractor = lambda turns: []
        dropped = tell_and_ask(memory, "dropped")

    assert [recording.explain(id, EXPECTED)["stage"] for id in (kept, blurred, dropped)] == [
        "none",
        *["extraction"] * 2,
    ]
    assert len(recording.ops("--kind", "write")) == 3
    recording.assert_rebuild_changes_nothing()


NEEDS_MITMPROXY = pytest.mark.skipif(sys.version_info < (3, 12), reason="--intercept needs Python 3.12")


@pytest.mark.parametrize("flags", [[], pytest.param(["--intercept"], marks=NEEDS_MITMPROXY)], ids=["hook", "intercept"])
def test_the_hosted_clients_are_seen_once_and_their_key_is_not_kept(tmp_path, flags):
    recording, answers = Recording(tmp_path), {}
    with (
        FakeOpenAI(answerer=faults.answerer) as model,
        FakeMem0Platform(MEM0_KEY) as platform,
        remote_mem0(tmp_path, model, f"--route=mem0={platform.url}", *flags) as memory,
    ):
        relay = memory.getenv("OPENAI_BASE_URL").removesuffix("/openai")
        clients = {"sync": platform.url, "async": platform.url, "routed": f"{relay}/mem0"}
        for user, host in clients.items():
            (memory.AsyncMemoryClient if user == "async" else memory.MemoryClient)(api_key=MEM0_KEY, host=host)
            agent = Agent(memory, memory.llm)
            agent.tell(user, f"{FACT} My key is {MEM0_KEY}.")
            platform.work()
            answers[user] = agent.ask(user, QUESTION)

    for user, id in answers.items():
        assert store_calls(recording, user) == [("write", "mem0"), ("retrieve", "mem0")]
        routes = {recording.show(write["id"])["route"] for write in recording.ops("--user", user, "--kind", "write")}
        assert routes == {"mem0" if flags or user == "routed" else "hook"}
        assert "write" in {operation["kind"] for operation in recording.trace(id)["operations"]}
    recording.assert_holds_none_of(KEYS)


@pytest.mark.skipif(not OLD_MEM0.is_dir(), reason="mem0ai 1.x is not installed; scripts/test installs it")
def test_mem0_1_is_seen_too(tmp_path):
    recording = Recording(tmp_path)
    with (
        FakeOpenAI(answerer=faults.answerer) as model,
        remote_mem0(tmp_path, model, env={"PYTHONPATH": os.fspath(OLD_MEM0)}) as memory,
    ):
        memory.Memory(embedded("faiss"))
        memory.add(FACT, user_id="alice")
        assert memory.search(QUESTION, user_id="alice")["results"]
        reply = answer(memory.llm, QUESTION, []).id

    assert list(recording.beliefs("alice").values()) == ["User is allergic to peanuts"]
    assert len(recording.ops("--kind", "write")) == 1
    assert recording.explain(reply, EXPECTED)["stage"] == "context"
