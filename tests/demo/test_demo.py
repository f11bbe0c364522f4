"""`memtap demo` as a user runs it."""

import ast
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.demo import run, stand_in
from memtap.demo.stories import STORIES
from memtap.errors import InputError
from playwright.sync_api import expect

from tests.support.agents import OPENAI_KEY
from tests.support.fake_openai import FakeOpenAI
from tests.support.proxy import MEMTAP
from tests.support.recording import Recording
from tests.support.web import chromium, watched_page


@contextmanager
def started(folder, *flags, **variables):
    """The demo, in a process group of its own. Afterwards, nothing of it may be left but its recording."""
    scratch = folder / "tmp"
    scratch.mkdir(exist_ok=True)
    options = {"cwd": folder, "env": {**os.environ, "TMPDIR": str(scratch), "COLUMNS": "200", **variables}}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*MEMTAP, "demo", *flags], start_new_session=True, **options, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    assert list(scratch.iterdir()) == []


def demo(folder, *flags, **variables):
    with started(folder, *flags, **variables) as process:
        out, err = process.communicate(timeout=180)
    return SimpleNamespace(status=process.returncode, out=out, err=err)


def stages(document):
    return {case["user"]: case["verdict"]["stage"] for case in document["cases"]}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A run in a shell whose variables all point the clients at a decoy."""
    folder = tmp_path_factory.mktemp("demo")
    with FakeOpenAI() as decoy:
        urls = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENROUTER_API_BASE", "HTTP_PROXY", "https_proxy", "ALL_PROXY")
        keys = dict.fromkeys(("OPENAI_API_KEY", "OPENROUTER_API_KEY"), OPENAI_KEY)
        result = demo(folder, "--no-ui", "--json", **dict.fromkeys(urls, decoy.url), **keys)
    assert (result.status, result.err) == (0, "")
    return SimpleNamespace(folder=folder, document=json.loads(result.out), decoy=decoy)


def test_three_users_get_the_same_bad_advice_for_three_reasons(first):
    assert stages(first.document) == {"maya": "extraction", "omar": "retrieval", "lena": "deletion"}
    for case, kind in zip(first.document["cases"], ("extract", "retrieve", "delete"), strict=True):
        assert "equities" in case["answer"]
        assert (case["verdict"]["cause"]["kind"], case["verdict"]["cause"]["user"]) == (kind, case["user"])


def test_the_causes_are_the_calls_that_lost_the_facts(first):
    recording = Recording(first.folder)
    maya, omar, lena = first.document["cases"]
    extraction, search, deletion = (recording.show(case["verdict"]["cause"]["id"]) for case in (maya, omar, lena))
    assert extraction["detail"]["extraction"]["new"][0]["text"] == maya["said"]
    assert [hit["rank"] for hit in search["hits"] if "credit card" in hit["text"]] == [4]
    assert "house deposit" in recording.beliefs("lena", "--at", deletion["started_at"])[deletion["detail"]["memory"]]


def test_inherited_variables_do_not_divert_the_agent(first):
    assert first.document["stand_in"] is True
    assert first.decoy.calls == []


def test_a_second_run_leaves_the_first_recording_alone_and_suggests_commands_that_work(first, monkeypatch):
    before = {path: path.read_bytes() for path in first.folder.glob("memtap.db*")}
    second = demo(first.folder, "--no-ui")

    assert (second.status, second.err) == (0, "")
    assert "rule-based stand-in" in second.out
    assert "memtap.db is taken and stays as it is. Recording into memtap-demo.db." in second.out
    assert {path: path.read_bytes() for path in first.folder.glob("memtap.db*")} == before

    monkeypatch.chdir(first.folder)
    suggested = [shlex.split(line)[1:] for line in second.out.partition("Try next:\n")[2].splitlines()]
    assert [CliRunner().invoke(cli, command).exit_code for command in suggested] == [0, 0, 0]


def test_three_clicks_lead_from_the_demos_list_to_the_guilty_operation(tmp_path):
    with chromium() as browser, started(tmp_path, MEMTAP_UI_PORT="0") as process:
        url = next(match[0] for line in process.stdout if (match := re.search(r"http://127.0.0.1:\d+", line)))
        with watched_page(browser, url) as page:
            for story, guilty in zip(STORIES, ("An extraction", "A search", "A delete"), strict=True):
                page.goto("/")
                page.get_by_role("link", name=story.question).click()
                page.get_by_label("What should it have said?").fill(story.expected + ".")
                page.get_by_role("button", name="Explain").click()
                page.wait_for_url("**expected=**")
                page.get_by_role("link", name="Open the guilty operation").click()
                expect(page.locator("h1")).to_contain_text(guilty)
                expect(page.locator("header .about")).to_contain_text(story.user)

            page.goto("/?flagged=true")
            expect(page.locator("[data-row]")).to_have_count(3)
            page.locator("[data-row]").last.click()
            expect(page.locator("#stage")).to_have_text("Lost in extraction")
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, "")


def test_a_better_model_at_an_endpoint_earns_a_different_verdict(tmp_path):
    def keep_whole_messages(turns):
        return [turn.content for turn in turns if turn.role == "user" and not turn.content.endswith("?")]

    with FakeOpenAI(extractor=keep_whole_messages, answerer=stand_in.advise) as model:
        flags = ["--endpoint", f"{model.url}/v1", "--model", "big", "--embedding-model", "wide", "--json"]
        document = json.loads(demo(tmp_path, *flags, OPENAI_API_KEY=OPENAI_KEY).out)

    assert document["stand_in"] is False
    assert stages(document)["maya"] == "none"
    assert {json.loads(request.body)["model"] for request, _ in model.calls} == {"big", "wide"}
    assert {request.headers["authorization"] for request, _ in model.calls} == {f"Bearer {OPENAI_KEY}"}
    Recording(tmp_path).assert_holds_none_of([OPENAI_KEY])


def test_an_endpoint_that_refuses_gets_one_message(tmp_path):
    with FakeOpenAI() as model:
        model.fail(lambda request: True, status=401)
        result = demo(tmp_path, "--endpoint", f"{model.url}/v1")

    assert result.status == 2
    assert "The agent stopped" in result.err
    assert "401" in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize(
    ("send", "stop"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["ctrl_c", "sigterm"]
)
def test_a_signal_in_the_middle_of_a_model_call_stops_every_child(tmp_path, send, stop):
    called, signalled = threading.Event(), threading.Event()

    def hesitate(text):
        called.set()
        signalled.wait(60)
        return stand_in.embed(text)

    with FakeOpenAI(embedder=hesitate) as model, started(tmp_path, "--endpoint", f"{model.url}/v1") as process:
        assert called.wait(120)
        send(process.pid, stop)
        signalled.set()
        _, err = process.communicate(timeout=60)

    assert process.returncode != 0
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--model", "big"], "need --endpoint"),
        (["--endpoint", "localhost:8000"], "needs a base URL"),
        (["--db", "missing/memtap.db"], "does not exist"),
        (["--db", "."], "is a folder"),
    ],
)
def test_a_bad_flag_is_named_before_anything_starts(tmp_path, flags, advice):
    result = demo(tmp_path, *flags)
    assert (result.status, result.out) == (2, "")
    assert advice in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["tmp"]


def test_a_missing_client_comes_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mem0", None)
    with pytest.raises(InputError, match=r"needs mem0ai\..*pip install 'memtap\[demo\]'"):
        run.require_clients()


def test_what_is_left_of_a_recording_keeps_its_name_taken(tmp_path):
    (tmp_path / "memtap.db-wal").touch()
    (tmp_path / "memtap-demo.db").touch()
    assert run.unused_path(tmp_path / "memtap.db") == tmp_path / "memtap-demo-2.db"


def test_the_agent_imports_nothing_of_memtap():
    nodes = list(ast.walk(ast.parse(Path(run.__file__).with_name("agent.py").read_text())))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {"." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"mem0", "openai"}
