import json

from memtap.attribution.fates import decisions
from memtap.attribution.walk import impact, impact_of_memory, trace
from memtap.model import Candidate, Message

from tests.support.traffic import notes, said


def test_an_add_is_linked_from_the_message_to_the_write_and_learns_its_user(traffic):
    told = traffic.answer("I live in Paris.", "Noted.")
    extraction = traffic.begin_add("ada", said("I live in Paris.", "Noted."), ["Lives in Paris"])
    write = traffic.write("ada", "m1", "Lives in Paris")

    assert told in traffic.sources(extraction)
    assert sorted(traffic.sources(write).values()) == ["text", "vector"]
    assert {(o.scope.user, o.basis != "guessed") for o in trace(traffic.graph, traffic[write]).operations} == {
        ("ada", True)
    }


def test_only_the_hits_in_the_prompt_flow_into_the_answer(traffic):
    _, paris, tea = traffic.remember("ada", "I live in Paris and like tea.", paris="Lives in Paris", tea="Likes tea")
    search, answer = traffic.ask("ada", "Where do I live?", "Paris.", ["paris", "tea"], used=["paris"])

    def ids(lineage):
        return {operation.id for operation in lineage.operations}

    assert ids(trace(traffic.graph, traffic[answer])) & {paris, tea} == {paris}
    assert ids(trace(traffic.graph, traffic[search])) >= {paris, tea}
    assert impact(traffic.graph, traffic[paris]).prompts == [answer]
    assert ids(impact_of_memory(traffic.graph, traffic.graph.memories.history("tea"))) == {tea, search}


def test_a_memory_shown_to_the_extractor_does_not_reach_all_that_comes_later(traffic):
    _, paris = traffic.remember("ada", "I live in Paris.", paris="Lives in Paris")
    extraction, _ = traffic.remember("ada", "I like tea.", tea="Likes tea")
    _, answer = traffic.ask("ada", "What do I drink?", "Tea.", ["tea"])

    reached = {operation.id for operation in impact(traffic.graph, traffic[paris]).operations}
    assert extraction in reached
    assert answer not in reached


def test_the_search_inside_an_add_is_not_the_answers_retrieval(traffic):
    traffic.remember("ada", "I live in Paris.", paris="Lives in Paris")
    search = traffic.search("ada", "Where do I live?", ["paris"])
    traffic.search("ada", "user: Where do I live? ", ["paris"])
    answer = traffic.answer("Where do I live?", "Paris.", ["Lives in Paris"])

    assert list(traffic.sources(answer)) == [search]


def test_a_question_that_was_stored_before_is_still_the_users_own_words(traffic):
    traffic.write("ada", "old", "Where do I live?")
    _, answer = traffic.ask("ada", "Where do I live?", "No idea.", ["old"], used=[])

    assert traffic.graph.links.uses_in(answer) == []


def test_two_searches_feed_one_prompt(traffic):
    traffic.write("ada", "name", "Is called Ada Byron")
    traffic.write("ada", "paris", "Lives in Paris")
    profile = traffic.search("ada", "user profile", ["name"])
    topical = traffic.search("ada", "Where do I live?", ["paris"])
    answer = traffic.answer("Where do I live?", "Paris.", ["Is called Ada Byron", "Lives in Paris"])

    assert traffic.sources(answer) == {profile: "text", topical: "text"}


def test_a_search_with_nothing_in_the_prompt_is_linked_by_timing_and_says_so(traffic):
    search = traffic.search("ada", "where the user does live")
    answer = traffic.answer("Where does the user live, then?", "No idea.")

    assert traffic.sources(answer) == {search: "timing"}
    assert traffic[answer].basis == "guessed"


def test_a_tool_call_leads_to_the_search_and_its_result_is_no_new_statement(traffic):
    traffic.write("ada", "paris", "Lives in Paris")
    question = Message("user", "Where do I live?")
    first, asks = traffic.tool_call([question], "recall", query="home town")
    search = traffic.search("ada", "home town", ["paris"])
    answer = traffic.chat([question, asks, Message("tool", json.dumps(["Lives in Paris"]))], "Paris.")

    assert first in traffic.sources(search)
    assert traffic.sources(answer) == {first: "text", search: "text"}
    assert [statement.text for statement in traffic.graph.statements.of(answer)] == ["Paris."]


