"""A verdict on what retention has left is the same, or says that it cannot tell."""

import pytest
from memtap.model import Omission
from msgspec.structs import replace

from scripts.scale import agent as agent_module
from tests.retention.support import HOUR, MINUTE, UNSURE, tell

PRODUCTION = {"max_age": 30 * MINUTE, "keep": ("flagged", "findings")}
QUESTION = "What is my new dog called?"
SAID, MEMORY = "My new dog is called Biscuit.", "User's new dog is called Biscuit"


def dropped(agent):
    tell(agent, SAID)
    return {}


def never_added(agent):
    agent.answer(SAID, "Noted.")
    return {}


def deleted(agent):
    agent.delete(tell(agent, SAID, MEMORY)[1][0])
    return {}


def rewritten(agent):
    agent.update(tell(agent, SAID, MEMORY)[1][0], "User has a new dog")
    return {}


def not_returned(agent):
    return {"without": tell(agent, SAID, MEMORY)[1][0]}


def ignored(agent):
    return {"first": tell(agent, SAID, MEMORY)[1][0]}


def never_said(agent):
    return {}


STORIES = {
    dropped: "extraction",
    never_added: "not_saved",
    deleted: "deletion",
    rewritten: "update",
    not_returned: "retrieval",
    ignored: "response",
    never_said: "not_seen",
}


@pytest.fixture(autouse=True)
def _one_hit(monkeypatch):
    """A search with room to spare would show that a memory it left out is gone."""
    monkeypatch.setattr(agent_module, "_SEARCH_HITS", 1)


def begin(world, story):
    ada = world.user("ada")
    tell(ada, "I live in Trondheim.", "User lives in Trondheim")
    return ada, story(ada)


@pytest.mark.parametrize("story", STORIES)
def test_a_bare_flag_keeps_the_verdict_on_a_fact_from_within_the_window(world, story):
    ada, hits = begin(world, story)
    _, answer = ada.answer(QUESTION, UNSURE, **hits)
    before = world.explain(answer, "Biscuit")
    world.flag(answer)
    world.wait(HOUR)
    _, later = ada.answer("Is it raining?", "No.")
    for memory in list(ada.memories):
        ada.delete(memory)
    for _ in range(2):
        world.wait(HOUR)
        world.prune(**PRODUCTION)
    after = world.explain(answer, "Biscuit")
    assert not world.holds(later)
    assert (after.stage, after.cause, after.confidence) == (STORIES[story], before.cause, before.confidence)


@pytest.mark.parametrize("story", STORIES)
def test_a_fact_from_before_the_window_gets_its_verdict_if_its_memory_lives(world, story):
    ada, hits = begin(world, story)
    world.wait(HOUR)
    world.prune(**PRODUCTION)
    _, answer = ada.answer(QUESTION, UNSURE, **hits)
    world.flag(answer, expected="Biscuit")
    world.wait(HOUR)
    world.prune(**PRODUCTION)
    verdict = world.explain(answer, "Biscuit")
    if story in (rewritten, not_returned, ignored):
        assert (verdict.stage, verdict.confidence) == (STORIES[story], 0.7)
    else:
        assert (verdict.stage, verdict.cause) == ("undetermined", None)
    assert "Retention removed calls of 'ada'" in " ".join(verdict.blind_spots)


def test_a_fact_that_was_dropped_beside_one_that_lives_is_explained_from_its_origin(world):
    ada = world.user("ada")
    extraction, _ = tell(ada, f"I live in Trondheim. {SAID}", "User lives in Trondheim")
    world.wait(HOUR)
    world.prune(max_age=MINUTE)
    _, answer = ada.answer(QUESTION, UNSURE)
    assert world.blame(answer, "Biscuit") == ("extraction", extraction)


def test_a_flag_that_says_what_was_expected_keeps_its_evidence_however_old(world):
    ada = world.user("ada")
    extraction, _ = tell(ada, SAID)
    world.wait(5 * HOUR)
    _, answer = ada.answer(QUESTION, UNSURE)
    world.flag(answer, expected="Biscuit")
    world.wait(HOUR)
    world.prune(**PRODUCTION)
    assert world.blame(answer, "Biscuit") == ("extraction", extraction)


def test_history_that_is_sent_again_is_not_taken_for_a_fact_that_was_never_saved(world):
    ada, _ = begin(world, dropped)
    world.wait(HOUR)
    world.prune(**PRODUCTION)
    turn = [("user", SAID), ("assistant", "Noted."), ("user", "Is it raining?")]
    ada._search("Is it raining?", 5)
    ada.chat(turn, "No.")
    _, answer = ada.answer(QUESTION, UNSURE)
    assert world.blame(answer, "Biscuit") == ("undetermined", None)


def test_a_flag_keeps_a_failed_embedding_that_never_showed_whose_it_is(world):
    ada, _ = begin(world, never_added)
    ada._embed([SAID])
    failed = ada._exchanges[-1] = replace(ada._exchanges[-1], status=429, response_body=b"{}")
    _, answer = ada.answer(QUESTION, UNSURE)
    world.flag(answer)
    world.wait(HOUR)
    world.prune(**PRODUCTION)
    assert world.blame(answer, "Biscuit") == ("storage", f"{failed.id}.0")


def test_the_model_is_not_blamed_when_an_earlier_link_of_a_chain_may_be_gone(world):
    ada = world.user("ada")
    tell(ada, "A new canvas makes me set up my easel.")
    world.wait(HOUR)
    _, [last] = tell(ada, *["Setting up my easel makes me lose track of time."] * 2)
    _, answer = ada.answer("What does a new canvas eventually lead to?", UNSURE, first=last)
    assert world.explain(answer, "lose track of time").stage == "extraction"
    world.prune(**PRODUCTION)
    assert world.blame(answer, "lose track of time") == ("undetermined", None)


def test_another_users_loss_changes_nothing(world):
    world.user("bob").answer("Is it raining?", "No.")
    world.wait(HOUR)
    assert world.prune(**PRODUCTION).removed
    ada, _ = begin(world, never_said)
    assert world.blame(ada.answer(QUESTION, UNSURE)[1], "Biscuit") == ("not_seen", None)


def test_a_memory_whose_origin_is_gone_is_not_said_to_have_been_written_directly(world):
    ada, hits = begin(world, ignored)
    world.wait(HOUR)
    world.prune(**PRODUCTION)
    _, answer = ada.answer(QUESTION, "Your new dog is called Biscuit.", **hits)
    assert world.explain(answer).origin.source == "unknown"


def test_a_user_who_was_forgotten_and_returns_may_have_said_it(world):
    world.settle()
    world.journal.omissions.add([Omission("ada", "forgotten", world.now, 3)])
    ada, _ = begin(world, never_said)
    verdict = world.explain(ada.answer(QUESTION, UNSURE)[1], "Biscuit")
    assert verdict.stage == "undetermined"
    assert "memtap forget" in verdict.blind_spots[0]
