from hypothesis import given, settings
from hypothesis import strategies as st
from memtap.attribution.beliefs.timeline import NOW, Timeline
from memtap.attribution.beliefs.users import users
from memtap.attribution.lookup import parse_time
from memtap.attribution.shapes import belief_shape
from memtap.model import Place
from memtap.store import Recording

from tests.support.traffic import HOSTED, STORE, Traffic, by_user

OTHER = Place(STORE.store, "archive")


def story(traffic, user):
    """What each step did, as (kind, memory) pairs."""
    timeline = Timeline(traffic.graph, user)
    steps = (timeline.beliefs(timeline.moment_of(step)) for step in range(1, timeline.beliefs().steps + 1))
    return [[(held["change"].kind, held["id"]) for held in (*b.memories, *b.gone) if held["change"]] for b in steps]


def test_each_step_marks_what_it_did(traffic):
    traffic.write("ann", "home", "Lives in Oslo")
    traffic.write("ann", "pet", "Has a cat")
    traffic.write("ann", "home", "Lives in Bergen", mode="patch")
    traffic.write("ann", "home", "Lives in Bergen", mode="patch", fields={"topic": "places"})
    traffic.delete("pet")
    traffic.wait(60)
    traffic.write("ann", "pet", "Has a dog")
    traffic.write("bob", "home", "Lives in Bergen", mode="patch")

    assert story(traffic, "ann") == [
        *([("added", "home")], [("added", "pet")], [("rewritten", "home")], [("relabelled", "home")]),
        *([("deleted", "pet")], [("restored", "pet")], [("moved", "home")]),
    ]
    assert story(traffic, "bob") == [[("moved", "home")]]
    moments = Timeline(traffic.graph, "ann").moments().moments
    assert [(m.live, m.added, m.changed, m.gone) for m in moments] == [
        *((1, 1, 0, 0), (2, 1, 0, 0), (2, 0, 1, 0), (2, 0, 1, 0), (1, 0, 0, 1), (2, 1, 0, 0), (1, 0, 0, 1))
    ]


calls = st.tuples(
    st.sampled_from(["insert", "upsert", "patch", "delete", "listing"]),
    st.sampled_from(["ann", "bob", None]),
    st.sampled_from("xyz"),
    st.sampled_from([STORE, OTHER]),
)


@settings(max_examples=25)
@given(st.lists(calls, max_size=14))
def test_every_moment_agrees_with_the_beliefs_command(tmp_path_factory, calls):
    with Recording.open(tmp_path_factory.mktemp("timeline") / "memtap.db", create=True) as recording:
        traffic, times = Traffic(recording), [0, NOW]
        for number, (mode, user, memory, place) in enumerate(calls):
            if mode == "delete":
                call = traffic.delete(memory, place=place)
            elif mode == "listing":
                call = traffic.listing(user, traffic.stores.keys() & {memory}, place=place)
            else:
                call = traffic.write(user, memory, f"Fact {number}", mode=mode, place=place, embed=False)
            times += [traffic[call].started_at, traffic[call].ended_at - 1, traffic[call].ended_at]

        timeline, states = Timeline(traffic.graph, "ann"), {}
        for at in sorted(times):
            expected = [belief_shape(version) for version in traffic.graph.memories.live(at, user="ann")]
            found = timeline.beliefs(at)
            assert [{key: held[key] for key in expected[0]} for held in found.memories[::-1]] == expected
            assert states.setdefault(found.step, expected) == expected
        assert list(states) == list(range(timeline.beliefs().steps + 1))
        assert all(story(traffic, "ann"))


def test_a_memory_older_than_the_recording_is_there_before_the_first_step(traffic):
    traffic.stores["old"] = ("Plays the oboe", "ann")
    traffic.write("ann", "new", "Has a cat")
    traffic.search("ann", "music", ["old"])

    timeline = Timeline(traffic.graph, "ann")
    [held] = timeline.beliefs(timeline.moment_of(0)).memories
    assert (held["id"], held["since"], held["written_by"], held["change"]) == ("old", None, None, None)
    assert story(traffic, "ann") == [[("added", "new")]]


