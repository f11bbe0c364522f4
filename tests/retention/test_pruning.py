"""What goes, what stays, and that what stays still means the same."""

import random

import pytest
from memtap.attribution import checks
from memtap.attribution.drift.series import drift
from memtap.attribution.walk import trace
from memtap.recorder.derive import rebuild
from memtap.recorder.keeper import Pruner
from memtap.recorder.policy import Retention
from memtap.recorder.retention import keeping, pruning
from memtap.recorder.retention.holds import PER_FINDING
from memtap.recorder.retention.sampling import is_sampled
from memtap.store import replies
from msgspec.structs import replace

from tests.interceptors.wire import exchange
from tests.retention.support import HOUR, MINUTE, UNSURE, tell
from tests.support.residue import residue


@pytest.mark.parametrize(("seed", "keep"), [(0, ("origins",)), (1, ()), (2, ())])
def test_beliefs_are_unchanged_after_prune_and_rebuild(world, seed, keep):
    rng, agents = random.Random(seed), [world.user(f"user-{seed}-{n}") for n in range(3)]
    for _ in range(3):
        for agent in agents:
            for _ in range(2):
                agent.small_talk(rng.randint(0, 3))
            for memory in rng.sample(list(agent.memories), min(2, len(agent.memories))):
                agent.delete(memory) if rng.random() < 0.5 else agent.update(memory, agent.talker.fact().memory)
        world.wait(rng.choice([MINUTE, HOUR]))
        before = world.beliefs()
        world.prune(max_age=3 * MINUTE, keep=keep)
        assert world.beliefs() == before
    rebuild(world.recording)
    assert world.beliefs() == before != set()
    assert world.recording.status().removed > 0
    assert world.graph.memories.of_unknown_origin(agents[0].user, 1) == []


def test_old_words_leave_every_file_and_a_live_memory_keeps_its_origin(world, tmp_path):
    ada = world.user("ada")
    extraction, _ = tell(ada, "I have moved to Trondheim.", "User lives in Trondheim")
    _, [secret] = tell(ada, "My rash is called pityriasis.", "User has pityriasis")
    ada.delete(secret)
    ada.answer("Is the ferry to Munkholmen running?", "It is.")
    world.wait(HOUR)
    assert residue(tmp_path, ["pityriasis"])
    world.prune(max_age=MINUTE)
    assert residue(tmp_path, ["pityriasis", "Munkholmen"]) == []
    assert world.holds(extraction)

    world.prune(max_age=MINUTE, keep=())
    assert residue(tmp_path, ["I have moved"]) == []
    assert [text for _, _, text, _ in world.beliefs()] == ["User lives in Trondheim"]


def test_a_deleted_memory_that_was_written_with_a_live_one_stays_deleted(world):
    ada = world.user("ada")
    _, [_, cat] = tell(ada, "I have a dog and a cat.", "User has a dog", "User has a cat")
    deletion = ada.delete(cat)
    world.wait(HOUR)
    world.prune(max_age=MINUTE, keep=())
    assert [text for _, _, text, _ in world.beliefs()] == ["User has a dog"]
    assert world.holds(deletion)


def test_a_pass_that_would_change_a_users_beliefs_spares_that_user(world, monkeypatch):
    ada, bob = world.user("ada"), world.user("bob")
    _, [_, cat] = tell(ada, "I have a dog and a cat.", "User has a dog", "User has a cat")
    ada.delete(cat)
    (_, hers), (_, his) = (agent.answer(f"Is it raining, asks {agent.user}?", "No.") for agent in (ada, bob))
    world.wait(HOUR)
    before = world.beliefs()
    monkeypatch.setattr(keeping.Keep, "_with_write", lambda *_: None)
    [warning] = world.prune(max_age=MINUTE, keep=()).warnings
    assert "calls of 1 user were all kept" in warning
    assert world.beliefs() == before
    assert (world.holds(hers), world.holds(his)) == (True, False)


def test_a_turn_that_straddles_the_edge_keeps_its_search(world):
    ada = world.user("ada")
    tell(ada, "I have moved to Trondheim.", "User lives in Trondheim")
    world.wait(HOUR)
    search, answer = ada.answer("Where do I live?", "In Trondheim.")
    world.prune(max_age=1)
    assert [link.other.id for link in world.graph.links.into(answer)] == [search]
    assert world.graph.operations[search].detail.query == "Where do I live?"


