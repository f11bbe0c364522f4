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

    def in_ascii(self) -> Text:
        return self._replace(text=in_ascii(self.text), lead=in_ascii(self.lead))


Detector = Callable[[Text], Iterable[Found]]

LETTERS = r"0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
"""Of the scripts that put spaces between words. In Chinese, a number or an address touches the words around it."""
CLAIMED = r"[*`'\"”)]{0,3} (?:is|was|as) (?:my|his|her|their|your|our|the)(?: [\w']+){0,2}? "
"""Between a value and a cue that follows it: "31926819 is my new account number"."""
_NOT_A_LETTER = re.compile(r"[\W_]+")
_LOOK_ALIKES = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), ord("-")),
    **dict.fromkeys(map(ord, "\u00a0\u2007\u2009\u200b\u202f\u2060\u3000"), ord(" ")),
    0x2019: ord("'"),
}
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|_")


def in_ascii(text: str) -> str:
    """With plain characters for the dashes, spaces and wide forms of typeset text. Every position stays."""
    return text if text.isascii() else text.translate(_LOOK_ALIKES)


def in_words(code: str) -> str:
    """Prose quotes names such as `account_number` and `accountNumber`."""
    return _WORD_BREAK.sub(" ", code)


def compact(written: str) -> str:
    """Without case, spaces and punctuation, and with digits as ASCII has them."""
    if written.isascii():
        return _NOT_A_LETTER.sub("", written).lower()
    bare = _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", written)).casefold()
    return bare if bare.isascii() else "".join(str(unicodedata.decimal(letter, letter)) for letter in bare)
