"""The evolution graph's endpoint, and its page in Chromium."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from memtap.model import Candidate
from memtap.web import pages
from playwright.sync_api import expect

from tests.support.drawing import flaws
from tests.support.traffic import HOSTED, said
from tests.support.web import HOSTILE, HOSTILE_SHOWN, watched_page

STATIC = Path(pages.__file__).with_name("static")
PANEL = ".graph-panel"


@pytest.fixture
def story(traffic):
    """Ana's diet is deleted, and the answer is given ten other memories, of which five reach the prompt."""
    traffic.answer("I am a vegan.", "Noted.")
    extraction, write = traffic.remember("ana", "I am a vegan.", diet="User is a vegan")
    for n in range(5):
        traffic.wait(3600)
        traffic.answer(f"I like dish {n} and drink {n}.", "Noted.")
        likes = {f"dish{n}": f"User likes dish {n}", f"drink{n}": f"User likes drink {n}"}
        traffic.remember("ana", f"I like dish {n} and drink {n}.", **likes)
    delete = traffic.delete("diet")
    hits = list(traffic.stores)
    search, answer = traffic.ask("ana", "What should I cook?", "A steak.", hits, used=hits[:5])
    traffic.begin_add("ana", said("I am tired of dish 0."), [Candidate("User is tired of dish 0", "update")])
    traffic.write("ana", "dish0", "User is tired of dish 0", mode="patch")
    url = f"/graph?operation={answer}&show={extraction}&cause={delete}"
    return SimpleNamespace(extraction=extraction, write=write, delete=delete, search=search, answer=answer, url=url)


def shape(page, *ids):
    """A card, or the line between two."""
    return page.locator(f'.graph-canvas [data-id="{">".join(ids)}"]')


def test_the_json_fits_its_description(api, story):
    graph = api.read("/graph", operation=story.answer, show=[story.extraction, story.write], cause=story.delete)

    assert (graph["turn"]["question"], graph["show"]) == ("What should I cook?", [story.extraction, story.write])
    assert [node["id"] for node in graph["nodes"] if node["shown"]] == [story.extraction, story.write, story.delete]
    assert api.read("/graph")["operation"] == story.answer
    assert api.read("/graph", memory="diet")["turn"] is None


def test_bad_parameters_are_named(api, story):
    assert "not both" in api.error("/graph", operation=story.answer, memory="diet")
    assert "No memory has the id 'x'" in api.error("/graph", 404, memory="x")
    assert "No operation has the id 'x'" in api.error("/graph", 404, operation=story.answer, show="x")
    assert "'open'" in api.error("/graph", open=["x"] * 101)


def test_every_operation_has_a_page(api, traffic):
    traffic.remember("ana", "I am a vegan.", diet="User is a vegan")
    traffic.listing("ana", ["diet"])
    traffic.write("ana", "lost", "User has a cat", ok=False)
    traffic.chat(said("Hello?"), None)
    traffic.delete("diet")

    for operation in list(traffic.graph.operations.newest()):
        assert "is-focus" in api.get("/graph", params={"operation": operation.id}).text


@pytest.mark.parametrize("width", [1280, 360])
def test_time_runs_down_and_nothing_overlaps(page, story, width):
    page.set_viewport_size({"width": width, "height": 800})

    for url in (story.url, f"{story.url}&plumbing=true", "/graph?memory=dish0"):
        page.goto(url)
        assert flaws(page) == []
        assert page.locator(".graph-node").count() == page.locator(".graph-list li").count() > 5


def test_only_an_inferred_edge_is_dashed_and_a_click_shows_its_evidence(page, traffic):
    add = traffic.submit("bo", "My cat is called Miso.")
    traffic.stores["cat"] = ("Has a cat called Miso", "bo")
    search, answer = traffic.ask("bo", "What is my cat called?", "Miso.", ["cat"], place=HOSTED)
    page.goto(f"/graph?operation={answer}")

    expect(shape(page, add, search).locator(".line")).to_have_css("stroke-dasharray", "5px, 4px")
    expect(shape(page, search, answer).locator(".line")).to_have_css("stroke-dasharray", "none")
    shape(page, add, search).locator(".mark").click()

    for words in ("inferred: similar, confidence 0.", "the memory cat at rank 1 of 1", "Has a cat called Miso"):
        expect(page.locator(PANEL)).to_contain_text(words)


def test_a_card_has_its_detail_its_links_and_an_address(page, story):
    page.goto(story.url)
    expect(shape(page, story.delete)).to_contain_text("Cause")

    shape(page, story.delete).click()
    page.reload()

    expect(shape(page, story.delete)).to_have_attribute("aria-pressed", "true")
    assert page.locator(f"{PANEL} a").evaluate_all("links => links.map(link => link.getAttribute('href'))") == [
        f"/operations/{story.delete}",
        "/memory?id=diet",
        "/graph?memory=diet",
        f"/graph?operation={story.delete}",
    ]


def test_the_keys_follow_time_and_the_lines(page, story):
    page.goto(story.url)
    page.get_by_role("button", name="Fit").focus()

    for key, ids in (
        ("Tab", [story.answer]),
        ("ArrowLeft", [story.search, story.answer]),
        ("ArrowLeft", [story.search]),
        ("ArrowUp", [story.delete]),
        ("ArrowLeft", [story.write, story.delete]),
    ):
        page.keyboard.press(key)
        expect(shape(page, *ids)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(PANEL)).to_contain_text("the memory diet, which the second deleted")
    page.keyboard.press("Tab")
    page.keyboard.press("Escape")

    expect(page.locator(PANEL)).to_be_hidden()
    expect(shape(page, story.write, story.delete)).to_be_focused()