def test_vectors_outside_the_window_become_digests_that_still_join(world):
    ada = world.user("ada", width=256)
    tell(ada, "I have moved to Trondheim.", "User lives in Trondheim")
    _, answer = ada.answer("Where do I live?", "In Oslo.")
    world.flag(answer)
    edges = trace(world.graph, world.graph.operations[answer]).edges
    world.wait(HOUR)
    assert any(world.journal.has_vectors(entry.id) for entry in world.journal.entries(0, 99))
    world.prune(max_age=MINUTE)
    assert not any(world.journal.has_vectors(entry.id) for entry in world.journal.entries(0, 99))
    assert trace(world.graph, world.graph.operations[answer]).edges == edges
    assert "vector" in {edge.evidence for edge in edges}


@pytest.mark.parametrize("end", ["taken back", "expired", "not kept"])
def test_a_flagged_answer_stays_until_its_flag_ends(world, end):
    _, answer = world.user("ada").answer("Where do I live?", UNSURE)
    world.flag(answer, expected="Trondheim")
    world.wait(HOUR)
    world.prune(max_age=MINUTE, keep_for=2 * HOUR)
    assert list(world.journal.feedback.flags()) == [answer]
    if end == "taken back":
        world.flag(answer, wrong=False)
    world.prune(max_age=MINUTE, **{"expired": {"keep_for": MINUTE}, "not kept": {"keep": ()}}.get(end, {}))
    assert (world.holds(answer), world.journal.feedback.flags(), world.journal.holds.all()) == (False, {}, [])


def test_a_fault_that_check_finds_outlives_the_window_and_pruning_makes_up_none(world):
    ada, lost = world.user("ada"), []
    for thing in ("dog", "cat", "boat", "bike", "tent"):
        tell(ada, f"I own a red {thing}.", f"User owns a red {thing}")
        world.settle()
        extraction, [memory] = tell(ada, f"I want a blue {thing}.", f"User wants a blue {thing}")
        del ada.memories[memory], ada._exchanges[-2:]
        lost.append(extraction)
    world.wait(HOUR)
    assert [(f.rule, list(f.guilty)) for f in checks.check(world.graph)] == [("M4", lost)]
    for _ in range(2):
        world.prune(max_age=MINUTE)
        assert [(f.rule, list(f.guilty)) for f in checks.check(world.graph)] == [("M4", lost[:PER_FINDING])]
    world.prune(max_age=MINUTE, keep=("origins",))
    assert checks.check(world.graph) == []
    assert world.report("doctor")["blind_spots"] == []


def test_a_sample_takes_whole_users(world, tmp_path):
    names = [f"visitor-{n}x" for n in range(8)]
    for name in names:
        tell(world.user(name), f"My badge says {name}.", f"User's badge says {name}")
    world.wait(MINUTE)
    chosen = [name for name in names if is_sampled(name, 0.5)]
    before = [world.report("ops", "--user", name) for name in chosen]
    world.prune(sample=0.5)
    assert 0 < len(chosen) < len(names)
    assert world.graph.operations.users(99) == chosen
    assert [world.report("ops", "--user", name) for name in chosen] == before
    assert residue(tmp_path, set(names) - set(chosen)) == []


def test_the_sample_has_its_share_and_grows_without_losing_anybody():
    small, large = ({n for n in range(5000) if is_sampled(f"user-{n}", share)} for share in (0.1, 0.3))
    assert small < large
    assert (len(small), len(large)) == (pytest.approx(500, rel=0.15), pytest.approx(1500, rel=0.1))


def test_a_size_limit_takes_the_oldest_calls(world):
    ada = world.user("ada", width=1536)
    tell(ada, "I have moved to Trondheim.", "User lives in Trondheim")
    answers = [ada.answer(ada.talker.question(), UNSURE)[1] for _ in range(100)]
    before, limit = world.beliefs(), 500_000
    pruned = world.prune(max_size=limit)
    on_disk = sum(path.stat().st_size for path in world.db.parent.iterdir() if not path.name.endswith("-shm"))
    assert pruned.bytes_before > limit >= on_disk
    kept = list(filter(world.holds, answers))
    assert kept == answers[-len(kept) :] != answers
    assert (world.beliefs(), pruned.warnings) == (before, [])


