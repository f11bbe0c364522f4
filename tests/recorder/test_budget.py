"""An exchange that loops, hangs, eats memory or ends the process is listed as unread, and stops no other."""

import json
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from memtap import interceptors
from memtap.attribution.lineage import ingest
from memtap.interceptors.call import Protocol
from memtap.model import END_OF_TIME
from memtap.recorder import budget, extensions
from memtap.recorder.derive import catch_up, derive_pending, rebuild
from memtap.recorder.turns import FATAL_DEATHS, Turns
from memtap.store import Recording

from tests.interceptors.wire import exchange
from tests.support.journalled import answer, append
from tests.support.proxy import memtap
from tests.test_api import install

HELLO, TEAPOT = answer("Hello?", "Hello."), exchange("POST /teapot")
CRASHES = """
import os, signal
from memtap.api import Protocol
PROTOCOL = Protocol("x", ("POST", "/teapot", lambda call: os.kill(os.getpid(), signal.SIGKILL)))
"""


@pytest.fixture
def db(tmp_path):
    append(tmp_path / "memtap.db", HELLO, TEAPOT, HELLO)
    return tmp_path / "memtap.db"


def derived(db):
    """The ids of the operations, and the reasons for what is unread."""
    with Recording.open(db) as recording:
        assert catch_up(recording)
        unread = recording.graph.unread(0, END_OF_TIME, 100)
        return [operation.id for operation in recording.graph.operations.newest()], [call.reason for call in unread]


def loop():
    while True:
        with suppress(Exception):
            sum(range(1000))


def backtrack():
    re.match(r"(a+)+b", "a" * 100)


def hoard():
    kept = []
    while len(kept) < 1000:
        kept.append([str(n) for n in range(10_000)])


@pytest.mark.parametrize(
    ("work", "limit", "value", "excess"),
    [
        (loop, "CPU_SECONDS", 0.3, "0.3 seconds of CPU time"),
        (backtrack, "CPU_SECONDS", 0.3, "0.3 seconds of CPU time"),
        (hoard, "MEMORY_BYTES", 20 << 20, "20 MiB of memory"),
    ],
)
def test_an_exchange_that_overruns_its_budget_is_unread(db, monkeypatch, work, limit, value, excess):
    read = interceptors.read
    monkeypatch.setattr(interceptors, "read", lambda sent: work() if sent.target == "/teapot" else read(sent))
    monkeypatch.setattr(budget, limit, value)

    assert derived(db) == (["x002.0", "x000.0"], [f"reading it took more than {excess}"])
    assert (signal.getsignal(signal.SIGVTALRM), signal.getitimer(signal.ITIMER_VIRTUAL)) == (signal.SIG_DFL, (0, 0))


def test_an_overrun_in_lineage_leaves_nothing_of_the_exchange_and_a_rebuild_tries_again(db, monkeypatch):
    monkeypatch.setattr(ingest, "record_statements", lambda _, operation: operation.id == "x000.0" and loop())
    monkeypatch.setattr(budget, "CPU_SECONDS", 0.3)
    assert derived(db)[0] == ["x002.0"]

    monkeypatch.undo()
    with Recording.open(db) as recording:
        rebuild(recording)
    assert derived(db)[0] == ["x002.0", "x000.0"]


def test_a_plug_in_that_keeps_hanging_is_given_up_on(db, monkeypatch):
    hangs = Protocol("x", ("POST", "/.*", lambda call: threading.Event().wait()))
    monkeypatch.setattr(extensions, "plugins", lambda: (extensions.Plugin("slow", "slow 1.0", hangs),))
    monkeypatch.setattr(budget, "PLUGIN_SECONDS", 0.1)
    append(db, HELLO, TEAPOT)

    hung = "in the plug-in slow, reading it took more than 0.1 seconds"
    assert derived(db) == (["x003.0"], [hung, hung, hung, "the plug-in slow is left out, having hung 3 times"])


def test_time_without_the_cpu_is_not_charged_to_memtaps_own_code(db, monkeypatch):
    read = interceptors.read
    monkeypatch.setattr(interceptors, "read", lambda sent: time.sleep(0.3) or read(sent))
    monkeypatch.setattr(budget, "PLUGIN_SECONDS", 0.1)
    assert derived(db) == (["x002.0", "x000.0"], ["unrecognised"])


def test_an_exchange_that_keeps_ending_the_process_is_left_out_even_by_a_rebuild(db, tmp_path):
    env = install(tmp_path / "site", crashes=CRASHES)
    env["PYTHONPATH"] = ":".join([str(env["PYTHONPATH"]), *sys.path])
    for _ in range(FATAL_DEATHS):
        assert memtap("ops", db=db, env=env).returncode == -signal.SIGKILL

    done = memtap("ops", "--json", db=db, env=env)
    assert [operation["id"] for operation in json.loads(done.stdout)] == ["x002.0", "x000.0"]
    assert "Exchange x001 is left out: the process died 3 times while reading it" in done.stderr
    assert memtap("rebuild", db=db, env=env).returncode == 0


def test_deaths_are_forgotten_once_the_exchange_is_derived(db):
    def die_at_the_first():
        with Turns(db) as turns:
            turns.count_deaths()
            with turns.attempt("x000"):
                left = turns.path.read_bytes()
        turns.path.write_bytes(left)

    for _ in range(2):
        for _ in range(FATAL_DEATHS - 1):
            die_at_the_first()
        with Recording.open(db) as recording:
            rebuild(recording)
        assert derived(db)[0] == ["x002.0", "x000.0"]


def test_another_thread_derives_in_a_process_of_its_own_and_outlives_a_crash(db, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install(tmp_path / "site", crashes=CRASHES)["PYTHONPATH"])
    with ThreadPoolExecutor() as pool:
        assert pool.submit(derived, db).result() == (
            ["x002.0", "x000.0"],
            ["the process died 3 times while reading it"],
        )


def test_a_thread_that_cannot_start_a_process_derives_by_itself(db, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(db.with_name("no-python")))
    with ThreadPoolExecutor() as pool:
        assert pool.submit(derived, db).result() == (["x002.0", "x000.0"], ["unrecognised"])


def test_a_thread_gives_up_on_a_graph_that_is_held(db):
    def patiently():
        with Recording.open(db) as recording:
            return catch_up(recording, patience=0)

    Recording.open(db).close()
    with closing(sqlite3.connect(f"{db}.graph")) as holder, ThreadPoolExecutor() as pool:
        holder.execute("BEGIN IMMEDIATE")
        assert pool.submit(patiently).result() is False


def test_the_system_ends_a_deriver_that_is_stuck_in_native_code():
    stuck = "from memtap.recorder import budget as b; b.CPU_SECONDS = 0; b.end_process_if_stuck(); sum(range(10**15))"
    assert subprocess.run([sys.executable, "-P", "-c", stuck]).returncode == -signal.SIGXCPU


def test_the_deriver_leaves_the_work_to_a_query_that_waits(db):
    with Recording.open(db) as recording:
        with Turns(db) as query:
            query.ask_for_turn()
            assert derive_pending(recording, give_way=True) == 0
        assert derive_pending(recording, give_way=True) > 0
