"""The prompt by origin, and one operation."""

from memtap.model import Change, Delivery, Hit, Message, ModelCall, Search
from playwright.sync_api import expect

from tests.support.traffic import HOSTED, STORE
from tests.web.stories import dropped_fact

HOME, PET, JOB = "User lives in Lisbon near the river", "User has a cat called Miso", "User teaches chemistry"


def spans(prompt):
    return [(span["origin"], span["text"]) for message in prompt["messages"] for span in message["spans"]]


def three_memories(traffic):
    return traffic.remember("ada", "I live in Lisbon with Miso, and teach.", home=HOME, pet=PET, job=JOB)[1:]


def test_a_template_is_split_into_memories_the_question_and_the_rest(traffic, api):
    home, *_ = three_memories(traffic)
    search = traffic.search("ada", "Where do I live? 🏠", ["home", "pet"])
    answer = traffic.chat([Message("user", f"Notes 📝: {HOME}\nQuestion: Where do I live? 🏠\nAnswer:")], "Lisbon.")
    prompt = api.read(f"/answers/{answer}/prompt")
    assert spans(prompt) == [
        ("agent", "Notes 📝: "),
        ("memory", HOME),
        ("agent", "\nQuestion: "),
        ("user", "Where do I live? 🏠"),
        ("agent", "\nAnswer:"),
    ]
    supplied = prompt["messages"][0]["spans"][1]
    assert (supplied["written_by"], supplied["memory"], supplied["search"]) == (home, "home", search)


def test_each_hit_has_its_score_and_its_fate(traffic, api):
    three_memories(traffic)
    traffic.write("ada", "tea", "User drinks green tea")
    traffic.search("ada", "About me?", ["home", "pet", "job", "tea"], delivery=Delivery(("home", "pet", "job")))
    answer = traffic.answer("About me?", "Lisbon.", [HOME, "User has a cat called…"])
    [search] = api.read(f"/answers/{answer}/prompt")["searches"]
    fates = [(hit["fate"], round(hit["score"], 1)) for hit in search["hits"]]
    assert fates == [("in_prompt", 0.1), ("cut_short", 0.2), ("left_out", 0.3), ("withheld", 0.4)]


def test_a_summary_is_linked_to_the_call_that_wrote_it(traffic, api):
    summary = "The user lives in Lisbon and keeps a cat."
    writer = traffic.chat([Message("user", "Summarise: I live in Lisbon with a cat.")], summary, kind="summarize")
    answer = traffic.answer("Where do I live?", "Lisbon.", [summary])
    [span] = [s for s in api.read(f"/answers/{answer}/prompt")["messages"][0]["spans"] if s["origin"] == "summary"]
    assert span["written_by"] == writer


def test_a_long_prompt_is_cut_says_by_how_much_and_can_be_had_whole(traffic, api):
    chat = [Message(("user", "assistant")[n % 2], f"Turn {n}") for n in range(100)]
    messages = [Message("system", "Be kind. " * 1000), *chat, Message("user", "Well?")]
    answer = traffic.chat(messages, "Yes.")
    cut = api.read(f"/answers/{answer}/prompt")["messages"]
    assert len(cut) + sum(message["omitted_before"] for message in cut) == len(messages) > len(cut)
    assert len(cut[0]["spans"][0]["text"]) + cut[0]["omitted_characters"] == 9000 > cut[0]["omitted_characters"] > 0
    assert [text for _, text in spans(api.read(f"/answers/{answer}/prompt", whole=True))] == [m.text for m in messages]


def test_a_memory_in_the_prompt_leads_to_its_write(traffic, page):
    home, *_ = three_memories(traffic)
    _, answer = traffic.ask("ada", "Where do I live?", "Lisbon.", ["home", "pet"], used=["home"])
    page.goto(f"/answers/{answer}/prompt")
    expect(page.locator("[data-fate=left_out]")).to_contain_text([PET])
    expect(page.locator("[data-fate=left_out]")).to_contain_text(["0.200"])
    page.locator(".messages .from-memory").click()
    expect(page.locator("h1")).to_contain_text("A write")
    assert page.url.endswith(home)


def test_a_prompt_without_a_search_says_so(traffic, page):
    page.goto(f"/answers/{traffic.answer('Hello?', 'Hello.')}/prompt")
    expect(page.locator(".empty")).to_contain_text("No search was seen")


