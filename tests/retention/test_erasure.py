"""The journal and the graph through an erasure, and through one that goes wrong."""

import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from memtap.errors import NotFoundError, StoreBusyError
from memtap.model import Feedback, exchange_of
from memtap.recorder import derive
from memtap.recorder.derive import catch_up
from memtap.recorder.retention.erasure import Erasure, carry_out, erasing, rehearsed, scrub
from memtap.store import Graph, Journal, Recording, database

from scripts.scale import recordings
from tests.retention.support import UNSURE
from tests.support.residue import residue


def erase(recording, erasure, **options):
    with erasing(recording), rehearsed(recording, erasure) as graph:
        carry_out(recording, erasure, graph, **options)


@pytest.mark.parametrize("seed", range(3))
def test_what_stays_comes_back_byte_for_byte_and_no_chunk_is_left_over(tmp_path, seed):
    rng = random.Random(seed)
    calls = [*recordings.cohort(str(seed), recordings.START, users=2, width=128)[:150]]
    calls += [call for turn in recordings.long_chat(seed, 150) for call in turn][::10]
    with Journal.open(tmp_path / "memtap.db", create=True) as journal:
        journal.append(calls)
        left = {call.id: journal.get(call.id) for call in calls}
        while left:
            gone = set(rng.sample(sorted(left), -(-len(left) // 2)))
            journal.erase(gone, [], [])
            left = {id: call for id, call in left.items() if id not in gone}
            assert {entry.id: journal.get(entry.id) for entry in journal.entries(0, len(calls))} == left
        assert journal._db.value("SELECT count(*) FROM chunks") == 0


def test_a_call_that_others_were_packed_against_leaves_nothing_behind(world, tmp_path):
    ada = world.user("ada")
    asked = [ada.chat([("user", f"Tell me about {city}.")], UNSURE) for city in ("Oslo", "Timbuktu", "Rome", "Bern")]
    erased = exchange_of(asked[1])
    world.settle()
    with Recording.open(world.db) as other:
        erase(other, Erasure(frozenset([erased])))
        assert scrub(other) == []
    # The writer still remembers the erased call as the base for its next one.
    later = ada.chat([("user", "Tell me about Lima.")], UNSURE)
    world.settle()
    assert residue(tmp_path, ["Timbuktu"]) == []
    assert world.graph.operations[later].detail.messages[0].text == "Tell me about Lima."


def test_calls_that_arrive_during_the_rehearsal_are_kept(world):
    ada = world.user("ada")
    _, old = ada.answer("Is it raining?", "No.")
    world.settle()
    erasure = Erasure(frozenset([exchange_of(old)]))
    with Recording.open(world.db) as other, erasing(other), rehearsed(other, erasure) as graph:
        _, new = ada.answer("Is it snowing?", "No.")
        world.settle()
        assert world.holds(old)
        carry_out(other, erasure, graph)
    assert (world.holds(old), world.holds(new), world.recording.pending()) == (False, True, 0)


def test_a_flag_that_comes_during_the_rehearsal_stops_the_erasure(world):
    _, answer = world.user("ada").answer("Is it raining?", "No.")
    world.flag(answer)
    with pytest.raises(StoreBusyError, match="just been flagged"):
        erase(world.recording, Erasure(frozenset([exchange_of(answer)])), flags_seen=0)
    assert world.journal.get(exchange_of(answer))
    assert list(world.db.parent.glob("*.next*")) == []


def test_after_a_death_between_the_journal_and_the_graph_the_graph_is_derived_again(world, monkeypatch):
    ada = world.user("ada")
    (_, old), (_, new) = ada.answer("Is it raining?", "No."), ada.answer("Is it snowing?", "No.")
    world.settle()

    def die(*_):
        with Recording.open(world.db) as reader:
            assert reader.graph.operations.named(new), "A reader must not empty the graph under an erasure"
        raise KeyboardInterrupt

    monkeypatch.setattr(Graph, "replace_with", die)
    with pytest.raises(KeyboardInterrupt):
        erase(world.recording, Erasure(frozenset([exchange_of(old)])))
    with Recording.open(world.db) as reopened:
        catch_up(reopened)
        assert [bool(reopened.graph.operations.named(id)) for id in (old, new)] == [False, True]


def test_a_rebuild_ends_although_the_newest_call_is_erased_meanwhile(world, monkeypatch):
    """It holds the graph, for which the erasure waits, so neither would ever end."""
    ada = world.user("ada")
    (_, old), (_, new) = ada.answer("Is it raining?", "No."), ada.answer("Is it snowing?", "No.")
    world.settle()
    monkeypatch.setattr(derive, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(derive.time, "sleep", lambda _: pytest.fail("It waits for a call that is gone"))
    with Journal.open(world.db) as other:
        derive.rebuild(world.recording, progress=lambda _: other.erase([exchange_of(new)], [], []))
    assert (world.holds(old), world.holds(new)) == (True, False)


def test_a_flag_on_an_answer_that_has_just_been_erased_is_refused(world):
    """The graph still has the answer. Nothing would ever remove the flag's words, nor tell whose they are."""
    _, answer = world.user("ada").answer("Where do I live?", UNSURE)
    world.settle()
    world.journal.erase([exchange_of(answer)], [], [])
    with pytest.raises(NotFoundError, match="just removed"):
        world.journal.feedback.add_unless_erased(Feedback(answer, world.now, expected="Trondheim"))
    assert world.journal.feedback.all() == []


def test_scrubbing_waits_for_another_erasure_which_reads_the_old_state(world, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.01)
    world.settle()

    def scrub_apart():
        with Recording.open(world.db) as other:
            return scrub(other)

    with ThreadPoolExecutor() as pool:
        with erasing(world.recording):
            assert world.graph.derived_up_to
            problems = pool.submit(scrub_apart)
            wait([problems], timeout=0.3)
        assert problems.result() == []
