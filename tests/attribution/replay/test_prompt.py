import json

import pytest

from .story import BERLIN, CAT, NO_IDEA, TEA, WHERE, bullets

QUOTING = 'I call it "Bär" city.'
LAYOUTS = {
    "bullets": bullets,
    "rules": lambda texts: "<history>\n" + "\n---\n".join(texts) + "\n</history>",
    "paragraphs": lambda texts: "Context:\n" + "\n\n".join(texts) + "\nBe brief.",
    "list": lambda texts: f"Known: {json.dumps(texts, ensure_ascii=False)}",
    "repr": lambda texts: f"Known: {texts!r}",
    "records": lambda texts: json.dumps({"hits": [{"text": text} for text in texts]}, ensure_ascii=False),
    "prose": lambda texts: f"You know this. {' '.join(texts)} Be brief.",
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_restored_fact_stands_as_the_agent_would_have_written_it(story, name):
    story.store(drink=TEA, pet=CAT)
    story.ask(NO_IDEA, "drink", "pet", layout=LAYOUTS[name])
    assert story.changed("--restore", QUOTING)[0] == LAYOUTS[name]([QUOTING, TEA, CAT])


@pytest.mark.parametrize("name", ["bullets", "rules", "paragraphs"])
def test_a_memory_on_its_own_line_goes_without_a_trace(story, name):
    story.store(drink=TEA, pet=CAT)
    story.ask(NO_IDEA, "drink", "pet", layout=LAYOUTS[name])
    assert story.changed("--remove", "drink")[0] == LAYOUTS[name]([CAT])
    assert story.changed("--remove", "pet")[0] == LAYOUTS[name]([TEA])
    assert story.changed("--remove", "pet", "--remove", "drink", "--restore", BERLIN)[0] == LAYOUTS[name]([BERLIN])


def test_a_label_goes_with_its_memory_and_is_not_lent_to_a_restored_fact(story):
    story.store(drink=TEA, pet=CAT)
    story.ask(NO_IDEA, "drink", "pet", layout=lambda texts: bullets(f"8 May 2023: {text}" for text in texts))
    assert story.changed("--restore", BERLIN, "--remove", "drink")[0] == bullets([BERLIN, f"8 May 2023: {CAT}"])


def test_a_suspect_is_named_by_its_id_its_write_or_its_words(missed):
    for name in ("drink", "x002.0", "GREEN tea"):
        assert missed.changed("--remove", name) == [bullets([CAT]), WHERE]
    assert "Be brief" not in missed.changed("--remove", "Be brief.")[0]


@pytest.mark.parametrize(
    ("messages", "first"),
    [
        ([("system", "Memories:\n\nBe brief.")], f"Memories:\n- {BERLIN}\n\nBe brief."),
        ([("system", bullets([TEA]))], bullets([BERLIN, TEA])),
        ([("system", "Be brief.")], f"Be brief.\n\nKnown from earlier conversations:\n- {BERLIN}"),
        ([], f"Known from earlier conversations:\n- {BERLIN}\n\n{WHERE}"),
    ],
)
def test_a_fact_finds_a_place_where_no_search_was_recorded(story, messages, first):
    story.chat([*messages, ("user", WHERE)], NO_IDEA)
    assert story.changed("--restore", BERLIN)[0] == first


def test_other_instructions_leave_the_memories(missed):
    assert missed.changed("--prompt", "Guess.") == [f"Guess.\n\nNotes:\n- {TEA}\n- {CAT}\n", WHERE]


def test_the_fact_alone_has_none_of_the_chat_before_the_question(story):
    story.store(home=BERLIN, drink=TEA)
    chat = [("user", "Paris is lovely."), ("assistant", "It is.")]
    story.chat([("system", bullets(story.search("drink"))), *chat, ("user", WHERE)], NO_IDEA)
    assert story.changed("--expected", "Berlin") == [bullets([BERLIN]), "…", "…", WHERE]