def test_an_operation_has_what_it_changed_and_its_neighbours(traffic, api):
    story = dropped_fact(traffic)
    update, delete = traffic.write("maya", "money", "User inherited $4", mode="patch"), traffic.delete("money")
    changes = [api.read(f"/operations/{id}")["rewrites"] for id in (story.write, update, delete)]
    assert [(change["before"], change["after"]) for [change] in changes] == [
        (None, "User inherited $40,000"),
        ("User inherited $40,000", "User inherited $4"),
        ("User inherited $4", None),
    ]
    assert ">40,000</del>" in api.get(f"/operations/{update}").text
    assert story.write in [each["operation"]["id"] for each in api.read(f"/operations/{story.extraction}")["went_into"]]
    assert story.extraction in [each["id"] for each in api.read(f"/operations/{story.answer}/trace")["operations"]]
    assert story.answer in [each["id"] for each in api.read(f"/operations/{story.write}/impact")["operations"]]


def test_a_failed_operation_says_why(traffic, api):
    failed = traffic.write("ada", "home", HOME, ok=False)
    assert all(words in api.get(f"/operations/{failed}").text for words in ("HTTP 500", "Not stored", HOME))


def test_the_words_around_a_pasted_memory_are_not_put_in_the_users_mouth(traffic, api):
    three_memories(traffic)
    traffic.search("ada", "Where do I live?", ["home"])
    answer = traffic.chat([Message("user", f"Use these notes: {HOME}"), Message("user", "Where do I live?")], "Lisbon.")
    prompt = api.read(f"/answers/{answer}/prompt")
    assert spans(prompt) == [("agent", "Use these notes: "), ("memory", HOME), ("user", "Where do I live?")]


def test_a_hit_with_no_text_is_not_said_to_be_left_out(traffic, api):
    search = traffic.add("retrieve", Search(STORE, (Hit("home"),), query="Where do I live?"))
    answer = traffic.answer("Where do I live?", "Lisbon.", [HOME])
    assert [hit["fate"] for hit in api.read(f"/answers/{answer}/prompt")["searches"][0]["hits"]] == ["unknown"]
    assert "At least 0 of 1 hit" in api.get(f"/answers/{answer}/prompt").text
    assert "no text recorded to look for" in api.get(f"/operations/{search}").text
    assert "cannot tell whether a prompt held it" in api.get("/memory?id=home").text


def test_an_inferred_writer_is_marked_as_such(traffic, api):
    submit = traffic.submit("ada", "I live in Lisbon near the river.")
    traffic.stores["home"] = (HOME, "ada")
    _, answer = traffic.ask("ada", "Where do I live?", "Lisbon.", ["home"], place=HOSTED)
    assert "hit 1, writer inferred" in api.get(f"/answers/{answer}/prompt").text
    assert "inferred, 95%" in api.get(f"/operations/{submit}").text


def test_a_memory_from_a_hidden_store_is_not_called_a_summary(traffic, api):
    extraction = traffic.extract([Message("user", "I live in Lisbon.")], [HOME])
    asked = f"User Question: Where do I live?\nRelevant Context:\n[Context 1]\nContent: {HOME}"
    rules = Message("system", "You are a professional Q&A assistant. Extract concise answers.")
    answer = traffic.chat([rules, Message("user", asked)], "Lisbon.")
    supplied = api.read(f"/answers/{answer}/prompt")["messages"][1]["spans"][-1]
    assert (supplied["origin"], supplied["written_by"]) == ("memory", extraction)


def test_a_call_that_did_not_finish_claims_no_outcome(traffic, api):
    failure = {"ok": False, "error": "timed out"}
    write = traffic.add("write", Change(STORE, "insert", "home", HOME), outcome_unknown=True, **failure)
    extraction = traffic.extract([Message("user", "I live in Lisbon.")], [], ok=False)
    answer = traffic.add("generate", ModelCall("m", (Message("user", "Hi?"),), Message("assistant", "Hel")), **failure)
    assert "Sent, and perhaps stored" in api.get(f"/operations/{write}").text
    assert "No candidate could be read" in api.get(f"/operations/{extraction}").text
    assert "timed out" in api.get(f"/answers/{answer}").text
