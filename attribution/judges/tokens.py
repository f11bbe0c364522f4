"""One sentence as words, each with its key, its clause and any quantity that it states."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import regex

from ...text import WORD, fold, pseudonym_kind
from . import grammar, lexicon
from .quantities import Quantity, read_number, starts_number

_PHONE = r"(?:\d{3}[- ]){1,2}\d{4}(?<!00)(?!\d)"
_NUMBER = rf"{_PHONE}|(?:(?<!\S)-)?\d+(?:[.,:]\d+)*"
_MARKS = r"[,;:()$€£%—–、]|(?<= )-(?= )"
_ASCII_TOKEN = re.compile(rf"{_NUMBER}|[A-Za-z][A-Za-z0-9]*(?:'[A-Za-z]+)?|{_MARKS}")
BREAKS = frozenset(",;:()—–、-")
_SHORT_FORMS = {"s": "'s", "m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would"}
_BEFORE_NOT = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
_NO_APOSTROPHE = {"cannot": "can't", "im": "i'm", "ive": "i've"} | {
    f"{verb}nt": f"{verb}n't" for verb in ("do", "does", "did", "ca", "is", "are", "was", "wo", "have", "has")
}
_GRADES = ("positive", "negative", "plus", "minus", "major", "minor")
"""Before one of these, a capital A is a letter and no article."""
_SILENT = grammar.ENGLISH | BREAKS | {"'s", "$", "€", "£", "%"}
_SILENT_ELSEWHERE = _SILENT | grammar.OTHER | grammar.OTHER_ALSO_ENGLISH | grammar.OTHER_IN_NAMES


@dataclass(slots=True)
class Word:
    written: str
    plain: str
    key: str
    """What it is compared by. Empty for a function word or a punctuation mark."""
    quantity: Quantity | None = None
    following: str = ""
    """The key of the next word."""
    negated: bool = False
    averted: bool = False
    """The object of an allergy, which rules it out as a negator would."""
    denied: bool = False
    """The subject of "is not": "bonds" in "bonds are not suitable"."""
    former: bool = False
    """Said to have been so, and to be so no more."""
    conditional: bool = False
    """Part of a condition on the rest of the sentence."""

    @property
    def capitalized(self) -> bool:
        return self.written[0].isupper()

    @property
    def titled(self) -> bool:
        """It is written as a name is."""
        return self.written.istitle() or pseudonym_kind(self.written) == "name"

    @property
    def hides(self) -> str | None:
        """The kind of exact detail for which it is a pseudonym. That of a name counts as any name does."""
        return None if (kind := pseudonym_kind(self.written)) == "name" else kind


@cache
def _any_token() -> regex.Pattern[str]:
    return regex.compile(rf"{_NUMBER}|(?:{WORD.pattern})(?:'\p{{Latin}}+)?|{_MARKS}", regex.V1)


@cache
def _script(name: str) -> regex.Pattern[str]:
    return regex.compile(name)


def is_unspaced(text: str) -> bool:
    scripts = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
    return not text.isascii() and _script(scripts).search(text) is not None


def tokenize(text: str) -> tuple[list[Word], bool]:
    """The words of a sentence, and whether it is English."""
    unspaced = is_unspaced(text)
    if unspaced:
        for word in grammar.UNSPACED_STOP_WORDS:
            text = text.replace(word, " ไม่ " if word == "ไม่" else " ")
    written: list[str] = []
    tokens: list[str] = _ASCII_TOKEN.findall(text) if text.isascii() else _any_token().findall(text)
    for token in tokens:
        token = _NO_APOSTROPHE.get(token, token)
        if "'" in token:
            written += _expand(token)
        else:
            written.append(token)
    plain = [fold(token) for token in written]
    english = grammar.is_english(plain) and (text.isascii() or not _script(r"[^\P{L}\p{Latin}]").search(text))
    words = _keyed(written, plain, _SILENT if english else _SILENT_ELSEWHERE)
    for word, following in pairwise(words):
        word.following = following.key
    return (_paired(words) if unspaced else words), english


def _expand(token: str) -> list[str]:
    head, _, tail = token.partition("'")
    if tail.lower() == "t" and head[-1] in "nN":
        return [_BEFORE_NOT.get(head[:-1].lower(), head[:-1] or "do"), "not"]
    if tail.lower() in _SHORT_FORMS:
        return [head, _SHORT_FORMS[tail.lower()]]
    return [tail] if len(head) <= 2 else [head]  # An elided article, as in "l'eau"; or a suffix, as in "Ankara'da".


def _keyed(written: list[str], plain: list[str], silent: frozenset[str]) -> list[Word]:
    words: list[Word] = []
    at = 0
    while at < len(plain):
        word, end = plain[at], at + 1
        if starts_number(word) and word not in silent:
            quantity, end = read_number(plain, at)
            words.append(Word(" ".join(written[at:end]), word, "#", quantity))
        elif word in silent and not (written[at] == "A" and (at or len(plain) == 1 or plain[1] in _GRADES)):
            words.append(Word(written[at], word, ""))
        elif end < len(plain) and (meaning := lexicon.PHRASES.get((lexicon.key(word), plain[end]))):
            words.append(Word(f"{written[at]} {written[end]}", meaning, lexicon.key(meaning)))
            end += 1
        else:
            words.append(Word(written[at], word, lexicon.key(word)))
        at = end
    return words


def _paired(words: list[Word]) -> list[Word]:
    """Unspaced scripts are compared by pairs of characters. A Han or Hangul one also means something alone."""
    meaningful, hiragana = _script(r"[\p{Han}\p{Hangul}]").match, _script(r"\p{Hiragana}").match
    only_hiragana = all(hiragana(word.plain) for word in words if word.key)
    result: list[Word] = []
    previous = ""
    for word in words:
        letter = word.plain
        if word.quantity or not is_unspaced(letter):
            previous = ""
        elif letter in grammar.UNSPACED_STOP or (hiragana(letter) and not only_hiragana):
            previous = word.key = ""
        else:
            ending = letter in grammar.KOREAN_ENDINGS
            if previous and not ending:
                result.append(Word(previous + letter, "", previous + letter))
            if ending or not meaningful(letter):
                word.key = ""
            previous = letter
        result.append(word)
    return result
