"""What was said, what the extractor proposed to remember, and what became of that."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from ...model import Candidate, Decision, Extraction, Fate, Message, Operation
from ...store import Graph
from ..fates import FLAWS, decisions, extraction_of, second_call
from ..shapes import OperationShape, operation_shape

Outcome = Literal[Fate, "nothing"]

_LOOKED_THROUGH = 200
"""Extractions for one page, at most. A fate is worked out from the calls that followed, so no index finds one."""
_MESSAGES, _MESSAGE_CHARS = 12, 1200


class Quote(Struct):
    role: str
    text: str
    omitted: int
    """How many more characters the message has."""


class Said(Struct):
    """The messages that were new in a call."""

    messages: list[Quote]
    omitted: int
    """How many more there are."""


class Proposed(Candidate, frozen=True, omit_defaults=False):
    """Something an extractor proposed to remember, change or forget."""


class Decided(Decision, frozen=True, omit_defaults=False):
    """What became of one candidate, as `memtap show --json` gives it."""

    candidate: Proposed


class Extracted(Struct):
    operation: OperationShape
    second_call: str | None
    """Where a library first asks for facts and then weighs them against its memories: the call that did that."""
    said: Said
    fault: str | None
    """Why the call failed, or its reply may be unusable."""
    decisions: list[Decided]


class Extractions(Struct):
    user: str | None
    calls: int
    """In all of the user's extractions, whatever fate was sought. One extraction may take two."""
    extractions: list[Extracted]
    """Newest first."""
    looked_through: int
    """How many were read to fill this page. It may end short, or empty, with older ones still to be read."""
    older: str | None
    """As `before`, this gives the next page. Null on the last."""


def extractions_of(
    graph: Graph, user: str | None, *, fate: Outcome | None = None, before: str | None = None, size: int = 20
) -> Extractions:
    """With a fate, only the candidates that met it. `failed` takes in failed calls, and `nothing` is no candidate."""
    page = Extractions(user, graph.timelines.count_extractions(user), [], 0, None)
    for id in graph.timelines.extractions(user, before):
        operation = graph.operations[id]
        if first_call(graph, operation) is not operation:
            continue
        if len(page.extractions) == size or page.looked_through == _LOOKED_THROUGH:
            page.older = before
            break
        before = id
        page.looked_through += 1
        if found := _narrowed(_extracted(graph, operation), fate):
            page.extractions.append(found)
    return page


def first_call(graph: Graph, operation: Operation) -> Operation:
    """The call that asked for the facts, if this is the one that weighed them. Otherwise the call itself."""
    for link in graph.links.into(operation.id):
        if link.other.kind == "extract":
            earlier = graph.operations[link.other.id]
            if (second := _second(graph, earlier)) and second.id == operation.id:
                return earlier
    return operation


def said(messages: tuple[Message, ...]) -> Said:
    quotes = [Quote(m.role, m.text[:_MESSAGE_CHARS], max(0, len(m.text) - _MESSAGE_CHARS)) for m in messages]
    return Said(quotes[:_MESSAGES], len(quotes[_MESSAGES:]))


def given_to(extraction: Extraction) -> tuple[Message, ...]:
    return extraction.new or tuple(Message("fact", fact) for fact in extraction.facts)


def _second(graph: Graph, operation: Operation) -> Operation | None:
    extraction = extraction_of(operation)
    return second_call(graph, operation) if extraction and extraction.step == "facts" else None


def _extracted(graph: Graph, operation: Operation) -> Extracted:
    extraction = extraction_of(operation) or Extraction("add")
    made = decisions(graph, operation)
    if second := _second(graph, operation):
        # It may also rewrite or delete memories on its own account. Those that it leaves alone are no news.
        shown = {decision.operation for decision in made} - {None, second.id}
        facts = {decision.candidate.text for decision in made}
        made += [
            action
            for action in decisions(graph, second)
            if action.candidate.action != "none"
            and action.operation not in shown
            and action.candidate.text not in facts
        ]
    fault = FLAWS[extraction.flaw] if extraction.flaw else None
    if not operation.ok:
        fault = f"the call failed ({operation.error or 'no reason given'})"
    whole = [Decided(Proposed(*astuple(d.candidate)), d.fate, d.why, d.operation, d.memory) for d in made]
    return Extracted(operation_shape(operation), second and second.id, said(given_to(extraction)), fault, whole)


def _narrowed(found: Extracted, fate: Outcome | None) -> Extracted | None:
    if fate is None:
        return found
    if not found.decisions:
        is_readable = found.fault in (None, FLAWS["wrapped"])
        return found if fate == ("nothing" if is_readable else "failed") else None
    found.decisions = [decision for decision in found.decisions if decision.fate == fate]
    return found if found.decisions else None
