"""Finding the parts of a prompt that stand between two markers."""

from __future__ import annotations

import re
from collections.abc import Iterator


class Frame:
    """Like the pattern `opening + rest`, where `rest` runs over any text to a closing marker.

    A pattern would look for that marker again from each opening, which takes quadratic time where it is missing.
    If one opening is never closed, nor is a later one, so a Frame stops there.
    """

    def __init__(self, opening: str, rest: str) -> None:
        self._opening = re.compile(opening, re.MULTILINE | re.DOTALL)
        self._whole = re.compile(f"(?>{opening}){rest}", re.MULTILINE | re.DOTALL)

    def finditer(self, text: str, start: int = 0) -> Iterator[re.Match[str]]:
        while (opened := self._opening.search(text, start)) and (found := self._whole.match(text, opened.start())):
            yield found
            start = found.end()

    def search(self, text: str) -> re.Match[str] | None:
        return next(self.finditer(text), None)
