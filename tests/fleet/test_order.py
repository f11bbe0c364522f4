"""However the calls come, the graph ends as that of one proxy, and until then it says what it lacks."""

import random
from unittest.mock import patch

import pytest
from memtap.attribution import explain
from memtap.model import END_OF_TIME, SECOND, now
from memtap.recorder.derive import catch_up, derive_pending, rebuild
from memtap.recorder.fleet import clock
from memtap.recorder.fleet.admission import admit, admit_all
from memtap.recorder.fleet.mending import Mender
from memtap.recorder.fleet.reading import read_ahead
from memtap.store import Recording

from scripts.scale.agent import Agent
from tests.fleet.senders import graph_of
from tests.support.traffic import START

HOUR = 3600 * SECOND


def spread(calls, senders, seed=1):
    rng = random.Random(seed)
    for call in calls:
        rng.choice(senders).see([call])


def let_time_pass(postgres, store):
    """As if a minute had gone by with nothing heard."""
    postgres.rows(f"UPDATE {store.name}.sidecars SET heard_at = heard_at - {60 * SECOND}")
    postgres.rows(f"UPDATE {store.name}.sidecars SET state = 'silent' WHERE state = 'running'")


@pytest.fixture
def disordered(postgres, shared, sender, calls):
    """Twenty calls are derived, some of them late."""
    prompt, late = sender().enlist(), sender().enlist()
    spread(calls[:20], [prompt, late])
    let_time_pass(postgres, shared.journal.path)
    for each in (prompt, late):
        each.stop()
        catch_up(shared)


def reasons(recording):
    return [gap.reason for gap in recording.journal.gaps()]


@pytest.mark.parametrize("clocks", [(0, 0, 0), (HOUR, 0, -3 * SECOND)], ids=["agreeing", "skewed"])
def test_calls_wait_for_the_slowest_sidecar_and_are_derived_in_order(shared, sender, calls, single, clocks):
    senders = [sender(ahead=ahead).enlist() for ahead in clocks]
    spread(calls, senders)
    for each in senders:
        admit_all(shared.journal)
        assert shared.journal.count() == 0
        each.stop()

    assert graph_of(shared) == single
    assert (reasons(shared), shared.complete_until(), shared.journal.edition) == ([], END_OF_TIME, 0)


@pytest.mark.parametrize("ahead", [HOUR, -HOUR, 300, 0])
def test_a_clock_is_measured_to_within_the_quickest_trip(monkeypatch, ahead):
    true, trips = START, iter([(900, 50_000), (40, 60), *[(70_000, 100)] * 6])
    monkeypatch.setattr(clock, "now", lambda: true + ahead)

    def read_server():
        nonlocal true
        there, back = next(trips)
        true += there + back
        return true - back

    shift = clock.Clock().compare(read_server)

    assert abs(shift + ahead) <= (60 if ahead else 0)


def test_late_calls_are_a_gap_until_a_worker_has_put_them_in_their_place(postgres, shared, sender, calls, single):
    prompt, late = sender().enlist(), sender().enlist()
    spread(calls, [prompt, late])
    let_time_pass(postgres, shared.journal.path)
    prompt.stop()
    assert graph_of(shared) != single
    assert reasons(shared) == ["silent_sidecar"]

    late.stop()
    assert reasons(shared) == ["late_arrival"]
    assert graph_of(shared) != single
    assert reasons(shared) == ["late_arrival"]

    Mender(retire_after=0).run_if_due(shared, now())
    assert (graph_of(shared), reasons(shared)) == (single, [])
    rebuild(shared)
    assert graph_of(shared) == single


def test_a_verdict_does_not_blame_what_a_silent_sidecar_may_hold(postgres, shared, sender):
    agent, writer, reader = Agent("ada", START + SECOND), sender().enlist(), sender().enlist()
    agent.open_collection()
    agent.add("I have read a lot.", "Noted.", [f"User has read volume {n}" for n in range(70)])
    reader.see(agent.take())
    _, [memory] = agent.add("I am allergic to peanuts.", "Noted.", ["User is allergic to peanuts"])
    writer.see(agent.take())
    search, answer = agent.answer("What am I allergic to?", "Nothing.", without=memory)
    reader.see(agent.take())
    let_time_pass(postgres, shared.journal.path)

    def verdict():
        catch_up(shared)
        return explain(shared.graph, shared.graph.operations[answer], expected="peanuts")

    reader.stop()
    assert verdict().stage == "undetermined"
    assert "sidecar" in repr(verdict())
    writer.stop()
    assert verdict().stage == "undetermined"
    Mender(retire_after=0).run_if_due(shared, now())
    assert (verdict().stage, verdict().cause.id) == ("retrieval", search)


