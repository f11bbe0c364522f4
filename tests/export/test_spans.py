import json

from memtap.model import Change, Message, ModelCall, iso
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.export.support import by_operation, exported, records, spans_in, traces, values
from tests.interceptors.wire import completion, exchange, turns
from tests.support.journalled import append
from tests.support.traffic import STORE, notes, said

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def spans(db, *arguments):
    return spans_in(exported(db, "otlp", *arguments))


def test_a_turn_and_an_add_are_each_one_trace(db, story):
    found = spans(db)
    assert traces(found) == [
        ("add", "embed retrieve extract embed write embed write"),
        ("update", "embed update"),
        ("add", "embed retrieve extract embed write"),
        ("turn", "embed retrieve generate"),
    ]
    assert len({span.trace_id for span in found}) == 4
    [turn] = (span for span in found if span.name == "turn")
    assert values(turn) == {
        "openinference.span.kind": "CHAIN",
        "input.value": "Where do I live?",
        "output.value": "In Lisbon.",
        "user.id": "ada",
    }
    assert (turn.start_time_unix_nano, turn.end_time_unix_nano) == (story.asked_at * 1000, found[-1].end_time_unix_nano)


def test_an_add_is_apart_from_the_turn_that_it_remembers_and_so_is_the_next_turn(db, traffic):
    _, answer = traffic.ask("ada", "I moved to Lisbon", "Noted, Lisbon it is.")
    extraction = traffic.begin_add("ada", said("I moved to Lisbon", "Noted, Lisbon it is."), [])
    history = [notes([]), *said("I moved to Lisbon", "Noted, Lisbon it is."), Message("user", "Thanks")]
    following = traffic.chat(history, "Welcome.")
    assert answer in traffic.sources(extraction).keys() & traffic.sources(following).keys()
    assert [name for name, _ in traces(spans(db))] == ["turn", "add", "turn"]


def test_a_turn_shows_the_question_without_the_template_around_it(db, traffic):
    traffic.stores["home"] = ("Lives in Lisbon, near the river", "ada")
    traffic.search("ada", "Where do I live?", ["home"])
    traffic.chat(said("Context:\nLives in Lisbon, near the river\n\nQuestion: Where do I live?"), "In Lisbon.")
    assert [values(span)["input.value"] for span in spans(db) if span.name == "turn"] == ["Where do I live?"]


def test_a_tool_call_and_its_search_are_in_the_turn(db, traffic):
    traffic.stores["home"] = ("Lives in Lisbon, near the river", "ada")
    asked = [Message("user", "Where do I live?")]
    call, asks = traffic.tool_call(asked, "recall", query="the user's home")
    traffic.search("ada", "the user's home", ["home"])
    result = Message("tool", "Lives in Lisbon, near the river", tool_call_id=asks.tool_calls[0].id)
    traffic.chat([*asked, asks, result], "In Lisbon.")
    found = spans(db)
    assert traces(found) == [("turn", "generate embed retrieve generate")]
    assert (values(found[0])["input.value"], values(found[0])["output.value"]) == ("Where do I live?", "In Lisbon.")
    first = values(by_operation(found)[call])
    assert first["llm.output_messages.0.message.tool_calls.0.tool_call.function.name"] == "recall"
    assert json.loads(values(found[-1])["gen_ai.input.messages"])[-1]["parts"][0]["type"] == "tool_call_response"


def test_a_retry_is_in_the_turn_of_the_attempt_that_failed(db, traffic):
    traffic.stores["home"] = ("Lives in Lisbon, near the river", "ada")
    traffic.search("ada", "Where do I live?", ["home"])
    prompt = (notes(["Lives in Lisbon, near the river"]), Message("user", "Where do I live?"))
    failed = traffic.add("generate", ModelCall("model", prompt), ok=False, error="HTTP 429")
    traffic.chat(prompt, "In Lisbon.")
    found = spans(db)
    assert traces(found) == [("turn", "embed retrieve generate generate")]
    assert by_operation(found)[failed].status == Status(code=Status.STATUS_CODE_ERROR, message="HTTP 429")
    assert [span.status.code for span in found if span.name == "turn"] == [Status.STATUS_CODE_OK]


def test_the_records_of_one_call_are_one_trace(db):
    request = {"model": "small", "input": ["one", "two", "three"]}
    append(db, exchange("POST /v1/embeddings", request, {"data": [{"index": i, "embedding": [i]} for i in range(3)]}))
    assert traces(spans(db)) == [("embed", "embed embed embed")]


