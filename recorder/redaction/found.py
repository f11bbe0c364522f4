"""What a detector finds, and what it may go by."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Found(NamedTuple):
    start: int
    end: int
    kind: str
    """The word in its pseudonym."""
    value: str
    """The same for every spelling of it."""
    cued: bool = False
    """Only the words around it gave it away, so it has to be remembered to be known elsewhere."""


class Text(NamedTuple):
    text: str
    lead: str = ""
    """What introduces it: the name of its field in words, or the question that it answers."""
    is_id: bool = False
    """It names something, so it must be treated alike wherever it stands, and bare digits are only a number."""

    def before(self, position: int, reach: int) -> str:
        window = self.text[max(0, position - reach) : position]
        return "" if self.is_id else f"{self.lead} {window}" if position < reach else window


Detector = Callable[[Text], Iterable[Found]]

LETTERS = r"0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
"""Of the scripts that put spaces between words. In Chinese, a number or an address touches the words around it."""
_NOT_A_LETTER = re.compile(r"[\W_]+")


def compact(written: str) -> str:
    """Without case, spaces and punctuation, and with digits as ASCII has them."""
    bare = _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", written)).casefold()
    return bare if bare.isascii() else "".join(str(unicodedata.decimal(letter, letter)) for letter in bare)
