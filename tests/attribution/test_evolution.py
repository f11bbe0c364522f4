"""The evolution graph: what is drawn, what folds, and that every edge is the recording's."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memtap.attribution.evolution import evolution
from memtap.attribution.evolution.sketch import MOST_NODES, PAGE
from memtap.errors import InputError, NotFoundError
from memtap.model import Candidate, Message, Place
from memtap.store import Recording

from tests.support.traffic import HOSTED, Traffic, said

A_FEW_DOZEN = 48


def around(traffic, operation, *, show=(), cause=None, **options):
    shown, cause = [traffic[id] for id in show], cause and traffic[cause]
    return evolution(traffic.graph, traffic[operation], show=shown, cause=cause, **options)


def told(picture):
    return [(node.title, node.text) for node in picture.nodes]


def node(picture, id):
    return next(node for node in picture.nodes if node.id == id)


def edge(picture, source, target):
    return next(edge for edge in picture.edges if (edge.source, edge.target) == (source, target))


def folds(picture):
    return {f"{node.title} {node.text}": node for node in picture.nodes if node.fold}


def chat(traffic, turns):
    messages, calls = [], []
    for turn in range(turns):
        messages.append(Message("user", f"This is my message number {turn}."))
        calls.append(traffic.chat(messages, f"That was number {turn}."))
        messages.append(Message("assistant", f"That was number {turn}."))
    return calls


def test_an_answer_is_told_from_what_was_said(traffic):
    turn = traffic.answer("I live in Porto.", "Noted.")
    extraction, write = traffic.remember("ana", "I live in Porto.", city="User lives in Porto")
    search, answer = traffic.ask("ana", "Where do I live?", "In Porto.", ["city"])

    picture = around(traffic, answer)

    assert [(node.id, node.title, node.text, node.moment) for node in picture.nodes] == [
        (turn, "Said", "I live in Porto.", 0),
        (extraction, "Extracted", "User lives in Porto", 0),
        (write, "Written", "User lives in Porto", 0),
        (search, "Retrieved", "Where do I live?", 1),
        (answer, "Answered", "In Porto.", 1),
    ]
    assert [(edge.evidence, edge.quotes) for edge in picture.edges] == [
        ("text", ["I live in Porto."]),
        ("text", ["User lives in Porto"]),
        ("id", ["User lives in Porto"]),
        ("text", ["User lives in Porto"]),
    ]
    assert "the memory city at rank 1 of 1" in edge(picture, write, search).reason


def test_a_long_message_is_shown_from_the_sentence_that_was_remembered(traffic):
    message = "What a week it has been, with rain on every single day. Anyway, I adopted a tortoise."
    _, write = traffic.remember("ana", message, pet="User adopted a tortoise")

    first = around(traffic, write).nodes[0]

    assert (first.role, first.text) == ("said", "… Anyway, I adopted a tortoise.")
    assert message in [fact.text for fact in first.facts]


def test_plumbing_is_counted_until_it_is_asked_for(traffic):
    extraction, write = traffic.remember("ana", "I live in Porto.", city="User lives in Porto")
    _, answer = traffic.ask("ana", "Where do I live?", "In Porto.", ["city"])

    plain, whole = around(traffic, answer), around(traffic, answer, plumbing=True)

    assert not any(node.plumbing for node in plain.nodes)
    assert (node(plain, extraction).hidden_sources, node(plain, write).hidden_sources) == (
        {"retrieve": 1},
        {"embed": 1},
    )
    assert Counter(node.kind for node in whole.nodes if node.plumbing) == {"embed": 3, "retrieve": 1}
    assert not any(node.hidden_sources for node in whole.nodes)
    [by_vector] = [edge for edge in whole.edges if edge.target == write and edge.evidence == "vector"]
    assert traffic[write].detail.vector.digest in by_vector.reason


def test_plumbing_that_failed_is_drawn(traffic):
    extraction = traffic.begin_add("ana", said("I live in Porto."), ["User lives in Porto"])
    embedding = traffic.embed("User lives in Porto", ok=False, error="HTTP 429")
    _, answer = traffic.ask("ana", "Where do I live?", "I do not know.")

    picture = around(traffic, answer, show=[extraction])

    assert node(picture, embedding).failed
    assert edge(picture, extraction, embedding).quotes == ["User lives in Porto"]


def test_hits_that_were_left_out_of_the_prompt_are_quiet(traffic):
    _, city, pet = traffic.remember("ana", "Porto, a cat.", city="User lives in Porto", pet="User has a cat")
    search, answer = traffic.ask("ana", "Where do I live?", "In Porto.", ["city", "pet"], used=["city"])

    picture = around(traffic, answer)

    assert [(edge(picture, w, search).rank, edge(picture, w, search).quiet) for w in (city, pet)] == [
        (1, False),
        (2, True),
    ]
    assert [node.id for node in picture.nodes if node.quiet] == [pet]


def test_a_hit_without_text_is_not_said_to_be_left_out(traffic):
    traffic.stores["blank"] = (None, "ana")
    _, answer = traffic.ask("ana", "Where do I live?", "In Porto.", ["blank"], used=[])

    picture = around(traffic, answer)

    assert not any(each.quiet for each in (*picture.nodes, *picture.edges))
    assert ["may or may not" in each.reason for each in picture.edges] == [True, True]


def test_what_later_became_of_an_answers_memories_is_drawn(traffic):
    traffic.remember("ana", "I live in Porto.", city="User lives in Porto")
    _, answer = traffic.ask("ana", "Where do I live?", "In Porto.", ["city"])
    update = traffic.write("ana", "city", "User lives in Oslo", mode="patch")
    traffic.delete("city")

    picture = around(traffic, answer)

    assert [title for title, _ in told(picture)[-3:]] == ["Answered", "Updated", "Deleted"]
    assert node(picture, update).was == "User lives in Porto"


def test_an_old_text_that_a_search_shows_again_is_no_second_write(traffic):
    write = traffic.write("ana", "city", "User lives in Porto")
    update = traffic.write("ana", "city", "User lives in Oslo", mode="patch")
    traffic.stores["city"] = ("User lives in Porto", "ana")
    search, answer = traffic.ask("ana", "Where do I live?", "In Porto.", ["city"])

    picture = around(traffic, answer)

    assert [(e.source, e.target) for e in picture.edges] == [(write, update), (write, search), (search, answer)]
    assert (node(picture, write).was, node(picture, write).note, node(picture, write).facts) == (None, None, [])


def test_an_omission_is_drawn_beside_the_answer_and_not_joined_to_it(traffic):
    extraction, write = traffic.remember("ana", "I live in Porto.", city="User lives in Porto")
    delete = traffic.delete("city")
    search, answer = traffic.ask("ana", "Where do I live?", "I do not know.")

    picture = around(traffic, answer, show=[extraction], cause=delete)

    assert [node.id for node in picture.nodes if node.cause] == [delete]
    assert [(edge.target, edge.to_cause) for edge in picture.edges] == [
        (extraction, True),
        (write, True),
        (delete, True),
        (answer, False),
    ]
    assert [node.id for node in around(traffic, answer).nodes] == [search, answer]


def test_a_guess_at_a_memorys_writer_is_an_inferred_edge(traffic):
    add = traffic.submit("bo", "My cat is called Miso.")
    traffic.stores |= {"cat": ("Has a cat called Miso", "bo"), "old": ("Plays the oboe", "bo")}
    search, answer = traffic.ask("bo", "What is my cat called?", "Miso.", ["cat", "old"], place=HOSTED)

    picture = around(traffic, answer)

    guess = edge(picture, add, search)
    assert (guess.evidence, guess.inferred, guess.confidence < 1) == ("similar", True, True)
    oldest = picture.nodes[0]
    assert (oldest.text, oldest.at, oldest.operation, oldest.note) == (
        "Plays the oboe",
        None,
        None,
        "by no recorded call",
    )


def test_each_search_of_a_tool_loop_is_drawn(traffic):
    _, city, pet = traffic.remember("ana", "Porto, a cat.", city="User lives in Porto", pet="User has a cat")
    messages = [Message("user", "Where does my pet live?")]
    for query, memory in (("which pet", "pet"), ("which city", "city")):
        _, asks = traffic.tool_call(messages, "recall", query=query)
        traffic.search("ana", query, [memory])
        messages += [asks, Message("tool", traffic.stores[memory][0], tool_call_id=asks.tool_calls[0].id)]

    picture = around(traffic, traffic.chat(messages, "In Porto."))

    assert [title for title, _ in told(picture)[-5:]] == ["Said", "Retrieved", "Called a tool", "Retrieved", "Answered"]
    assert {city, pet} <= {node.id for node in picture.nodes if not node.quiet}


def test_a_summary_says_how_it_differs_from_the_last(traffic):
    first = "The user lives in Porto with her sister. The user keeps a tortoise in the garden."
    traffic.chat([Message("user", "Summarise the chat.")], first, kind="summarize")
    second = "The user lives in Porto with her sister. The user plays the oboe on Sundays."
    summary = traffic.chat([Message("user", f"Extend this summary: {first}")], second, kind="summarize")

    card = node(around(traffic, traffic.answer("What do I keep?", "Nothing.", [second])), summary)

    assert (card.text, card.note) == ("… The user plays the oboe on Sundays.", "1 new sentence, 1 gone or reworded")
    assert card.facts[-1].text == "The user keeps a tortoise in the garden."


def test_sentences_need_no_space_between_them(traffic):
    first = "用户和她的姐姐一起住在波尔图的河边。用户在花园里养了一只很老的乌龟。"
    traffic.chat([Message("user", "Summarise the chat.")], first, kind="summarize")
    summary = traffic.chat([Message("user", f"Extend this: {first}")], first + "用户吹双簧管。", kind="summarize")

    assert node(around(traffic, summary), summary).note == "1 new sentence"


def test_a_long_chat_folds_and_opens_from_its_newest_turn(traffic):
    calls = chat(traffic, 40)

    closed = around(traffic, calls[-1])
    key = folds(closed)["38 turns earlier in this chat"].fold.key
    opened = around(traffic, calls[-1], opened=[key, "a fold that is gone", key])

    assert [node.id for node in closed.nodes[1:]] == calls[-2:]
    assert [(edge.folded, edge.evidence) for edge in closed.edges] == [(True, None), (False, "text")]
    assert [node.id for node in opened.nodes[1:]] == calls[-2 - 2 * PAGE :]
    assert (opened.open, opened.nodes[0].fold.count) == ([key, key], 38 - 2 * PAGE)


def test_a_turn_that_is_asked_for_splits_the_fold(traffic):
    calls = chat(traffic, 20)

    picture = around(traffic, calls[-1], show=[calls[5]])

    assert [node.fold.count if node.fold else node.id for node in picture.nodes] == [5, calls[5], 12, *calls[-2:]]


def test_a_memorys_versions_and_searches_fold(traffic):
    traffic.write("ana", "city", "User lives in town 0")
    for town in range(1, 30):
        traffic.write("ana", "city", f"User lives in town {town}", mode="patch")
    answers = [
        traffic.ask("ana", f"Where, take {n}?", "There.", ["city"], used=["city"][: n % 2])[1] for n in range(30)
    ]

    picture = evolution(traffic.graph, "city")

    assert list(folds(picture)) == [
        "27 versions of the same memory",
        "12 searches that brought it into a prompt",
        "15 searches from which it reached no recorded prompt",
    ]
    assert [node.id for node in picture.nodes if node.role == "answered"] == answers[-5::2]
    assert [node.text for node in picture.nodes if node.focus] == ["User lives in town 29"]


def test_opening_stops_at_a_limit_and_says_so(traffic):
    memories = [f"m{n}" for n in range(MOST_NODES + 20)]
    for memory in memories:
        traffic.write("ana", memory, f"The fact {memory} holds", embed=False)
    _, answer = traffic.ask("ana", "What holds?", "Much.", memories)
    [fold] = folds(around(traffic, answer)).values()

    picture = around(traffic, answer, opened=[fold.fold.key] * 40)

    [fold] = folds(picture).values()
    assert (picture.full, len(picture.nodes)) == (True, MOST_NODES + 1)
    assert fold.fold.count + sum(node.role == "written" for node in picture.nodes) == len(memories)


def test_a_delete_of_many_memories_folds_them(traffic):
    for n in range(20):
        traffic.write("ana", f"m{n}", f"The fact {n} holds")

    picture = around(traffic, traffic.delete(mode="drop"))

    assert list(folds(picture)) == ["16 writes whose memories it deleted"]
    assert picture.nodes[-1].note == "and 19 other memories"


def test_collections_that_share_an_id_are_not_joined(traffic):
    traffic.write("ana", "1", "User lives in Porto")
    traffic.write("bo", "1", "User has a cat", place=Place("http://store.test", "others"))

    picture = evolution(traffic.graph, "1")

    assert (told(picture), picture.edges) == ([("Written", "User lives in Porto"), ("Written", "User has a cat")], [])
    assert picture.notes == ["2 collections hold a memory with this id. Each is drawn."]


def test_what_cannot_be_drawn_is_an_error(traffic):
    calls = chat(traffic, 42)

    with pytest.raises(NotFoundError, match="No memory has the id 'city'"):
        evolution(traffic.graph, "city")
    with pytest.raises(InputError, match="42 were named"):
        around(traffic, calls[0], show=calls)


STEPS = st.lists(
    st.tuples(st.sampled_from(["add", "add", "update", "delete", "ask", "ask"]), st.integers(0, 99)), max_size=25
)


def play(traffic, steps):
    for number, (step, pick) in enumerate([("add", 0), *steps]):
        live, words = list(traffic.stores), f"The fact {number} holds"
        if step == "add" or not live:
            traffic.answer(words, "Noted.")
            traffic.remember("ana", words, **{f"m{number}-{n}": f"{words}, part {n}" for n in range(1 + pick % 6)})
        elif step == "update":
            traffic.begin_add("ana", said(words), [Candidate(words, "update")])
            traffic.write("ana", live[pick % 2 - 1], words, mode="patch", ok=pick % 5 > 0)
        elif step == "delete":
            traffic.delete(live[pick % len(live)])
        else:
            traffic.ask("ana", f"What of {number}?", "This.", live[-12:], used=live[-12:][: pick % 12])


def recorded_edges(traffic):
    graph, found = traffic.graph, set()
    for operation in graph.operations.newest():
        found |= {(link.other.id, operation.id, link.edge.evidence) for link in graph.links.into(operation.id)}
        found |= {(version.written_by, operation.id, "id") for version in graph.memories.returned_by(operation.id)}
    return found


@settings(max_examples=20)
@given(STEPS, st.data())
def test_any_picture_is_small_in_order_and_true_to_the_recording(tmp_path_factory, steps, data):
    with Recording.open(tmp_path_factory.mktemp("story") / "memtap.db", create=True) as recording:
        play(traffic := Traffic(recording), steps)
        recorded, ids = recorded_edges(traffic), [operation.id for operation in traffic.graph.operations.newest()]
        for centre in data.draw(st.lists(st.sampled_from(ids), min_size=6, max_size=6)):
            picture = around(traffic, centre)
            drawn = {node.id for node in picture.nodes if node.kind}

            assert len(picture.nodes) <= A_FEW_DOZEN
            assert [node.at for node in picture.nodes] == sorted(node.at for node in picture.nodes)
            between = {(e.source, e.target, e.evidence) for e in picture.edges if {e.source, e.target} <= drawn}
            assert between == {edge for edge in recorded if set(edge[:2]) <= drawn}
            assert all(
                e.folded == ("fold" in (node(picture, e.source).role, node(picture, e.target).role))
                for e in picture.edges
            )
            for id in drawn:
                hidden = node(picture, id).hidden_sources, node(picture, id).hidden_targets
                sources = {source for source, target, _ in recorded if target == id} - drawn
                targets = {target for source, target, _ in recorded if source == id} - drawn
                assert hidden == tuple(Counter(traffic[other].kind for other in side) for side in (sources, targets))
            for fold in folds(picture).values():
                assert {node.id for node in around(traffic, centre, opened=[fold.fold.key]).nodes if node.kind} > drawn
