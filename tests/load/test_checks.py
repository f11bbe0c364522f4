"""The benchmark's checks can fail."""

from dataclasses import replace
from itertools import islice

import pytest

from scripts.load import audit
from scripts.load.client import Done, Load, Target, run_load
from scripts.load.compare import Result
from scripts.load.figures import figures, markdown
from scripts.load.subject import Files
from scripts.load.traffic import episodes
from scripts.load.upstream import running_upstream
from scripts.load.wire import BenchError, prepared


@pytest.mark.parametrize("part", ["request_body", "response_body"])
def test_one_altered_byte_spoils_a_run(part):
    [[call]] = islice(prepared(episodes("stream")), 1)
    altered = replace(call, **{part: getattr(call, part)[:-1] + b"?"})
    with running_upstream(lambda number: call) as (port, _):
        assert len(run_load(Target(port), [[call]], Load(1, 60)).done) == 1
        with pytest.raises(BenchError, match="1 of 1 calls failed"):
            run_load(Target(port), [[altered]], Load(1, 60))


def test_a_missing_call_must_be_recent_and_inside_a_gap():
    recent, old = Done(1, 99.5, 0, 99.6), Done(2, 98.0, 0, 98.5)
    assert audit.loss_faults([recent], [(99.0, 101.0)], killed_at=100) == []
    assert audit.loss_faults([recent], [(99.7, 101.0)], killed_at=100) == [
        "1 missing calls lie in no gap, such as call 1"
    ]
    assert audit.loss_faults([old], [(90.0, 101.0)], killed_at=100) == [
        "a missing call ended 1.50 seconds from the kill"
    ]


def test_a_broken_or_absent_file_is_damage(tmp_path):
    files = Files(tmp_path)
    files.journal.write_bytes(b"no database" * 100)
    assert [fault.split()[0] for fault in audit.damage(files)] == ["memtap.db", "memtap.db.graph"]


def test_ratios_are_of_added_latency_over_the_same_calls_and_drops_are_shown():
    memtap = Result([0.002, 0.002, 0.006, 0.006], [], 900, {"relay": 0.001}, 2000, dropped=7, offered=1000)
    results = {
        "direct": [Result([0.001, 0.001, 0.005, 0.005], [], 9000)],
        "mitmdump": [Result([0.005, 0.005], [], 300, {"proxy": 0.004})],
        "memtap": [memtap],
    }
    text = markdown("chat", figures(results))
    assert "| memtap ÷ mitmdump | 0.250 | 0.250 | 3.00 | 0.250 |" in text
    assert "dropped calls in 1 of 1 rounds" in text
