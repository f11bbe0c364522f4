"""Meaningless words in place of a leak's.

A word has one stand-in throughout, so a hit still stands in its prompt and an answer still follows it. The key from
which the stand-ins are made is random and is never kept, so guessing a word confirms nothing.

A leak has a reach: the user whose call it entered, ANYBODY if that is not known, or one exchange if it went no
further. Within its reach three things are replaced:

a window   of the leaked text, or of what a model made of it: the telling words in it
a value    of a leaked record's metadata, where it is a whole string
a term     that nobody but them had used until then, wherever it stands in prose
"""

from __future__ import annotations

import hashlib
import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ...model import END_OF_TIME, Micros
from ...text import WORD, fold, term, words
from ..redaction.leaves import Edit, edited
from .words import WINDOW, Run, Words, is_telling, telling_terms, windows

ANYBODY = ""

_MACHINE_WORD = re.compile(r"[a-z0-9_.:/@+-]*|[0-9T:.+Z-]{19,}|ADD|UPDATE|DELETE|NONE|PENDING|SUCCEEDED|FAILED")
"""A whole string of this form is a protocol's: a role, a model, an id or a time."""
_CONSONANTS, _VOWELS, _LAST = "bdfgjkmnprtvz", "aiou", "bkpqvxz"
"""No English suffix ends in one of the last, so stemming leaves a stand-in alone."""
_HAN = range(0x3400, 0x4DB5)
"""Rare characters. In a script without spaces, letters would run together into one word."""
_REMEMBERED = 20_000


class Audience(NamedTuple):
    """Whom a call is for."""

    users: frozenset[str]
    """Empty if that is not known."""
    exchange: str
    at: Micros