def test_a_size_that_the_live_memories_exceed_is_reported_and_not_met(world):
    extraction, _ = tell(world.user("ada"), "I have moved to Trondheim.", "User lives in Trondheim")
    world.wait(MINUTE)
    before = world.beliefs()
    [warning] = world.prune(max_size=100_000).warnings
    assert "still over max_size" in warning
    assert (world.beliefs(), world.holds(extraction)) == (before, False)


def test_a_burst_of_calls_too_young_to_go_costs_no_origin_and_goes_a_minute_later(world, monkeypatch):
    ada = world.user("ada", width=1536)
    extraction, _ = tell(ada, "I have moved to Trondheim.", "User lives in Trondheim")
    world.wait(2 * HOUR)
    for _ in range(40):
        ada.answer(ada.talker.question(), UNSURE)
    world.settle()
    monkeypatch.setattr(pruning, "SETTLE", HOUR // 2)
    pruner = Pruner(Retention(max_size=450_000))
    with world.journal.recording_run():
        pruner.run_if_due(world.recording, world.now)
        assert (world.recording.size() > 450_000, world.holds(extraction)) == (True, True)
        pruner.run_if_due(world.recording, world.now + HOUR // 2)
    assert (world.recording.size() > 450_000, world.holds(extraction)) == (False, True)


def test_the_next_pass_scrubs_what_a_killed_one_erased(world, tmp_path, monkeypatch):
    world.user("ada").answer("Is the ferry to Munkholmen running?", "It is.")
    world.wait(HOUR)
    with monkeypatch.context() as killed:
        killed.setattr(pruning, "scrub", lambda _: [])
        world.prune(max_age=MINUTE)
    assert residue(tmp_path, ["Munkholmen"])
    assert world.prune(max_age=MINUTE).removed == 0
    assert residue(tmp_path, ["Munkholmen"]) == []
    monkeypatch.setattr(pruning, "scrub", lambda _: pytest.fail("There is nothing to scrub"))
    world.prune(max_age=MINUTE)


def test_a_collection_that_is_made_again_keeps_its_last_description(world):
    calls = []
    for width in (8, 16, 8):
        made = {"vectors": {"size": width, "distance": "Cosine"}}
        calls += [exchange(f"{verb} /collections/notes", made, {"result": True}) for verb in ("DELETE", "PUT")]
    world.journal.append([replace(call, id=f"x{n}", started_at=n, ended_at=n + 1) for n, call in enumerate(calls)])
    world.wait(HOUR)
    [place] = (place for place in world.graph.survey.places() if place.collection == "notes")
    before = world.graph.memories.collection(place)
    assert world.prune(max_age=MINUTE).removed
    assert world.graph.memories.collection(place) == before


def test_the_drift_chart_leaves_out_what_only_survived(world):
    """An origin stays because its fact was stored, so the old extractions would all look successful."""
    ada = world.user("ada")
    tell(ada, "I have moved to Trondheim.", "User lives in Trondheim")
    tell(ada, "I have a dog.")
    world.wait(HOUR)
    tell(ada, "I have a cat.")
    world.prune(max_age=10 * MINUTE)
    assert (len(world.graph.survey.moments("extract", 0, world.now)), drift(world.recording).extractions.total) == (
        2,
        1,
    )


def test_an_update_of_a_memory_that_sampling_removed_is_no_fault(world):
    ada = world.user(next(name for name in map("visitor-{}x".format, range(9)) if not is_sampled(name, 0.5)))
    _, [memory] = tell(ada, "I have moved to Trondheim.", "User lives in Trondheim")
    world.wait(MINUTE)
    world.prune(sample=0.5)
    ada._store("update", {"ids": [memory], "documents": ["User lives in Bergen"]}, {})
    world.wait(HOUR)
    assert checks.check(world.graph) == []


def test_a_pass_removes_the_kept_replies_that_are_past_their_day(world, tmp_path, monkeypatch):
    replies.Replies(world.db).put("request", b"The ferry goes to Munkholmen.")
    monkeypatch.setattr(replies, "LIFETIME", 0)
    assert residue(tmp_path, ["Munkholmen"])
    world.prune(max_age=MINUTE)
    assert residue(tmp_path, ["Munkholmen"]) == []