def test_a_deletion_that_only_a_listing_shows_has_no_writer(traffic):
    traffic.write("ann", "pet", "Has a cat")
    listing = traffic.listing("ann", [])

    [gone] = Timeline(traffic.graph, "ann").beliefs().gone
    change = gone["change"]
    assert (gone["text"], change.kind, change.by, change.seen_by) == ("Has a cat", "deleted", None, listing)


def test_an_inferred_writer_comes_with_its_confidence(traffic):
    add = traffic.submit("ann", "I have a cat called Miso")
    traffic.stores["pet"] = ("Has a cat called Miso", "ann")
    traffic.search("ann", "pets", ["pet"], place=HOSTED)

    [held] = Timeline(traffic.graph, "ann").beliefs().memories
    assert held["change"].by == add
    assert held["change"].confidence == held["confidence"] < 1


def test_search_takes_every_word_in_any_case_and_no_wildcards(traffic):
    for memory, text in {"a": "Wohnt in der Großen Straße", "b": "喜欢吃寿司", "c": "Saves 10% a month"}.items():
        traffic.write("ann", f"id-{memory}", text)

    def found(text):
        return [held["id"] for held in Timeline(traffic.graph, "ann").beliefs(text=text).memories]

    assert [found(text) for text in ("STRASSE wohnt", "寿司", "%", "id-b", "wohnt month")] == [
        *(["id-a"], ["id-b"], ["id-c"], ["id-b"], [])
    ]


def test_a_search_also_finds_what_went_earlier_and_has_not_come_back(traffic):
    for pet in ("cat", "dog", "fish"):
        traffic.write("ann", pet, f"Has a {pet}")
    deletion = traffic.delete("cat")
    traffic.delete("dog")
    traffic.wait(60)
    traffic.write("ann", "dog", "Has a dog")
    traffic.write("ann", "fish", "Has a goldfish", mode="patch")

    timeline = Timeline(traffic.graph, "ann")
    assert [(gone["id"], gone["change"].by) for gone in timeline.beliefs(text="has").gone] == [("cat", deletion)]
    assert timeline.beliefs().gone == []
    edits = [(b.previous_edit, b.next_edit) for b in (timeline.beliefs(timeline.moment_of(step)) for step in (0, 5, 7))]
    assert edits == [(None, 4), (4, 7), (5, None)]


def test_long_lists_are_paged_or_cut_with_their_totals(traffic):
    for number in range(130):
        traffic.write("ann", f"m{number}", f"Fact {number}", embed=False)
    full = traffic.now
    traffic.delete(filter=by_user("ann"))

    timeline = Timeline(traffic.graph, "ann")
    last = timeline.beliefs(full, page=99)
    assert (last.paging.page, last.paging.total, len(last.memories), last.memories[-1]["id"]) == (3, 130, 30, "m0")
    now = timeline.beliefs()
    assert (now.live, len(now.gone), now.gone_total) == (0, 20, 130)
    assert (len(now.outline), sum(s.added for s in now.outline), sum(s.gone for s in now.outline)) == (120, 130, 130)


def test_users_are_listed_with_their_counts_and_nobody_first(traffic):
    traffic.remember("Ann", "I have a cat and live in Oslo", pet="Has a cat", home="Lives in Oslo")
    deletion = traffic.delete("pet")
    traffic.ask("bob", "Anything?", "No.")
    traffic.write(None, "manual", "The office opens at nine")

    listed = users(traffic.graph).users
    assert [(u.user, u.memories, u.gone, u.extraction_calls) for u in listed] == [
        *((None, 1, 0, 0), ("Ann", 1, 1, 1), ("bob", 0, 0, 0))
    ]
    assert (parse_time(listed[1].changed_at), listed[2].changed_at) == (traffic[deletion].ended_at, None)
    assert [u.user for u in users(traffic.graph, text="aN").users] == ["Ann"]
    assert [u.user for u in users(traffic.graph, page=2, size=2).users] == ["bob"]
    assert story(traffic, None) == [[("added", "manual")]]
