"""A JSON body that is edited in place. Parsing it and writing it again would respell its numbers and its escapes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import cast

Path = tuple[str | int, ...]

_DECODER = json.JSONDecoder(strict=False)
_SKIPPER = json.JSONDecoder(strict=False, parse_float=len)
"""For finding where a value ends. Converting a vector's numbers would be most of that work."""
_BETWEEN = re.compile(r"[ \t\r\n,:\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Document:
    """Reads give the values as they were sent, whatever has been put since."""

    def __init__(self, body: bytes) -> None:
        """Raises ValueError or RecursionError unless the body is JSON in UTF-8."""
        self._text = body.decode()
        self._sent: object = _DECODER.decode(self._text.removeprefix("\ufeff"))

    def __bytes__(self) -> bytes:
        return self._text.encode()

    def get(self, *path: str | int) -> object:
        """None for what is not there."""
        value = self._sent
        for step in path:
            if isinstance(step, str):
                value = cast("dict[str, object]", value).get(step) if isinstance(value, dict) else None
            else:
                elements = cast("list[object]", value) if isinstance(value, list) else []
                value = elements[step] if step < len(elements) else None
        return value

    def each(self, *path: str | int) -> list[Path]:
        """The paths of a list's elements, where an API takes either a list or one bare value."""
        value = self.get(*path)
        if isinstance(value, list):
            return [(*path, index) for index in range(len(cast("list[object]", value)))]
        return [] if value is None else [path]

    def spelling(self, parent: Path, *names: str) -> str:
        """The first of a member's names that the request uses, or else the first."""
        return next((name for name in names if self.get(*parent, name) is not None), names[0])

    def put(self, path: Path, value: object) -> None:
        """A member that is missing goes last in its object. Raises ValueError if the path leads through a scalar."""
        text = self._text
        start, end = self._skip(0), len(text)
        for depth, step in enumerate(path):
            if text.startswith("null", start):
                value = _nested(path[depth:], value)
                break
            if text[start] != ("{" if isinstance(step, str) else "["):
                raise ValueError(f"there is no place for {step!r}")
            # Of two members with one name, parsers take the last.
            children = {name: span for name, *span in self._children(start)}
            if step not in children:
                start = end = max((span[1] for span in children.values()), default=start + 1)
                member = _dumps(_nested(path[depth:], value))[1:-1]
                self._text = text[:start] + ("," if children else "") + member + text[end:]
                return
            start, end = children[step]
        self._text = text[:start] + _dumps(value) + text[end:]

    def set_number(self, path: Path, number: float | None, default: float | None = None) -> list[str]:
        """Returns a note of what changed, if anything did. `default` is what the backend takes for a missing value."""
        sent = self.get(*path)
        before = default if sent is None else sent
        if number is None or number == before:
            return []
        self.put(path, number)
        return [
            f"{path[-1]} from {before} to {number}" if type(before) in (int, float) else f"{path[-1]} set to {number}"
        ]

    def _children(self, start: int) -> Iterator[tuple[str | int, int, int]]:
        text, index = self._text, 0
        at = self._skip(start + 1)
        while text[at] not in "}]":
            name: str | int = index
            if text[start] == "{":
                name, at = _DECODER.raw_decode(text, at)
                at = self._skip(at)
            end = _SKIPPER.raw_decode(text, at)[1]
            yield name, at, end
            at, index = self._skip(end), index + 1

    def _skip(self, at: int) -> int:
        gap = _BETWEEN.match(self._text, at)
        return gap.end() if gap else at


def _nested(path: Path, value: object) -> object:
    return {path[0]: _nested(path[1:], value)} if path else value


def _dumps(value: object) -> str:
    """Half of a surrogate pair is legal JSON, but only as an escape."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)
