"""Where a body's strings and numbers stand, and under which names.

A body may be JSON, lines of JSON or server-sent events, whole or cut. What is none of these comes out as plain text,
so no word of a body is passed over.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ..scrubbing import JSON_TEXT

Edit = tuple[int, int, str]
"""Start, end, and what takes that place."""

_TOKEN = re.compile(
    r"[\s,:\]]*+(?:"
    rf'"(?P<string>{JSON_TEXT})(?:"(?P<key>\s*+:)?|\\?\Z)'
    r"|(?P<open>\{)|(?P<close>\})"
    r"|(?P<numbers>\[\s*+-?[0-9][0-9,.eE+\- \t\r\n]*+(?:\]|\Z))"
    r"|(?P<number>(?:-?[0-9][0-9.eE+-]*+|true)(?=\s*+(?:[,\]}]|\Z)))"
    r"|\[|(?:false|null|NaN|-?Infinity)(?=\s*+(?:[,\]}]|\Z))|\Z"
    r"|(?P<plain>[^\r\n]++))",
    re.DOTALL,
)
_OPENS_AS_JSON = re.compile(r'\ufeff?\s*+(?="|[\[{][\s\[{]*+(?:["\]}]|null|-?[0-9][0-9.eE+-]*+\s*+[,\]]))')
_OPENS_AS_EVENTS = re.compile(r"\ufeff?\s*+(?=(?:data|event|id|retry)?:)")
_LINE = re.compile(r"(data: ?)?([^\r\n]*+)[\r\n]*+")


class Holder:
    """A JSON object, as far as it has been read. Arrays do not count: their elements go by the array's name."""

    __slots__ = ("parent", "path", "role", "scalars")

    def __init__(self, parent: Holder | None = None, name: str = "") -> None:
        self.parent = parent
        self.path: tuple[str, ...] = (*parent.path, name) if parent else ()
        """The names that lead here, outermost first. A whole document's is empty text."""
        self.role = ""
        self.scalars: dict[str, str] = {}
        """For a reader to note the members that it cares about, as `role` is."""


class Leaf(NamedTuple):
    kind: Literal["key", "string", "number", "numbers", "plain", "data"]
    """`true` counts as a `number`, `numbers` is an array of them, and `data` is an event's data that is not JSON."""
    start: int
    end: int
    """Without a string's quotes, and with an array's brackets."""
    field: str
    """The name of the member that it is, or is in."""
    holder: Holder


def as_text(body: bytes) -> str:
    return body.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def opens_as_json(text: str) -> bool:
    return bool(_OPENS_AS_JSON.match(text))


def leaves(body: str) -> Iterator[Leaf]:
    """In order."""
    reader = _Reader(body)
    if opening := _OPENS_AS_JSON.match(body):
        yield from reader.read(opening.end(), len(body))
    elif opening := _OPENS_AS_EVENTS.match(body):
        for line in _LINE.finditer(body, opening.end()):
            if line[1] and (reader.holder.parent or _OPENS_AS_JSON.match(body, *line.span(2))):
                yield from reader.read(*line.span(2))
            elif line[2]:
                yield Leaf("data" if line[1] else "plain", *line.span(2), "", reader.holder)
    elif body:
        yield Leaf("plain", 0, len(body), "", reader.holder)


class _Reader:
    def __init__(self, body: str) -> None:
        self._body = body
        self._field = ""
        self.holder = Holder()

    def read(self, start: int, end: int) -> Iterator[Leaf]:
        for token in _TOKEN.finditer(self._body, start, end):
            match kind := token.lastgroup:
                case "key":
                    self._field = token["string"]
                    yield Leaf(kind, *token.span("string"), self._field, self.holder)
                case "string" | "number" | "numbers" | "plain":
                    yield Leaf(kind, *token.span(kind), self._field, self.holder)
                case "open":
                    self.holder, self._field = Holder(self.holder, self._field), ""
                case "close" if self.holder.parent:
                    self.holder, self._field = self.holder.parent, self.holder.path[-1]
                case _:
                    pass


def apart(edits: Iterable[Edit]) -> list[Edit]:
    """In order. Edits that overlap become one, with the replacement of the first and longest."""
    merged: list[Edit] = []
    for start, end, new in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end), merged[-1][2]
        elif start < end:
            merged.append((start, end, new))
    return merged


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, new in apart(edits):
        parts += text[position:start], new
        position = end
    return "".join([*parts, text[position:]])
