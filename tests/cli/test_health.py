import json
import socket
import subprocess
import sys

import pytest
import trustme
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.demo.loopback import json_response, serving

from tests.support.proxy import running_proxy


def health(*flags, **variables):
    done = CliRunner().invoke(cli, ["health", *flags], env=variables, catch_exceptions=False)
    return done.exit_code, done.output


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield str(bound.getsockname()[1])


def test_it_follows_the_tls_settings_whatever_name_the_certificate_has(tmp_path):
    pem = tmp_path / "tls.pem"
    trustme.CA().issue_cert("memtap.example").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = {"MEMTAP_TLS_CERT": str(pem)}
    with running_proxy(tmp_path / "memtap.db", env=tls | {"MEMTAP_LOG_FORMAT": "json"}) as proxy:
        url = f"https://127.0.0.1:{proxy.ui_port}"
        assert health(MEMTAP_UI_PORT=str(proxy.ui_port), **tls) == (0, f"Healthy: {url}/healthz\n")
        assert health(MEMTAP_UI_PORT=str(proxy.ui_port))[0] == 1
        assert json.loads(proxy.log().splitlines()[0])["ui_url"] == url


@pytest.mark.parametrize(
    ("variables", "host"),
    [
        ({}, "127.0.0.1"),
        ({"MEMTAP_HOST": "0.0.0.0"}, "127.0.0.1"),
        ({"MEMTAP_HOST": "0.0.0.0", "MEMTAP_UI_HOST": "localhost"}, "localhost"),
        ({"MEMTAP_UI_HOST": "[::]"}, "[::1]"),
    ],
)
def test_with_nothing_there_it_says_where_it_looked(closed_port, variables, host):
    status, output = health("--json", "--ui-port", closed_port, **variables)
    report = json.loads(output)
    assert (status, report["healthy"], report["url"]) == (1, False, f"http://{host}:{closed_port}/healthz")
    assert report["problem"].startswith("cannot be reached")


@pytest.mark.parametrize(("answer", "status"), [(200, 0), (503, 1)])
def test_only_200_is_healthy_and_no_proxy_is_used(closed_port, answer, status):
    with serving(lambda request: json_response({}, answer)) as url:
        assert health("--ui-port", url.rpartition(":")[2], http_proxy=f"http://127.0.0.1:{closed_port}")[0] == status


def test_a_port_that_serve_chose_cannot_be_known():
    status, output = health(MEMTAP_UI_PORT="0")
    assert status == 2
    assert "--ui-port" in output


def test_it_imports_nothing_heavy():
    code = "import sys, memtap.cli.main, memtap.cli.health; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True).stdout.split()
    assert "memtap.cli.health" in loaded
    assert not {"memtap.store", "numpy", "rich", "httpx", "regex"} & set(loaded)
