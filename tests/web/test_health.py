import json
import threading
import time

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.errors import ServeError
from memtap.model import Candidate, Hit, Search
from memtap.store import Recording
from memtap.web import aside, charts
from playwright.sync_api import expect

from tests.support.extractions import ORDERS, extract, rounds
from tests.support.traffic import STORE, said
from tests.support.web import HOSTILE, HOSTILE_SHOWN


def cut_off(traffic, user):
    return traffic.begin_add(user, said(f"I am {user}."), ["User keeps bees"], flaw="truncated")


def printed(traffic, command):
    return json.loads(CliRunner().invoke(cli, [command, "--json", "--db", str(traffic.recording.journal.path)]).stdout)


def guilty(checked):
    return [id for finding in checked["findings"] for id in finding["operations"][: finding["count"]]]


def test_the_api_gives_what_the_commands_print(traffic, api):
    traffic.create()
    cut_off(traffic, "ana")
    checked, diagnosis = api.read("/findings"), api.read("/blind-spots")
    assert checked["findings"] == printed(traffic, "check") != []
    assert (checked["operations"], checked["earlier"], checked["before"]) == (3, 0, None)
    assert diagnosis == printed(traffic, "doctor")
    assert [spot["name"] for spot in diagnosis["blind_spots"]] == ["no-answers"]


def test_going_back_reaches_every_operation_once(traffic, api):
    traffic.create()
    faults = [cut_off(traffic, user) for user in ("ana", "ben", "cy")]
    pages = [api.read("/findings", limit=3)]
    while pages[-1]["earlier"]:
        pages.append(api.read("/findings", limit=3, before=pages[-1]["since"]))
    assert [(guilty(page), page["earlier"]) for page in pages] == [([faults[2]], 6), ([faults[1]], 3), ([faults[0]], 0)]
    assert guilty(api.read("/findings", limit=0)) == faults
    assert guilty(api.read("/findings", limit=3, user="ana")) == faults[:1]
    assert guilty(api.read("/findings", since=faults[0], until=faults[1])) == [faults[1]]


def test_bad_spans_are_named(api):
    assert "neither a time nor" in api.error("/drift", since="soon")
    assert "is later than" in api.error("/findings", since="1h", until="2h")
    assert "'limit'" in api.error("/findings", limit=-1)
    assert api.read("/drift")["extractors"] == api.read("/findings", since="9999-12-31")["findings"] == []


def test_a_child_process_gives_the_same_answers(traffic, api, monkeypatch):
    cut_off(traffic, "ana")
    paths = ("/findings", "/blind-spots", "/drift")
    here = [api.read(path) for path in paths]
    monkeypatch.setattr(aside, "_QUICK", 0)
    assert [api.read(path) for path in paths] == here


def test_one_child_too_many_ends_the_oldest(traffic, monkeypatch):
    class Sleep:
        def __reduce__(self):
            return time.sleep, (200,)

    def slow():
        with Recording.open(traffic.recording.journal.path) as recording, pytest.raises(ServeError) as raised:
            aside.aside(recording, Sleep())
        errors.append(str(raised.value))

    monkeypatch.setattr(aside, "_QUICK", -1)
    monkeypatch.setattr(aside, "MOST_CHILDREN", 1)
    errors, thread = [], threading.Thread(target=slow)
    thread.start()
    while not aside._children and thread.is_alive():
        time.sleep(0.01)
    assert aside.aside(traffic.recording, Recording.pending) == 0
    thread.join()
    assert "gave way to newer requests" in errors[0]


@pytest.mark.parametrize("values", [[], [0], [0.7, 0.7], [-3, 12], [1e-200], [0.8123, 0.8124], [1e99, -1e99]])
@pytest.mark.parametrize("zero", [True, False])
def test_a_scale_holds_its_values_and_its_labels_differ(values, zero):
    scale = charts.Scale.over(values, zero=zero)
    assert all(0 <= float(scale.y(value).rstrip("%")) <= 100 for value in values)
    assert 2 <= len({tick.label for tick in scale.ticks}) == len(scale.ticks) <= 6


def test_a_finding_leads_to_its_operation_and_a_change_is_marked(traffic, page):
    rounds(traffic, 5)
    [first, *_] = rounds(traffic, 5, 0, model="small")
    page.goto("/health")
    expect(page.locator(".changes")).to_contain_text("The model changed from large to small")
    expect(page.get_by_role("img", name="Candidates per extraction: from 2 to 0").locator(".mark")).to_have_count(1)
    page.get_by_text("The figures, as a table").press("Enter")
    expect(page.locator(".figures tbody tr").last).to_contain_text("100%")
    page.locator(".finding", has_text="extraction-drift").get_by_role("link", name=first, exact=True).click()
    assert page.url.endswith(f"/operations/{first}")


def test_the_page_says_what_it_left_unchecked_and_goes_back(traffic, page):
    traffic.create()
    cut_off(traffic, "ana")
    traffic.remember("ben", "I row.", m1="User rows")
    page.goto("/health?limit=5")
    expect(page.locator("#findings")).to_contain_text("Not checked: 3 earlier operations")
    page.get_by_role("link", name="Go further back").click()
    expect(page.locator(".finding")).to_contain_text("extraction-cut-off")
    page.get_by_label("User").fill("nobody")
    page.get_by_label("User").press("Enter")
    expect(page.locator("#findings")).to_contain_text("No memory traffic to judge for this user")
    assert "user=nobody" in page.url


def test_no_memory_traffic_does_not_look_healthy(traffic, page):
    for _ in range(2):
        page.goto("/health")
        expect(page.locator("#findings")).to_contain_text("No memory traffic to judge")
        expect(page.locator(".spot").first).to_be_visible()
        expect(page.locator(".good")).to_have_count(0)
        traffic.answer("Hello?", "Hello.")


def test_recorded_text_stays_text_and_fits_a_phone(traffic, page):
    rounds(traffic, 1, [Candidate("User rows", importance=1e308)])
    rounds(traffic, 1, model=HOSTILE, orders=f"{ORDERS}\n<b>Be bold</b>")
    extract(traffic, HOSTILE, model=HOSTILE, flaw="truncated")
    traffic.add("retrieve", Search(STORE, (Hit("m1", HOSTILE, 0.5),)))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/health")
    expect(page.locator(".finding")).to_contain_text(HOSTILE_SHOWN)
    expect(page.locator(".changes")).to_contain_text("<b>Be bold</b>")
    expect(page.locator(".spot").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
