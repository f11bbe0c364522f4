"""Real clients through a redacting proxy. The scripted model streams five characters at a time.

Anthropic's client takes seconds to import, so its streams are left to tests/redaction/test_detectors.py.
"""

import json
import uuid
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.demo.openai_server import Reply
from memtap.model import ToolCall

from tests.e2e.model_clients import Gemini, Ollama, Responses
from tests.support.agents import Agent, mem0_memory, on_chroma, openai_client
from tests.support.fake_models import FakeModels
from tests.support.fake_openai import answer_from_notes
from tests.support.proxy import running_proxy
from tests.support.residue import residue

KEY, USER = "a key for the tests only", "zoe.quill@example.org"
PLANTED = {
    "address": "zoë.quill@example.com",
    "phone": "+44 20 7946 0958",
    "card": "4111 1111 1111 1111",
    "IBAN": "DE89 3704 0044 0532 0130 00",
    "account number": "31926819",
    "SSN": "536-90-4399",
    "password": "Tr0ub4dor&3",
    "record": "MRN-7741902",
}
SAID = " ".join(f"My {name} is {value}." for name, value in PLANTED.items())
SOUGHT = [USER, KEY, *PLANTED.values(), "7946 0958", "quill"]


def search_first(prompt):
    if prompt.text("tool") or "notes" in prompt.text("system"):
        return answer_from_notes(prompt)
    return Reply(SAID, (ToolCall(f"call_{uuid.uuid4().hex}", "search", json.dumps({"query": SAID})),))


def talk(folder, chroma, *flags):
    db, heard, env = folder / "memtap.db", [], {"MEMTAP_REDACTION_KEY": KEY}

    def command(*arguments):
        done = CliRunner(env=env).invoke(cli, [*arguments, "--db", str(db)], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    with FakeModels(answerer=search_first) as model:
        routes = {"llm": model.url, "store": chroma}
        with running_proxy(db, routes, args=flags, env=env) as proxy:
            url = proxy.url("llm")
            for api in (Responses, Gemini, Ollama):
                heard.append(api(url).ask(SAID, lambda query: f"- {query}", stream=True))
            llm = openai_client(url, default_headers={"X-Memtap-User": USER})
            stream = llm.chat.completions.create(model="m", messages=[{"role": "user", "content": SAID}], stream=True)
            heard.append("".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices))
            httpx.post(f"{url}/v1/files", params={"owner": USER}, json={}, headers={"X-Request-Id": USER})

            agent = Agent(mem0_memory(url, on_chroma(proxy.url("store"))), llm)
            agent.tell(USER, SAID)
            answer = agent.ask(USER, "What is my phone?", top_k=1)
            flag = {"operation": answer, "expected": PLANTED["account number"], "note": SAID}
            command("status", "--wait")
            httpx.post(f"http://127.0.0.1:{proxy.ui_port}/api/feedback", json=flag, timeout=60).raise_for_status()
            assert proxy.stop() == 0
            (folder / "serve.log").write_text(proxy.log())

    for format in ("jsonl", "graphml", "otlp", "smartcomment"):
        command("export", "--format", format, "--output", str(folder / f"export.{format}"))
    command("export", answer, "--format", "html", "--output", str(folder / "export.html"))
    return SimpleNamespace(folder=folder, heard=heard, answer=answer, command=command)


@pytest.fixture(scope="module")
def clear(tmp_path_factory, chroma):
    return talk(tmp_path_factory.mktemp("clear"), chroma)


@pytest.fixture(scope="module")
def redacted(tmp_path_factory, chroma):
    return talk(tmp_path_factory.mktemp("redacted"), chroma, "--redact=all", r"--redact-pattern=mrn=MRN-\d{7}")


def test_no_planted_value_is_in_any_file_log_or_export(redacted, clear):
    assert residue(redacted.folder, SOUGHT) == []
    control = "\n".join(residue(clear.folder, SOUGHT))
    for place in ("memtap.db (streams)", "memtap.db (table feedback)", "export.jsonl (bytes)"):
        assert all(f"{place}: {value!r}" in control for value in PLANTED.values())


def test_the_clients_hear_the_real_values(redacted):
    assert redacted.heard == [f"From my notes: {SAID}."] * 3 + [SAID]


def test_lineage_is_what_it_is_in_the_clear(redacted, clear):
    def seen(day):
        found = json.loads(day.command("doctor", "--json"))
        return found["backends"], found["links"]

    assert seen(redacted) == seen(clear)


def test_explain_takes_the_real_values(redacted, clear):
    def stage(day, expected):
        return json.loads(day.command("explain", day.answer, "--user", USER, "--expected", expected, "--json"))["stage"]

    stages = {name: stage(redacted, value) for name, value in PLANTED.items()}
    assert (stages["phone"], stages["account number"]) == ("none", "retrieval")
    assert stages == {name: stage(clear, value) for name, value in PLANTED.items()}
