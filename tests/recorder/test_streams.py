"""A key that a stream sends a few characters at a time is gone from the reply that is put together later."""

import json
from itertools import pairwise, product, zip_longest

import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.recorder.derive import catch_up
from memtap.recorder.exchanges import to_exchange
from memtap.recorder.journalling import Scribe
from memtap.recorder.secrets import Keyring
from memtap.store import Recording
from msgspec import msgpack

from tests.recorder.captures import capture

KEY = "nq81/made+up/Key77aa"
SHAPED = "sk-proj-" + "Ab1" * 12

EVENTS = {
    "openai": lambda piece: {"choices": [{"index": 0, "delta": {"content": piece}}]},
    "openai reasoning": lambda piece: {"choices": [{"index": 0, "delta": {"content": "", "reasoning_content": piece}}]},
    "responses": lambda piece: {"type": "response.output_text.delta", "output_index": 1, "delta": piece},
    "anthropic": lambda piece: {"type": "content_block_delta", "index": 0, "delta": {"text": piece}},
    "anthropic tool": lambda piece: {"type": "content_block_delta", "index": 2, "delta": {"partial_json": piece}},
    "gemini": lambda piece: {"candidates": [{"content": {"parts": [{"text": piece}]}}]},
    "ollama": lambda piece: {"model": "m", "response": piece, "done": False},
}
FRAMINGS = {
    "sse": lambda events: "".join(f"data: {json.dumps(event)}\n\n" for event in events),
    "compact sse": lambda events: "".join(f"data:{json.dumps(event, separators=(',', ':'))}\r\r" for event in events),
    "lines": lambda events: "".join(f"{json.dumps(event)}\n" for event in events),
    "array": lambda events: json.dumps(events, indent=2),
    "array behind a byte order mark": lambda events: "\ufeff" + json.dumps(events),
}


def recorded(stream):
    call = capture(response=stream.encode(), sent={"Authorization": f"Bearer {KEY}"})
    return to_exchange(call, Keyring()).response_body.decode()


def in_threes(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def events_of(stream):
    return [json.loads(line.removeprefix("data:")) for line in stream.splitlines() if line]


@pytest.mark.parametrize(
    ("api", "framing"), [pair for pair in product(EVENTS, FRAMINGS) if pair[0] == "gemini" or "array" not in pair[1]]
)
def test_a_split_key_goes_and_the_rest_stays(api, framing):
    def stream(*pieces):
        return FRAMINGS[framing]([EVENTS[api](piece) for piece in pieces])

    sent = stream("It is\n" + KEY[:4], KEY[4:9], "", KEY[9:] + " or s", "k-pr", SHAPED[5:], ". Bye")
    assert recorded(sent) == stream("It is\n[redacted]", "", "", " or s", "k-[redacted]", "", ". Bye")


@given(
    st.sampled_from([KEY, SHAPED, "AKIA" + "AB12" * 4]), st.text('"\\\né a', max_size=6), st.sets(st.integers(0, 60))
)
def test_wherever_it_is_split_the_reply_reads_as_if_it_had_come_whole(secret, around, cuts):
    reply = f"{around} {secret} {around}"
    pieces = [reply[start:end] for start, end in pairwise([0, *sorted(cuts), 99])]
    events = events_of(recorded(FRAMINGS["sse"]([EVENTS["ollama"](piece) for piece in pieces])))
    left = "sk-[redacted]" if secret == SHAPED else "[redacted]"
    assert "".join(event["response"] for event in events) == f"{around} {left} {around}"


def test_tool_calls_that_alternate_are_read_apart():
    arguments = [json.dumps({"note": KEY}), json.dumps({"password": "hunter2", "city": "Oslo"})]
    events = [
        {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}}]}
        for pair in zip_longest(*map(in_threes, arguments), fillvalue="")
        for index, piece in enumerate(pair)
    ]
    calls = [event["choices"][0]["delta"]["tool_calls"][0] for event in events_of(recorded(FRAMINGS["sse"](events)))]
    assert [json.loads("".join(call["function"]["arguments"] for call in calls[index::2])) for index in (0, 1)] == [
        {"note": "[redacted]"},
        {"password": "[redacted]", "city": "Oslo"},
    ]


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("other", [{"thought": True, "index": 0}, {"index": 1}], ids=["thought", "candidate"])
def test_an_index_or_a_flag_may_follow_its_piece(framing, other):
    def event(piece, index, **flags):
        return {"candidates": [{"content": {"parts": [{"text": piece, **flags}]}, "index": index}]}

    def stream(pieces):
        return FRAMINGS[framing]([each for piece in pieces for each in (event(piece, 0), event(" hm ", **other))])

    assert recorded(stream(in_threes(KEY))) == stream(["[redacted]", *[""] * 6])


def test_a_key_that_one_piece_holds_by_itself_goes_too():
    token = "Xy7" * 10
    assert token not in recorded(FRAMINGS["sse"]([EVENTS["openai"](piece) for piece in (SHAPED, f"Bearer {token}")]))


def test_an_ordinary_stream_is_kept_byte_for_byte():
    stream = FRAMINGS["sse"]([EVENTS["responses"](piece) for piece in in_threes("A task-by-task-checklist-for-2026.")])
    assert recorded(stream) == stream


def test_records_in_a_list_are_not_joined_into_a_secret():
    listing = json.dumps([{"content": "It runs at http://localhost:8000"}, {"content": "ada@example.com is mine"}])
    assert recorded(listing) == listing


def test_the_graph_gets_the_reply_without_the_key(tmp_path):
    request = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "My key?"}]})
    stream = FRAMINGS["sse"]([EVENTS["openai"](piece) for piece in in_threes(f"It is {KEY}.")]) + "data: [DONE]\n\n"
    call = capture(request.encode(), stream.encode(), {"api-key": KEY}, target="/v1/chat/completions")
    with Recording.open(tmp_path / "memtap.db", create=True) as recording:
        Scribe(recording.journal).write([msgpack.encode(call)])
        catch_up(recording)
        [answer] = recording.graph.operations.newest(kinds=["generate"])
        assert answer.detail.reply.text == "It is [redacted]."
