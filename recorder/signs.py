"""One pass over some bytes, which says what is worth a closer look.

The patterns of `scrubbing` and `streams` cost several nanoseconds a byte each, and nearly always find nothing. Here
Hyperscan looks for a sign of all of them at once. A sign may be false, but must never be missing where its
pattern matches.
"""

from __future__ import annotations

import threading
from functools import cache
from typing import Any, Literal, get_args

import hyperscan

Kind = Literal["request", "response", "stream"]

SHAPE = "shape"
"""A key of a well-known shape, or a password in a URL."""
FIELD = "field"
"""A JSON field with a credential's name, and text as its value."""
STREAM = "stream"
"""Server-sent events, lines of JSON, or Gemini's JSON array. Any other array holds records, not pieces."""
LANES = "lanes"
"""More than one choice, block, thought or tool call, whose pieces may alternate."""
PIECE_NAMES = (
    *("content", "text", "refusal", "response", "delta"),
    *("reasoning", "reasoning_content", "thinking", "arguments", "input", "partial_json"),
)
"""The fields in which model APIs stream text. Each is its own sign."""

_SPACE = r"[\t-\r ]*"
_TEXT_FOLLOWS = rf'\\?"{_SPACE}:{_SPACE}\\?"'

_OF_SECRETS = (
    (SHAPE, r"(sk|m0|ck|xai|pplx|nvapi|xox[abp])-[\w*-]{20}"),
    (SHAPE, r"(sk|hf|gh[pousr]|github_pat)_[\w*-]{20}"),
    (SHAPE, r"memtap_[0-9a-f]{16}"),
    (SHAPE, r"Bearer [\w.~+/-]{20}"),
    (SHAPE, r"\.eyJ"),
    (SHAPE, r"AIza"),
    (SHAPE, r"AKIA"),
    (SHAPE, r'://[^ "\\/:@]*:[^ "\\/@]+@'),
    (FIELD, rf"(?i)(api|secret|private|access|subscription)[_-]?key{_TEXT_FOLLOWS}"),
    (FIELD, rf"(?i)(password|passwd|secret|authorization){_TEXT_FOLLOWS}"),
    (FIELD, rf"(?i)(access|refresh|id|auth|api|bearer|session)[_-]?token{_TEXT_FOLLOWS}"),
    (FIELD, rf'"token{_TEXT_FOLLOWS}[\w.~+/=-]{{24}}'),
)
_OF_STREAMS = (
    (STREAM, r"[\r\n]data:"),
    (STREAM, rf"\}}[\t ]*[\r\n]{_SPACE}\{{"),
    (STREAM, rf'(?s)^(\xef\xbb\xbf)?{_SPACE}\[{_SPACE}\{{.*"candidates"'),
)


def _followed_by(name: str, value: str) -> str:
    """Or by unusual spacing, whatever comes after. With no repeat, this is a few literals, which is far faster."""
    return rf'{name}"(:{value}|: {value}|[\t-\r ]|:[\t-\r]|: [\t-\r ])'


_OF_PIECES = (
    (LANES, _followed_by("index", "[1-9]")),
    (LANES, '"thought"'),
    *((name, _followed_by(f'"{name}', '"')) for name in PIECE_NAMES),
)


class _Sieve:
    def __init__(self, signs: tuple[tuple[str, str], ...]) -> None:
        self._names = [name for name, _ in signs]
        self._database: Any = hyperscan.Database()
        self._database.compile(
            [pattern.encode() for _, pattern in signs], list(range(len(signs))), flags=hyperscan.HS_FLAG_SINGLEMATCH
        )
        self._scratch_in_use = threading.Lock()

    def sift(self, data: bytes) -> set[str]:
        found: set[str] = set()
        with self._scratch_in_use:
            self._database.scan(data, self._note, 0, found)
        return found

    def _note(self, number: int, _start: int, _end: int, _flags: int, found: set[str]) -> None:
        found.add(self._names[number])


@cache
def _sieve(kind: Kind) -> _Sieve:
    return _Sieve({"request": _OF_SECRETS, "response": _OF_SECRETS + _OF_STREAMS, "stream": _OF_PIECES}[kind])


def compile_signs() -> None:
    """Ahead of the first call, which would otherwise wait a tenth of a second for it."""
    for kind in get_args(Kind):
        _sieve(kind)


def signs_in(data: bytes, kind: Kind = "request") -> set[str]:
    """Of secrets in a request or any other text; of those and of a stream in a response; of its pieces in a stream."""
    return _sieve(kind).sift(data) if data else set()