def test_a_search_is_described_in_both_conventions(db, story):
    search = values(by_operation(spans(db))[story.search])
    assert search.items() >= {
        ("memtap.operation.kind", "retrieve"),
        ("gen_ai.operation.name", "search_memory"),
        ("gen_ai.memory.store.id", "memories"),
        ("gen_ai.memory.query.text", "Where do I live?"),
        ("gen_ai.memory.record.count", 2),
        ("openinference.span.kind", "RETRIEVER"),
        ("retrieval.documents.1.document.content", "Likes tea"),
        ("retrieval.documents.1.document.score", 0.2),
        ("user.id", "ada"),
    }
    assert json.loads(search["gen_ai.memory.records"])[0] == {"id": "home", "score": 0.1, "content": "Lives in Lisbon"}
    assert json.loads(search["retrieval.documents.0.document.metadata"])["written_by"] == story.moved


def test_changes_are_memory_operations(db, story, traffic):
    changes = [story.home, story.moved, traffic.delete("tea"), traffic.submit("ada", "Hi"), traffic.delete(mode="drop")]
    found = by_operation(spans(db))
    assert [found[change].name for change in changes] == [
        *("create_memory", "update_memory", "delete_memory", "upsert_memory", "delete_memory_store")
    ]
    assert values(found[story.moved])["gen_ai.memory.record.id"] == "home"


def test_a_call_without_a_reply_claims_no_outcome(db, traffic):
    write = traffic.add("write", Change(STORE, "insert", "cat", "Has a cat"), ok=False, outcome_unknown=True)
    search = traffic.search("ada", "Any pets?", ok=False)
    found = by_operation(spans(db))
    assert values(found[write])["output.value"] == "Outcome unknown"
    assert values(found[search])["output.value"] == "Failed: HTTP 503"
    assert "gen_ai.memory.record.count" not in values(found[search])


def test_a_model_call_is_described_in_both_conventions(db):
    request = {"model": "small", "temperature": 0.5, "messages": turns(("user", "Hi"))}
    response = completion("Hello.") | {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    append(db, exchange("POST /v1/chat/completions", request, response, request_headers={"x-memtap-session": "s1"}))
    _, span = spans(db)
    call = values(span)
    assert span.name == "chat small"
    assert (call["gen_ai.provider.name"], call["gen_ai.request.temperature"]) == ("openai", 0.5)
    assert (call["gen_ai.usage.input_tokens"], call["llm.token_count.total"]) == (7, 9)
    assert call["gen_ai.conversation.id"] == call["session.id"] == "s1"
    assert (call["llm.input_messages.0.message.content"], call["gen_ai.response.finish_reasons"]) == ("Hi", ["stop"])
    assert json.loads(call["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "Hello."}], "finish_reason": "stop"}
    ]


def test_any_selection_has_the_same_ids_and_neither_an_orphan_nor_a_dangling_link(db, story, traffic):
    place = {id: (span.trace_id, span.span_id) for id, span in by_operation(spans(db)).items()}
    mid_add = f"--since={iso(traffic[story.home].started_at)}"
    for selection in ([], ["--user=bob"], [story.answer], [story.search], [mid_add]):
        found = spans(db, *selection)
        known = {(span.trace_id, span.span_id) for span in found}
        assert len(known) == len(found)
        assert all((span.trace_id, span.parent_span_id) in known for span in found if span.parent_span_id)
        links = []
        for id, span in by_operation(found).items():
            assert place[id] == (span.trace_id, span.span_id)
            for link, about in ((link, values(link)) for link in span.links):
                assert (link.trace_id, link.span_id) == place[about["memtap.operation.id"]]
                links.append((about["memtap.operation.id"], id, about["memtap.evidence"], about["memtap.confidence"]))
        assert links == [(e["from"], e["to"], e["evidence"], e["confidence"]) for e in records(db, "edge", *selection)]


def test_a_call_with_a_traceparent_is_a_child_of_the_span_that_it_names(db):
    headers, request = {"traceparent": f"00-{TRACE}-{CALLER}-01"}, {"messages": turns(("user", "Hi"))}
    append(db, exchange("POST /v1/chat/completions", request, completion("Hello."), request_headers=headers))
    [span] = spans(db)
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, CALLER)


def test_calls_without_a_traceparent_join_the_trace_of_their_answer(db, traffic):
    traffic.search("ada", "Where do I live?")
    call = ModelCall("model", said("Where do I live?"), Message("assistant", "No idea."))
    traffic.add("generate", call, trace=TRACE)
    found = spans(db)
    assert traces(found) == [("turn", "embed retrieve generate")]
    assert {span.trace_id.hex() for span in found} == {TRACE}
