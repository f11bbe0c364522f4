"""Starting, stopping, and what goes wrong around the proxy."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest
from memtap.store import Recording

from tests.proxy.wire import (
    CHUNKED,
    LAST_CHUNK,
    PATIENCE,
    chunk,
    closed_port,
    connect,
    eventually,
    exchanges,
    gaps,
    recorded,
    running_upstream,
)
from tests.support.proxy import MEMTAP, memtap, running_proxy


@pytest.fixture
def db(tmp_path):
    return tmp_path / "memtap.db"


@pytest.fixture
def upstream():
    with running_upstream() as upstream:
        yield upstream


def call(proxy, target, *args):
    with connect(proxy.port) as client:
        return client.call(b"/up" + target, *args)[0].status


def living(group, role=""):
    """The ids of the recorder's processes in a process group."""
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,pgid=,args="], text=True)
    return [int(pid) for pid in re.findall(rf"(?m)^ *(\d+) +{group} .*memtap\.recorder {role}", table)]


def half_a_stream(upstream, client):
    """Returns the event that lets the upstream finish."""
    finish = threading.Event()

    @upstream.runs
    def _(peer, head):
        peer.send(CHUNKED + chunk(b"first "))
        finish.wait(PATIENCE)
        peer.send(chunk(b"second") + LAST_CHUNK)

    client.ask(b"/up/stream")
    client.head(), client.chunk()
    return finish


def test_the_banner_gives_the_real_addresses(db, upstream):
    flags = ["--port=0", "--ui-port=0", f"--db={db}", "--route", "up=" + upstream.url.replace("//", "//me:hunter2@")]
    with subprocess.Popen([*MEMTAP, "serve", *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            banner = ""
            while "healthz" not in banner and (line := process.stdout.readline()):
                banner += line
            port, ui_port = map(int, re.search(r"(?s):(\d+)/up  +->.*:(\d+)/healthz", banner).groups())
            with connect(ui_port) as ui, connect(port) as client:
                assert ui.call(b"/healthz")[0].status == client.call(b"/up/")[0].status == 200
        finally:
            process.terminate()
    assert f"OPENAI_BASE_URL=http://127.0.0.1:{port}/openai/v1" in banner
    assert "hunter2" not in banner


def test_a_port_in_use_is_one_message_and_leaves_no_file(db):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = memtap("serve", "--port=0", f"--ui-port={port}", db=db)
    assert (done.returncode, done.stdout, list(db.parent.iterdir())) == (2, "", [])
    assert f"Port {port} on 127.0.0.1 is in use" in done.stderr
    assert "--ui-port" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--route=llm"], "NAME=URL"),
        (["--port=PORT", "--route=a=http://localhost:PORT/v1"], "points at memtap itself"),
        (["--port=PORT", "--route=a=http://127.0.0.1:1@PORT"], "is given to both --port and"),
        (["--host=a..b"], "Cannot listen on 'a..b'"),
    ],
)
def test_a_bad_flag_is_explained(db, flags, complaint):
    port = str(closed_port())
    done = memtap("serve", "--port=0", "--ui-port=0", *(flag.replace("PORT", port) for flag in flags), db=db)
    assert (done.returncode, db.exists()) == (2, False)
    assert complaint in done.stderr


def test_a_foreign_file_is_refused_and_left_alone(db):
    db.write_text("My notes, not a database.\n" * 50)
    done = memtap("serve", "--port=0", "--ui-port=0", db=db)
    assert (done.returncode, db.read_text()) == (2, "My notes, not a database.\n" * 50)
    assert "not a memtap recording" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_lets_a_stream_finish(db, upstream, number):
    with running_proxy(db, {"up": upstream.url}) as proxy, connect(proxy.port) as idle, connect(proxy.port) as client:
        idle.call(b"/up/before")
        finish = half_a_stream(upstream, client)

        os.killpg(proxy.process.pid, number)
        assert idle.head() is None
        with pytest.raises(ConnectionRefusedError):
            connect(proxy.port)
        finish.set()

        assert (client.chunk(), client.chunk(), proxy.process.wait(PATIENCE)) == (b"second", b"", 0)
        assert "Traceback" not in proxy.log()
    assert [(each.response_body, each.outcome) for each in exchanges(db)][1:] == [(b"first second", "complete")]
    assert (gaps(db), living(proxy.process.pid)) == ([], [])


@pytest.mark.parametrize(("grace", "signals"), [(0.1, 1), (600, 2)])
def test_the_grace_period_or_a_second_signal_cuts_a_stream_and_records_it(db, upstream, grace, signals):
    with running_proxy(db, {"up": upstream.url}, args=[f"--grace={grace}"]) as proxy, connect(proxy.port) as client:
        half_a_stream(upstream, client)
        for _ in range(signals):
            proxy.process.terminate()
            eventually(lambda: "Stopping" in proxy.log())
        assert (client.chunk(), proxy.process.wait(PATIENCE)) == (None, 0)
    [exchange] = exchanges(db)
    assert (exchange.response_body, exchange.error) == (b"first ", "memtap stopped before the response ended.")


