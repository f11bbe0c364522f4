"""A prompt's two parts: the sentences in which it gives orders, and the turns of a chat that it quotes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from ..model import Message, ModelCall

_EDGE_SENTENCES = 3
"""Instructions stand among a message's first or last sentences. An order in between is part of the material, or one
duty among an assistant's many."""
_EDGE_CHARACTERS = 2000
"""No more than this is read at each end of a message."""

PERSONAL = re.compile(r"\b(?:me|my|our|we|us)\b")
"""How a person asks. They expect an answer, and nothing stores it."""
_CONDITION = re.compile(r"\b(?:if|when|whenever|before|after|once|at the end|on request|only then)\b")
_ANSWER_TOO = re.compile(
    r"\b(?:and|then|to) (?:answer|reply|respond|recommend|suggest|help)\b(?! (?:in|as|with|only)\b)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_LABEL = re.compile(r"^\W*(?:task|instructions?|goal)\W*:")
_QUOTED = re.compile(r"\s*(?:user|human|assistant|ai|customer|question)\s*:")
_TURN = re.compile(r"^[ \t]*(?:(user|human|customer)|assistant|ai|bot):[ \t]*", re.IGNORECASE | re.MULTILINE)
_ASSISTANTS = ("assistant", "ai", "bot", "agent")


def only_user_text(call: ModelCall) -> str:
    """A library's own call has one user message, after instructions at most. Empty for any other call."""
    turns = [sent for sent in call.messages if sent.role != "system"]
    return turns[0].text if len(turns) == 1 and turns[0].role == "user" else ""


def spoken_by(speaker: str, said: str) -> Message:
    """A turn of a transcript whose speakers go by a role or by a name."""
    if speaker.lower() in _ASSISTANTS:
        return Message("assistant", said.strip())
    return Message("user", said.strip(), None if speaker.lower() in ("user", "human") else speaker)


def opening(text: str) -> list[str]:
    """In lower case."""
    return list(_edge(text[:_EDGE_CHARACTERS])[:_EDGE_SENTENCES])


def closing(text: str) -> list[str]:
    # The cut falls between lines, so that a quoted turn keeps its label.
    tail = text[-_EDGE_CHARACTERS:].partition("\n")[2] if len(text) > _EDGE_CHARACTERS else text
    return list(_edge(tail)[-_EDGE_SENTENCES:])


def is_whole_job(order: str) -> bool:
    """The order has no condition, and is no step towards an answer."""
    return not _CONDITION.search(order) and not _ANSWER_TOO.search(order)


@lru_cache(256)
def _edge(text: str) -> tuple[str, ...]:
    """Several recognisers read each edge, and an agent sends the same instructions with every call."""
    return tuple(_sentences(text))


def _sentences(text: str) -> Iterator[str]:
    for line in text.lower().splitlines():
        if not _QUOTED.match(line):
            # What follows a colon is the material, or a detail.
            leads = (
                sentence.partition(":")[0].strip(" \t#*-") for sentence in _SENTENCE_END.split(_LABEL.sub("", line))
            )
            yield from filter(None, leads)


def quoted_turns(text: str) -> tuple[Message, ...]:
    """From `User: ...` and `Assistant: ...` lines. The last turn ends at a blank line, where instructions resume."""
    parts = _TURN.split(text)[1:]
    if parts:
        parts[-1] = parts[-1].partition("\n\n")[0]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return tuple(Message("user" if by_user else "assistant", said.strip()) for by_user, said in pairs)
