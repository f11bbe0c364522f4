"""What every model API shares: a reply gathered from its chunks, and the operations made of a call.

Finish reasons take OpenAI's names (`stop`, `length`, `tool_calls`, `content_filter`) whichever API gave them.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..model import Embedding, Message, ModelCall, Reading, ToolCall, Vector
from . import sse
from .call import Act, Call, Failure, error_message
from .patched import with_rewordings
from .payload import NULL, Json, joined, parse
from .purpose import classify

DONE = Json("[DONE]")
"""The chunk with which OpenAI ends a stream."""

_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[{\[]")
_BETWEEN_OBJECTS = re.compile(r"[\s,\[]*")


@dataclass
class ToolCallPieces:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list[str])


@dataclass
class Completion:
    """The first choice of a response, as far as it has been read. Its texts are lists of pieces."""

    id: str | None = None
    model: str | None = None
    text: list[str] = field(default_factory=list[str])
    reasoning: list[str] = field(default_factory=list[str])
    tool_calls: list[ToolCallPieces] = field(default_factory=list[ToolCallPieces])
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    finish_reason: str | None = None
    finished: bool = False
    failure: Failure | None = None

    def add(self, said: Message) -> None:
        self.text.append(said.text)
        self.tool_calls += [ToolCallPieces(call.id, call.name, [call.arguments]) for call in said.tool_calls]

    def count(self, prompt: int | None, completion: int | None) -> None:
        """Streams give running totals, and some give the two in different chunks."""
        self.prompt_tokens = self.prompt_tokens if prompt is None else prompt
        self.completion_tokens = self.completion_tokens if completion is None else completion

    def finish(self, reason: str | None) -> None:
        self.finish_reason, self.finished = reason or self.finish_reason, True

    def fail(self, why: str | None) -> None:
        self.failure = Failure(why or "the model reported an error")

    def reply(self) -> Message | None:
        calls = tuple(ToolCall(call.id, call.name, self._joined(call.arguments)) for call in self.tool_calls)
        if any(self.text) or calls or (self.finished and not self.failure):
            return Message("assistant", self._joined(self.text), tool_calls=calls)
        return None

    def thoughts(self) -> str | None:
        return self._joined(self.reasoning) or None

    def _joined(self, pieces: list[str]) -> str:
        return joined(pieces, whole=self.finished)


def is_event_stream(call: Call) -> bool:
    """The body tells: servers ignore `stream` and mislabel their content."""
    return not _OPENS_AS_JSON.match(call.exchange.response_body)


def chunks(call: Call) -> Iterator[Json]:
    """Of an accepted call: one JSON body, a JSON array, lines of JSON or server-sent events, up to any break."""
    if not call.accepted:
        return
    if is_event_stream(call):
        yield from map(_event_chunk, sse.events(call.exchange.response_body))
    elif call.answered:
        yield from call.response.each()
    else:
        yield from _whole_objects(call.exchange.response_body.decode("utf-8-sig", "replace"))


def total(usage: Json, *keys: str) -> int | None:
    """The sum of those counts that are given."""
    counts = [count for key in keys if (count := usage[key].integer) is not None]
    return Json(sum(counts)).integer if counts else None


def generated(call: Call, asked: ModelCall, completion: Completion) -> Reading:
    """`asked` holds what the request says, and `completion` what the response does."""
    exchange = call.exchange
    stops_for_tools = completion.finish_reason == "stop" and completion.tool_calls
    kind, detail = classify(
        replace(
            with_rewordings(asked, exchange.patch),
            model=asked.model or completion.model,
            reply=completion.reply(),
            reasoning=completion.thoughts(),
            finish_reason="tool_calls" if stops_for_tools else completion.finish_reason,
            completion_id=completion.id,
            prompt_tokens=completion.prompt_tokens,
            completion_tokens=completion.completion_tokens,
            first_byte_after=None if exchange.first_byte_at is None else exchange.first_byte_at - exchange.started_at,
        ),
        finished=completion.finished,
    )
    failure = call.refusal() or completion.failure
    # A client may leave once it has the reply, but one whose connection the backend breaks gets an error.
    if not failure and (not completion.finished or exchange.outcome == "upstream_aborted"):
        failure = call.breakage("the response ended with no finished reply")
    return Reading(call.backend, call.operations([Act(kind, detail)], failure))


def embedded(
    call: Call, model: str | None, texts: Sequence[str | None], vectors: Sequence[Vector | None], tokens: int | None
) -> Reading:
    """`vectors` are in the order of `texts`. A text is None where the input was token ids or an image."""
    by_input = dict(enumerate(vectors)) if call.accepted else {}
    acts = [
        Act("embed", Embedding(model, text, by_input.get(place), None if place else tokens))
        for place, text in enumerate(texts)
    ]
    failure = call.refusal()
    if not failure and not vectors:
        failure = call.breakage(error_message(call.response) or "the response holds no embedding")
    return Reading(call.backend, call.operations(acts, failure))


def _event_chunk(event: sse.Event) -> Json:
    if event.data.strip() == b"[DONE]":
        return DONE
    chunk = parse(event.data) or NULL
    if event.name == b"error":
        return Json({"error": error_message(chunk) or event.data.decode(errors="replace") or "error"})
    return chunk


def _whole_objects(text: str) -> Iterator[Json]:
    decoder, end = json.JSONDecoder(strict=False), 0
    while gap := _BETWEEN_OBJECTS.match(text, end):
        try:
            value, end = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield Json(value)
