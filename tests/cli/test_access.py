"""Tokens on the real listeners. The UI is bound to every address, and called on loopback."""

import pytest
from memtap.cli.settings import Settings
from memtap.cli.ui import guarded_options
from memtap.proxy.listeners import is_on_loopback, listen
from memtap.proxy.ui_process import VISITOR_HEADER
from memtap.store import Journal
from memtap.store.grants import Grant

from tests.support import journalled
from tests.support.proxy import running_proxy
from tests.support.web import Api, served


@pytest.fixture
def db(tmp_path):
    journalled.append(path := tmp_path / "memtap.db", journalled.answer("Where do I live?", "Porto."))
    return path


def test_off_loopback_the_proxy_starts_and_only_its_health_is_open(db):
    with running_proxy(db, args=["--host=0.0.0.0"]) as proxy, Api(f"http://127.0.0.1:{proxy.ui_port}") as api:
        assert [api.get(path).status_code for path in ("/healthz", "/metrics", "/api/status")] == [200, 200, 401]
        assert "memtap token create" in proxy.log()
        with Journal.open(db) as journal:
            api.headers["Authorization"] = f"Bearer {journal.access.create('ops', Grant())}"
            exported = api.get("/api/export", headers={VISITOR_HEADER: "forged 10.0.0.9 10.0.0.9"})
            assert (exported.status_code, journal.access.entries()[0][1].address) == (200, "127.0.0.1")


def test_behind_the_relay_the_ui_believes_only_the_relay(db):
    visitors = (None, "guess 127.0.0.1 127.0.0.1", "key 127.0.0.1 127.0.0.1", "key 10.0.0.9 10.0.0.1")
    with served(db, relay_key="key") as url, Api(url) as api:
        asked = (api.get("/api/status", headers={VISITOR_HEADER: who} if who else {}) for who in visitors)
        assert [response.status_code for response in asked] == [403, 403, 200, 401]


@pytest.mark.parametrize(
    ("ui_host", "setting", "needs_token"),
    [(None, "auto", True), (None, "remote", False), ("127.0.0.1", "auto", False), ("127.0.0.1", "always", True)],
)
def test_the_ui_is_bound_apart_and_its_own_address_decides(db, ui_host, setting, needs_token):
    with listen("0.0.0.0", 0, 0, (), ui_host=ui_host) as listeners:
        assert (is_on_loopback(listeners.main), is_on_loopback(listeners.ui)) == (False, bool(ui_host))
        assert guarded_options(Settings(db=db, require_token=setting), listeners.ui).needs_token is needs_token


def test_tokens_that_would_cross_a_network_in_the_clear_get_a_warning(db, caplog, monkeypatch):
    monkeypatch.setenv("MEMTAP_TOKEN", "t" * 32)
    with listen("127.0.0.1", 0, 0, (), ui_host="0.0.0.0") as listeners:
        guarded_options(Settings(db=db, tls_cert=db), listeners.ui)
        assert caplog.text == ""
        guarded_options(Settings(db=db), listeners.ui)
    assert "without TLS" in caplog.text
