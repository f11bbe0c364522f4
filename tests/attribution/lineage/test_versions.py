from memtap.filters import Filter
from memtap.model import Change, EventSeen, Operation, Place, Scope
from msgspec.structs import replace

from tests.support.traffic import HOSTED, STORE, by_user, vector


def writer(traffic, memory):
    return traffic.graph.memories.history(memory)[-1].written_by


def test_beliefs_follow_writes_updates_and_deletes(traffic):
    traffic.write("ada", "home", "Lives in Paris")
    traffic.write("bob", "pet", "Has a cat")
    in_paris = traffic.now
    update = traffic.write("ada", "home", "Lives in Berlin", mode="upsert")
    in_berlin = traffic.now
    delete = traffic.delete("home")

    assert traffic[update].kind == "update"
    assert traffic[delete].scope.user == "ada"
    assert [traffic.beliefs("ada", at) for at in (in_paris, in_berlin, None)] == [
        {"home": "Lives in Paris"},
        {"home": "Lives in Berlin"},
        {},
    ]


def test_a_success_that_changes_nothing_changes_no_belief(traffic):
    traffic.create()
    traffic.write("ada", "home", "Lives in Paris")
    ignored = [
        traffic.write("ada", "home", "Lives in Berlin"),
        traffic.write("ada", "nobody", "Has a cat", mode="patch"),
        traffic.write("ada", "wide", "Runs", mode="upsert", deferred=True, vector=vector("Runs", 99)),
        traffic.delete("home", filter=by_user("bob")),
    ]

    assert all(traffic[operation].detail.ignored for operation in ignored)
    assert traffic.beliefs("ada") == {"home": "Lives in Paris"}


def test_a_delete_by_filter_takes_what_passes_and_a_drop_takes_all(traffic):
    traffic.create()
    traffic.write("ada", "old", "Was a nurse", fields={"year": 2019})
    traffic.write("ada", "new", "Is a doctor", fields={"year": 2024})
    traffic.write("bob", "pet", "Has a cat", fields={"year": 2019})

    traffic.delete(filter=Filter("and", parts=(by_user("ada"), Filter("lt", "year", (2020,)))))
    assert (list(traffic.beliefs("ada")), list(traffic.beliefs("bob"))) == (["new"], ["pet"])
    traffic.delete(mode="drop")
    assert traffic.beliefs("ada") == traffic.beliefs("bob") == {}


def test_one_id_in_two_collections_is_two_memories(traffic):
    traffic.write("ada", "1", "Lives in Paris")
    traffic.write("ada", "1", "Has a cat", place=Place(STORE.store, "other"))
    assert len(traffic.graph.memories.live(traffic.now, user="ada")) == 2


def test_a_memory_older_than_the_recording_has_no_writer(traffic):
    traffic.stores["home"] = ("Lives in Paris", "ada")
    traffic.search("ada", "home", ["home"])
    assert (traffic.beliefs("ada"), writer(traffic, "home")) == ({"home": "Lives in Paris"}, None)


def test_a_search_outranks_the_bookkeeping(traffic):
    write = traffic.write("ada", "home", "Lives in Paris")
    traffic.write("ada", "pet", "Has a cat")
    traffic.delete("home")
    traffic.stores["home"] = ("Lives in Paris", "ada")
    traffic.listing("ada", ["home"])

    assert (traffic.beliefs("ada"), writer(traffic, "home")) == ({"home": "Lives in Paris"}, write)


def test_a_write_that_ends_after_a_search_has_returned_it_is_still_its_writer(traffic):
    began = traffic.now
    traffic.stores["home"] = ("Lives in Paris", "ada")
    traffic.search("ada", "home", ["home"])
    change = Change(STORE, "insert", "home", "Lives in Paris", Scope("ada"))
    traffic.see(operations=(Operation("slow.0", "write", "test", began, traffic.now, change),))

    assert [version.written_by for version in traffic.graph.memories.history("home")] == ["slow.0"]


def test_a_write_that_seemed_to_fail_is_credited_once_its_memory_turns_up(traffic):
    write = traffic.write("ada", "home", "Lives in Paris", ok=False)
    traffic.stores["home"] = ("Lives in Paris", "ada")
    traffic.search("ada", "home", ["home"])
    assert writer(traffic, "home") == write


def test_a_hosted_memory_is_tied_to_its_add_by_likeness_until_the_event_proves_it(traffic):
    add = traffic.submit("ada", "I live in Paris.", event="e1")
    traffic.submit("ada", "I have a cat.", event="e2")
    traffic.stores["home"] = ("User lives in Paris", "ada")
    traffic.search("ada", "home", ["home"], place=HOSTED)
    [guess] = traffic.graph.memories.history("home")
    assert (guess.written_by, guess.confidence < 1) == (add, True)

    result = Change(HOSTED, "insert", "home", "User lives in Paris")
    traffic.see(events=(EventSeen(HOSTED, "e1", "succeeded", (result,)),))
    assert traffic.graph.memories.history("home") == [replace(guess, confidence=1.0)]


def test_a_change_follows_an_inferred_writer_no_more_surely_than_it_was_inferred(traffic):
    add = traffic.submit("ada", "I live in Paris.")
    traffic.stores["home"] = ("User lives in Paris", "ada")
    traffic.search("ada", "home", ["home"], place=HOSTED)
    update = traffic.write("ada", "home", "User lives in Rome", mode="patch", place=HOSTED, embed=False)
    delete = traffic.delete("home", place=HOSTED)

    [link] = traffic.graph.links.into(update)
    guess = traffic.graph.memories.history("home")[0]
    assert (link.edge.source, link.edge.evidence, link.edge.confidence) == (add, "similar", guess.confidence)
    assert traffic.sources(delete) == {update: "id"}


def test_a_hit_with_new_text_and_no_owner_stays_its_known_owner_s(traffic):
    traffic.write("ada", "home", "Lives in Paris")
    traffic.stores["home"] = ("Lives in Rome", None)
    traffic.search(None, "home", ["home"])
    assert traffic.beliefs("ada") == {"home": "Lives in Rome"}
