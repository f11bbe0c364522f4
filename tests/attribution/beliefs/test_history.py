import pytest
from memtap.attribution.beliefs.history import history_of
from memtap.errors import NotFoundError
from memtap.model import Candidate, Message, Place, ToolCall
from memtap.recorder.derive import catch_up
from memtap.store import Recording

from tests.e2e.test_everos import replay
from tests.support.traffic import HOSTED, STORE, said


def words(version):
    return [quote.text for quote in version.source.said.messages]


def test_each_version_names_its_writer_and_the_words_it_came_from(traffic):
    told, written = traffic.remember("ann", "I live in Oslo", home="Lives in Oslo")
    facts = traffic.extract(said("I moved to Bergen"), ["Moved to Bergen"], step="facts")
    rewrite = Candidate("Lives in Bergen", "update", "Lives in Oslo")
    traffic.extract((), [rewrite], step="decide", facts=("Moved to Bergen",), existing=("Lives in Oslo",))
    rewritten = traffic.write("ann", "home", "Lives in Bergen", mode="patch")
    deleted = traffic.delete("home")

    found = history_of(traffic.graph, "home")
    third, second, first = found.versions
    assert (found.live, found.text) == (False, "Lives in Bergen")
    assert [(v.number, v.change.kind, v.change.by) for v in found.versions] == [
        *((3, "deleted", deleted), (2, "rewritten", rewritten), (1, "added", written))
    ]
    assert (first.source.operation["id"], words(first)) == (told, ["I live in Oslo"])
    assert (second.source.operation["id"], words(second)) == (facts, ["I moved to Bergen"])
    assert third.source is None


def test_a_change_of_owner_or_metadata_is_shown(traffic):
    traffic.write("ann", "pet", "Has a cat", fields={"topic": "pets", "kept": True})
    traffic.write("bob", "pet", "Has a cat", mode="upsert", fields={"topic": "animals"})

    change = history_of(traffic.graph, "pet").versions[0].change
    assert [(field.name, field.before, field.after) for field in change.fields] == [
        *(("user", "ann", "bob"), ("topic", "pets", "animals"), ("kept", True, None))
    ]


def test_metadata_that_a_search_does_not_show_is_not_called_removed(traffic):
    traffic.write("ann", "pet", "Has a cat", fields={"topic": "pets"})
    traffic.stores["pet"] = ("Has a dog", "ann")
    search = traffic.search("ann", "pets", ["pet"])

    change = history_of(traffic.graph, "pet").versions[0].change
    assert (change.kind, change.by, change.seen_by, change.fields) == ("rewritten", None, search, [])


def test_an_owner_that_a_search_does_not_show_is_not_called_changed(traffic):
    traffic.stores["pet"] = ("Has a cat", None)
    traffic.search(None, "pets", ["pet"])
    traffic.write("ann", "pet", "Has a dog", mode="upsert")

    change = history_of(traffic.graph, "pet").versions[0].change
    assert (change.kind, change.fields) == ("rewritten", [])


def test_only_answers_whose_prompt_held_it_are_listed_with_the_version_they_saw(traffic):
    traffic.write("ann", "home", "Lives in Oslo")
    _, early = traffic.ask("ann", "Where do I live?", "Oslo", ["home"])
    traffic.ask("ann", "What is two and two?", "Four", ["home"], used=[])
    traffic.write("ann", "home", "Lives in Bergen", mode="patch")
    _, late = traffic.ask("ann", "Which city is mine?", "Bergen", ["home"])

    found = history_of(traffic.graph, "home")
    assert [(reach.answer["operation"]["id"], reach.answer["question"], reach.version) for reach in found.answers] == [
        *((late, "Which city is mine?", 2), (early, "Where do I live?", 1))
    ]
    assert found.searches == 3


def test_an_answer_is_given_what_its_provider_kept_of_earlier_tool_calls(traffic):
    traffic.write("ann", "home", "User lives in Bergen")
    asks = Message("assistant", "", tool_calls=(ToolCall("1", "search", '{"query": "home town"}'),))
    traffic.chat(said("Will it rain at home?"), asks, completion_id="first")
    traffic.search("ann", "home town", ["home"])
    asks = Message("assistant", "", tool_calls=(ToolCall("2", "weather", "{}"),))
    traffic.chat([Message("tool", "Found: User lives in Bergen")], asks, previous_id="first", completion_id="second")
    answer = traffic.chat([Message("tool", "Showers")], "Yes.", previous_id="second", completion_id="third")
    traffic.chat(said("Thanks"), "Welcome.", previous_id="third")

    assert [reach.answer["operation"]["id"] for reach in history_of(traffic.graph, "home").answers] == [answer]


def test_a_text_that_a_search_shows_again_was_not_restored_by_its_first_write(traffic):
    traffic.write("ann", "pet", "Has a cat")
    traffic.delete("pet")
    traffic.stores["pet"] = ("Has a cat", "ann")
    search = traffic.search("ann", "pets", ["pet"])

    change = history_of(traffic.graph, "pet").versions[0].change
    assert (change.kind, change.by, change.seen_by) == ("restored", None, search)


def test_the_last_version_on_a_page_is_compared_with_the_first_on_the_next(traffic):
    for count in range(5):
        traffic.write("ann", "cats", f"Has {count} cats", mode="upsert")

    oldest = history_of(traffic.graph, "cats", page=2, size=2).versions[-1]
    assert (oldest.number, [piece.text for piece in oldest.change.diff]) == (2, ["Has ", "0", "1", " cats"])


def test_one_id_in_two_collections_is_two_memories(traffic):
    traffic.write("ann", "1", "Has a cat")
    traffic.write("bob", "1", "Has a dog", place=Place(STORE.store, "archive"))

    newest, named = history_of(traffic.graph, "1"), history_of(traffic.graph, "1", collection=STORE.collection)
    assert (newest.text, [home.collection for home in newest.elsewhere]) == ("Has a dog", [STORE.collection])
    assert [(version.text, version.change.kind) for version in named.versions] == [("Has a cat", "added")]
    with pytest.raises(NotFoundError, match="'1' in that collection"):
        history_of(traffic.graph, "1", collection="none")


def test_behind_a_memory_api_the_words_are_those_of_the_likely_add(traffic):
    traffic.submit("ann", "I have a cat called Miso")
    traffic.stores["pet"] = ("Has a cat called Miso", "ann")
    traffic.search("ann", "pets", ["pet"], place=HOSTED)

    [version] = history_of(traffic.graph, "pet").versions
    assert (words(version), version.source.inferred) == (["I have a cat called Miso"], True)


def test_an_episode_comes_from_all_that_its_model_call_retold_and_not_from_the_last_add(tmp_path):
    with Recording.open(replay(tmp_path, listing=True).db) as recording:
        catch_up(recording)
        [version] = history_of(recording.graph, "alice_ep_20261225_00000001").versions

    assert version.source.operation["kind"] == "extract"
    assert words(version)[0] == "My dog is called Biscuit."
    assert "allergic" in words(version)[2]
