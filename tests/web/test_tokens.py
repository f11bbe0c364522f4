"""Who needs a token, what each role may do, the browser's session, and the access log."""

import json
import time
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.errors import StoreBusyError
from memtap.model import SECOND, now
from memtap.store import access
from memtap.store.access import Entry
from memtap.store.grants import Grant
from memtap.web import credentials, endpoints
from playwright.sync_api import expect

from tests.support.residue import residue
from tests.support.web import Api, served, watched_page
from tests.web.stories import dropped_fact
from tests.web.test_guard import CALLS

CLOSED = [call for call in CALLS if not call[1].startswith("/static")]


@pytest.fixture
def tokens(traffic):
    return traffic.recording.journal.access


@pytest.fixture
def command(traffic):
    return lambda *words: CliRunner().invoke(cli, ["token", *words, "--db", str(traffic.recording.journal.path)])


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def logged(tokens):
    return [(e.token, e.method, e.route, e.user, e.operation, e.status) for _, e in reversed(tokens.entries())]


def test_the_first_token_closes_every_route_and_revoking_it_opens_none(traffic, api, command, tmp_path):
    dropped_fact(traffic)
    assert api.get("/api/answers").status_code == 200
    secret = command("create", "ops", "--role", "admin").stdout.strip()
    for wrong in (
        {},
        {"Authorization": "Bearer"},
        bearer(secret[:-1]),
        bearer(access.digest_of(secret)),
        {"Cookie": f"t={secret}"},
    ):
        assert {api.request(*call, headers=wrong).status_code for call in CLOSED} == {401}
    assert api.get("/api/answers", params={"token": secret, "access_token": secret}).status_code == 401
    assert api.get("/api/answers").headers["www-authenticate"].startswith("Bearer")
    assert [api.get(path).status_code for path in ("/healthz", "/static/app.css", "/sign-in")] == [200] * 3
    assert api.get("/api/answers", headers=bearer(secret) | {"Host": "memtap.corp.test"}).status_code == 200
    assert api.get("/api/answers", headers=bearer(secret) | {"Origin": "https://other.test"}).status_code == 403
    assert (residue(tmp_path, [secret, secret[-40:]]), bool(residue(tmp_path, [access.digest_of(secret)]))) == (
        [],
        True,
    )

    command("revoke", "ops")
    assert [api.get("/api/answers", headers=shown).status_code for shown in (bearer(secret), {})] == [401, 401]
    command("revoke", "ops", "--purge")
    assert api.get("/api/answers").status_code == 200


def test_each_role_does_its_own_part_only(traffic, api, tokens):
    answer = dropped_fact(traffic).answer
    allowed = {}
    for role in ("feedback", "read", "admin"):
        shown = bearer(tokens.create(role, Grant(role)))
        for each in endpoints.ALL:
            call, body = (each.method, "/api" + each.path.format(operation=answer)), {"operation": answer}
            if api.request(*call, headers=shown, json=body).status_code != 403:
                allowed.setdefault(role, set()).add((each.method, each.path))
    assert allowed["feedback"] == {("POST", "/feedback")}
    assert {call for call in allowed["read"] if call[0] == "POST"} == {("POST", "/explain")}
    assert ("GET", "/access") in allowed["admin"] - allowed["read"]
    assert len(allowed["admin"]) == len(endpoints.ALL)


def test_a_feedback_token_cannot_learn_what_was_asked(traffic, api, tokens):
    answer, shown = dropped_fact(traffic).answer, bearer(tokens.create("thumbs", Grant("feedback", ("omar",))))
    bodies = ({"question": "How should I invest?"}, {"operation": "last"}, {"operation": answer})
    assert [api.post("/api/feedback", json=body, headers=shown).status_code for body in bodies] == [403, 403, 404]
    assert api.post("/sign-in", data={"token": shown["Authorization"][7:]}).status_code == 403


def test_a_token_expires(api, tokens):
    past, future = (tokens.create(str(by), Grant(), now() + by * SECOND) for by in (-1, 600))
    assert [api.get("/api/status", headers=bearer(secret)).status_code for secret in (past, future)] == [401, 200]


