"""Blots over the words that came into a user's calls from outside a token's scope.

They are found as lineage finds a memory in a prompt: through escaping, re-wrapping and truncation. A paraphrase is not.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from ..attribution.lineage.spans import Haystack, Span, needle
from ..store.outside import Intruders
from ..store.scope import BLOT
from ..text import sentences

_KEY_CHARS = 16
"""The shortest opening by which `Haystack` knows a text."""
_TELLING_WORDS = 4
"""A sentence of a longer memory is masked alone if it has this many."""
_LABEL = re.compile(r"""[^\s"'\\,;=()<>\[\]{}|]+""")


class Mask:
    def __init__(self, intruders: Intruders) -> None:
        self._labels = intruders.labels | intruders.memories
        self._phrases = [label for label in self._labels if not _LABEL.fullmatch(label)]
        # An agent that searches with no filter has thousands, so each text is tried only against those that may fit.
        self._by_opening: defaultdict[str, set[str]] = defaultdict(set)
        for text in intruders.texts:
            parts = (part for line in text.splitlines() for part in (line, *sentences(line)))
            for part in (text, *(part for part in parts if len(part.split()) >= _TELLING_WORDS)):
                if words := needle(part):
                    self._by_opening[words[:_KEY_CHARS]].add(part)
        self._lengths = {len(opening) for opening in self._by_opening}

    def __call__(self, text: str, /) -> str:
        places = [(span.start, span.end) for span in self._spans(text)]
        if not places:
            return text
        characters = list(text)
        for start, end in (*places, *self._labels_in(text)):
            characters[start:end] = BLOT * (end - start)
        return "".join(characters)

    def _spans(self, text: str) -> list[Span]:
        words = needle(text)
        starts = [word.start() for word in re.finditer(r"\S+", words)]
        openings = {words[start : start + length] for start in starts for length in self._lengths}
        likely = sorted(part for opening in openings & self._by_opening.keys() for part in self._by_opening[opening])
        if not likely:
            return []
        haystack, found = Haystack({0: text}), list[Span]()
        while more := haystack.place(likely, found):
            found += more.values()
        # `place` gives each stretch to one text, and two memories may overlap.
        return found + [span for part in likely if " " in needle(part) for span in haystack.find(part)]

    def _labels_in(self, text: str) -> Iterator[tuple[int, int]]:
        """Sought only beside an intruder. Elsewhere "bob" may be anybody."""
        for token in _LABEL.finditer(text):
            if not self._labels.isdisjoint((token[0], token[0].rstrip(".:"), token[0].rpartition(":")[2])):
                yield token.span()
        for phrase in self._phrases:
            if phrase in text:
                yield from (found.span() for found in re.finditer(re.escape(phrase), text))
