"""Values that a cue gave away, kept in memory so that they are known where they come again without one."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...text import fold
from .credentials import is_distinctive
from .found import LETTERS, Found

REMEMBERED = 100_000
"""Of numbers, and as many of other values. The one that was seen longest ago goes first."""

_WORD = re.compile(rf"[{LETTERS}]+")
_IS_LETTER = re.compile(rf"[{LETTERS}]").match


class Recall:
    def __init__(self) -> None:
        self.numbers: dict[str, str] = {}
        """The kind of each, by its value."""
        self.learnt = 0
        self._by_first_word: dict[str, dict[str, tuple[str, str]]] = {}
        self._passing: list[tuple[str, str]] = []

    def add_number(self, found: Found) -> None:
        self.learnt += found.value not in self.numbers
        self.numbers[found.value] = self.numbers.pop(found.value, found.kind)
        if len(self.numbers) > REMEMBERED:
            del self.numbers[next(iter(self.numbers))]

    def add(self, written: str, found: Found) -> None:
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

    def find(self, text: str) -> Iterator[Found]:
        if not self._by_first_word:
            return
        lowered = text.lower()
        for first in self._by_first_word.keys() & set(_WORD.findall(lowered)):
            for written, (kind, value) in self._by_first_word[first].items():
                # Search indexes keep a copy of a text in lower case.
                sought = fold(written) if lowered == text else written
                at = -1
                while (at := text.find(sought, at + 1)) >= 0:
                    if not ((at and _IS_LETTER(text, at - 1)) or _IS_LETTER(text, at + len(sought))):
                        yield Found(at, at + len(sought), kind, value)
