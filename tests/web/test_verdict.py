"""One answer: its verdict, and the way on to the guilty operation."""

from memtap.attribution.shapes import verdict_shape
from playwright.sync_api import expect

from tests.support.web import as_json
from tests.web.stories import dropped_fact

EXPECTED = "My risk tolerance is low"


def test_the_api_gives_the_verdict_of_explain(traffic, api):
    story = dropped_fact(traffic)
    verdict = as_json(verdict_shape(traffic.explain(story.answer, EXPECTED)))
    assert verdict["cause"]["id"] == story.extraction
    assert api.read("/answers/last", expected=EXPECTED)["verdict"] == verdict
    assert api.write("/explain", question="How should I invest?", expected=EXPECTED) == verdict


def test_nothing_is_explained_until_it_is_asked(traffic, api):
    answer = dropped_fact(traffic).answer
    assert api.read(f"/answers/{answer}")["verdict"] is None
    assert api.read(f"/answers/{answer}", backward=True, expected=EXPECTED)["verdict"]["origin"] is not None


def test_what_cannot_be_explained_says_why(traffic, api):
    story = dropped_fact(traffic)
    assert "is blank" in api.read(f"/answers/{story.answer}", expected=" ")["problem"]
    assert "not an answer" in api.error(f"/answers/{story.write}")
    assert "'nope'" in api.error("/answers/nope", 404)


def test_the_strip_marks_the_broken_step_and_the_quote_its_lost_words(traffic, page):
    story = dropped_fact(traffic)
    page.goto(f"/answers/{story.answer}")
    expect(page.locator(".empty")).to_contain_text("No verdict yet")
    page.keyboard.press("/")
    page.keyboard.type(EXPECTED)
    page.keyboard.press("Enter")

    expect(page.locator("#stage")).to_have_text("Lost in extraction")
    statuses = [stop.get_attribute("data-status") for stop in page.locator(".strip li").all()]
    assert statuses == ["ok", "broken", *["none"] * 5]
    expect(page.locator(".journey blockquote mark")).to_have_text(["risk", "tolerance", "low"])
    expect(page.locator("#suggestion")).to_contain_text("extraction prompt")

    page.reload()
    expect(page.get_by_label("What should it have said?")).to_have_value(EXPECTED)
    page.get_by_role("link", name="Prompt", exact=True).click()
    page.get_by_role("link", name="Verdict").click()
    page.locator("#cause").press("Enter")
    expect(page.locator("h1")).to_contain_text("An extraction")
    assert page.url.endswith(story.extraction)


def test_going_back_shows_the_earlier_verdict(traffic, page):
    page.goto(f"/answers/{dropped_fact(traffic).answer}")
    for expected, stage in ((EXPECTED, "Lost in extraction"), ("Buy equities", "The answer is right")):
        page.locator("#expected").fill(expected)
        page.locator("#expected").press("Enter")
        expect(page.locator("#stage")).to_have_text(stage)
    page.go_back()
    expect(page.locator("#stage")).to_have_text("Lost in extraction")
    expect(page.locator("#expected")).to_have_value(EXPECTED)


def test_a_verdict_that_cannot_tell_names_no_culprit(traffic, page):
    traffic.create()
    traffic.ask("ada", "Hello.", "Hello.")
    traffic.gap()
    _, answer = traffic.ask("ada", "Where do I live?", "Porto.")
    page.goto(f"/answers/{answer}?expected=Lisbon")
    expect(page.locator("#stage")).to_have_text("memtap cannot tell")
    expect(page.locator("#verdict .callout.warn").first).to_contain_text("Blind spot")
    expect(page.locator("#cause, .confidence")).to_have_count(0)


def test_an_answer_is_flagged_with_what_was_expected_and_unflagged(traffic, api, page):
    answer = dropped_fact(traffic).answer
    page.goto(f"/answers/{answer}?expected={EXPECTED}")
    page.get_by_role("button", name="Flag as wrong").click()
    expect(page.locator("#flag")).to_contain_text("flagged wrong")
    assert [(flag["operation"], flag["expected"]) for flag in api.read("/feedback")] == [(answer, EXPECTED)]

    page.goto(f"/answers/{answer}")
    expect(page.locator("#stage")).to_have_text("Lost in extraction")
    page.get_by_role("button", name="Take the flag back").click()
    expect(page.get_by_role("button", name="Flag as wrong")).to_be_focused()
    assert api.read("/feedback") == []


def test_a_flag_keeps_what_was_typed_and_not_yet_explained(traffic, api, page):
    page.goto(f"/answers/{dropped_fact(traffic).answer}?expected=Buy+equities")
    page.locator("#expected").fill(EXPECTED)
    page.get_by_role("button", name="Flag as wrong").click()
    expect(page.locator("#stage")).to_have_text("Lost in extraction")
    assert [flag["expected"] for flag in api.read("/feedback")] == [EXPECTED]
