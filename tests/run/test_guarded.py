"""`run` with a key, a certificate and a password all at once, under a umask that hides nothing."""

import json
import os
import stat
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import trustme
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.store import Journal, Replies, Rulings
from memtap.store.extensions import MappingFolder
from memtap.store.keys import without_secrets

from tests.proxy.intercepting import needs_mitmproxy
from tests.proxy.wire import running_upstream
from tests.support.proxy import memtap
from tests.support.residue import residue

pytestmark = needs_mitmproxy
KEY, TOKEN, PLANTED = "9d" * 32, "4b" * 32, "My dialysis is at the Quarrendon clinic"
AGENT = """
import json, os, sys, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": sys.argv[1]}]}).encode()
for base in (os.environ["OPENAI_BASE_URL"], sys.argv[2] + "/v1"):
    request = urllib.request.Request(base + "/chat/completions", body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request)
modes = {name: os.stat("data/" + name).st_mode & 0o777 for name in os.listdir("data")}
print(json.dumps({"environment": dict(os.environ), "modes": modes}))
"""
ANSWER = b'{"choices": [{"index": 0, "message": {"role": "assistant", "content": "Noted."}}]}'


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "data").mkdir(mode=0o700)
    (folder / "key").write_text(KEY)
    trustme.CA().issue_cert("memtap.test").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    (folder / "memtap.toml").write_text('db = "data/memtap.db"\nencryption_key_file = "key"\ntls_cert = "tls.pem"')
    env = {"MEMTAP_INTERCEPT_PASSWORD": "swordfish", "MEMTAP_TOKEN": TOKEN, "XDG_DATA_HOME": folder / "data/share"}
    with running_upstream() as upstream:
        upstream.replies(ANSWER, [(b"Content-Type", b"application/json")])
        flags = ["--config=memtap.toml", "--json", "--intercept", f"--route=openai={upstream.url}"]
        agent = [sys.executable, "-c", AGENT, PLANTED, upstream.url]
        done = memtap("run", *flags, "--", *agent, env=env, cwd=folder, umask=0)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stderr.splitlines()[-1])
    return SimpleNamespace(db=folder / "data/memtap.db", summary=summary, **json.loads(done.stdout))


def test_the_agent_and_its_hook_work_without_knowing_the_certificate(ran):
    assert (ran.summary["operations"], ran.summary["hook"]) == ({"generate": 2}, "loaded")


def test_the_agent_gets_none_of_memtaps_secrets(ran):
    assert [word for word in (KEY, "ENCRYPTION_KEY", "swordfish", TOKEN) if word in str(ran.environment)] == []


def test_the_agent_keeps_its_own_secrets_and_memtaps_other_settings():
    kept = {"OPENAI_API_KEY": "k", "DATABASE": "pg://a:b@c", "MEMTAP_DB": "a", "MEMTAP_JUDGE_ENDPOINT": "http://h:1@90"}
    secrets = {"MEMTAP_JUDGE_API_KEY": "k", "_MEMTAP_POLICY": "{}", "MEMTAP_ROUTES": "a=http://user:word@10.0.0.1"}
    assert without_secrets(kept | secrets) == kept


def test_what_the_user_said_is_in_no_file_without_the_key(ran, monkeypatch):
    assert residue(ran.db.parent, [PLANTED, "Quarrendon"]) == []
    monkeypatch.setenv("MEMTAP_ENCRYPTION_KEY", KEY)
    assert residue(ran.db.parent, [PLANTED])


def test_every_file_and_folder_is_private(ran, monkeypatch, request):
    monkeypatch.setenv("MEMTAP_ENCRYPTION_KEY", KEY)
    monkeypatch.chdir(ran.db.parent)
    request.addfinalizer(partial(os.umask, os.umask(0)))
    for command in ("export --format jsonl -o export.jsonl", "export last --format html -o page.html"):
        result = CliRunner().invoke(cli, command.split())
        assert result.exit_code == 0, result.output
    stress = "stress --system long-context --endpoint stand-in --task coexisting --rows 1 -y --db stress.db"
    result = CliRunner().invoke(cli, stress.split())
    assert result.exit_code == 0, result.output
    Journal.open("stress.db").close()  # The suite's own proxy was given the key.
    Replies(ran.db).put("request", b"reply")
    (rulings := Rulings(ran.db)).put("question", "yes")
    rulings.close()
    MappingFolder(ran.db).save("shop", "")

    modes = {str(path.relative_to(ran.db.parent)): path.stat().st_mode for path in ran.db.parent.rglob("*")}
    assert {
        name: oct(mode) for name, mode in modes.items() if mode & 0o777 != (0o700 if stat.S_ISDIR(mode) else 0o600)
    } == {}
    assert {"share/memtap/ca/lock", "memtap.db.graph.lock", "memtap.db.mappings/shop.toml"} <= set(modes)
    assert any(name.endswith("history.json") for name in modes)
    assert ran.modes["memtap.db-wal"] == ran.modes["memtap.db-shm"] == 0o600
