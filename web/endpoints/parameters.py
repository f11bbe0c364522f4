"""Parameters that several endpoints take."""

from __future__ import annotations

from typing import Annotated

from ...attribution.lookup import find_moment
from ...errors import InputError
from ...model import END_OF_TIME, Micros
from ...store import Graph
from ..endpoint import doc

SUGGESTED_USERS = 200

_NAMES = "An operation's id, the provider's id for the call, or `last` for the newest answer."

Named = Annotated[str, doc(_NAMES)]
NamedAnswer = Annotated[str | None, doc(_NAMES)]
Question = Annotated[str | None, doc("In place of `operation`: the newest answer to this question.")]
Whose = Annotated[str | None, doc("Whose answer it is, where the recording does not say.")]
Expected = Annotated[str | None, doc("What the answer should have said.")]
Evidence = Annotated[str | None, doc("The words in which the user gave the fact.")]
Claim = Annotated[str | None, doc("The wrong part of the answer.")]
Backward = Annotated[bool, doc("Follow the claim, or else the whole reply, back to its origin.")]
Moment = Annotated[str | None, doc("An ISO 8601 time, an age such as 15m, or an operation's id.")]
Whole = Annotated[bool, doc("Leave nothing out, however long.")]


def span(graph: Graph, since: str | None, until: str | None) -> tuple[Micros, Micros]:
    start, end = find_moment(graph, since) if since else 0, find_moment(graph, until) if until else END_OF_TIME
    if since and start > end:
        raise InputError(f"The span is empty: `since` ({since}) is later than `until` ({until}).")
    return max(start, 0), max(end, 0)


def one_of(operation: str | None, question: str | None) -> None:
    if (operation is None) == (question is None):
        raise InputError("Name the answer by `operation` or by `question`, and not by both.")