def test_a_token_from_a_secret_store_needs_no_command_and_can_be_rotated(api, tmp_path, monkeypatch, tokens):
    (file := tmp_path / "secret").write_text("a" * 32 + "\r\n", "utf-8-sig")
    monkeypatch.setenv("MEMTAP_TOKEN_FILE", str(file))

    def statuses():
        return [api.get("/api/access", headers=h).status_code for h in ({}, bearer("a" * 32), bearer("b" * 32))]

    assert statuses() == [401, 200, 401]
    file.write_text("b" * 32)
    assert (statuses(), tokens.tokens()) == ([401, 401, 200], [])
    file.write_text("short")
    assert statuses() == [503] * 3


@contextmanager
def signed_in(site, secret, **headers):
    with Api(site) as api:
        yield api, api.post("/sign-in", data={"token": secret, "then": headers.pop("then", "")}, headers=headers)


def test_a_session_is_not_the_token_and_ends_in_three_ways(site, tokens, monkeypatch):
    secret = tokens.create("ops", Grant())
    with signed_in(site, secret) as (api, response):
        cookie = response.headers["set-cookie"]
        assert [part in cookie for part in ("HttpOnly", "SameSite=lax", "Secure", secret)] == [True, True, False, False]
        kept = {"Cookie": cookie.partition(";")[0]}
        assert api.get("/api/status", headers=kept).status_code == 200
        api.post("/sign-out")
        assert api.get("/api/status", headers=kept).status_code == 401
    with signed_in(site, secret) as (api, _), monkeypatch.context() as later:
        moment = time.time() + credentials.SESSION_SECONDS
        later.setattr(credentials, "time", type("Clock", (), {"time": lambda: moment}))
        assert api.get("/api/status").status_code == 401
    with signed_in(site, secret) as (api, _):
        tokens.revoke("ops")
        assert api.get("/api/status").status_code == 401


def test_signing_in_leads_only_to_this_site_and_behind_tls_the_cookie_is_secure(site, tokens):
    secret, ways = tokens.create("ops", Grant()), ("//other.test", "/\\other.test", "/\t/other.test", "https://o.test")
    for then, led_to in {**dict.fromkeys(ways, "/"), "/beliefs?user=a%20b": "/beliefs?user=a%20b"}.items():
        with signed_in(site, secret, then=then) as (_, response):
            assert response.headers["location"] == led_to
    with signed_in(site, secret, Host="ui.test", Origin="https://ui.test") as (_, response):
        assert "Secure" in response.headers["set-cookie"]
    with signed_in(site, secret, Origin="https://other.test") as (_, response):
        assert (response.status_code, "set-cookie" in response.headers) == (403, False)


def test_in_a_browser_under_any_name(traffic, site, browser, tokens):
    dropped_fact(traffic)
    secret = tokens.create("support", Grant("read", ("maya",)))
    with watched_page(browser, site.replace("127.0.0.1", "rebound.test")) as page:
        page.goto("/answers?text=invest")
        for typed in ("wrong", f" {secret} "):
            page.get_by_label("Token").fill(typed)
            page.get_by_role("button", name="Sign in").click()
        expect(page.locator("main")).to_contain_text("Buy equities.")
        assert (page.url.endswith("/answers?text=invest"), page.evaluate("document.cookie")) == (True, "")
        expect(page.locator("#scope")).to_contain_text("the user maya")
        tokens.revoke("support")
        expect(page.locator("h1")).to_have_text("Sign in")  # The open page notices by itself.


