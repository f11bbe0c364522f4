"""Real mem0ai 1.x, whose add is two model calls: one lists facts, and one decides what to do with them."""

from types import SimpleNamespace

import pytest

from tests.support.agents import answer, mem0_config, on_chroma, openai_client
from tests.support.fake_openai import FakeOpenAI
from tests.support.recording import Recording
from tests.support.retained import assert_survives_retention


def decide_badly(existing, facts):
    """Overwrites a city, deletes a hobby, waves an allergy away and adds a pet."""
    city, cello, food = "User lives in Lisbon", "User plays the cello", "User loves Thai food"
    return [
        {"id": existing[city], "text": "User works in Porto", "event": "UPDATE", "old_memory": city},
        {"id": existing[cello], "text": cello, "event": "DELETE"},
        {"id": existing[food], "text": food, "event": "NONE"},
        {"id": "3", "text": "User has a cat named Pixel", "event": "ADD"},
    ]


@pytest.fixture(scope="module")
def day(tmp_path_factory, chroma, mem0_1):
    recording = Recording(tmp_path_factory.mktemp("two-calls"))
    with FakeOpenAI() as model, recording.proxy(llm=model.url, store=chroma) as proxy:

        def ask(question):
            hits = mem0_1("search", question, user_id="ana", limit=3)["results"]
            return answer(openai_client(proxy.url("llm")), question, [hit["memory"] for hit in hits]).id

        mem0_1("Memory", mem0_config(proxy.url("llm"), on_chroma(proxy.url("store"))))
        mem0_1("add", "I live in Lisbon. I play the cello. I love Thai food.", user_id="ana")
        model.decider = decide_badly
        said = "I work in Porto. I sold my guitar. I am allergic to peanuts. I have a cat named Pixel."
        events = [result["event"] for result in mem0_1("add", said, user_id="ana")["results"]]
        assert events == ["UPDATE", "DELETE", "ADD"]
        answers = {
            "Lisbon": ask("Where do I live?"),
            "cello": ask("Which instrument do I play?"),
            "peanuts": ask("Which food am I allergic to?"),
            "Pixel": ask("What is my cat named?"),
        }
        held = {memory["id"]: memory["memory"] for memory in mem0_1("get_all", user_id="ana")["results"]}
    *_, facts_call, decision_call = recording.ops("--kind", "extract")
    return SimpleNamespace(recording=recording, answers=answers, held=held, facts=facts_call, decision=decision_call)


def test_retention_keeps_the_beliefs_and_each_flagged_answers_verdict(day):
    assert_survives_retention(day.recording.db, {answer: expected for expected, answer in day.answers.items()})


def test_both_calls_of_each_add_are_extractions_of_their_user(day):
    assert [op["user"] for op in day.recording.ops("--kind", "extract")] == ["ana"] * 4


def test_each_action_has_its_fate_and_the_operation_that_carried_it_out(day):
    decisions = {d["candidate"].get("action", "add"): d for d in day.recording.show(day.decision["id"])["decisions"]}
    assert decisions.keys() == {"add", "update", "delete", "none"}
    assert (decisions["add"]["fate"], decisions["update"]["fate"]) == ("stored", "superseding")
    assert decisions["none"]["fate"] in ("duplicate", "rejected")
    for action, kind in {"add": "write", "update": "update", "delete": "delete"}.items():
        assert day.recording.show(decisions[action]["operation"])["kind"] == kind


def test_an_answer_traces_back_through_both_calls(day):
    trace = day.recording.trace(day.answers["Pixel"])["operations"]
    assert {day.facts["id"], day.decision["id"]} <= {op["id"] for op in trace}


@pytest.mark.parametrize(("fact", "stage", "kind"), [("Lisbon", "update", "update"), ("cello", "deletion", "delete")])
def test_a_harmful_action_is_blamed_and_leads_back_to_its_decision(day, fact, stage, kind):
    verdict = day.recording.explain(day.answers[fact], fact)
    assert (verdict["stage"], verdict["cause"]["kind"]) == (stage, kind)
    assert day.decision["id"] in {op["id"] for op in day.recording.trace(verdict["cause"]["id"])["operations"]}


def test_a_fact_that_the_second_call_passed_over_is_blamed_on_that_call(day):
    verdict = day.recording.explain(day.answers["peanuts"], "peanuts")
    assert verdict["stage"] in ("extraction", "storage")
    assert verdict["cause"]["id"] == day.decision["id"]


def test_beliefs_equal_get_all(day):
    last_answer = day.answers["Pixel"]
    assert day.recording.beliefs("ana", "--at", last_answer) == day.held


def test_rebuild_changes_nothing(day):
    day.recording.assert_rebuild_changes_nothing()
