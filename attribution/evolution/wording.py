"""Finding the words to quote."""

from __future__ import annotations

from collections.abc import Sequence

from ...model import Change, Extraction, Message, ModelCall, Operation
from ...store import Graph
from ...text import sentences, shorten, terms

_QUOTE_CHARS = 400
_COMPARED_CHARS = 4000
_GLANCE_CHARS = 60
"""About as much as a card shows."""


def quote(text: str | None) -> str:
    return shorten(text or "", _QUOTE_CHARS)


def likeness(memory: str, text: str) -> int:
    """How many words they share. It only chooses what to show first, and no edge rests on it."""
    return len(set(terms(memory[:_COMPARED_CHARS])) & set(terms(text[:_COMPARED_CHARS])))


def from_the_point(text: str, memory: str) -> str:
    """A long message, from the sentence that is most like the memory."""
    parts = sentences(text[:_COMPARED_CHARS])
    best = max(range(len(parts)), key=lambda at: likeness(memory, parts[at]), default=0)
    is_in_sight = best == 0 or len(" ".join(parts[: best + 1])) <= _GLANCE_CHARS
    return text if is_in_sight else " ".join(["…", *parts[best:]])


def said_by_user(graph: Graph, call: str) -> str | None:
    """The user's new words in a call, without the history, or the memories that a template put round them."""
    return next((s.text for s in reversed(graph.statements.of(call)) if s.role == "user"), None)


def handed_over(operation: Operation) -> Sequence[Message]:
    """The messages that a call was given to remember."""
    match operation.detail:
        case ModelCall(extraction=Extraction(new=messages)) | Change(messages=messages):
            return messages
        case _:
            return ()


def closest_message(messages: Sequence[Message], memory: str) -> Message:
    return max(messages, key=lambda message: (likeness(memory, message.text), message.role == "user"))