def test_a_killed_recorder_costs_no_call_and_leaves_a_gap(db, upstream):
    with running_proxy(db, {"up": upstream.url}) as proxy:
        [recorder] = living(proxy.process.pid, "record")
        os.kill(recorder, signal.SIGSTOP)
        assert call(proxy, b"/stalled") == 200
        os.kill(recorder, signal.SIGKILL)
        assert call(proxy, b"/dead") == 200
    assert [exchange.target for exchange in exchanges(db)] == ["/stalled", "/dead"]
    assert [gap.reason for gap in gaps(db)] == ["unclean_stop"]


def test_a_killed_relay_leaves_a_gap_and_no_process(db, upstream):
    with running_proxy(db, {"up": upstream.url}) as proxy:
        call(proxy, b"/before")
        recorded(proxy, "/before")
        proxy.process.kill()
        proxy.process.wait()
        eventually(lambda: not living(proxy.process.pid))
    assert [gap.reason for gap in gaps(db)] == ["unclean_stop"]


def test_calls_that_wait_for_a_locked_database_outlive_a_killed_relay(db, upstream):
    with running_proxy(db, {"up": upstream.url}) as proxy, closing(sqlite3.connect(db)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        assert {call(proxy, b"/waiting", bytes(100_000)) for _ in range(50)} == {200}
        time.sleep(1)  # What ended in the last second may be lost.
        proxy.process.kill()
        proxy.process.wait()
        intruder.rollback()
        eventually(lambda: not living(proxy.process.pid))
    assert (len(exchanges(db)), [gap.reason for gap in gaps(db)]) == (50, ["unclean_stop"])


def test_a_locked_database_stops_no_call_and_loses_none(db, upstream):
    with running_proxy(db, {"up": upstream.url}) as proxy, closing(sqlite3.connect(db)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        assert {call(proxy, b"/locked", bytes(50_000)) for _ in range(30)} == {200}
        assert exchanges(db) == []
        intruder.rollback()
    assert (len(exchanges(db)), gaps(db)) == (30, [])


def test_the_graph_is_derived_while_serving_whatever_lies_in_the_folder(db, upstream):
    for name in ("memtap", "msgspec", "json"):
        (db.parent / f"{name}.py").write_text("raise SystemExit('shadowed')")
    with running_proxy("memtap.db", {"up": upstream.url}, cwd=db.parent) as proxy, Recording.open(db) as recording:
        call(proxy, b"/anything")
        assert eventually(lambda: recording.graph.derived_up_to) == 1


@pytest.mark.parametrize("pattern", ["memtap.db", "memtap.db*"])
def test_calls_after_the_database_is_deleted_go_into_a_new_one(db, upstream, pattern):
    with running_proxy(db, {"up": upstream.url}) as proxy:
        call(proxy, b"/before")
        recorded(proxy, "/before")
        for path in db.parent.glob(pattern):
            path.unlink()
        call(proxy, b"/after")
        assert proxy.stop() == 0
        assert "was deleted or moved" in proxy.log()
    assert [exchange.target for exchange in exchanges(db)] == ["/after"]


def test_a_database_that_is_moved_aside_keeps_its_calls(db, upstream):
    with running_proxy(db, {"up": upstream.url}) as proxy:
        call(proxy, b"/before")
        recorded(proxy, "/before")
        kept = db.rename(db.with_name("kept.db"))
        call(proxy, b"/after")
    assert [[exchange.target for exchange in exchanges(path)] for path in (kept, db)] == [["/before"], ["/after"]]


def test_derivation_goes_on_after_the_graph_is_deleted(db, upstream):
    def caught_up():
        with Recording.open(db) as recording:
            return recording.pending() == 0

    with running_proxy(db, {"up": upstream.url}) as proxy:
        call(proxy, b"/before")
        recorded(proxy, "/before")
        eventually(caught_up)
        for path in db.parent.glob("memtap.db.graph*"):
            path.unlink()
        call(proxy, b"/after")
        recorded(proxy, "/after")
        eventually(caught_up)


def test_a_pipe_is_not_taken_for_a_database(db):
    os.mkfifo(db)
    done = memtap("serve", "--port=0", "--ui-port=0", db=db)
    assert (done.returncode, list(db.parent.iterdir())) == (2, [db])
    assert "ordinary file" in done.stderr


def test_a_key_reaches_the_upstream_and_no_file_or_log(db, upstream):
    key = b"made-up-Key-4815162342"
    upstream.replies(b'{"error": "bad key %s"}' % key, [(b"Set-Cookie", b"k=" + key)], b"401 Unauthorized")
    with running_proxy(db, {"up": upstream.url}) as proxy:
        call(proxy, b"/v1?key=" + key, b'{"note": "%s"}' % key, [(b"Authorization", b"Bearer " + key)])
        assert proxy.stop() == 0
        traces = [proxy.log().encode(), *(path.read_bytes() for path in db.parent.iterdir())]
    [exchange] = exchanges(db)
    assert upstream.requests[0][0].get(b"authorization") == b"Bearer " + key
    assert exchange.response_body == b'{"error": "bad key [redacted]"}'
    assert not any(key in trace for trace in [*traces, repr(exchange).encode()])
