"""How a prompt's fixed instructions begin, told from one call alone.

Memories, messages and questions are pasted into instructions, and not every paste is on record. What comes before
the first of them is the same in every call, but for a name or a date.
"""

from __future__ import annotations

import re

from ...model import ModelCall, Operation
from ...store import Graph
from ...text import WORD
from ..judges import LocalJudge
from ..verdicts.case import Case

_CUT = "\0"
_PASTE = re.compile(rf"{_CUT}|:(?:\s|$)|：|\n\s*(?:[-*•\[{{<]|\d+[.)]\s)")
"""A known paste, or what would bring one in: a colon, or a line that opens a list, JSON or a tag."""
_FIRST_WORD = re.compile(rf"(?:^|{_CUT}|\n)[^\w{_CUT}\n]*\w")
_BEFORE_HEADING = re.compile(r"(.*[.!?。])\s+[^.!?。\s][^.!?。\n]*", re.DOTALL)
_PARTICULAR = re.compile(r"(?<=[^.!?\s] )[A-Z]\w*|\S*\d\S*")
"""A name or a number."""
_DISTINCT_CHARS = 12
"""A shorter message may also stand in the instructions by chance."""
_MOST_CHARS = 2000


def opening(graph: Graph, operation: Operation) -> str:
    """Word for word as in the prompt. Empty for a chat with no instructions."""
    text = _instructions(graph, operation)
    if (first := _FIRST_WORD.search(text)) is None:
        return ""
    start = first.end() - 1
    paste = _PASTE.search(text, start, start + _MOST_CHARS)
    before = text[start : paste.start() if paste else start + _MOST_CHARS].rstrip(" \t\r\n-*•\"'[{(")
    # A heading such as "Memories" is often there only when something is pasted under it.
    return heading[1] if (heading := _BEFORE_HEADING.fullmatch(before)) else before


def fingerprint(text: str, user: str | None) -> str:
    """Equal for openings that differ only in names, numbers and the user's id."""
    general = _PARTICULAR.sub(" ", text).lower()
    if user:
        general = re.sub(rf"(?<!\w){re.escape(user.lower())}(?!\w)", " ", general)
    return " ".join(WORD.findall(general))


def _instructions(graph: Graph, operation: Operation) -> str:
    """The system prompt, or else the message that holds the template, with a mark in place of each known paste."""
    case = Case(graph, operation, LocalJudge(), None, None)
    messages, is_answer = case.call.messages, operation.kind == "generate"
    unprompted = case.asked_at if is_answer else 0
    position = next((n for n, message in enumerate(messages) if message.role == "system"), unprompted)
    if position >= len(messages):
        return ""
    text = whole = messages[position].text
    for use in case.uses:
        if use.message == position:
            text = text[: use.start] + _CUT * (use.end - use.start) + text[use.end :]
    if is_answer:
        is_asked_here = position == case.asked_at or len(case.question) >= _DISTINCT_CHARS
        return text.replace(case.question, _CUT) if case.question and is_asked_here else text
    for given in sorted(_input(case.call), key=len, reverse=True):
        if _DISTINCT_CHARS <= len(given) < len(whole):
            text = text.replace(given, _CUT)
    return text


def _input(call: ModelCall) -> list[str]:
    given = call.extraction
    return [*(m.text for m in (*given.new, *given.earlier)), *given.existing, *given.facts] if given else []
