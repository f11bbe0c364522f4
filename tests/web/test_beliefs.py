import json
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.model import Candidate, Place, iso
from playwright.sync_api import expect

from tests.support.traffic import STORE, said
from tests.support.web import HOSTILE, HOSTILE_SHOWN


@pytest.fixture
def calls(traffic):
    """Ada's home is added, then her cat; the home is rewritten, and the cat deleted."""
    _, home = traffic.remember("ada", "I live in Lisbon", home="User lives in Lisbon")
    _, cat = traffic.remember("ada", "I have a cat", cat="User has a cat")
    traffic.begin_add("ada", said("I moved to Porto"), [Candidate("User lives in Porto", "update")])
    move = traffic.write("ada", "home", "User lives in Porto", mode="patch")
    return [home, cat, move, traffic.delete("cat")]


def query_of(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


def rows(page):
    return page.locator("#memories [data-row]")


def test_the_api_agrees_with_the_command_at_every_moment(traffic, calls, api):
    moments = [moment["at"] for moment in api.read("/beliefs/moments", user="ada")["moments"]]
    assert moments == [iso(traffic[call].ended_at) for call in calls]
    for at in (*moments, calls[1], "0001-01-01T00:00+10:00", "9999-12-31T23:59-10:00"):
        arguments = ["beliefs", "--user", "ada", "--at", at, "--json", "--db", str(traffic.recording.journal.path)]
        printed = json.loads(CliRunner().invoke(cli, arguments).stdout)
        memories = api.read("/beliefs", user="ada", at=at)["memories"][::-1]
        assert [{key: value for key, value in memory.items() if key != "change"} for memory in memories] == printed


def test_decisions_are_those_that_show_prints(traffic, calls, api):
    newest = api.read("/extractions", user="ada", fate="superseding")["extractions"][0]
    arguments = ["show", newest["operation"]["id"], "--json", "--db", str(traffic.recording.journal.path)]
    assert newest["decisions"] == json.loads(CliRunner().invoke(cli, arguments).stdout)["decisions"]


def test_bad_requests_say_what_is_wrong(calls, api):
    assert "neither a time nor an operation" in api.error("/beliefs", user="ada", at="yesterday")
    assert "either `user`, or `nobody=true`" in api.error("/beliefs", user="ada", nobody="true")
    assert "either `user`, or `nobody=true`" in api.error("/extractions")
    assert "'fate'" in api.error("/extractions", user="ada", fate="lost")
    assert "'nope'" in api.error("/extractions", 404, user="ada", before="nope")
    assert "'nope'" in api.error("/memory", 404, id="nope")


def test_arrow_keys_step_through_the_changes_and_the_address_keeps_the_time(traffic, calls, page):
    page.goto("/beliefs")
    page.get_by_role("link", name="ada").click()
    expect(page.locator("#memories .changed del")).to_have_text("User has a cat")

    slider = page.get_by_role("slider", name="Moment")
    slider.press("ArrowLeft")
    expect(page.locator("#memories .changed :is(del, ins)")).to_have_text(["Lisbon", "Porto"])
    assert query_of(page) == {"user": "ada", "at": iso(traffic[calls[2]].ended_at)}

    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(rows(page)).to_have_text(["User lives in Lisbon"])
    page.reload()
    expect(page.locator("#memories .badge")).to_have_text(["added"])
    expect(slider).to_have_value("1")

    slider.press("Home")
    expect(page.get_by_text("No memory is known at this moment")).to_be_visible()
    page.keyboard.press("End")
    expect(page.locator("#time h2")).to_have_text("Now")
    assert query_of(page) == {"user": "ada"}


def test_now_follows_the_recording_and_the_past_stands_still(traffic, calls, page):
    page.goto(f"/beliefs?user=ada&at={calls[0]}")
    expect(page.locator("#live")).to_be_hidden()
    slider = page.get_by_role("slider")
    slider.press("End")
    expect(page.locator("#live")).to_be_visible()

    traffic.write("ada", "job", "User is a pilot")
    expect(rows(page)).to_have_text(["User is a pilot", "User lives in Porto"])
    expect(slider).to_have_value("5")


def test_the_mouse_moves_in_time_and_a_search_keeps_the_moment(traffic, calls, page):
    page.goto("/beliefs?user=ada")
    page.get_by_role("slider").click()
    expect(page.locator("#position")).to_have_text("2 memories · change 2 of 4")
    page.get_by_role("searchbox").fill("LISBON")
    expect(rows(page)).to_have_text(["User lives in Lisbon"])
    assert query_of(page) == {"user": "ada", "at": iso(traffic[calls[1]].ended_at), "text": "LISBON"}

    page.get_by_role("link", name="Next rewrite or deletion").click()
    expect(page.get_by_text("No memory matches")).to_be_visible()
    expect(page.get_by_role("slider")).to_have_value("3")
    page.go_back()
    expect(page.get_by_role("slider")).to_have_value("2")
    page.get_by_label("Go to a moment").fill(calls[0])
    page.keyboard.press("Enter")
    expect(page.get_by_role("slider")).to_have_value("1")


def test_a_memory_shows_its_diffs_its_words_and_its_answers(traffic, calls, page):
    _, answer = traffic.ask("ada", "Where do I live?", "In Porto.", ["home"])
    traffic.write("bob", "home", "User lives in Graz", place=Place(STORE.store, "archive"))
    page.goto("/beliefs?user=ada")
    page.get_by_role("link", name="User lives in Porto").click()

    second = page.locator("#version-2")
    expect(second.locator("del")).to_have_text("Lisbon")
    expect(second.locator("ins")).to_have_text("Porto")
    expect(second.locator(".said dd")).to_have_text("I moved to Porto")
    expect(second.get_by_role("link", name=calls[2])).to_have_attribute("href", f"/operations/{calls[2]}")
    expect(page.get_by_role("link", name="Where do I live?")).to_have_attribute("href", f"/answers/{answer}")
    expect(page.get_by_role("link", name="Graph")).to_have_attribute("href", "/graph?memory=home")
    page.get_by_role("link", name="archive").click()
    expect(page.locator("h1")).to_have_text("User lives in Graz")


def test_extractions_are_a_tab_and_can_be_narrowed_by_fate(traffic, calls, page):
    traffic.begin_add("ada", said("I fly planes"), ["User is a pilot"])
    traffic.write("ada", "job", "User is a pilot", ok=False)
    traffic.begin_add("ada", said("Thanks"), [])
    page.goto("/beliefs?user=ada")
    page.get_by_role("link", name="Extractions").click()
    expect(page.locator("article .badge")).to_have_text(["nothing extracted", "failed", "superseding", *["stored"] * 2])

    page.get_by_role("link", name="Failed").click()
    page.wait_for_url(lambda url: "fate=" in url)  # The page before has that row too.
    expect(page.locator(".candidates tbody tr")).to_contain_text(["The write failed (HTTP 500)"])
    assert query_of(page) == {"user": "ada", "fate": "failed"}
    page.get_by_role("link", name="Rejected").click()
    expect(page.get_by_text("None of the 5 extractions that were read")).to_be_visible()


def test_each_view_has_an_empty_state(traffic, page):
    def heading(path):
        page.goto(path)
        return page.locator(".empty :is(h1, h2)").inner_text()

    assert heading("/beliefs") == "No users yet"
    assert heading("/beliefs?user=ada") == "Nothing is recorded for this user"
    assert heading("/memory?id=home") == "Not found"
    traffic.ask("ada", "Hello?", "Hello.")
    assert heading("/beliefs?user=ada") == "No memories are recorded"
    assert heading("/beliefs?text=bob") == "No user matches"
    assert heading("/extractions?user=ada") == "No extractions are recorded"


def test_memories_of_no_known_user_have_their_own_pages(traffic, page):
    for number in range(3):
        traffic.write(None, f"chunk{number}", f"Chapter {number}")
    page.goto("/beliefs")
    page.get_by_role("link", name="No known user").click()
    page.goto(f"{page.url}&limit=2")
    page.get_by_role("link", name="Older").click()
    expect(rows(page)).to_have_text(["Chapter 0"])
    page.get_by_role("slider").press("ArrowLeft")
    expect(rows(page)).to_have_text(["Chapter 1", "Chapter 0"])


def test_hostile_text_stays_text_and_fits_a_phone(traffic, api, page):
    user, memory, long = f"../{HOSTILE}?#", f"a/b&id={HOSTILE}", "W" * 5000
    traffic.remember(user, HOSTILE, **{memory: HOSTILE})
    traffic.write(user, memory, f"{HOSTILE} {long}", mode="patch", fields={HOSTILE: (HOSTILE, 1), "flag": False})
    traffic.ask(user, HOSTILE, HOSTILE, [memory])
    assert api.read("/beliefs")["users"][0]["user"] == api.read("/memory", id=memory)["user"] == user

    def check():
        expect(page.locator("main")).to_contain_text(HOSTILE_SHOWN)
        assert page.locator("main :is(img, script)").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/beliefs")
    for step in (page.locator("[data-row]").click, lambda: page.get_by_role("slider").press("ArrowLeft")):
        check()
        step()
    expect(rows(page)).to_have_text([HOSTILE_SHOWN])
    rows(page).click()
    expect(page.locator(".versions > li")).to_have_count(2)
    check()
    page.goto(f"/extractions?{urlencode({'user': user})}")
    check()
