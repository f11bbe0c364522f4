import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memtap.attribution.replay.bodies import Splice, rewrite, spliced

from .protocols import CALLS, request


def parts(*texts, kind="text"):
    return [{"type": kind, "text": text} for text in texts]


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": parts("one", "two")}
INVOLVED = [
    ("/v1/chat/completions", {"messages": [{"role": "user", "content": [*parts("one"), IMAGE, *parts("two")]}] * 2}),
    (
        "/v1/messages",
        {
            "model": "m",
            "messages": [
                {"role": "assistant", "content": parts("one", "two")},
                {"role": "user", "content": [*parts("four"), RESULT]},
            ],
        },
    ),
    (
        "/v1/responses",
        {
            "input": [
                {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c", "output": "one"},
                {"role": "user", "content": parts("one", "two", kind="input_text")},
            ],
            "instructions": "one",
            "prompt": {"id": "p", "variables": {"notes": "two"}},
        },
    ),
    (
        "/v1beta/models/m:generateContent",
        {
            "contents": [
                {"role": "model", "parts": [{"text": "one", "thought": True}, {"text": "one"}]},
                {"parts": [{"functionResponse": {"name": "find", "response": {"result": "one"}}}]},
                {"parts": [{"functionResponse": {"name": "find", "response": {"hits": ["one", "two"]}}}]},
            ]
        },
    ),
]


def texts(sent):
    return [message.text for message in sent.call().messages]


def edited(sent, *edits):
    return sent._replace(body=rewrite(sent.body, sent.call(), edits))


@pytest.mark.parametrize(("target", "body"), [*(call[:2] for call in CALLS.values()), *INVOLVED])
def test_a_splice_changes_its_own_message_and_no_other(target, body):
    sent = request(target, body)
    before = texts(sent)
    for at, text in filter(lambda pair: pair[1], enumerate(before)):
        edit = Splice(at, start := text.rfind("o"), start + 1, "é")
        assert texts(edited(sent, edit)) == [*before[:at], spliced(text, [edit]), *before[at + 1 :]]


@settings(max_examples=40)
@given(st.lists(st.text('ab\n"é', min_size=1), min_size=1, max_size=4), st.data())
def test_a_message_reads_back_as_it_was_spliced(contents, data):
    sent = request(body={"messages": [{"role": "user", "content": content} for content in contents]})
    at = data.draw(st.integers(0, len(contents) - 1))
    places = st.lists(st.integers(0, len(contents[at])), min_size=2, max_size=2).map(sorted)
    edits = [Splice(at, *place, "X") for place in data.draw(st.lists(places, max_size=3))]
    assert texts(edited(sent, *edits)) == [*contents[:at], spliced(contents[at], edits), *contents[at + 1 :]]


def test_a_part_that_is_emptied_goes_and_the_image_stays():
    sent = request(*INVOLVED[0])
    [first, second] = json.loads(edited(sent, Splice(1, 0, 5, "")).body)["messages"]
    assert (first, second["content"]) == (INVOLVED[0][1]["messages"][0], [IMAGE, *parts("wo")])


def test_overlapping_splices_cut_all_that_any_covers():
    assert spliced("0123456789", [Splice(0, 4, 8), Splice(0, 2, 2, "+"), Splice(0, 2, 6), Splice(0, 5, 6)]) == "01+89"


def test_half_a_surrogate_pair_survives():
    sent = request(body=b'{"messages": [{"role": "user", "content": "\\ud83d"}, {"role": "user", "content": "a"}]}')
    assert json.loads(edited(sent, Splice(1, 0, 1, "b")).body)["messages"][0]["content"] == "\ud83d"
