"""The list of answers."""

import pytest
from memtap.model import Message, ModelCall, Scope, iso
from playwright.sync_api import expect

from tests.support import journalled
from tests.web.stories import dropped_fact


def questions(api, **query):
    return [answer["question"] for answer in api.read("/answers", **query)["answers"]]


@pytest.fixture
def three(traffic):
    traffic.ask("ada", "Où est mon CAFÉ préféré?", "In Lisbon, 100% [sure]*.")
    traffic.wait(60)
    _, middle = traffic.ask("bob", "Which tea do I like?", "Green tea from Uji.")
    traffic.wait(60)
    traffic.ask("ada", "我喜欢什么茶?", "乌龙茶")
    return middle


def test_answers_come_newest_first_and_in_pages(three, api):
    first = api.read("/answers", limit=2)
    assert [answer["reply"] for answer in first["answers"]] == ["乌龙茶", "Green tea from Uji."]
    last = api.read("/answers", limit=2, before=first["older"])
    assert ([answer["operation"]["user"] for answer in last["answers"]], last["older"]) == (["ada"], None)


def test_answers_that_began_at_the_same_moment_are_each_listed_once(traffic, api):
    moment = traffic.now
    for number in range(5):
        traffic.now = moment
        traffic.answer(f"Question {number}?", "Yes.")
    seen, older = [], ""
    while older is not None:
        page = api.read("/answers", limit=2, before=older)
        seen, older = seen + [answer["question"] for answer in page["answers"]], page["older"]
    assert sorted(seen) == [f"Question {number}?" for number in range(5)]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("café PRÉFÉRÉ", 1),
        ("uji which", 1),
        ("uji café", 0),
        ("喜欢", 1),
        ("[sure]*", 1),
        ("100%", 1),
        ("%", 1),
        ("_", 0),
        ("t?a", 0),
        ("^", 0),
        ("'; DROP TABLE operations; --", 0),
        ("helpful assistant", 0),
        ("x" * 20_000, 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_text_is_looked_for_in_the_question_and_the_reply(three, api, text, found):
    assert len(questions(api, text=text)) == found


def test_a_question_is_found_although_the_model_first_asked_for_a_tool(traffic, api):
    asked = [Message("user", "Is it raining in Oslo?")]
    _, asks = traffic.tool_call(asked, "weather", city="x")
    traffic.chat([*asked, asks, Message("tool", "wet", tool_call_id=asks.tool_calls[0].id)], "Yes.")
    assert questions(api) == questions(api, text="oslo yes") == ["Is it raining in Oslo?"]


def test_a_keyword_that_the_agent_searched_by_is_not_taken_for_the_question(traffic, api):
    traffic.search("ada", "live")
    traffic.answer("Hello.\nWhere do I live?", "Porto.")
    assert questions(api) == ["Hello. Where do I live?"]


def test_an_answer_is_found_by_the_providers_id(traffic, api):
    traffic.answer("One?", "1", completion_id="chatcmpl-one")
    traffic.answer("Two?", "2")
    assert questions(api, text=" chatcmpl-one ") == ["One?"]
    assert questions(api, text="chatcmpl-one", flagged=True) == []


def test_answers_are_narrowed_by_user_and_time(three, traffic, api):
    assert questions(api, user="bob") == ["Which tea do I like?"]
    moment = iso(traffic[three].started_at)
    assert questions(api, since=moment, until=moment) == ["Which tea do I like?"]
    assert questions(api, user="ada", since=three) == ["我喜欢什么茶?"]


def test_answers_are_narrowed_by_agent_and_session(traffic, api):
    for question, scope in (("One?", Scope("ada", "tutor", "s1")), ("Two?", Scope("ada", "coach", "s2"))):
        answer = traffic.add("generate", ModelCall("m", (Message("user", question),), Message("assistant", "Yes.")))
        with traffic.graph.writing():
            traffic.graph.operations.set_scope(answer, scope, "stated")
    assert (questions(api, agent="tutor"), questions(api, session="s2")) == (["One?"], ["Two?"])


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"since": "yesterday"}, "neither a time"),
        ({"limit": "0"}, "'limit'"),
        ({"limit": "many"}, "'limit'"),
        ({"usr": "ada"}, "no parameter 'usr'"),
    ],
)
def test_a_bad_parameter_is_named(api, query, cause):
    assert cause in api.error("/answers", **query)


def test_an_empty_list_says_why(traffic, page):
    page.goto("/")
    expect(page.locator(".empty")).to_contain_text("Nothing is recorded yet")
    traffic.embed("tea")
    expect(page.locator(".empty")).to_contain_text("No answers yet")
    page.goto("/?text=coffee&utm_source=mail")
    expect(page.locator(".empty")).to_contain_text("No answer matches")


def test_the_list_follows_the_traffic_without_disturbing_the_keyboard(three, traffic, page):
    page.goto("/answers")
    page.keyboard.press("j")
    page.keyboard.press("j")
    traffic.ask("ada", "And now?", "Water.")
    expect(page.locator("[data-row]").first).to_contain_text("And now?")
    expect(page.locator(":focus")).to_contain_text("Which tea")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Which tea do I like?")


def test_a_paused_list_stays_as_it_is(three, traffic, page):
    page.clock.install()
    page.goto("/answers")
    page.get_by_role("button", name="Live").click()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    traffic.ask("ada", "And now?", "Water.")
    page.clock.run_for(5000)
    assert asked == []
    page.get_by_role("button", name="Paused").click()
    expect(page.locator("[data-row]")).to_have_count(4)


def test_typing_narrows_the_list_and_its_url(three, page):
    page.goto("/answers")
    page.keyboard.press("/")
    page.keyboard.type("uji")
    expect(page.locator("[data-row] mark")).to_have_text(["Uji"])
    expect(page.locator("#text")).to_be_focused()
    assert page.url.endswith("/answers?text=uji")
    page.get_by_label("Since").fill("soon")
    expect(page.get_by_role("alert")).to_contain_text("'soon' is neither a time")
    page.get_by_label("Since").fill("")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_flagged_answers_can_be_listed_alone(traffic, api, page):
    api.write("/feedback", operation=dropped_fact(traffic).answer)
    page.goto("/answers")
    page.get_by_label("Flagged").check()
    expect(page.locator("[data-row]")).to_have_count(1)
    expect(page.locator("[data-row]")).to_contain_text("flagged wrong")


def test_what_was_typed_while_the_server_was_away_applies_when_it_is_back(three, page):
    page.goto("/answers")
    page.route("**/*", lambda route: route.abort())
    with page.expect_request("**/answers?text=uji"):
        page.locator("#text").fill("uji")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    page.unroute("**/*")
    expect(page.locator("[data-row] mark")).to_have_text(["Uji"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_an_open_list_says_that_its_recording_is_gone(traffic, page):
    page.goto("/answers")
    traffic.recording.journal.path.unlink()
    expect(page.get_by_role("alert")).to_contain_text("There is no recording")


def test_a_recording_that_is_not_derived_yet_is_not_called_empty(traffic, api):
    journalled.append(traffic.recording.journal.path, journalled.answer("Hi?", "Hello."))
    assert "not read yet" in api.get("/answers").text


def test_a_time_before_the_calendar_is_an_empty_span(three, api):
    assert api.read("/findings", until="0001-01-01T00:00:00+23:00")["findings"] == []
