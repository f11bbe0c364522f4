"""Values that a cue gave away, kept in memory so that they are known where they come again without one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ...model import SECOND, Micros
from ...text import fold
from .credentials import is_distinctive
from .found import LETTERS, Found
from .numbers import KINDS

REMEMBERED = 100_000
"""Of numbers, and as many of other values. The one that was seen longest ago goes first."""
LINGERS = 30 * 60 * SECOND
"""How long a question waits for its answer, and how long a PIN is known after its last cue."""

_WORD = re.compile(rf"[{LETTERS}]+")
_IS_LETTER = re.compile(rf"[{LETTERS}]").match
_LONG_CHARS, _HUGE_CHARS = 2000, 200_000


def is_lasting(written: str, kind: str) -> bool:
    """A password such as "summer", or a PIN, will mean something else another day."""
    return kind in KINDS or (written[:1].isupper() if kind == "name" else is_distinctive(written))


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
        self._passing: dict[tuple[str, str], Micros] = {}
        """Until when each is known, by its first word and its spelling."""
        self._now = 0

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
        if not is_lasting(written, found.kind):
            is_a_pin = len(written) >= 4 and written.isdecimal()
            self._passing[first, written] = self._now + LINGERS if is_a_pin else 0
        if len(self._by_first_word) > REMEMBERED:
            del self._by_first_word[next(iter(self._by_first_word))]

    def begin_call(self, now: Micros) -> None:
        self._now = now
        for first, written in [passing for passing, until in self._passing.items() if until <= now]:
            del self._passing[first, written]
            if (spelled := self._by_first_word.get(first)) and spelled.pop(written, None) and not spelled:
                del self._by_first_word[first]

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