class Disguise:
    def __init__(self, theirs: Words) -> None:
        self._theirs, self._key = theirs, secrets.token_bytes(32)
        self.seen = set(theirs.common_terms)
        """Their terms that the calls which stay have had so far, other than by a leak."""
        self._windows: defaultdict[Run, dict[str, frozenset[str]]] = defaultdict(dict)
        """The terms to replace in each, by reach."""
        self._alone: set[Run] = set()
        """Windows that are too short to count unless they are a line of their own."""
        self._released: dict[tuple[Run, str], Micros] = {}
        """When a user came by a window without the leak."""
        self._sizes: set[int] = set()
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._terms: defaultdict[str, set[str]] = defaultdict(set)
        self._users: set[str] = set()
        self._exchanges: set[str] = set()
        self._untouched: set[int] = set()
        """Hashes of the texts that hold nothing of any leak so far."""
        self._added: set[tuple[str, str]] = set()

    def reach_of(self, audience: Audience, *, onward: bool) -> set[str]:
        if not onward:
            self._exchanges.add(audience.exchange)
            return {audience.exchange}
        self._users |= (reach := set(audience.users or [ANYBODY]))
        return reach

    def add(self, text: str, reach: Collection[str]) -> None:
        """A text of theirs."""
        if new := [each for each in reach if (text, each) not in self._added]:
            self._added.update((text, each) for each in new)
            run = words(text)
            size = min(WINDOW, len(run))
            found = list(enumerate(windows(run, size)))
            shared = {start + n for start, window in found if window in self._theirs.shared for n in range(size)}
            for start, window in found:
                if window not in self._theirs.shared:
                    # Where it overlaps what another said too, the words that differ are enough to break it.
                    own = telling_terms([word for place, word in enumerate(window, start) if place not in shared])
                    self._add_windows([window], own or telling_terms(window), new)
                    self._alone.update([window] if size == 1 else [])
            self._add_terms(run, new)

    def add_value(self, value: str, reach: Collection[str]) -> None:
        if not self._values[value].issuperset(reach):
            self._values[value].update(reach)
            self._add_terms(words(value), reach)

    def follow(self, given: Iterable[str], question: str, made: Iterable[str], audience: Audience) -> bool:
        """Extend the leak to what a model made of it. False if it was given none.

        A word is the leak's if nothing else that was given has it, or only the question does and it comes with the
        word that it has before it in the leak.
        """
        leaked, others, pairs = set[str](), set[str](), set[Run]()
        for text in {*given, question}:
            edits = self.edits(text, audience)
            replaced = {fold(text[start:end]) for start, end, _ in edits}
            leaked |= telling_terms([*replaced])
            pairs.update(pair for pair in windows(words(text) if edits else (), 2) if pair[1] in replaced)
            others |= set() if text == question else telling_terms(words(edited(text, edits)))
        asked = telling_terms(words(edited(question, self.edits(question, audience))))
        for run in map(words, made) if leaked - others else ():
            echoed = telling_terms([word for _, word in pairs.intersection(windows(run, 2))])
            reach = self.reach_of(audience, onward=True)
            taken = leaked - others - (asked - echoed)
            # A question with options holds the reply, and a transcript may join its lines. All copies must agree.
            is_an_option = len(run) == WINDOW - 1 and tuple(run) in windows(words(question), len(run))
            self._add_windows(windows(run, min(WINDOW, len(run))), taken, reach, if_short_alone=not is_an_option)
        return bool(leaked)

    def release(self, made: Iterable[str], audience: Audience) -> None:
        """A model made this without the leak. Where it happens to say the same, that is its user's from now on."""
        for run in map(words, made):
            for window in (each for size in self._sizes for each in windows(run, size) if each in self._windows):
                for user in audience.users or [ANYBODY]:
                    self._released.setdefault((window, user), audience.at)

    def may_touch(self, audience: Audience) -> bool:
        reached = not self._users.isdisjoint([ANYBODY, *audience.users]) if audience.users else bool(self._users)
        return reached or audience.exchange in self._exchanges

    def edits(self, text: str, audience: Audience, *, is_prose: bool = False) -> list[Edit]:
        if hash(text) in self._untouched and not is_prose:
            return []
        is_value = any(self._reaches(each, audience) for each in self._values.get(text, ()))
        if not (is_value or is_prose) and _MACHINE_WORD.fullmatch(text):
            return []
        run = words(text)
        rare = {word for word in set(run) if term(word) in self._terms}
        if not (is_value or rare or any(self._windows.keys() & windows(run, size) for size in self._sizes)):
            if text not in self._values and len(self._untouched) < _REMEMBERED:
                self._untouched.add(hash(text))
            return []
        spans = [word.span() for word in WORD.finditer(text)]
        run = [fold(text[start:end]) for start, end in spans]
        rare = {word for word in rare if any(self._reaches(each, audience) for each in self._terms[term(word)])}
        places = {place for place, word in enumerate(run) if is_value or word in rare}
        places.update(self._in_windows(text, spans, run, audience))
        return [(*spans[n], self._stand_in(text[spans[n][0]], run[n])) for n in sorted(places) if is_telling(run[n])]

    def _in_windows(self, text: str, spans: list[tuple[int, int]], run: list[str], audience: Audience) -> Iterator[int]:
        for size in self._sizes:
            for start, window in enumerate(windows(run, size)):
                if window in self._windows and (
                    window not in self._alone or _stands_alone(text, spans[start][0], spans[start + size - 1][1])
                ):
                    terms = self._terms_of(window, audience)
                    yield from (start + place for place, word in enumerate(window) if term(word) in terms)

    def _terms_of(self, window: Run, audience: Audience) -> set[str]:
        found: set[str] = set()
        if any(self._released.get((window, user), END_OF_TIME) <= audience.at for user in audience.users or [ANYBODY]):
            return found
        for reach, terms in self._windows[window].items():
            if self._reaches(reach, audience):
                # A leak into an unknown user's call is a poor reason to take from anybody what they said themselves.
                own = (self._theirs.said_by.get(user, ()) for user in audience.users if reach == ANYBODY)
                found |= terms.difference(*own)
        return found

    def _reaches(self, reach: str, audience: Audience) -> bool:
        if reach in self._exchanges:
            return reach == audience.exchange
        return reach == ANYBODY or reach in audience.users or not audience.users

    def _add_windows(
        self, found: Iterable[Run], terms: set[str], reach: Collection[str], *, if_short_alone: bool = False
    ) -> None:
        for window in found:
            is_short = len(window) < WINDOW
            if (replaced := frozenset(telling_terms(window) & terms)) and (
                is_short or window not in self._theirs.shared
            ):
                if if_short_alone and is_short and window not in self._windows:
                    self._alone.add(window)
                self._sizes.add(len(window))
                for each in reach:
                    self._windows[window][each] = replaced | self._windows[window].get(each, frozenset())
                self._untouched.clear()

    def _add_terms(self, run: list[str], reach: Collection[str]) -> None:
        for each in telling_terms(run) & self._theirs.terms:
            if each in self._terms or (each not in self.seen and not (each.isdigit() and len(each) < WINDOW)):
                self._terms[each].update(reach)
        self._untouched.clear()

    def _stand_in(self, initial: str, word: str) -> str:
        noise = hashlib.blake2b(term(word).encode(errors="replace"), key=self._key).digest()
        if len(word) == 1 and not word.isascii() and len(words(word * 2)) == 2:
            return chr(_HAN[int.from_bytes(noise[:4]) % len(_HAN)])
        if word.isdigit():
            digits = "".join(str(1 + byte % 9) for byte in noise[: len(word)])
            return digits if digits != word else str(int(digits) + 1)
        alphabets = (_CONSONANTS, _VOWELS) * 3 + (_LAST,)
        made = "".join(letters[byte % len(letters)] for letters, byte in zip(alphabets, noise, strict=False))
        return made.capitalize() if initial.isupper() else made


def _stands_alone(text: str, start: int, end: int) -> bool:
    """On its line, but for a label such as `assistant:`."""
    before, after = text[:start].rpartition("\n")[2], text[end:].partition("\n")[0]
    return not words(after) and not words(before.rpartition(":")[2])
