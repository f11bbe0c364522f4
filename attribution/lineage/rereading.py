"""One text that redaction read in two ways, because it learnt of a name or a value between the two calls."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher

from ...text import PSEUDONYM, WORD, pseudonym_kind

_MOST_WORDS = 5000
"""Comparing longer texts could hold up the deriver."""


def is_reread(one: str | None, other: str | None) -> bool:
    """They differ only where one has pseudonyms, and the other has words for which those could stand."""
    if not (one and other and (PSEUDONYM.search(one) or PSEUDONYM.search(other))):
        return False
    first, second = WORD.findall(one), WORD.findall(other)
    if first == second or max(len(first), len(second)) > _MOST_WORDS:
        return False
    steps = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    changes = ((first[a:b], second[c:d]) for step, a, b, c, d in steps if step != "equal")
    return all(_stand_for(old, new) or _stand_for(new, old) for old, new in changes)


def _stand_for(pseudonyms: Sequence[str], words: Sequence[str]) -> bool:
    kinds = set(map(pseudonym_kind, pseudonyms))
    if not (kinds and words) or None in kinds or any(map(pseudonym_kind, words)):
        return False
    if kinds == {"name"}:
        return len(words) == len(pseudonyms) and all(word[0].isupper() for word in words)
    return all(any(map(str.isdecimal, word)) for word in words)
