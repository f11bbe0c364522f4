"""What holds for every view, and for the API as a whole. A new endpoint is tested here without a word of its own."""

import hashlib
import re
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from memtap.web import endpoints, pages
from openapi_spec_validator import validate

from tests.support.source import ROOT
from tests.support.web import HOSTILE_SHOWN, watched_page
from tests.web.stories import hostile

VIEWS = [each for each in endpoints.ALL if each.page and not each.saved_as]
READS = [each for each in endpoints.ALL if each.method == "GET"]

_UNREACHABLE = """[...document.querySelectorAll("a[href], button, input:not([type=hidden]), select, summary")]
    .filter((it) => !(it.textContent.trim() || it.labels?.length || it.getAttribute("aria-label")))
    .map((it) => it.outerHTML)"""


def urls(story):
    """Each view, about the story's answer, user or memory."""
    queries = {
        "/answers": [{}, {"user": story.user, "text": "<script>"}],
        "/answers/{operation}": [{}, {"expected": story.user}, {"expected": "I keep bees"}, {"backward": "true"}],
        "/graph": [{"operation": story.answer}, {"memory": story.memory}],
        "/memory": [{"id": story.memory}],
        "/beliefs": [{}, {"user": story.user, "at": story.answer}],
        "/extractions": [{"user": story.user}],
    }
    for view in VIEWS:
        ids = story.operations if view.path == "/operations/{operation}" else [story.answer]
        for query in queries.get(view.path, [{}]):
            yield from (f"{view.path.format(operation=id)}?{urlencode(query)}" for id in ids)


def settled(page, url):
    response = page.goto(url)
    page.locator("[aria-busy=true]").first.wait_for(state="detached")
    return response


def test_every_view_shows_hostile_text_as_text_and_fits_a_phone(traffic, browser, site):
    with watched_page(browser, site, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        showing = []
        for url in urls(hostile(traffic)):
            assert settled(page, url).status == 200, url
            text = page.locator("body").text_content()
            assert page.locator("main img, main script:not([type='application/json'])").count() == 0, url
            assert not {"\x1b", "\u202e"} & set(text + page.title()), url
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, url
            assert page.evaluate(_UNREACHABLE) == [], url
            showing.append(HOSTILE_SHOWN[:40] in text)
    assert sum(showing) > len(showing) / 2


@pytest.mark.parametrize("view", VIEWS, ids=lambda view: view.path)
def test_on_an_empty_recording_every_view_says_so(api, view):
    response = api.get(view.path.format(operation="last"))
    assert response.status_code in (200, 400, 404)
    assert re.search(r'class="empty"|data-load=', response.text)


def test_the_keyboard_starts_at_a_link_that_skips_the_menu(page):
    page.goto("/answers")
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "text"


def test_the_description_is_valid_and_every_route_and_parameter_is_documented(api):
    described, manual = api.get("/api/openapi.json").json(), (ROOT / "docs/api.md").read_text()
    validate(described)
    for path, methods in described["paths"].items():
        for method, call in methods.items():
            assert f"`{method.upper()} {path}`" in manual
            assert all([call["summary"], *(parameter["description"] for parameter in call.get("parameters", ()))])


def test_no_query_is_a_bug(traffic, api):
    story = hostile(traffic)
    odd = ["last", "-1", "9" * 30, "nan", "true", "\0", "0001-01-01", "9999-12-31T23:59:59-23:59", "999999999w"]
    values = st.sampled_from([story.user, story.memory, *story.operations, *odd]) | st.text(max_size=8)

    @settings(max_examples=250, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(READS), st.sampled_from(story.operations), st.booleans(), st.data())
    def ask(each, operation, as_page, data):
        names = [name for name in each.parameters.__struct_fields__ if f"{{{name}}}" not in each.path]
        query = data.draw(st.dictionaries(st.sampled_from(names), values, max_size=3)) if names else {}
        prefix = "" if as_page and each.page else "/api"
        response = api.get(prefix + each.path.format(operation=operation), params=query)
        assert response.status_code in (200, 400, 404), response.text[-600:]

    ask()


def test_vendored_libraries_are_the_builds_that_their_table_names():
    vendor = pages.STATIC / "vendor"
    listed = dict(re.findall(r"^\| (\S+\.js) \|.* ([0-9a-f]{64}) \|$", (vendor / "README.md").read_text(), re.M))
    assert {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in vendor.glob("*.js")} == listed
    assert all((vendor / f"{name.partition('.')[0]}.LICENSE").is_file() for name in listed)
