"""Values that an earlier run replaced. The recording holds their pseudonyms, so the key knows them again."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from ...store import Graph
from ...text import PSEUDONYM, WORD, pseudonym_kind
from . import credentials, names, numbers
from .found import Found, Text, compact
from .pseudonyms import Key
from .recall import REMEMBERED, is_lasting

_NEED_NO_CUE = ("email", "hash", "data")
_TOKEN, _WHOLE = re.compile(r"(?<!\S)\S*\w"), re.compile(r"\w(?:.*\w)?")


def pseudonyms_in(graph: Graph) -> set[str]:
    """Those of memories before those of messages, since a search may bring any memory back."""
    found: set[str] = set()
    for text in graph.statements.holding("Pii"):
        found.update(match[0] for match in PSEUDONYM.finditer(text) if match[1].lower() not in _NEED_NO_CUE)
        if len(found) >= REMEMBERED:
            break
    return found


def spellings(text: str, kinds: Collection[str]) -> Iterator[Found]:
    """Everything in a text that could be a value of these kinds, given the right cue."""
    if any(kind in numbers.KINDS for kind in kinds):
        yield from (number for number in numbers.spellings(text) if number.kind in kinds)
    yield from credentials.spellings(text) if "secret" in kinds else ()
    yield from names.spellings(text) if "name" in kinds else ()
    for kind in sorted(set(kinds) - {*numbers.KINDS, "secret", "name"}):
        parts = (*WORD.finditer(text), *_TOKEN.finditer(text), *_WHOLE.finditer(text))
        yield from (Found(*part.span(), kind, compact(part[0])) for part in parts)


class Earlier:
    def __init__(self, key: Key, pseudonyms: Collection[str]) -> None:
        self._key, self._pseudonyms = key, pseudonyms
        self._kinds = set(filter(None, map(pseudonym_kind, pseudonyms)))

    def __call__(self, text: Text) -> Iterator[Found]:
        for found in () if text.is_id or not self._kinds else spellings(text.text, self._kinds):
            lasts = is_lasting(text.text[found.start : found.end], found.kind)
            if lasts and self._key.pseudonym(found.kind, found.value) in self._pseudonyms:
                yield found._replace(cued=True)
