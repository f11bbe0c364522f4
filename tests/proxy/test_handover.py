import asyncio
import sys

import pytest
from memtap.errors import ServeError
from memtap.proxy.handover import Handover
from memtap.recorder.processes import command
from memtap.store import Recording

from tests.proxy.wire import exchanges, gaps
from tests.recorder.captures import capture

DIES_ON_POISON = """
import os, runpy
from memtap.recorder import journalling
write = journalling.Scribe.write
journalling.Scribe.write = lambda self, frames: os._exit(9) if b"poison" in b"".join(frames) else write(self, frames)
runpy.run_module("memtap.recorder", run_name="__main__")
"""
SPINS = """
import re
from memtap.recorder import __main__ as recorder, journalling
write = journalling.Scribe.write
journalling.Scribe.write = lambda self, frames: (re.search(b"(a+)+never", b"".join(frames)), write(self, frames))
recorder.MAX_BATCH_CPU_SECONDS = 1
recorder.main()
"""


@pytest.fixture
def db(tmp_path):
    with Recording.open(tmp_path / "memtap.db", create=True):
        return tmp_path / "memtap.db"


def hand_over(captures, recorder, **options):
    async def run():
        handover = Handover(recorder, **options)
        await handover.start()
        for each in captures:
            handover.put(each)
        await handover.close()
        assert handover.unrecorded == 0
        return handover

    return asyncio.run(run())


def test_what_does_not_fit_the_queue_becomes_one_counted_gap(db):
    calls = [capture(bytes(1000)) for _ in range(10)]
    hand_over(calls, command("record", db), max_bytes=4000)

    [gap] = gaps(db)
    assert [exchange.id for exchange in exchanges(db)] == [call.id for call in calls[:3]]
    assert (gap.reason, gap.dropped) == ("overflow", 7)
    assert (gap.started_at, gap.ended_at) == (calls[3].started_at, calls[9].ended_at)


def test_a_long_queue_is_stretched_by_compression(db, monkeypatch):
    monkeypatch.setattr("memtap.proxy.handover.COMPRESSING_BYTES", 1000)
    calls = [capture(b"%d " % number * 500) for number in range(10)]
    hand_over(calls, command("record", db), max_bytes=5000)
    assert ([exchange.request_body for exchange in exchanges(db)], gaps(db)) == ([c.request_body for c in calls], [])


def test_a_call_that_kills_two_recorders_is_given_up_and_counted(db):
    hand_over([capture(b"poison")], [sys.executable, "-P", "-c", DIES_ON_POISON, "record", str(db)])
    assert (exchanges(db), sum(gap.dropped for gap in gaps(db))) == ([], 1)


def test_the_calls_beside_a_deadly_one_are_kept(db):
    calls = [capture(b"before"), capture(b"poison"), capture(b"between"), capture(b"poison"), capture(b"after")]
    handover = hand_over(calls, [sys.executable, "-P", "-c", DIES_ON_POISON, "record", str(db)])
    assert [exchange.request_body for exchange in exchanges(db)] == [b"before", b"between", b"after"]
    assert (sum(gap.dropped for gap in gaps(db)), handover.dropped, handover.pending) == (2, 2, 0)


def test_a_recorder_that_spins_on_a_call_is_replaced(db):
    hand_over([capture(b"a" * 99), capture(b"after")], [sys.executable, "-P", "-c", SPINS, "record", str(db)])
    assert [exchange.request_body for exchange in exchanges(db)] == [b"after"]
    assert sum(gap.dropped for gap in gaps(db)) == 1


def test_a_recorder_that_cannot_start_is_an_error(tmp_path):
    with pytest.raises(ServeError, match="could not start"):
        hand_over([], command("record", tmp_path / "no folder" / "missing.db"))
