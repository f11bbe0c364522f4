"""Retention takes calls and vectors out of a recording. What needed them says so."""

import json
import re

import pytest
from click.testing import CliRunner
from memtap.attribution.fix.vectors import Vectors
from memtap.cli.main import cli
from memtap.model import Omission, exchange_of
from memtap.patches import Patch, PromptChange, write_patch
from memtap.recorder.redaction.vectors import without_vectors
from memtap.recorder.retention.erasure import Erasure, carry_out, erasing, rehearsed
from memtap.store import Recording

from tests.fix.world import ANSWERING, DONE, EXTRACTING, Agent, crowded, embed, fact, forgetful

EVERY_FACT = Patch((PromptChange(EXTRACTING, append="Record every fact."),))


def erase(agent, *, calls=lambda exchange: False, vectors=lambda exchange: False):
    with Recording.open(agent.db) as recording:
        journal = recording.journal
        exchanges = [journal.get(entry.id) for entry in journal.entries(0, journal.last_seq())]
    gone, changed = list(filter(calls, exchanges)), frozenset(each.id for each in exchanges if vectors(each))
    omissions = (Omission("ada", "pruned", gone[-1].ended_at, len(gone)),) if gone else ()
    erasure = Erasure(frozenset(exchange.id for exchange in gone), changed, without_vectors, omissions)
    with Recording.open(agent.db) as recording, erasing(recording), rehearsed(recording, erasure) as graph:
        carry_out(recording, erasure, graph)


def is_extraction(exchange):
    return b"Extract facts" in exchange.request_body


def verify(agent, patch):
    write_patch(patch, agent.patch)
    return agent.fix("--patch", agent.patch)


def test_more_hits_cannot_be_tried_without_the_vectors(tmp_path):
    agent = crowded(tmp_path)
    erase(agent, vectors=lambda exchange: True)
    report = agent.fix()
    assert report["status"] == "unverified"
    assert "vectors" in report["reason"]


def test_a_memory_whose_vector_is_gone_does_not_get_its_older_one(tmp_path):
    agent = Agent(tmp_path)
    agent.store("ada", fact("dog"))
    moved = {"id": 1, "vector": embed(fact("cat")), "payload": {"text": fact("cat"), "user_id": "ada"}}
    agent._record("PUT /collections/notes/points?wait=true", {"points": [moved]}, DONE)
    erase(agent.save(), vectors=lambda exchange: b"My cat" in exchange.request_body)
    with Recording.open(agent.db) as recording:
        old, new = recording.graph.memories.history("1")
        assert Vectors(recording).of(old).tolist() == pytest.approx(embed(fact("dog")))
        assert Vectors(recording).of(new) is None


def test_a_change_to_the_extractor_is_not_rejected_because_its_calls_are_gone(tmp_path):
    agent = forgetful(tmp_path)
    assert verify(agent, EVERY_FACT)["status"] == "verified"
    erase(agent, calls=is_extraction)
    report = verify(agent, EVERY_FACT)
    assert report["status"] == "unverified"
    assert "removed from the recording" in report["reason"]


def test_a_change_is_not_said_to_break_nothing_when_the_calls_behind_the_right_answers_are_gone(tmp_path):
    agent = forgetful(tmp_path)
    erase(agent, calls=lambda each: is_extraction(each) and re.search(b"choir|cat is", each.request_body))
    assert verify(agent, EVERY_FACT)["status"] == "unverified"


def test_a_change_to_the_answer_s_own_prompt_is_still_tried(tmp_path):
    agent = forgetful(tmp_path)
    erase(agent, calls=is_extraction)
    report = verify(agent, Patch((PromptChange(ANSWERING.partition("\n")[0], prepend=fact("dog")),)))
    assert report["held_out"]["fixed"] == 1


def test_the_removal_of_other_calls_does_not_stand_in_the_way(tmp_path):
    agent = Agent(tmp_path)
    agent.hear("ada", "Good morning.")
    for thing in ("dog", "boat", "cat"):
        agent.hear("ada", fact(thing))
    for thing in ("dog", "boat", "cat"):
        agent.ask("ada", thing)
    erase(agent.save(), calls=lambda exchange: b"Good morning" in exchange.request_body)
    report = verify(agent, EVERY_FACT)
    assert (report["status"], report["held_out"]["fixed"]) == ("verified", 2)


def test_replay_of_a_removed_call_sends_nothing_and_names_the_call(tmp_path):
    agent = forgetful(tmp_path)

    def memtap(*arguments):
        return CliRunner().invoke(cli, [*arguments, "--db", str(agent.db)], catch_exceptions=False)

    answer = json.loads(memtap("show", "last", "--json").stdout)["id"]
    erase(agent, calls=lambda exchange: exchange.id == exchange_of(answer))
    with agent.endpoint() as url:
        done = memtap("replay", answer, "--endpoint", url, "--yes")
    assert (done.exit_code, agent.model.prompts) == (2, [])
    assert answer in done.stderr