def test_the_user_spreads_back_along_a_chat(traffic):
    first = traffic.chat(said("Hello there."), "Hello!")
    traffic.search("ada", "What do I drink?")
    second = traffic.chat([notes([]), *said("Hello there.", "Hello!"), *said("What do I drink?")], "No idea.")

    assert (traffic[first].scope.user, traffic[first].basis) == ("ada", "linked")
    assert traffic.graph.operations.head(second).thread == first


def test_a_chunk_of_a_chat_is_linked_to_the_call_in_which_it_was_said(traffic):
    traffic.answer("My sister is getting married.", "Thanks for telling me.")
    told = traffic.answer("I keep two goats at home.", "Thanks for telling me.")
    write = traffic.write("ada", "chunk", "User: I keep two goats at home.\nAssistant: Thanks for telling me.")

    assert [source for source, evidence in traffic.sources(write).items() if evidence == "text"] == [told]


def test_every_candidate_has_a_fate(traffic):
    traffic.remember("ada", "I like tea.", tea="Likes tea")
    proposed = ["Likes tea", "Has a cat", "Has a cat", "Runs daily", "Plays chess", "Reads a lot"]
    extraction = traffic.begin_add("ada", said("A lot about me."), proposed)
    traffic.write("ada", "cat", "Has a cat")
    traffic.write("ada", "run", "Runs daily", ok=False)
    traffic.embed("Plays chess", ok=False, error="HTTP 429")

    assert [(d.fate, d.why) for d in decisions(traffic.graph, traffic[extraction])] == [
        ("duplicate", "a memory with this text already exists"),
        ("stored", "written as a new memory"),
        ("duplicate", "the reply proposes it twice"),
        ("failed", "the write failed (HTTP 500)"),
        ("failed", "the embedding failed (HTTP 429)"),
        ("failed", "no write followed"),
    ]


def test_a_fact_of_the_older_pipeline_shares_the_fate_of_the_decision_on_it(traffic):
    traffic.write("ada", "home", "Lives in Paris")
    facts = ("Lives in Berlin", "Is tired")
    first = traffic.extract(said("I moved to Berlin. So tired."), facts, step="facts")
    for fact in facts:
        traffic.search("ada", fact, ["home"])
    update = Candidate("Lives in Berlin now", "update", "Lives in Paris", reasoning="She moved.")
    traffic.extract((), [update], step="decide", facts=facts, existing=("Lives in Paris",))
    traffic.write("ada", "home", "Lives in Berlin now", mode="patch")

    assert [decision.fate for decision in decisions(traffic.graph, traffic[first])] == ["superseding", "rejected"]


def test_with_the_store_hidden_a_fate_is_unknown(traffic):
    extraction = traffic.extract(said("I like tea."), ["Likes tea"])
    assert [decision.fate for decision in decisions(traffic.graph, traffic[extraction])] == ["unknown"]


def test_a_text_that_is_embedded_for_its_search_and_again_for_its_write_has_one_embedding_for_each(traffic):
    traffic.ask("ada", "I live in Paris.", "Noted.")
    again = traffic.embed("I live in Paris.")
    write = traffic.write("ada", "m1", "I live in Paris.", embed=False)

    assert [id for id, evidence in traffic.sources(write).items() if evidence == "vector"] == [again]
    assert traffic[again].scope.user == "ada"


def test_a_library_that_keeps_its_search_s_vector_for_the_write_leaves_a_twin_s_embedding_alone(traffic):
    traffic.extract(said("I live in Paris."), ["Lives in Paris"], step="facts")
    traffic.search("ada", "Lives in Paris")
    twin_s = traffic.embed("Lives in Paris")
    write = traffic.write("ada", "m1", "Lives in Paris", embed=False)

    assert twin_s not in traffic.sources(write)
    assert traffic[twin_s].scope.user is None