def test_a_sidecar_that_holds_the_others_up_is_passed_over(postgres, shared, sender, calls, monkeypatch):
    monkeypatch.setattr("memtap.store.postgres.fleet.PATIENCE", 0)
    prompt, _ = sender().enlist(), sender().enlist()
    prompt.see(calls)
    prompt.stop()

    admit_all(shared.journal)

    assert (shared.journal.count(), reasons(shared)) == (len(calls), ["silent_sidecar"])


def test_a_retired_sidecar_leaves_a_gap_that_ends_and_may_still_come_back(postgres, shared, sender, calls, single):
    gone = sender().enlist()
    gone.see(calls)
    let_time_pass(postgres, shared.journal.path)
    Mender(retire_after=HOUR).run_if_due(shared, now())
    assert shared.complete_until() <= START

    Mender(retire_after=SECOND).run_if_due(shared, now())
    assert shared.complete_until() == END_OF_TIME
    assert shared.journal.gaps() == shared.journal.gaps() != []

    gone.stop()
    assert (graph_of(shared), reasons(shared)) == (single, [])


def test_what_other_workers_have_read_ahead_gives_the_same_graph(shared, calls, single, monkeypatch):
    shared.journal.append(calls)
    with Recording.open(shared.journal.path) as one, Recording.open(shared.journal.path) as other:
        batches = [read_ahead(worker) for worker in (one, other) * (len(calls) // 32)]
    assert min(batches[:2]) > 0
    assert sum(batches) == len(calls) - 64
    fetched, at = [], shared.journal.at
    monkeypatch.setattr(shared.journal, "at", lambda seq: fetched.append(seq) or at(seq))

    assert graph_of(shared) == single
    assert len(fetched) == 64


def test_the_work_of_a_worker_that_dies_inside_a_batch_is_done_by_another(postgres, shared, sender, calls, single):
    (only := sender().enlist()).see(calls)
    only.stop()
    with Recording.open(shared.journal.path) as dying:
        for part in (dying.journal, dying.graph):
            part._db._begin_writing(0)
        assert dying.journal.fleet.arrivals.take(END_OF_TIME)
        assert dying.journal.fleet.holds("mending")
        assert (admit(shared.journal), shared.journal.fleet.holds("mending")) == (0, False)
        postgres.rows("SELECT pg_terminate_backend(%s, 5000)", [dying.journal._db._connection.info.backend_pid])
        assert admit(shared.journal)
        assert (derive_pending(shared), shared.journal.fleet.holds("mending")) == (0, True)
        postgres.rows("SELECT pg_terminate_backend(%s, 5000)", [dying.graph._db._connection.info.backend_pid])

    assert graph_of(shared) == single


def test_late_calls_stay_a_gap_until_the_new_graph_is_in_use(disordered, shared, monkeypatch):
    seen, replace = [], shared.graph.replace_with
    monkeypatch.setattr(shared.graph, "replace_with", lambda new: seen.extend(reasons(shared)) or replace(new))

    Mender(retire_after=0).run_if_due(shared, now())

    assert (seen, reasons(shared)) == (["late_arrival"], [])


def test_a_gap_counts_while_it_waits_for_admission(shared, sender, calls):
    prompt, full = sender().enlist(), sender()
    prompt.see(calls[:20])
    prompt.stop()
    admit_all(shared.journal)
    full.outbox.append([(calls[0].ended_at, calls[0])], START, None, room=0)
    full.enlist().stop()

    assert reasons(shared) != []


def test_a_worker_that_was_cut_off_too_gives_the_sidecars_time_to_come_back(postgres, shared, sender, calls):
    prompt, _, schema = sender().enlist(), sender().enlist(), shared.journal.path.name
    prompt.see(calls[:5])
    prompt.ship()
    postgres.rows(f"UPDATE {schema}.sidecars SET heard_at = heard_at - {HOUR}")
    postgres.rows(f"UPDATE {schema}.arrivals SET received_at = received_at - {HOUR}")
    assert shared.journal.fleet.holds("mending")

    admit_all(shared.journal)
    Mender(retire_after=SECOND).run_if_due(shared, now())

    assert postgres.rows(f"SELECT state FROM {schema}.sidecars") == [("running",)] * 2


def test_no_mapping_changes_while_the_graph_is_made_anew(shared):
    with (
        Recording.open(shared.journal.path) as other,
        other.journal.erasing.lock(),
        patch("time.sleep", side_effect=TimeoutError),
        pytest.raises(TimeoutError),
    ):
        shared.journal.mappings.save("memgram", "")

    assert shared.journal.mappings.read() == {}


def test_a_query_that_outlasts_the_mending_still_knows_of_the_gap(disordered, shared):
    with Recording.open(shared.journal.path) as query:
        with query.graph.snapshot():
            assert query.graph.count_derived() == 20
            Mender(retire_after=0).run_if_due(shared, now())
            assert [gap.reason for gap in query.graph.gaps()] == ["late_arrival"]
        assert query.graph.gaps() == []
