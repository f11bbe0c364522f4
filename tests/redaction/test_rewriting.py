"""A text is found however it is escaped or split, and nothing else changes."""

import json
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memtap.model import Alteration, PatchMark, Rewording
from memtap.recorder.redaction.rewriting import rewritten

from tests.interceptors.wire import exchange

NAME = 'Zoë "😀" Ng'


def find(text):
    return [(*match.span(), "X") for match in re.finditer(rf"\b{NAME}\b", text)]


def response(body, **fields):
    return rewritten(exchange("POST /x", None, body, **fields), find).response_body


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()


def chunks(stream):
    return [json.loads(line[6:]) for line in stream.splitlines() if line]


@pytest.mark.parametrize("ascii_only", [True, False])
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_json_in_json(levels, ascii_only):
    def wrapped(name):
        value = f"line\n{name}\tend"
        for _ in range(levels):
            value = json.dumps({name: [value, 1.50]}, ensure_ascii=ascii_only, indent=1)
        return value.encode()

    assert response(wrapped(NAME)) == wrapped("X")


def test_json_python_and_urls_quoted_in_prose():
    def prose(name, in_url):
        return {"content": f"Old: {json.dumps([chr(10) + name])} {[chr(10) + name]!r} at /u/{in_url}/"}

    body = response(prose(NAME, "Zo%C3%AB%20%22%F0%9F%98%80%22%20Ng"))
    assert json.loads(body) == prose("X", "X")


@pytest.mark.parametrize(
    "shape", ["%s", "[ERROR] %s", '{"a": 1} %s', "event: %s\n\n", ": %s\ndata: {}\n\n", "data: %s\n\n", "\udcff %s"]
)
def test_what_is_not_json_is_searched_as_text(shape):
    def body(name):
        return (shape % name).encode(errors="surrogateescape")

    assert response(body(NAME)) == body("X")


def test_a_body_that_was_cut_inside_a_string():
    assert response(json.dumps({"a": f"{NAME} and"}).encode()[:-2] + b"\\") == b'{"a": "X and\\'


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 20), max_size=8))
def test_choices_that_alternate_are_joined_apart(cuts):
    text = f"Hi {NAME}, bye"
    bounds = [0, *sorted(cuts), 99]
    pieces = [text[start:end] for start, end in pairwise(bounds)]
    sent = [{"choices": [{"delta": {"content": piece}, "index": n}]} for piece in pieces for n in (0, 1)]
    choices = [chunk["choices"][0] for chunk in chunks(response(events(*sent)))]
    for n in (0, 1):
        assert "".join(choice["delta"]["content"] for choice in choices if choice["index"] == n) == "Hi X, bye"


def test_a_tool_calls_arguments_split_inside_their_escapes():
    sent = [{"delta": {"partial_json": piece}, "index": 1} for piece in json.dumps({"to": NAME})]
    assert "".join(chunk["delta"]["partial_json"] for chunk in chunks(response(events(*sent)))) == '{"to": "X"}'


def test_a_reply_that_is_sent_back_in_its_pieces():
    def history(*pieces):
        turns = [{"parts": [{"text": piece}], "role": "model"} for piece in pieces]
        return exchange("POST /x", {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}, *turns]})

    assert rewritten(history(NAME[:2], NAME[2:6], f"{NAME[6:]}!"), find) == history("X", "", "!")


def test_replies_with_a_turn_between_them_are_not_joined():
    first, second = ({"role": "assistant", "content": [{"text": text}]} for text in (NAME[:4], NAME[4:]))
    sent = exchange("POST /x", {"messages": [first, {"role": "user", "content": "Go on"}, second]})
    assert rewritten(sent, find) == sent


def test_target_headers_form_error_and_patch():
    def call(name, encoded):
        mark = PatchMark("p.toml", "d", True, (Alteration("prompt 1", name, (Rewording(0, name, f"{name}!"),)),))
        headers = {"x-memtap-user": name, "content-type": "application/x-www-form-urlencoded"}
        form = f"a=1&who={encoded.replace('%20', '+')}"
        line = f"GET /users/{encoded}/x?{form}"
        return exchange(line, form.encode(), request_headers=headers, error=f"no {name}", patch=mark)

    assert rewritten(call(NAME, "Zo%C3%AB%20%22%F0%9F%98%80%22%20Ng"), find) == call("X", "X")


def test_a_replacement_is_escaped_for_its_place_and_numbers_are_not_offered():
    sent = exchange("POST /7", {"n": 7, "inner": json.dumps({"s": "7"})})
    changed = rewritten(sent, lambda text: [(0, 1, '"/')] if text == "7" else [])
    assert changed.target == "/%22%2F"
    assert json.loads(changed.request_body) == {"n": 7, "inner": json.dumps({"s": '"/'})}
