"""Values that a cue gave away, kept in memory so that they are known where they come again without one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ...text import fold
from .credentials import is_distinctive
from .found import LETTERS, Found
from .numbers import KINDS

REMEMBERED = 100_000
"""Of numbers, and as many of other values. The one that was seen longest ago goes first."""

_WORD = re.compile(rf"[{LETTERS}]+")
_IS_LETTER = re.compile(rf"[{LETTERS}]").match
_LONG_CHARS, _HUGE_CHARS = 2000, 200_000


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


_words_of_long = lru_cache(maxsize=16)(_words)
"""Instructions come with every call."""


class Recall:
    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        """Of the numbers, by their values."""
        self.learnt = 0
        self._by_first_word: dict[str, dict[str, tuple[str, str]]] = {}
        self._passing: list[tuple[str, str]] = []

    def add(self, written: str, found: Found) -> None:
        if found.kind in KINDS:
            self._add_number(found)
        else:
            self._add_words(written, found)

    def _add_number(self, found: Found) -> None:
        self.learnt += found.value not in self._kinds
        self._kinds[found.value] = self._kinds.pop(found.value, found.kind)
        if len(self._kinds) > REMEMBERED:
            del self._kinds[next(iter(self._kinds))]

    def _add_words(self, written: str, found: Found) -> None:
        if not (word := _WORD.search(written)) or len(written) < 3:
            return
        first = word[0].lower()
        spelled = self._by_first_word[first] = self._by_first_word.pop(first, {})
        if written not in spelled:
            spelled[written] = found.kind, found.value
            self.learnt += 1
            if not (written[0].isupper() if found.kind == "name" else is_distinctive(written)):
                self._passing.append((first, written))
        if len(self._by_first_word) > REMEMBERED:
            del self._by_first_word[next(iter(self._by_first_word))]

    def end_call(self) -> None:
        """A password such as "summer", or a PIN, means something else in another call."""
        for first, written in self._passing:
            if (spelled := self._by_first_word.get(first)) and spelled.pop(written, None) and not spelled:
                del self._by_first_word[first]
        self._passing.clear()

    def find(self, text: str, numbers: Iterable[Found]) -> Iterator[Found]:
        """`numbers` are all in the text that could be one."""
        yield from (number._replace(cued=True) for number in numbers if self._kinds.get(number.value) == number.kind)
        if not self._by_first_word:
            return
        words = _words_of_long(text) if _LONG_CHARS < len(text) < _HUGE_CHARS else _words(text)
        for first in [word for word in words if word in self._by_first_word]:
            for written, (kind, value) in self._by_first_word[first].items():
                # Search indexes keep a copy of a text in lower case.
                sought = fold(written) if text.islower() else written
                at = -1
                while (at := text.find(sought, at + 1)) >= 0:
                    if not ((at and _IS_LETTER(text, at - 1)) or _IS_LETTER(text, at + len(sought))):
                        yield Found(at, at + len(sought), kind, value)
