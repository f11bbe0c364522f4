"""From what a user types to an operation, a memory or a moment."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from itertools import islice

from ..errors import InputError, NotFoundError
from ..interceptors.simplemem import recall_of
from ..model import END_OF_TIME, SECOND, Micros, ModelCall, Operation, Scope, now, to_micros
from ..store import Graph, Head
from ..text import plain, shorten, terms
from .lineage.clues import last_said, of_text
from .lineage.libraries import PLANS
from .lineage.spans import contains

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_ASKINGS = 500
"""How many calls that hold a question are looked through for the right user's."""


def find_operation(graph: Graph, name: str, *, user: str | None = None) -> Operation:
    """By its id, the provider's id for the call, or `last` for the newest answer (this user's, if one is named)."""
    name = name.strip()
    if name == "last":
        replies = graph.operations.newest(kinds=["generate"], scope=Scope(user), answers=True)
        if found := next((reply for reply in replies if not plans_a_search(reply)), None):
            return found
        whose = f" for the user {user!r}" if user else ""
        if user and any(reply.scope.user is None for reply in islice(graph.operations.newest(answers=True), 1)):
            raise NotFoundError(f"No answer is known to be for the user {user!r}. Leave out --user, or give an id.")
        when = "any more" if graph.omissions.count() else "yet"
        raise NotFoundError(f"The recording holds no answer{whose} {when}. `memtap ops` lists what it does hold.")
    if found := graph.operations.named(name):
        return found
    hint = " Retention or `forget` may have removed it." if graph.omissions.count() else ""
    raise NotFoundError(f"No operation has the id {name!r}.{hint} `memtap ops` lists the ids.")


def find_answer(
    graph: Graph, name: str | None = None, *, question: str | None = None, user: str | None = None
) -> Operation:
    """The answer with this name, or else the newest one to this question."""
    if name is not None:
        operation = find_operation(graph, name, user=user)
        if operation.kind != "generate":
            raise InputError(
                f"{operation.id} is of the kind {operation.kind}, not an answer. "
                "`memtap ops --kind generate` lists the answers."
            )
        return _end_of_turn(graph, operation)
    if question is None or not question.strip():
        raise InputError("Name the answer: give an operation's id, `last`, or the question that was asked.")
    for search in (_asking, _quoting):
        heads = search(graph, question, user)
        # An answer of no known user may still be this user's, but one that is known to be comes first.
        for owner in [user, None] if user else [...]:
            for head in heads:
                if head.kind == "generate" and owner in (..., head.scope.user):
                    call = (operation := graph.operations[head.id]).detail
                    replies = isinstance(call, ModelCall) and call.reply and contains(last_said(call), question)
                    if replies and not plans_a_search(operation):
                        return _end_of_turn(graph, operation)
    whose = f" from the user {user!r}" if user else ""
    raise NotFoundError(
        f"No recorded answer is to the question {shorten(question, 80)!r}{whose}. "
        "`memtap ops --kind generate --grep WORD` finds answers by a word."
    )


def _asking(graph: Graph, question: str, user: str | None) -> list[Head]:
    """Calls in which the question was asked, newest first. The user's own count however many others asked it since."""
    heads = graph.operations.with_clue(of_text("said", question), 0, END_OF_TIME, _ASKINGS)
    if user is None or len(heads) < _ASKINGS:
        return heads
    own = graph.statements.same_from([user], question, 0, heads[-1].ended_at, _ASKINGS)
    return heads + [graph.operations.head(statement.operation) for statement in reversed(own)]


def _quoting(graph: Graph, question: str, user: str | None) -> list[Head]:
    """Calls in which the question is part of a longer message, newest first."""
    users = [user, None] if user else [None, *graph.operations.users(_ASKINGS)]
    statements = [
        statement
        for owner in users
        for statement in graph.statements.search([owner], terms(question), ["user"], limit=_ASKINGS // len(users) + 10)
        if plain(question) in plain(statement.text)
    ]
    return [graph.operations.head(s.operation) for s in sorted(statements, key=lambda statement: -statement.at)]


def plans_a_search(operation: Operation) -> bool:
    recall = recall_of(operation.detail) if isinstance(operation.detail, ModelCall) else None
    return recall is not None and not recall.is_answer


def _end_of_turn(graph: Graph, operation: Operation) -> Operation:
    """A call that asks for a tool or plans a search is not yet the answer; the call that continues it is."""
    if plans_a_search(operation):
        for link in graph.links.out_of(operation.id):
            if link.claim == PLANS:
                return graph.operations[link.other.id]
        raise InputError(
            f"{operation.id} only plans a memory library's search, and no recorded answer followed. "
            "SimpleMem asks no model for an answer when it finds nothing."
        )
    while isinstance(operation.detail, ModelCall) and operation.detail.reply and operation.detail.reply.tool_calls:
        following = [link.other for link in graph.links.out_of(operation.id) if link.other.kind == "generate"]
        if not following:
            break
        operation = graph.operations[following[-1].id]
    return operation


def parse_time(text: str) -> Micros | None:
    """ISO 8601, in UTC unless it says otherwise, or an age such as `15m`."""
    text = text.strip()
    if ago := _AGO.fullmatch(text):
        return max(0, now() - int(float(ago[1]) * _UNITS[ago[2]] * SECOND))
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        return None
    return to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def find_moment(graph: Graph, text: str) -> Micros:
    """A time, or the end of an operation's call."""
    if (moment := parse_time(text)) is not None:
        return moment
    try:
        return find_operation(graph, text).ended_at
    except NotFoundError:
        raise InputError(
            f"{text!r} is neither a time nor an operation's id. Give a time such as 2026-03-01T12:00:00Z "
            "or 15m, or an id from `memtap ops`."
        ) from None
