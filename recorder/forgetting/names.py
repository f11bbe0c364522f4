"""The users' ids. Where a user's id belongs, any id is found. In prose it depends on the id:

opaque   `u-48213`, `ada@example.com`   wherever it stands, even inside a longer name
a word   `ada`                          as a whole word, unless somebody else uses that word
common   `1`, `user`, `me`              never
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection, Iterator

from ...model import FORGOTTEN
from ...text import words
from ..redaction.leaves import Edit
from .words import is_telling

_SHORTEST_WORD, _SHORTEST_OPAQUE, _SHORTEST_NUMBER = 3, 5, 7
_PLACEHOLDERS = frozenset({"default", "test", "demo", "guest", "anonymous", "admin", "unknown", "main", "null"})
_DEFAULTS = re.compile(r"(?i)default[-_]\w+")


class Names:
    def __init__(self, users: Collection[str], everyone: Collection[str], used_by_others: Collection[str]) -> None:
        self.stand_ins = {user: FORGOTTEN + secrets.token_hex(4) for user in users}
        self._longer = [other for other in everyone if other not in users and any(user in other for user in users)]
        self._opaque = {user for user in users if _is_opaque(user)}
        self._words = {u for u in users if _is_a_word(u) and not set(words(u)) <= set(used_by_others)} - self._opaque
        self._folded = {user.lower(): user for user in self._opaque | self._words}
        self._in_prose = self._pattern(r"(?<!\w)(?<!\w[-.@])(?:%s)(?![-.@]?\w)")
        self._in_names = self._pattern(r"(?<![^\W_])(?:%s)(?![^\W_])")
        self._others = {other.lower() for other in everyone if other not in users}

    def mentioned(self, text: str) -> Iterator[str]:
        """In the very case of the id: `Will` may be anybody, and `will` nobody."""
        return (found[0] for found in self._matches(text, self._in_prose) if found[0] in self.stand_ins)

    def edits(self, text: str, *, in_names: bool = False) -> Iterator[Edit]:
        """`in_names` also takes a word out of such a name as `memories_ada`."""
        for found in self._matches(text, self._in_names if in_names else self._in_prose):
            spelled = found[0].lower()
            if spelled in self._folded and (found[0] in self.stand_ins or spelled not in self._others):
                yield *found.span(), self.stand_ins[self._folded[spelled]]

    def _matches(self, text: str, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        lower = text.lower()
        if any(user in lower for user in self._folded):
            taken = [each.span() for other in self._longer for each in re.finditer(re.escape(other), text)]
            for found in pattern.finditer(text):
                if not any(start <= found.start() and found.end() <= end for start, end in taken):
                    yield found

    def _pattern(self, for_a_word: str) -> re.Pattern[str]:
        def either(users: Collection[str]) -> str:
            return "|".join(map(re.escape, sorted(users, key=len, reverse=True))) or "(?!)"

        return re.compile(rf"(?i)(?<![^\W_])(?:{either(self._opaque)})(?![^\W_])|{for_a_word % either(self._words)}")


def _is_opaque(user: str) -> bool:
    if user.isdigit():
        return len(user) >= _SHORTEST_NUMBER
    return len(user) >= _SHORTEST_OPAQUE and not user.isalpha() and not _DEFAULTS.fullmatch(user)


def _is_a_word(user: str) -> bool:
    is_long = len(user) >= _SHORTEST_WORD or not user.isascii()
    return is_long and user.isalpha() and is_telling(user.lower()) and user.lower() not in _PLACEHOLDERS
