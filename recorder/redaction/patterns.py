"""The user's own regular expressions."""

from __future__ import annotations

from collections.abc import Iterator

import regex

from ...errors import InputError, MemtapError
from .found import Found, Text, compact

_TIMEOUT_SECONDS = 1.0
"""For one pattern on one text."""


class TooSlowError(MemtapError):
    """The message holds nothing of the text."""


class Pattern:
    """If it has a group named `value`, only that is replaced."""

    def __init__(self, name: str, expression: str) -> None:
        if not regex.fullmatch(r"[A-Za-z][A-Za-z_-]{0,23}", name):
            raise InputError("A pattern's name is up to 24 letters, `_` and `-`, as in mrn=MRN-[0-9]{7}.")
        try:
            self._pattern = regex.compile(expression)
        except (regex.error, RecursionError, OverflowError) as error:
            raise InputError(f"The pattern {name} is no regular expression: {error}.") from None
        if self._pattern.fullmatch(""):
            raise InputError(f"The pattern {name} matches empty text. Use + in place of *.")
        self.name, self.kind = name, compact(name)
        self._group = "value" if "value" in self._pattern.groupindex else 0

    def __call__(self, text: Text) -> Iterator[Found]:
        try:
            for match in self._pattern.finditer(text.text, timeout=_TIMEOUT_SECONDS):
                if value := match[self._group]:
                    yield Found(*match.span(self._group), self.kind, compact(value) or value, cued=bool(self._group))
        except TimeoutError:
            raise TooSlowError(f"The pattern {self.name} took over a second on one text. Simplify it.") from None