def test_the_log_says_who_asked_for_what_and_holds_nothing_that_was_typed(traffic, api, tokens, tmp_path):
    answer = dropped_fact(traffic).answer
    secret = tokens.create("omars", Grant("read", ("omar",)))
    api.get(f"/api/answers/{answer}?expected=typed-words")
    api.headers.update(bearer(secret))
    for _ in range(3):
        api.get("/api/status")
        api.get("/api/export?user=maya")
    api.get(f"/answers/{answer}?expected=typed-words")
    api.get("/api/beliefs?user=typed-words")
    api.get("/api/memory?id=money")
    api.get(f"/typed-words/{secret}")
    api.post("/api/feedback", json={"operation": answer})
    assert logged(tokens) == [
        (None, "GET", "/api/answers/{operation}", None, None, 401),
        ("omars", "GET", "/api/status", None, None, 200),
        *[("omars", "GET", "/api/export", "maya", None, 200)] * 3,
        ("omars", "GET", "/answers/{operation}", "maya", answer, 404),
        ("omars", "GET", "/api/beliefs", None, None, 200),
        ("omars", "GET", "/api/memory", "maya", None, 404),
        ("omars", "GET", "(none)", None, None, 404),
        ("omars", "POST", "/api/feedback", None, None, 403),
    ]
    assert residue(tmp_path, ["typed-words", secret]) == []
    api.headers.update(bearer(tokens.create("mayas", Grant("admin", ("maya",)))))
    first = api.read("/access", limit=3)
    entries = first["entries"] + api.read("/access", before=first["older"])["entries"]
    assert [(entry["user"], entry["address"]) for entry in entries] == [("maya", "127.0.0.1")] * 5


def test_nobody_can_push_anothers_entries_out(tokens, monkeypatch):
    monkeypatch.setattr(access, "ENTRIES_OF_A_TOKEN", 20)
    monkeypatch.setattr(access, "ENTRIES_OF_STRANGERS", 15)
    tokens.log(Entry(0, "quiet", "::1", "GET", "/api/export", "maya", None, 200), may_repeat=False)
    for n in range(100):
        for token, status in (("loud", 200), (None, 401)):
            tokens.log(Entry(n * SECOND, token, f"10.0.0.{n}", "GET", "/api", None, None, status), may_repeat=True)
    names = [token for token, *_ in logged(tokens)]
    assert [names.count(name) for name in ("quiet", "loud", None)] == [1, 20, 15]


def test_what_cannot_be_logged_is_not_shown(traffic, api, tokens, monkeypatch):
    def locked(*_, **__):
        raise StoreBusyError("The journal is locked.")

    dropped_fact(traffic)
    api.headers.update(bearer(tokens.create("ops", Grant())))
    monkeypatch.setattr(access.Access, "log", locked)
    for response in (api.get("/api/answers"), api.get("/api/export")):
        assert (response.status_code, "maya" in response.text) == (503, False)


def test_a_forgotten_user_leaves_the_log_and_a_token_of_theirs_sees_nobody(traffic, api, tokens):
    dropped_fact(traffic)
    traffic.ask("omar", "Hello?", "Hello.")
    api.headers.update(bearer(tokens.create("hers", Grant("read", ("maya",)))))
    assert api.read("/answers", user="maya")["answers"]
    assert tokens.forget("maya") == 2
    assert "maya" not in str((tokens.tokens(), tokens.entries()))
    assert api.read("/answers")["answers"] == []


def test_the_commands(traffic, api, command):
    dropped_fact(traffic)
    made = command("create", "care", "--user", "maya", "--user", "mya", "--agent", "a", "--expires", "2h")
    assert "No call of 'mya'" in made.stderr
    [listed] = json.loads(command("list", "--json").stdout)
    assert (listed["role"], listed["users"], listed["agents"]) == ("read", ["maya", "mya"], ["a"])
    assert listed["expires_at"] > listed["created_at"]
    api.get("/api/beliefs?user=maya", headers=bearer(made.stdout.strip()))
    assert [entry["token"] for entry in json.loads(command("log", "--user", "maya", "--json").stdout)] == ["care"]
    assert "user maya, mya with agent a" in command("list").stdout
    assert "GET /api/beliefs" in command("log", "care").stdout
    for words, problem in (
        (("create", "care"), "already"),
        (("create", "a b"), "letters"),
        (("create", "x", "--user", ""), "is empty"),
        (("create", "x", "--expires", "0"), "--expires"),
        (("create", "x", "--expires", "soon"), "--expires"),
        (("revoke", "nonesuch"), "No token"),
    ):
        result = command(*words)
        assert (result.exit_code, problem in result.stderr) == (2, True), words
    command("revoke", "care")
    assert json.loads(command("create", "care", "--json").stdout)["token"].startswith(access.PREFIX)


def test_a_setting_requires_tokens_before_there_are_any(traffic):
    with served(traffic.recording.journal.path, needs_token=True) as url, Api(url) as api:
        assert {api.request(*call).status_code for call in CLOSED} == {401}
