from memtap.attribution.beliefs import extractions as module
from memtap.attribution.beliefs.extractions import extractions_of
from memtap.model import Candidate, Message

from tests.support.traffic import said


def fates(page):
    return [[(d.candidate.text, d.fate) for d in found.decisions] for found in page.extractions]


def ids(page):
    return [found.operation["id"] for found in page.extractions]


def test_barren_and_failed_extractions_are_listed_and_can_be_sought(traffic):
    mixed = traffic.begin_add("ann", said("I have a cat and a dog"), ["Has a cat", "Has a dog"])
    traffic.write("ann", "cat", "Has a cat")
    traffic.write("ann", "dog", "Has a dog", ok=False)
    barren = traffic.begin_add("ann", said("Hello"), [])
    cut = traffic.begin_add("ann", said("I play chess"), [], flaw="truncated")
    broken = traffic.begin_add("ann", said("I sing"), [], ok=False)
    traffic.remember("bob", "I row", sport="Rows")

    page = extractions_of(traffic.graph, "ann")
    assert (ids(page), page.calls, page.older) == ([broken, cut, barren, mixed], 4, None)
    assert [found.fault for found in page.extractions] == [
        *("the call failed (HTTP 500)", "the reply was cut off at the token limit", None, None)
    ]
    assert ids(extractions_of(traffic.graph, "ann", fate="nothing")) == [barren]
    assert fates(extractions_of(traffic.graph, "ann", fate="failed")) == [[], [], [("Has a dog", "failed")]]


def test_an_empty_reply_with_prose_around_it_is_no_failure(traffic):
    wrapped = traffic.begin_add("ann", said("Hello"), [], flaw="wrapped")

    assert [ids(extractions_of(traffic.graph, "ann", fate=fate)) for fate in ("nothing", "failed")] == [[wrapped], []]


def test_two_calls_are_one_extraction_with_what_the_second_did_on_its_own(traffic):
    existing = {"meat": "Loves steak", "home": "Lives in Oslo"}
    for memory, text in existing.items():
        traffic.write("ann", memory, text)
    first = traffic.extract(said("I am vegan now"), ["Is vegan"], step="facts")
    traffic.search("ann", "Is vegan", existing)
    actions = ["Is vegan", Candidate("Loves steak", "delete", "Loves steak")]
    actions.append(Candidate("Lives in Oslo", "none", "Lives in Oslo"))
    second = traffic.extract((), actions, step="decide", facts=("Is vegan",), existing=tuple(existing.values()))
    traffic.write("ann", "diet", "Is vegan")
    traffic.delete("meat")

    page = extractions_of(traffic.graph, "ann")
    assert (ids(page), page.calls, page.extractions[0].second_call) == ([first], 2, second)
    assert fates(page) == [[("Is vegan", "stored"), ("Loves steak", "superseding")]]


def test_a_later_decision_on_a_stored_memory_is_an_extraction_of_its_own(traffic):
    told, _ = traffic.remember("ann", "I moved to Bergen", home="Lives in Bergen")
    drop = Candidate("Lives in Oslo", "delete", "Lives in Oslo")
    weighed = traffic.extract((), [drop], step="decide", facts=("Lives in Bergen",), existing=("Lives in Oslo",))

    assert told in traffic.sources(weighed)
    assert ids(extractions_of(traffic.graph, "ann")) == [weighed, told]


def test_what_a_chat_model_hands_to_a_memory_tool_is_an_extraction(traffic):
    call, _ = traffic.tool_call([Message("user", "I keep bees")], "save_memory", text="The user keeps bees")
    traffic.write("ann", "bees", "The user keeps bees")

    page = extractions_of(traffic.graph, "ann")
    assert (ids(page), fates(page)) == ([call], [[("The user keeps bees", "stored")]])


def test_pages_go_on_from_where_the_last_stopped_even_if_it_found_none(traffic, monkeypatch):
    monkeypatch.setattr(module, "_LOOKED_THROUGH", 3)
    stored, _ = traffic.remember("ann", "I have a cat", pet="Has a cat")
    barren = [traffic.begin_add("ann", said(f"Hello {number}"), []) for number in range(4)]

    first = extractions_of(traffic.graph, "ann", size=2)
    assert ids(first) + ids(extractions_of(traffic.graph, "ann", before=first.older)) == [*barren[::-1], stored]
    short = extractions_of(traffic.graph, "ann", fate="stored")
    assert (ids(short), short.looked_through) == ([], 3)
    assert ids(extractions_of(traffic.graph, "ann", fate="stored", before=short.older)) == [stored]


def test_a_long_conversation_is_cut_and_says_by_how_much(traffic):
    traffic.begin_add("ann", [Message("user", f"{number:02} " + "x" * 1997) for number in range(15)], [])

    words = extractions_of(traffic.graph, "ann").extractions[0].said
    assert (len(words.messages), words.omitted, words.messages[0].omitted) == (12, 3, 800)
