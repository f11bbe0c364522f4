"""Finding a text inside a prompt, through escaping, re-wrapping and truncation."""

from __future__ import annotations

import html
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from ...text import ASCII_WORD, WORD, cached_if_short, fold

_CACHED_LENGTHS = range(500, 12_000)
_MIN_PREFIX_CHARS = 16
"""A shorter opening, such as "user likes to", is shared by too many memories to mark one."""

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])|&(?:#\d{1,7}|#x[0-9a-fA-F]{1,6}|[a-z]{2,6});")
_FILLER = "\N{COMBINING GRAPHEME JOINER}"
_MORE_WORDS = re.compile(r" [a-z]")
_CUT_MARK = re.compile(r"""\n|\\n|…|\.\.\.|["'\]]""")


class Span(NamedTuple):
    message: int
    start: int
    end: int
    whole: bool = True

    def overlaps(self, other: Span) -> bool:
        return self.message == other.message and self.start < other.end and other.start < self.end


def _unescape(match: re.Match[str]) -> str:
    """As long as the escape was, so that offsets hold. The filler continues a word, and is dropped from it."""
    code = match[1] or match[2]
    character = chr(int(code, 16)) if code else html.unescape(match[0]) if match[0][0] == "&" else " "
    return character.ljust(len(match[0]), _FILLER if character.isalnum() else " ")


def _tokens(text: str) -> list[tuple[str, int, int]]:
    text = _ESCAPE.sub(_unescape, text)
    if text.isascii():
        return [(match[0], *match.span()) for match in ASCII_WORD.finditer(text.lower())]
    return [(word, *match.span()) for match in WORD.finditer(text) if (word := fold(match[0].replace(_FILLER, "")))]


@cached_if_short
def needle(text: str) -> str:
    """The text's words, joined by single spaces."""
    return " ".join([word for word, _, _ in _tokens(text)])


class _Message:
    def __init__(self, index: int, text: str) -> None:
        self.index, self.text = index, text
        self.tokens = _tokens(text)
        self.words = [word for word, _, _ in self.tokens]
        self.joined = f" {' '.join(self.words)} "
        self._gaps = [0, *accumulate(len(word) + 1 for word in self.words)]

    def occurrences(self, wanted: str) -> Iterator[Span]:
        for at in self._positions(f" {wanted} "):
            yield self._span(at, len(wanted))

    def openings(self, wanted: str) -> Iterator[Span]:
        """Places where the text begins and is then cut off, at a line's end, an ellipsis or a quote."""
        for at in self._positions(f" {wanted[:_MIN_PREFIX_CHARS]}"):
            here = self.joined[at + 1 : at + 1 + len(wanted)]
            shared = next((i for i, (a, b) in enumerate(zip(here, wanted, strict=False)) if a != b), len(here))
            length = self.joined.rfind(" ", at, at + shared + 2) - at - 1
            if length >= _MIN_PREFIX_CHARS:
                span = self._span(at, length)._replace(whole=False)
                following = WORD.search(self.text, span.end)
                if following is None or _CUT_MARK.search(self.text, span.end, following.start() + 1):
                    yield span

    def runs_through(self, span: Span) -> bool:
        """A sentence goes on from here, so a memory of one word, such as "Yes", is there by chance."""
        return _MORE_WORDS.match(self.text, span.end) is not None

    def _positions(self, wanted: str) -> Iterator[int]:
        at = -1
        while (at := self.joined.find(wanted, at + 1)) >= 0:
            yield at

    def _span(self, at: int, length: int) -> Span:
        first, last = bisect_left(self._gaps, at), bisect_left(self._gaps, at + length + 1) - 1
        return Span(self.index, self.tokens[first][1], self.tokens[last][2])


_known_message = lru_cache(maxsize=32)(_Message)


def _message(index: int, text: str) -> _Message:
    """Instructions come again with every turn. A short text is cheap to read, and a huge one dear to keep."""
    return (_known_message if len(text) in _CACHED_LENGTHS else _Message)(index, text)


class Haystack:
    """Some messages of a prompt, by their position in it."""

    def __init__(self, messages: Mapping[int, str]) -> None:
        self._messages = [_message(index, text) for index, text in messages.items()]
        self._words = "".join(message.joined for message in self._messages)

    def lines(self) -> Iterator[list[str]]:
        """The words of each message."""
        return (message.words for message in self._messages)

    def joined(self) -> Iterator[tuple[int, str]]:
        """Each message's position, with its words in the form that `needle` gives."""
        return ((message.index, message.joined.strip()) for message in self._messages)

    def find(self, text: str) -> list[Span]:
        wanted = needle(text)
        return [span for message in self._messages for span in message.occurrences(wanted)] if wanted else []

    def place(self, texts: Sequence[str | None], reserved: Iterable[Span] = ()) -> dict[int, Span]:
        """A span of its own for each text that is there, by the text's position in `texts`.

        Long texts choose first, so "likes tea" is not found inside "likes tea with milk".
        """
        taken = list(reserved)
        placed: dict[int, Span] = {}
        needles = ((needle(text), position) for position, text in enumerate(texts) if text)
        wanted = sorted((pair for pair in needles if self._may_hold(pair[0])), key=lambda pair: -len(pair[0]))
        for search in (_Message.occurrences, _Message.openings):
            for words, position in wanted:
                if words and position not in placed:
                    lone = " " not in words
                    found = (s for m in self._messages for s in search(m, words) if not (lone and m.runs_through(s)))
                    if span := next((s for s in found if not any(s.overlaps(other) for other in taken)), None):
                        placed[position] = span
                        taken.append(span)
        return placed

    def _may_hold(self, words: str) -> bool:
        """Whole or cut short, a text is there only if its opening is. This rules out most hits at once."""
        return f" {words[:_MIN_PREFIX_CHARS]}" in self._words


def contains(text: str, part: str) -> bool:
    return bool(needle(part)) and f" {needle(part)} " in f" {needle(text)} "


def without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with each span replaced by a line break."""
    for start, end in sorted(set(spans), reverse=True):
        text = f"{text[:start]}\n{text[end:]}"
    return text
