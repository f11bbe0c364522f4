"""The UI on a loopback port, a client that holds the API to its description, and Chromium."""

import json
import os
import re
import shutil
import socket
import threading
from contextlib import contextmanager

import httpx
import jsonschema
import pytest
from memtap.web import openapi
from memtap.web.options import Options
from memtap.web.server import server_for
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)  # Tests share the machine, and only a failing one waits this long.

HOSTILE = (
    "<script>window.hacked=1</script><img src=x onerror=window.hacked=1> \x1b[31mred \u202egnp.exe {{7*7}} \"'&amp;"
)
HOSTILE_SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    # No name resolves, but for the one with which tests play a site that has pointed its name at loopback.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def served(db, **options):
    server = server_for(Options(str(db), **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            httpx.get(f"{url}/healthz", timeout=60, verify=False)
            yield url
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


class Api(httpx.Client):
    def __init__(self, base_url):
        super().__init__(base_url=base_url, timeout=60, verify=False)  # Loading certificates would take longest.

    def read(self, path, **query):
        """GET /api + path. It must succeed, and fit its OpenAPI description."""
        return _checked(self.get(f"/api{path}", params=query))

    def write(self, path, **body):
        return _checked(self.post(f"/api{path}", json=body))

    def error(self, path, status=400, **query):
        response = self.get(f"/api{path}", params=query)
        assert response.status_code == status, response.text
        return response.json()["error"]


def as_json(value):
    return json.loads(json.dumps(value))


def _checked(response):
    assert response.status_code == 200, response.text
    described, request = openapi.description(), response.request
    fitting = (path for path in described["paths"] if re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), request.url.path))
    call = described["paths"][next(fitting)][request.method.lower()]
    schema = call["responses"]["200"]["content"]["application/json"]["schema"]
    jsonschema.Draft202012Validator(schema | {"components": described["components"]}).validate(response.json())
    return response.json()


@contextmanager
def chromium():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, (shutil.which(name) for name in names if name)), None)
    if path is None:
        pytest.skip("No browser. Install Chromium, or name it in CHROMIUM.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_QUIET) as browser:
        yield browser


@contextmanager
def watched_page(browser, url, **context):
    """The test fails if a script throws, breaks the policy, comes from the recording or calls another site."""
    faults = []
    with browser.new_context(base_url=url, **{"viewport": {"width": 1280, "height": 800}} | context) as window:
        page = window.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        yield page
        assert page.evaluate("window.hacked") is None
    assert faults == []
