"""Another site that is open in the browser can neither read nor change anything."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from memtap.web import endpoints
from memtap.web.guard import POLICY
from playwright.sync_api import expect

from tests.support.fake_openai import FakeOpenAI
from tests.support.web import Api, served
from tests.web.stories import dropped_fact

CALLS = [
    (each.method, prefix + each.path.replace("{operation}", "last"))
    for each in endpoints.ALL
    for prefix in ["/api", *[""] * bool(each.page)]
] + [("GET", path) for path in ("/", "/api", "/api/openapi.json", "/static/app.js", "/nowhere")]


@contextmanager
def other_site():
    """A blank page, on another port of this machine."""

    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.test:8878"},
        {"Host": "localhost.rebound.test"},
        {"Host": "127.0.0.1.rebound.test"},
        {"Host": "localhost:80@rebound.test"},
        {"Origin": "https://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_every_route_refuses_a_foreign_host_or_origin(traffic, api, headers):
    dropped_fact(traffic)
    statuses = {api.request(*call, headers=headers, content=b'{"operation": "last"}').status_code for call in CALLS}
    assert (statuses, api.read("/feedback")) == ({403}, [])


@pytest.mark.parametrize("host", ["localhost:9000", "LOCALHOST", "ui.localhost:1", "[::1]:8878", "10.0.0.5:8878"])
def test_it_answers_under_its_own_names_on_any_forwarded_port(api, host):
    assert api.get("/api/status", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_every_response_has_the_policy_and_none_lets_another_origin_in(traffic, api):
    dropped_fact(traffic)
    for method, path in CALLS:
        headers = api.request(method, path).headers
        assert headers["content-security-policy"] == POLICY
        assert headers["cache-control"] == ("no-cache" if "static" in path else "no-store")
        assert not any(name.startswith("access-control") for name in headers)


def test_a_real_page_elsewhere_reads_nothing_and_changes_nothing_but_may_link(traffic, api, site, browser):
    dropped_fact(traffic)
    with other_site() as elsewhere, browser.new_page() as page:
        page.goto(elsewhere)
        attempts = """async ([site, body]) => {
            const loads = (tag) => new Promise((tell) => document.body.append(Object.assign(
                document.createElement(tag), {src: site + "/static/app.js", onload: () => tell(true), onerror: () => tell(false)}
            )));
            await fetch(site + "/api/feedback", {method: "POST", mode: "no-cors", body}).catch(() => {});
            return [await fetch(site + "/api/answers").then(() => true, () => false), await loads("script")];
        }"""  # noqa: E501
        assert page.evaluate(attempts, [site, json.dumps({"operation": "last"})]) == [False, False]

        page.set_content(f'<iframe src="{site}/answers"></iframe><a href="{site}/answers/last">ticket</a>')
        assert "equities" not in page.frames[1].content()
        page.get_by_text("ticket").click()
        expect(page.locator("h1")).to_have_text("How should I invest?")

        page.goto(elsewhere)
        fields = """<input name='{"operation": "last", "note": "' value='"}'><button>send</button>"""
        page.set_content(f'<form method="post" enctype="text/plain" action="{site}/api/feedback">{fields}</form>')
        with page.expect_response("**/api/feedback") as sent:
            page.get_by_text("send").click()
        assert sent.value.status == page.goto(site.replace("127.0.0.1", "rebound.test")).status == 403
    assert api.read("/feedback") == []


def test_the_policy_stops_a_script_that_got_into_a_page(site, browser):
    with browser.new_page() as page:
        page.goto(site)
        with page.expect_console_message(lambda said: "Content Security Policy" in said.text):
            page.evaluate("document.body.insertAdjacentHTML('beforeend', '<img src=x onerror=window.hacked=1>')")
        assert page.evaluate("window.hacked") is None


@pytest.mark.parametrize(
    "link",
    [
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"User-Agent": "Mozilla/5.0", "Host": "10.0.0.5:8878"},  # Under such a name a browser sends no Sec-Fetch-Site.
        {"User-Agent": "Mozilla/5.0", "Host": "10.0.0.5", "Referer": "http://10.0.0.5.other.test/"},
    ],
)
def test_a_link_from_elsewhere_cannot_spend_the_model_judges_money(traffic, link):
    dropped_fact(traffic)
    with (
        FakeOpenAI() as model,
        served(traffic.recording.journal.path, judge="model", judge_endpoint=model.url, judge_model="m") as url,
        Api(url) as api,
    ):
        answer = api.get("/api/answers/last?expected=Something+safe", headers=link).json()
        assert (answer["verdict"], "costs money" in answer["problem"], model.calls) == (None, True, [])
        own = {"User-Agent": "Mozilla/5.0", "Referer": f"{url}/answers/last"}
        api.get("/api/answers/last?expected=Something+safe", headers=own)
        assert model.calls
