"""JSON from the wire, where any field may be missing, null or of the wrong type.

Every value that leaves a `Json` can be stored: strings are valid UTF-8, integers fit 64 bits, and
floats are finite. A field that does not qualify reads as None, and spoils no other field. The one exception is a
stream's `piece`, which can be stored once it is `joined` to the others.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ..filters import Scalar

_INT64 = range(-(2**63), 2**63)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Json(msgspec.Struct, frozen=True):
    """A place in a payload. Indexing never fails: what is not there is null."""

    raw: object = None

    def __getitem__(self, key: str | int) -> Json:
        if isinstance(key, str):
            # Written out, because every field of every event of a stream comes through here.
            members: Any = self.raw
            return Json(members[key]) if type(self.raw) is dict and key in members else NULL
        elements = self._elements()
        return Json(elements[key]) if 0 <= key < len(elements) else NULL

    def __iter__(self) -> Iterator[Json]:
        return map(Json, self._elements())

    def __len__(self) -> int:
        return len(self._elements())

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __contains__(self, key: str) -> bool:
        return key in self._members()

    def items(self) -> Iterator[tuple[str, Json]]:
        return ((_valid(str(key)), Json(value)) for key, value in self._members().items())

    def first(self, *keys: str) -> Json:
        """The first of these members that is not null."""
        members = self._members()
        for key in keys:
            if (member := members.get(key)) is not None:
                return Json(member)
        return NULL

    def each(self) -> list[Json]:
        """The elements, where an API takes either a list or one bare value."""
        if self.is_list:
            return list(self)
        return [] if self.is_null else [self]

    @property
    def is_null(self) -> bool:
        return self.raw is None

    @property
    def is_list(self) -> bool:
        return isinstance(self.raw, list)

    @property
    def is_object(self) -> bool:
        return isinstance(self.raw, dict)

    @property
    def text(self) -> str | None:
        return _valid(self.raw) if isinstance(self.raw, str) else None

    @property
    def piece(self) -> str:
        """A stream's delta, which may begin or end in the middle of a surrogate pair. Empty if it is no string."""
        return self.raw if isinstance(self.raw, str) else ""

    @property
    def name(self) -> str | None:
        """An id, which backends write as a string or as a number."""
        return str(self.raw) if type(self.raw) is int else self.text or None

    @property
    def number(self) -> float | None:
        if isinstance(self.raw, bool) or not isinstance(self.raw, int | float | str):
            return None
        try:
            number = float(self.raw)
        except (ValueError, OverflowError):
            return None
        return number if math.isfinite(number) else None

    @property
    def integer(self) -> int | None:
        if self.raw is None:
            return None
        if type(self.raw) is int:
            return self.raw if self.raw in _INT64 else None
        number = self.number
        return int(number) if number is not None and number.is_integer() and int(number) in _INT64 else None

    @property
    def scalar(self) -> Scalar | None:
        """An integer beyond 64 bits becomes its digits, in records and filters alike, so they still match."""
        if isinstance(self.raw, int):
            return self.raw if self.raw in _INT64 else str(self.raw)
        return self.number if isinstance(self.raw, float) else self.text

    def dumps(self) -> str:
        try:
            return _valid(json.dumps(self.raw, ensure_ascii=False))
        except RecursionError:
            return ""

    def _members(self) -> dict[str, object]:
        raw: Any = self.raw
        return raw if isinstance(self.raw, dict) else {}

    def _elements(self) -> list[object]:
        raw: Any = self.raw
        return raw if isinstance(self.raw, list) else []


NULL = Json()


def parse(source: bytes | str) -> Json | None:
    """None when `source` is not JSON."""
    try:
        return Json(msgspec.json.decode(source))
    except (ValueError, RecursionError):
        pass
    # The standard parser is slower, but takes what Python clients and lax servers send:
    # lone surrogates, NaN, and raw control characters in strings.
    text = source.decode("utf-8-sig", "replace") if isinstance(source, bytes) else source
    try:
        return Json(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return None


def joined(pieces: Iterable[str], *, whole: bool = True) -> str:
    """The text of a stream's deltas. If more was to come, half a character at the end is left out."""
    text = "".join(pieces)
    if text.isascii():
        return text
    if not whole and "\ud800" <= text[-1] <= "\udbff":
        text = text[:-1]
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _valid(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
