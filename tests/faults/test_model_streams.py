"""A model's answer, as the `openai` client gets it and as `memtap show` tells it afterwards."""

import json

import openai
import pytest

from tests.faults.ways import in_each_mode
from tests.proxy.wire import CHUNKED, LAST_CHUNK, PATIENCE, chunk

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Where do I live?"}], "stream": True}
JSON = (b"Content-Type", b"application/json")
DONE = b"data: [DONE]\n\n"


def event(choices, end="\n", **fields):
    data = {"id": "chatcmpl-1", "choices": choices, **fields}
    return f"data: {json.dumps(data, ensure_ascii=False)}{end}{end}".encode()


def delta(end="\n", finish=None, **fields):
    return event([{"index": 0, "delta": fields, "finish_reason": finish}], end)


def begin_answer(client, backend):
    client.ask(b"/v1/chat/completions", json.dumps(QUESTION).encode(), [JSON])
    model = backend.take()
    model.send(CHUNKED)
    assert client.head().status == 200
    return model


def begin_sdk_answer(way, meanwhile):
    asking = meanwhile(way.openai().chat.completions.create, **QUESTION)
    model = way.backend.take()
    model.send(CHUNKED)
    return model, asking.result(PATIENCE)


def test_the_client_has_each_token_before_the_model_makes_the_next(way, meanwhile):
    model, answer = begin_sdk_answer(way, meanwhile)
    for token in ("In", " Oslo", "."):
        model.send(chunk(delta(content=token)))
        assert next(answer).choices[0].delta.content == token
    model.send(chunk(delta(finish="stop") + DONE) + LAST_CHUNK)
    list(answer)

    shown = way.shown()
    assert (shown["ok"], shown["detail"]["reply"]["text"]) == (True, "In Oslo.")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_stream_split_at_every_byte_keeps_its_bytes_and_its_text(way, client, backend, end):
    texts = ["é한🙂", "a\u2028b\x85c\u2029"]
    stream = delta(end, content=texts[0]) + delta(end, "stop", content=texts[1])
    model = begin_answer(client, backend)
    for byte in stream:
        model.send(chunk(bytes([byte])))
        assert client.piece() == bytes([byte])
    model.send(LAST_CHUNK)

    assert client.piece() == b""
    assert way.shown()["detail"]["reply"]["text"] == "".join(texts)


@in_each_mode
def test_one_event_of_a_megabyte(way, client, backend, meanwhile):
    text = "A long rule: " + "=" * 2**20
    stream = delta(content=text) + delta(finish="stop") + DONE
    meanwhile(begin_answer(client, backend).send, chunk(stream) + LAST_CHUNK)

    assert client.body() == stream
    assert way.shown()["detail"]["reply"]["text"] == text


@in_each_mode
def test_text_then_interleaved_tool_calls_then_usage(way, meanwhile):
    model, answer = begin_sdk_answer(way, meanwhile)
    pieces = [
        {"index": 0, "id": "call_a", "function": {"name": "recall", "arguments": '{"q": '}},
        {"index": 1, "id": "call_b", "function": {"name": "weather", "arguments": '{"city": '}},
        {"index": 0, "function": {"arguments": '"home"}'}},
        {"index": 1, "function": {"arguments": '"Oslo"}'}},
    ]
    events = [delta(content="Let me look."), *(delta(tool_calls=[piece]) for piece in pieces)]
    events += [delta(finish="tool_calls"), event([], usage={"prompt_tokens": 11, "completion_tokens": 7})]
    model.send(b"".join(map(chunk, [*events, DONE])) + LAST_CHUNK)

    assert len(list(answer)) == len(events)
    detail = way.shown()["detail"]
    assert (detail["reply"]["text"], detail["prompt_tokens"], detail["completion_tokens"]) == ("Let me look.", 11, 7)
    assert detail["reply"]["tool_calls"] == [
        {"id": "call_a", "name": "recall", "arguments": '{"q": "home"}'},
        {"id": "call_b", "name": "weather", "arguments": '{"city": "Oslo"}'},
    ]


def test_a_model_that_dies_mid_answer_is_an_error_for_the_client_and_in_the_record(way, meanwhile):
    model, answer = begin_sdk_answer(way, meanwhile)
    model.send(chunk(delta(content="In Os")))
    next(answer)
    model.close()

    with pytest.raises(Exception, match=r"(?i)incomplete|reset|connection"):
        next(answer)
    shown = way.shown()
    assert (shown["ok"], shown["detail"]["reply"]["text"]) == (False, "In Os")


@in_each_mode
def test_an_error_event_after_a_200_is_a_failure(way, meanwhile):
    model, answer = begin_sdk_answer(way, meanwhile)
    model.send(chunk(delta(content="In") + b'data: {"error": {"message": "overloaded"}}\n\n') + LAST_CHUNK)

    with pytest.raises(openai.APIError, match="overloaded"):
        list(answer)
    shown = way.shown()
    assert (shown["ok"], "overloaded" in shown["error"]) == (False, True)


@in_each_mode
def test_odd_characters_and_null_ids_cost_no_call_its_record(way, client, backend):
    prompts = [rb"before", rb"a\u0000b", rb"half \ud83d", rb"after"]
    reply = b'{"id": null, "choices": [{"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}]}'
    for prompt in prompts:
        body = b'{"model": "m", "messages": [{"role": "user", "content": "%s"}]}' % prompt
        client.ask(b"/v1/chat/completions", body, [JSON])
        model, head = backend.next_call()
        assert model.body(head) == body
        model.answer(reply, [JSON])
        assert client.reply() == (200, reply)

    shown = [way.shown() for _ in prompts]
    assert [each["detail"]["messages"][0]["text"] for each in shown] == ["before", "a\0b", "half \ufffd", "after"]
    assert {each["detail"]["reply"]["text"] for each in shown} == {"ok"}
