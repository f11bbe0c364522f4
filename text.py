"""Text as memtap compares it: as words, whatever the case, spacing, punctuation or escaping."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache, wraps
from itertools import pairwise
from typing import cast

import regex
import Stemmer

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
WORD = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)
"""A run of letters and digits, or one character of a script in which spaces do not mark words."""

ASCII_WORD = re.compile(r"[a-z0-9]+")
"""What `WORD` finds in lower-case ASCII, several times as fast."""

PSEUDONYM = re.compile(r"[Pp]ii([A-Za-z]{1,24})[0-9][0-9a-z]{10}[0-9]")
"""What redaction puts in a value's place: one word, which names the value's kind and which no stemmer shortens."""

_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]").match
_LATIN_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")
_stem = cast(Callable[[str], str], Stemmer.Stemmer("english").stemWord)  # pyright: ignore[reportUnknownMemberType]


_CACHED_TEXTS, _CACHED_CHARS = 4096, 500


def cached_if_short(function: Callable[[str], str]) -> Callable[[str], str]:
    """Memories and questions come again and again. Longer texts would make the cache large."""
    cached = lru_cache(_CACHED_TEXTS)(function)

    @wraps(function)
    def either(text: str) -> str:
        return cached(text) if len(text) <= _CACHED_CHARS else function(text)

    return either


def fold(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFKC", word).casefold()


def pseudonym_kind(word: str) -> str | None:
    return found[1].lower() if (found := PSEUDONYM.fullmatch(word)) else None


def words(text: str) -> list[str]:
    return ASCII_WORD.findall(text.lower()) if text.isascii() else [fold(word) for word in WORD.findall(text)]


@lru_cache(maxsize=65536)
def term(word: str) -> str:
    """A folded word's stem, without accents."""
    if not word.isascii():
        word = unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", word)))
    return _stem(word)


def terms(text: str) -> list[str]:
    """What the full-text index holds: stems, and for unspaced scripts each character and each pair."""
    found = words(text)
    result = [term(word) for word in found]
    if not text.isascii():
        result += [a + b for a, b in pairwise(found) if _IS_UNSPACED(a) and _IS_UNSPACED(b)]
    return result


@cached_if_short
def plain(text: str) -> str:
    """The form in which two texts count as the same. Text with no words, such as an emoji, is kept."""
    return " ".join(words(text)) or text.strip()


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def key(*parts: str) -> int:
    """A stable 64-bit hash, signed so that every SQL engine can index it."""
    digest = hashlib.blake2b("\x1f".join(parts).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def shorten(text: str, limit: int) -> str:
    """The text on one line of at most `limit` characters."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
