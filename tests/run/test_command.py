"""`memtap run` as a launcher: the command cannot tell that it is there."""

import json
import os
import pty
import signal
import socket
import sys
import time
from urllib.parse import urlsplit

import pytest

from tests.run.support import finish, notices, on, python, run, started
from tests.support.fake_openai import FakeOpenAI
from tests.support.proxy import MEMTAP, memtap

ASK = """
import json, os, urllib.request
def ask():
    body = json.dumps({"model": "stand-in", "messages": [{"role": "user", "content": "Hello"}]}).encode()
    return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).status
"""
COUNT_SIGNALS = """
import signal, sys, time
for name in ("SIGINT", "SIGTERM"):
    signal.signal(getattr(signal, name), lambda number, _: os.write(1, b"got %d\\n" % number))
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(ask() - 193))
print("ready", flush=True)
while True:
    time.sleep(0.01)
"""


def test_streams_arguments_and_status_pass_through_and_the_summary_follows(tmp_path):
    code = f"{ASK}\nimport sys; print(ask(), input(), ascii(sys.argv[1:])); print('own', file=sys.stderr); sys.exit(3)"
    with FakeOpenAI() as model:
        done = run(tmp_path, [*python(code), "--json", "\udcff"], "--json", env=on(model), input="typed\n")

    assert (done.returncode, done.stdout) == (3, "200 typed ['--json', '\\udcff']\n")
    own, summary = done.stderr.splitlines()
    assert own == "own"
    assert (
        json.loads(summary).items()
        >= {"calls": {"openai": 1}, "operations": {"generate": 1}, "unrecognised": 0, "hook": "loaded"}.items()
    )
    launched, (target, loaded) = notices(tmp_path)
    assert launched == ("/launched", {"command": os.path.basename(sys.executable), "hook": True, "intercept": False})
    assert (target, set(loaded)) == ("/loaded", {"pid", "python"})


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["sh", "-c", "kill -TERM $$"], 143, "No call was recorded"),
        (["./absent"], 127, "The command './absent' was not found"),
        (["./memtap.db"], 126, "Cannot run './memtap.db': Permission denied"),
    ],
)
def test_the_status_is_what_a_shell_would_give(tmp_path, command, status, message):
    done = run(tmp_path, command)
    assert done.returncode == status
    assert message in done.stderr


def test_the_command_is_not_run_when_the_proxy_cannot_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        done = memtap("run", "--port", holder.getsockname()[1], "echo", "ran", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "is in use" in done.stderr


def test_each_signal_arrives_once_and_the_proxy_outlasts_it(tmp_path):
    with FakeOpenAI() as model, started(tmp_path, python(ASK + COUNT_SIGNALS), env=on(model)) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "got 2\n"
        time.sleep(0.5)  # Two signals at once cannot be told apart by their sender.
        process.send_signal(signal.SIGTERM)
        assert process.stdout.readline() == "got 15\n"
        process.send_signal(signal.SIGUSR1)
        done = finish(process)
    assert (done.returncode, done.stdout) == (7, "")


@pytest.mark.filterwarnings("ignore:.*forkpty:DeprecationWarning")
def test_the_command_has_the_terminal_and_its_ctrl_c(tmp_path):
    script = 'trap "exit 9" INT; read word </dev/tty; echo "heard $word."; read word'
    pid, terminal = pty.fork()
    if not pid:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job has it ignored.
        os.execv(sys.executable, [*MEMTAP, "run", f"--db={tmp_path / 'memtap.db'}", "--", "sh", "-c", script])
    with open(terminal, "r+b", buffering=0) as screen:
        screen.write(b"hello\n")
        assert any(b"heard hello." in line for line in screen)
        screen.write(b"\x03")
        assert any(b"No call was recorded" in line for line in screen)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 9


def test_no_proxy_is_left_behind_when_run_is_killed(tmp_path):
    with started(tmp_path, ["sh", "-c", "echo $OPENAI_BASE_URL; read word"]) as process:
        relay = urlsplit(process.stdout.readline())
        os.killpg(process.pid, signal.SIGKILL)
        finish(process)  # The proxy holds standard error for as long as it lives.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((relay.hostname, relay.port))


def test_a_route_s_address_reaches_the_command_and_a_dotenv_beside_the_script_is_respected(tmp_path):
    script = tmp_path / "app" / "agent.py"
    script.parent.mkdir()
    script.write_text("import os; print(os.environ['MEMTAP_ROUTE_MY_NOTES'], 'OPENAI_BASE_URL' in os.environ)")
    script.with_name(".env").write_text("OPENAI_BASE_URL=http://127.0.0.1:9/v1\n")
    done = run(tmp_path, [sys.executable, str(script)], "--route=my-notes=http://127.0.0.1:9")

    address, overridden = done.stdout.split()
    assert (urlsplit(address).path, overridden) == ("/my-notes", "False")
    assert address in done.stderr


@pytest.mark.parametrize(
    ("switches", "flags", "state"), [([], [], "loaded"), (["-I"], [], "not_loaded"), ([], ["--no-hook"], "disabled")]
)
def test_doctor_tells_whether_the_hook_loaded(tmp_path, switches, flags, state):
    run(tmp_path, [sys.executable, *switches, "-c", "pass"], *flags)
    found = json.loads(memtap("doctor", "--json", db=tmp_path / "memtap.db").stdout)

    assert (found["hook"]["state"], found["routes"]) == (state, [])
    assert ("hook-not-loaded" in [spot["name"] for spot in found["blind_spots"]]) is (state == "not_loaded")
