"""However a reply is cut into events and framed, its stream reads as the reply does when it is sent whole."""

import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from memtap.model import Message

from .streams import APIS, BOM, PROMPT_TOKENS, REPLY_TOKENS, TROUBLE, Said, spelled
from .test_mutations import assert_storable
from .wire import operation, reading

AWKWARD = [
    "é한🙂",
    "🙂🙂",
    "\u2028",
    "\x85",
    "\0",
    "\ud83d",
    "\ude42",
    "\ufeff",
    "\r\n",
    "\n\ndata: [DONE]\n\n",
    '"\\',
    " ",
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=5).map("".join)
replies = st.builds(
    Said,
    paragraphs=st.lists(texts, max_size=2),
    reasoning=texts,
    tools=st.lists(st.tuples(st.sampled_from(["weather", "clock"]), texts), max_size=3),
    id=st.sampled_from(["reply-1", None]),
)
seeds = st.integers(0, 2**32)
RICH = Said(["é한🙂\u2028🙂", "\0🙂\x85"], "🙂🙂🙂", [("weather", "🙂🙂"), ("clock", "\ud83d")], None)

pytestmark = pytest.mark.parametrize("api", APIS.values(), ids=APIS)


def read(api, response, **fields):
    return operation(api.line, api.request, response, **fields)


def said_in(call):
    reply = call.reply or Message("assistant", "")
    return {"text": reply.text, "reasoning": call.reasoning or ""} | {
        tool.id or n: f"{tool.name} {tool.arguments}" for n, tool in enumerate(reply.tool_calls)
    }


@settings(max_examples=60)
@given(replies, seeds)
@example(RICH, 0)
def test_a_stream_reads_as_its_unstreamed_twin(api, said, seed):
    rng = random.Random(seed)
    whole, going, ending = api.twins(said, rng)
    twin = read(api, rng.choice([b"", BOM]) + spelled(whole, rng))
    streamed = reading(api.line, api.request, api.framed(going + ending, rng))

    assert streamed.operations == (twin,)
    assert (twin.ok, twin.detail.prompt_tokens, twin.detail.completion_tokens) == (True, PROMPT_TOKENS, REPLY_TOKENS)
    assert_storable(streamed)


@settings(max_examples=20)
@given(st.text(), seeds)
def test_valid_text_is_read_letter_for_letter(api, text, seed):
    rng = random.Random(seed)
    _, going, ending = api.twins(Said([text], text[::-1], [], None), rng)
    assert said_in(read(api, api.framed(going + ending, rng)).detail) == {"text": text, "reasoning": text[::-1]}


def test_a_stream_that_breaks_at_any_byte_is_a_failure_with_the_beginning_of_the_reply(api):
    rng = random.Random(1)
    whole, going, ending = api.twins(RICH._replace(tools=RICH.tools[:1]), rng)
    expected, stream = said_in(read(api, whole).detail), api.framed(going + ending, rng)
    heard = {}
    for size in range(len(stream) + 1):
        broken = read(api, stream[:size], outcome="upstream_aborted")
        before, heard = heard, said_in(broken.detail)
        assert not broken.ok
        assert all(heard[part].startswith(text) for part, text in before.items())
    assert heard == expected


@settings(max_examples=40)
@given(replies, seeds, st.sampled_from(["complete", "client_left"]))
def test_a_stream_that_stops_quietly_is_ok_only_with_all_of_the_reply(api, said, seed, outcome):
    rng = random.Random(seed)
    whole, going, ending = api.twins(said, rng)
    expected, stream = said_in(read(api, whole).detail), api.framed(going + ending, rng)

    assert not read(api, api.framed(going, rng), outcome=outcome).ok
    for size in rng.choices(range(len(stream)), k=5):
        stopped = read(api, stream[:size], outcome=outcome)
        heard = said_in(stopped.detail)
        assert all(expected[part].startswith(text) for part, text in heard.items())
        assert heard == expected or not stopped.ok


@settings(max_examples=25)
@given(replies, seeds)
def test_an_error_event_after_a_200_is_a_failure_wherever_it_comes(api, said, seed):
    rng = random.Random(seed)
    _, going, ending = api.twins(said, rng)
    chunks = going + ending
    at = rng.randint(0, len(chunks))
    failed = read(api, api.framed([*chunks[:at], api.error, *rng.choice([[], chunks[at:]])], rng))
    assert (failed.ok, failed.error) == (False, TROUBLE)
