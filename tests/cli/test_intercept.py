"""Starting HTTPS_PROXY mode: its settings, its authority, and the variables that it gives out."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
from memtap.cli.settings import load_settings
from memtap.errors import MemtapError, ServeError
from memtap.proxy.hosts import Host
from memtap.proxy.interception import prepare
from memtap.proxy.listeners import listen, port_of, url_of

from tests.proxy.intercepting import PUBLIC, needs_mitmproxy, trusting
from tests.support.proxy import MEMTAP, memtap, running_proxy


def prepared(environ):
    with listen("127.0.0.1", 0, 0, [], intercept_port=0) as listeners:
        variables = prepare(listeners, [], [], {name: str(value) for name, value in environ.items()}).variables
        return variables, url_of(listeners.intercept), port_of(listeners.main), port_of(listeners.ui)


def test_hosts_from_the_file_the_environment_and_flags_add_up(tmp_path):
    (config := tmp_path / "memtap.toml").write_text('intercept-port = 0\nintercept-host = ["a.test"]')
    settings = load_settings(config=config, environ={"MEMTAP_INTERCEPT_HOSTS": "b.test:81"})
    settings = settings.override(intercept_hosts=("c.test",), intercept_port=None)
    assert settings.intercept_port == 0
    assert settings.intercept_hosts == (Host("a.test"), Host("b.test", 81), Host("c.test"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--intercept-host=a.test"], "no effect without --intercept-port"),
        (["--intercept-port=0", "--intercept-host=https://a.test"], "--intercept-host: A host is written"),
        (["--intercept-port=9", "--port=9"], "given to both --port and --intercept-port"),
    ],
)
def test_bad_flags(tmp_path, flags, message):
    done = memtap("serve", *flags, db=tmp_path / "memtap.db")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_when_it_is_off_there_is_no_authority_and_mitmproxy_is_not_imported(tmp_path):
    env = trusting(tmp_path) | {"PYTHONPROFILEIMPORTTIME": 1}
    with running_proxy(tmp_path / "memtap.db", env=env) as proxy:
        assert proxy.intercept is None
        assert ("httptools" in proxy.log(), "mitmproxy" in proxy.log()) == (True, False)
    assert not env["MEMTAP_CA_DIR"].exists()


def test_python_3_11_is_told_what_it_needs(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 11, 9))
    with pytest.raises(ServeError, match=r"Python 3\.12"):
        prepared({})


def test_the_port_stays_on_its_loopback_address_whatever_the_host():
    with listen("127.0.0.2" if sys.platform == "linux" else "::1", 0, 0, [], intercept_port=0) as listeners:
        assert listeners.intercept.getsockname()[0] == "127.0.0.1" != listeners.main.getsockname()[0]


@needs_mitmproxy
class TestWithAnAuthority:
    def test_the_variables_keep_the_old_roots_and_hide_only_memtap(self, tmp_path):
        (other := trustme.CA().cert_pem).write_to_path(tmp_path / "other.pem")
        inherited = {"NO_PROXY": "localhost", "NODE_EXTRA_CA_CERTS": tmp_path / "other.pem"}
        env, url, port, ui_port = prepared(trusting(tmp_path) | inherited)

        assert {env[name] for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")} == {url}
        assert env["NO_PROXY"] == env["no_proxy"] == f"127.0.0.1:{port},127.0.0.1:{ui_port}"
        own = (tmp_path / "ca/mitmproxy-ca-cert.pem").read_bytes()
        before = dict.fromkeys(["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"], PUBLIC.cert_pem)
        for name, old in (before | {"NODE_EXTRA_CA_CERTS": other}).items():
            assert Path(env[name]).read_bytes().split() == (old.bytes() + own).split()

    def test_it_is_made_once_and_its_key_is_private(self, tmp_path):
        with ThreadPoolExecutor(3) as pool:
            starts = list(pool.map(prepared, [{"XDG_DATA_HOME": tmp_path}] * 3))
        [bundle] = {env["SSL_CERT_FILE"] for env, *_ in starts}
        assert Path(bundle).read_text().count("BEGIN CERTIFICATE") > 50

        folder = tmp_path / "memtap/ca"
        [key] = [path for path in folder.iterdir() if b"PRIVATE KEY" in path.read_bytes()]
        assert (key.stat().st_mode & 0o777, folder.stat().st_mode & 0o777) == (0o600, 0o700)

    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda folder: (folder / "ca/mitmproxy-ca.pem").write_text("oops"), "is damaged"),
            (lambda folder: (folder / "ca/mitmproxy-ca.pem").chmod(0o644), "Other users have access"),
            (lambda folder: (folder / "public.pem").unlink(), "SSL_CERT_FILE: cannot read"),
            (lambda folder: (folder / "public.pem").write_text("oops"), "does not hold PEM certificates"),
        ],
    )
    def test_a_file_that_cannot_be_used_is_named(self, tmp_path, spoil, message):
        prepared(environ := trusting(tmp_path))
        spoil(tmp_path)
        with pytest.raises(MemtapError, match=message):
            prepared(environ)

    def test_the_banner_gives_lines_that_a_shell_can_run(self, tmp_path):
        command = [*MEMTAP, "serve", "--port=0", "--ui-port=0", "--intercept-port=0"]
        env = {"MEMTAP_CA_DIR": tmp_path / "with space"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path, env=env) as serve:
            banner = serve.stdout.readline()
            serve.send_signal(signal.SIGINT)
            banner += serve.stdout.read()
        exports = "\n".join(line for line in banner.splitlines() if line.startswith("  export "))
        script = exports + '\ntest -f "$SSL_CERT_FILE" && echo "$HTTPS_PROXY"'
        assert subprocess.check_output(["sh", "-c", script], text=True).startswith("http://127.0.0.1:")