def test_a_fold_opens_and_the_address_remembers_it(page, story):
    page.goto(story.url)
    fold, hidden = (page.locator(".graph-node", has_text=text) for text in ("3 memories", "User likes drink 4"))
    expect(hidden).to_have_count(0)

    fold.click()

    expect(hidden).to_have_count(1)
    expect(page.locator(".graph-node:focus")).to_contain_text("left out of the prompt")
    assert "open=" in page.url
    assert flaws(page) == []
    page.go_back()
    expect(fold).to_have_count(1)


def test_zoom_and_fit(page, story):
    page.goto(story.url)
    picture = page.locator(".graph-canvas > svg")
    height = picture.bounding_box()["height"]

    page.get_by_role("button", name="Zoom in").click()
    assert picture.bounding_box()["height"] > height > 800
    assert flaws(page) == []
    page.get_by_role("button", name="Fit").click()
    expect(picture).to_be_in_viewport(ratio=0.99)


def test_new_calls_appear_and_the_reader_keeps_their_place(page, traffic):
    page.set_viewport_size({"width": 1280, "height": 420})
    traffic.remember("ana", "I am a vegan.", diet="User is a vegan")
    asked = [traffic.ask("ana", f"What do I eat, take {n}?", "Plants.", ["diet"])[0] for n in range(6)]
    page.goto("/graph?memory=diet")
    chosen = shape(page, asked[-1])
    chosen.click()
    top = chosen.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    traffic.ask("ana", "What do I eat today?", "Plants.", ["diet"])

    expect(page.locator(".graph-canvas")).to_contain_text("What do I eat today?")
    expect(chosen).to_be_focused()
    expect(chosen).to_have_attribute("aria-pressed", "true")
    assert chosen.bounding_box()["y"] == pytest.approx(top, abs=2)

    for n in range(3):
        traffic.ask("ana", f"What do I eat on day {n}?", "Plants.", ["diet"])

    expect(page.get_by_text("This is no longer drawn")).to_be_visible()
    expect(page.locator(PANEL)).to_contain_text("What do I eat, take 5?")


def test_the_first_answer_replaces_the_empty_state(page, traffic):
    page.goto("/graph")
    expect(page.get_by_text("Nothing to draw yet")).to_be_visible()

    traffic.answer("Hello?", "Hello.")

    expect(page.locator(".graph-node")).to_contain_text("Hello.")


def test_recorded_markup_stays_text(page, traffic):
    _, write = traffic.remember(HOSTILE, HOSTILE, **{HOSTILE: HOSTILE})
    search, answer = traffic.ask(HOSTILE, "What is it?", HOSTILE, [HOSTILE])
    page.goto(f"/graph?operation={answer}")

    expect(page.locator(".graph-node .graph-text")).to_have_text([HOSTILE_SHOWN] * 3 + ["What is it?", HOSTILE_SHOWN])
    shape(page, write, search).locator(".mark").click()
    expect(page.locator(PANEL)).to_contain_text(f"the memory {HOSTILE_SHOWN} at rank 1")
    shape(page, write).click()
    page.locator(PANEL).get_by_text("Centre on the memory").click()
    expect(page.locator("h1")).to_have_text(HOSTILE_SHOWN)
    expect(page.locator("main img, main script")).to_have_count(0)


def test_without_scripts_the_list_has_everything(browser, site, api, story):
    graph = api.read("/graph", operation=story.answer)
    with browser.new_context(base_url=site, java_script_enabled=False) as window:
        (page := window.new_page()).goto(f"/graph?operation={story.answer}")

        expect(page.locator(".graph-list li:visible")).to_have_count(len(graph["nodes"]))
        expect(page.locator(".graph-evidence:visible")).to_have_count(len(graph["edges"]))
        page.get_by_role("link", name="Open the fold").last.click()
        expect(page.get_by_text("User likes drink 4")).not_to_have_count(0)


def test_the_drawing_works_from_a_file_with_no_links(browser, api, story, tmp_path):
    template = pages.templates.from_string('{% import "graph_parts.html" as g with context %}{{ g.drawing(data) }}')
    styles = "".join((STATIC / name).read_text() for name in ("app.css", "graph.css"))
    scripts = [(STATIC / name).read_text() for name in ("vendor/dagre.min.js", "graph_layout.js", "graph.js")]
    drawing = template.render(data=api.read("/graph", operation=story.answer), offline=True)
    file = tmp_path / "audit.html"
    inline = "".join(f"<script>{script}</script>" for script in scripts)
    file.write_text(f'<!doctype html><meta charset="utf-8"><style>{styles}</style>{inline}{drawing}')

    with watched_page(browser, file.as_uri()) as page:
        page.goto(file.as_uri())
        page.locator(".graph-node", has_text="3 memories").click()

        expect(page.locator(PANEL)).to_contain_text("returned, and left out of the prompt")
        expect(page.locator("a")).to_have_count(0)
        assert flaws(page) == []
