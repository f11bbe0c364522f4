"""The Compose example's agent and variables, on a real Chroma and a stand-in for the model. Only addresses differ."""

import json
import secrets
import subprocess
import sys

import httpx
from memtap.demo.processes import chroma_server, sealed_environment

from tests.deploy.examples import COMPOSE, DEPLOY, in_compose
from tests.support.fake_openai import FakeOpenAI
from tests.support.proxy import report, running_proxy

ADDRESS = "ada.byron@example.org"


def test_the_agent_remembers_and_memtap_records_it_safely(tmp_path):
    keys = {name: secrets.token_hex(32) for name in COMPOSE["secrets"]}
    for name, key in keys.items():
        (tmp_path / name).write_text(f"{key}\n")
    db = tmp_path / "data/memtap.db"
    db.parent.mkdir()

    def here(variables, old, new):
        return {
            name: value.replace(old, new).replace("/run/secrets", str(tmp_path)) for name, value in variables.items()
        }

    with FakeOpenAI() as model, chroma_server(tmp_path) as chroma:
        settings = here(in_compose("memtap", MODEL_URL=model.url), "http://chroma:8000", chroma)
        settings |= {"MEMTAP_HOST": "127.0.0.1", "MEMTAP_LOG_FORMAT": "json"}
        with running_proxy(db, env=settings) as proxy:
            variables = here(in_compose("agent"), "memtap:8877", f"127.0.0.1:{proxy.port}")
            variables |= {"LISTEN_PORT": "0", "MEM0_DIR": str(tmp_path / "mem0")}
            command = [sys.executable, DEPLOY / "compose/agent/agent.py"]
            environment = sealed_environment() | variables
            with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as agent:
                try:
                    url = f"http://127.0.0.1:{agent.stdout.readline().split()[-1]}/chat"
                    for message in (f"My email is {ADDRESS}.", "What is my email?"):
                        answer = httpx.post(url, json={"user": "ada", "message": message}, timeout=60).json()
                finally:
                    agent.terminate()
            assert proxy.stop() == 0
            log = proxy.log()

    assert ADDRESS in answer["reply"]
    [use] = report("show", answer["id"], db=db, env=settings)["uses"]
    assert use["written_by"]
    [belief] = report("beliefs", "--user", "ada", db=db, env=settings)
    assert "email" in belief["text"]
    assert ADDRESS not in belief["text"] + log
    assert {json.loads(line)["level"] for line in log.splitlines()} == {"info"}
    assert not any(b"email" in file.read_bytes() or b"SQLite" in file.read_bytes() for file in db.parent.iterdir())
