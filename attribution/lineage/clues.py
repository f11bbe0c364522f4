"""The keys that operations leave in the index, and that later operations look up.

A clue only proposes a candidate. Keys of whole texts need no further check; an anchor stands for
a text that may turn up inside a longer one, and whoever finds it must confirm that it does.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import cast

import msgspec

from ...interceptors.patched import as_written
from ...interceptors.replies import pieces_of
from ...interceptors.responses import is_conversation
from ...model import SECOND, Change, Embedding, Extraction, Message, ModelCall, Operation, Place, Search
from ...text import key, plain
from .spans import needle

STEP = 600 * SECOND
"""The longest wait between two steps of one add or one answer."""
LATER = 86_400 * SECOND
"""How long after a conversation it may be handed to the memory system."""
LOOK_ALIKES = 64
"""Candidates read for one clue; this bounds the cost of a link, and how many twins can be told apart."""

_ANCHOR_WORDS = 3
_ANCHOR_REACH = 8
_ANCHORED_HITS = 3
_MAX_PROBES = 20_000
_HISTORY_DEPTHS = (8, 2, 1)

_probe = lru_cache(maxsize=16_384)(key)
"""Most of a prompt was in an earlier one."""


def of_text(kind: str, *texts: str | None) -> int:
    return key(kind, *[plain(text or "") for text in texts])


def of_memory(kind: str, place: Place, memory: str) -> int:
    return key(kind, place.store, place.collection, memory)


def kept(id: str) -> int:
    """For the history that a provider keeps under this id."""
    return key("kept", id)


def anchor(kind: str, text: str, *, at_end: bool = False) -> list[int]:
    """The longest three words in a row near the text's start, as the likeliest to be rare. Nothing for fewer words."""
    words = needle(text).split()
    runs = list(_runs(words[-_ANCHOR_REACH:] if at_end else words[:_ANCHOR_REACH]))
    return [key(kind, max(runs, key=len))] if runs else []


def probes(kind: str, messages: Iterable[Sequence[str]]) -> set[int]:
    """Every anchor that a text inside these messages could have."""
    return {_probe(kind, run) for run in islice(chain.from_iterable(map(_runs, messages)), _MAX_PROBES)}


def _runs(words: Sequence[str]) -> Iterator[str]:
    return map(" ".join, zip(*(words[start:] for start in range(_ANCHOR_WORDS)), strict=False))


def history(messages: Sequence[Message]) -> list[int]:
    """Keys for a conversation that ends in a reply, from the most telling to the least."""
    dialogue = [m for m in messages[-2 * _HISTORY_DEPTHS[0] :] if m.role != "system"]
    turns = [
        "\n".join([m.role, plain(m.text), *(call.id or call.name for call in m.tool_calls)])
        for m in dialogue[-_HISTORY_DEPTHS[0] :]
    ]
    return [key("history", str(depth), *turns[-depth:]) for depth in _HISTORY_DEPTHS]


def transcript(extraction: Extraction) -> str:
    return "\n".join(f"{message.role}: {message.text}" for message in extraction.new)


def handed_over(messages: Sequence[Message]) -> int:
    return of_text("handed over", *(message.text for message in messages if message.role == "user"))


def last_said(call: ModelCall) -> str:
    return next((message.text for message in reversed(as_written(call).messages) if message.role == "user"), "")


def said(text: str) -> list[int]:
    return [of_text("said", text), *anchor("in said", text)] if text.strip() else []


def left_by(operation: Operation) -> list[int]:
    match operation.detail:
        case Embedding(vector=vector) if vector and operation.ok:
            return [key("vector", vector.digest)]
        case Search() as search:
            return _left_by_search(search)
        case ModelCall() as call:
            return [
                key("connection", operation.connection),
                *_kept_as(operation, call),
                *_left_by_call(operation, call),
            ]
        case Change(event=str(event), place=place):
            return [of_memory("event", place, event)]
        case Change(memory=str(memory), place=place) if not operation.ok:
            return [of_memory("failed", place, memory)]
        case _:
            return []


def _left_by_search(search: Search) -> list[int]:
    texts = [hit.text for hit in search.hits]
    keys = [of_text("context", search.query, *texts)] if search.while_adding or search.query is None else []
    keys += [key for text in texts[:_ANCHORED_HITS] for key in anchor("in prompt", text or "")]
    if search.query:
        keys += [of_text("query", search.query), *anchor("in prompt", search.query)]
    return keys


def _kept_as(operation: Operation, call: ModelCall) -> Iterator[int]:
    if call.completion_id:
        yield kept(call.completion_id)
    if call.previous_id and is_conversation(call.previous_id) and (operation.ok or call.completion_id):
        yield kept(call.previous_id)


def _left_by_call(operation: Operation, call: ModelCall) -> Iterator[int]:
    if extraction := call.extraction:
        texts = [candidate.text for candidate in extraction.candidates]
        if extraction.new:
            yield handed_over(extraction.new)
        if extraction.step == "facts":
            yield of_text("facts", *texts)
            yield from (of_text("fact", text) for text in texts)
            return
        for candidate in extraction.candidates:
            dropped = candidate.action == "delete"
            yield of_text("drop", candidate.target or candidate.text) if dropped else of_text("output", candidate.text)
        return
    if operation.kind == "generate":
        yield from said(last_said(call))
    if (reply := call.reply) is None:
        return
    yield from (of_text("output", text) for text in outputs(reply))
    yield from (of_text("piece", text) for text in pieces_of(reply.text))
    if operation.kind == "summarize":
        yield from anchor("summary", reply.text) + anchor("summary", reply.text, at_end=True)
    else:
        yield from said(reply.text)
        yield of_text("turn", last_said(call), reply.text)
        yield from history([*as_written(call).messages, reply])


def outputs(reply: Message) -> list[str]:
    """What a program may take from a reply to search or to store: its text, and the strings in any JSON."""
    found = [reply.text]
    for source in (reply.text, *(call.arguments for call in reply.tool_calls)):
        try:
            found += _strings(msgspec.json.decode(source))
        except (msgspec.DecodeError, RecursionError):
            continue
    return [text for text in found if text.strip()]


def _strings(value: object) -> list[str]:
    if isinstance(value, dict):
        value = list(cast("dict[str, object]", value).values())
    if isinstance(value, list):
        return [text for item in cast("list[object]", value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []
