"""Each command at its smallest. Nothing here depends on how fast anything is."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmark reads /proc")

SCRIPT = Path(__file__).parents[2] / "scripts" / "bench_relay.py"


def bench(*arguments):
    done = subprocess.run([sys.executable, SCRIPT, *arguments, "--json"], capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_compare_measures_memtap_and_skips_a_missing_contender():
    flags = ["--contenders=nginx,memtap", "--nginx=no-such-program", "--workloads=stream", "--connections=2"]
    report = bench("compare", *flags, "--rounds=1", "--seconds=0.1")
    assert report["skipped"] == ["nginx"]
    [memtap] = report["workloads"]["stream"]["rounds"]["memtap"]
    assert memtap["added_first_token_ms"] is not None
    assert memtap["dropped_at_saturation"] == 0
    assert set(memtap["cpu_ms_by_process"]) == {"relay", "recorder", "deriver"}


def test_soak_accounts_for_every_call_and_process():
    report = bench("soak", "--seconds=1", "--rate=40")
    assert report["journalled"] == report["calls"] > 0
    assert all(memory["peak_mb"] > 0 for memory in report["memory"].values())
    assert min(report["relayed_bytes"], report["journal_bytes"], report["graph_bytes"]) > 0


def test_kill_finds_sound_files_and_whole_streams():
    report = bench("kill", "--rounds=1", "--rate=40")
    [struck] = report["rounds"]
    assert struck["completed"] > 0
    assert [fault for fault in struck["faults"] if "seconds from the kill" not in fault] == []
    assert (report["sigterm"]["completed"], report["sigterm"]["missing"]) == (32, 0)
