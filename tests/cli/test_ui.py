"""The UI as a user starts it: by itself, and on the proxy's UI port."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest
from memtap.proxy.ui_process import is_local
from openai import OpenAI

from tests.support import journalled
from tests.support.agents import OPENAI_KEY
from tests.support.fake_openai import FakeOpenAI
from tests.support.proxy import MEMTAP, TIMEOUT, memtap, running_proxy
from tests.support.web import Api


@contextmanager
def running_ui(db):
    command = [*MEMTAP, "ui", "--json", "--port=0", f"--db={db}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process, json.loads(process.stdout.readline())["ui_url"]
        finally:
            process.kill()


def ui_processes(proxy):
    rows = subprocess.run(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], capture_output=True, text=True).stdout
    mine = (row.split() for row in rows.splitlines() if "memtap.web" in row)
    return [int(pid) for pid, parent, *_ in mine if int(parent) == proxy.process.pid]


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ui_derives_what_is_pending_and_stops_cleanly(tmp_path, stop):
    journalled.append(db := tmp_path / "memtap.db", journalled.answer("Where do I live?", "Porto."))
    with running_ui(db) as (process, url), Api(url) as api:
        eventually(lambda: api.read("/answers")["answers"])
        assert "Where do I live?" in api.get("/", follow_redirects=True).text
        process.send_signal(stop)
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)


def test_ui_names_what_keeps_it_from_starting(tmp_path):
    db = tmp_path / "memtap.db"
    assert "There is no recording" in memtap("ui", "--port=0", db=db).stderr
    journalled.append(db)
    assert "no judge called" in memtap("ui", "--port=0", db=db, env={"MEMTAP_JUDGE": "oracle"}).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = memtap("ui", f"--port={taken.getsockname()[1]}", db=db)
    assert (refused.returncode, "is in use" in refused.stderr) == (2, True)


def test_the_proxy_serves_the_ui_from_a_process_that_comes_and_goes_by_itself(tmp_path):
    with (
        FakeOpenAI() as model,
        running_proxy(tmp_path / "memtap.db", {"llm": model.url}) as proxy,
        Api(f"http://127.0.0.1:{proxy.ui_port}") as api,
        OpenAI(base_url=f"{proxy.url('llm')}/v1", api_key=OPENAI_KEY) as client,
    ):
        assert (api.get("/healthz").status_code, ui_processes(proxy)) == (200, [])
        api.read("/status")
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Where do I live?"}])
        # At once, as an agent would. On a slow machine the graph may be behind for longer than the API waits.
        body = json.dumps({"operation": reply.id, "expected": "Lisbon"}).encode()
        eventually(lambda: api.post("/api/feedback", content=iter([body[:9], body[9:]])).status_code != 503)
        assert [answer["flag"]["expected"] for answer in api.read("/answers")["answers"]] == ["Lisbon"]

        assert api.get("/api/answers", headers={"Host": "rebound.test"}).status_code == 403
        assert api.post("/api/feedback", content=b" " * (5 << 20)).status_code == 413
        assert "traffic goes to --port" in api.post("/v1/chat/completions").text
        assert "memtap_" in api.get("/metrics").text
        assert api.read("/status")["exchanges"] == 1, "visits to the UI are not traffic"

        [first] = ui_processes(proxy)
        os.kill(first, signal.SIGKILL)
        eventually(lambda: api.get("/api/status").status_code == 200)
        [second] = ui_processes(proxy)
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"http://127.0.0.1:{proxy.ui_port}/api/status")


@pytest.mark.parametrize(
    ("peer", "own", "local"),
    [
        ("127.0.0.1", "127.0.0.1", True),
        ("::ffff:127.0.0.1", "::ffff:127.0.0.2", True),
        ("192.0.2.5", "192.0.2.5", True),
        ("192.0.2.6", "192.0.2.5", False),
        ("2001:db8::2", "2001:db8::1", False),
    ],
)
def test_only_this_machine_is_shown_the_ui(peer, own, local):
    assert is_local(peer, own) is local
