"""What a prompt is made of, span by span, and which hits were considered for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypedDict

from ..model import Message, Operation, Use
from ..store import Graph
from .judges import LocalJudge
from .shapes import OperationShape, operation_shape
from .verdicts.case import Case, Returned, search_of

Author = Literal["user", "memory", "summary", "assistant", "tool", "agent"]

_LAST_MESSAGES = 30
_MESSAGE_CHARS = 6000
_HITS = 50
"""What is given unless the whole is asked for. Whatever memory supplied is always given."""
_BY_ROLE: dict[str, Author] = {"user": "user", "assistant": "assistant", "tool": "tool"}


class SpanShape(TypedDict):
    """A stretch of a message. `agent` is instructions and templates, and all else that has no known origin.

    For a `memory` or a `summary`, `written_by` is the operation that wrote it, where that was recorded.
    `confidence` is in `written_by`, and under 1 where that was inferred.
    """

    text: str
    origin: Author
    written_by: str | None
    confidence: float
    memory: str | None
    search: str | None
    rank: int | None


class MessageShape(TypedDict):
    """The spans make up the message's text, less its last `omitted_characters`."""

    position: int
    role: str
    name: str | None
    spans: list[SpanShape]
    tool_calls: list[str]
    omitted_characters: int
    omitted_before: int


class ConsideredShape(TypedDict):
    """A hit. It is `cut_short` if only its start is in the prompt, and `withheld` if the memory library dropped it.

    Its fate is `unknown` if its text was not recorded, so that the prompt could not be searched for it.
    """

    rank: int
    id: str
    text: str | None
    score: float | None
    user: str | None
    written_by: str | None
    fate: Literal["in_prompt", "cut_short", "withheld", "left_out", "unknown"]


class SearchShape(TypedDict):
    """One of the turn's searches. `confidence` is under 1 where only its timing ties it to the prompt."""

    operation: OperationShape
    confidence: float
    query: str | None
    scores_are: Literal["distance", "similarity"] | None
    hits: list[ConsideredShape]
    omitted_hits: int


class CompositionShape(TypedDict):
    messages: list[MessageShape]
    searches: list[SearchShape]
    blind_spots: list[str]


class _Mark(NamedTuple):
    start: int
    end: int
    use: Use | None
    """None for the user's question."""


def composition(graph: Graph, call: Operation, *, whole: bool = False) -> CompositionShape:
    case = Case(graph, call, LocalJudge(), None, None)
    searches = [_search(case, search, confidence, whole) for search, confidence in case.searches.values()]
    return {"messages": list(_messages(case, whole)), "searches": searches, "blind_spots": case.unseen_history}


def _messages(case: Case, whole: bool) -> Iterator[MessageShape]:
    messages, last_given = case.call.messages, -1
    kept = {0, *(use.message for use in case.uses)}
    for position, message in enumerate(messages):
        if whole or position in kept or position >= len(messages) - _LAST_MESSAGES:
            marks = _marks(case, position)
            length = len(message.text)
            end = length if whole else min(length, max([0, *(mark.end for mark in marks)]) + _MESSAGE_CHARS)
            yield {
                "position": position,
                "role": message.role,
                "name": message.name,
                "spans": list(_spans(case, message, marks, end)),
                "tool_calls": [call.as_text for call in message.tool_calls],
                "omitted_characters": length - end,
                "omitted_before": position - last_given - 1,
            }
            last_given = position


def _marks(case: Case, position: int) -> list[_Mark]:
    marks = [_Mark(use.start, use.end, use) for use in case.uses if use.message == position]
    text = case.call.messages[position].text
    # The rest of the message is called a template only on evidence: memories were pasted in beside the question.
    if position == case.asked_at and case.answer.kind == "generate" and (marks or case.recall) and case.question:
        start = text.rfind(case.question)
        end = start + len(case.question)
        if start >= 0 and not any(mark.start < end and start < mark.end for mark in marks):
            marks.append(_Mark(start, end, None))
    return sorted(marks, key=lambda mark: (mark.start, -mark.end))


def _spans(case: Case, message: Message, marks: list[_Mark], end: int) -> Iterator[SpanShape]:
    # What stands around a pasted memory is not known to be the user's, whatever the message's role.
    is_template = case.answer.kind != "generate" or (message.role == "user" and bool(marks))
    rest = "agent" if is_template else _BY_ROLE.get(message.role, "agent")
    done = 0
    for mark in marks:
        if mark.start >= done:  # Two searches may have returned the same memory.
            if mark.start > done:
                yield _span(message.text[done : mark.start], rest)
            text, done = message.text[mark.start : mark.end], mark.end
            yield _supplied(case, text, mark.use) if mark.use else _span(text, "user")
    if done < end:
        yield _span(message.text[done:end], rest)


def _span(text: str, origin: Author) -> SpanShape:
    return SpanShape(text=text, origin=origin, written_by=None, confidence=1.0, memory=None, search=None, rank=None)


def _supplied(case: Case, text: str, use: Use) -> SpanShape:
    for version in case.graph.memories.returned_by(use.source, use.rank):
        span: SpanShape = {**_span(text, "memory"), "written_by": use.written_by, "confidence": version.confidence}
        return {**span, "memory": version.memory, "search": use.source, "rank": use.rank}
    # With a store out of sight, a memory comes straight from the extraction that proposed it.
    is_summary = case.graph.operations.head(use.source).kind == "summarize"
    return {**_span(text, "summary" if is_summary else "memory"), "written_by": use.source}


def _search(case: Case, operation: Operation, confidence: float, whole: bool) -> SearchShape:
    search = search_of(operation)
    hits = [hit for hit in case.returned if hit.search.id == operation.id]
    given = [hit for hit in hits if whole or hit.use or hit.rank <= _HITS]
    return {
        "operation": operation_shape(operation),
        "confidence": confidence,
        "query": search.query,
        "scores_are": search.scores_are,
        "hits": list(map(_considered, given)),
        "omitted_hits": len(hits) - len(given),
    }


def _considered(returned: Returned) -> ConsideredShape:
    hit, delivery = returned.hit, search_of(returned.search).delivery
    if returned.use:
        fate = "in_prompt" if returned.use.whole else "cut_short"
    elif delivery and hit.id not in delivery.ids:
        fate = "withheld"
    else:
        fate = "left_out" if hit.text else "unknown"
    return {
        "rank": returned.rank,
        "id": hit.id,
        "text": hit.text or returned.version.text,
        "score": hit.score,
        "user": returned.version.scope.user,
        "written_by": returned.version.written_by,
        "fate": fate,
    }
