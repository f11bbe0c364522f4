"""What a text says once its escapes are read, and the way back to where it says so."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote_plus

from .leaves import Edit

_HEX = "[0-9a-fA-F]"
_OF_JSON = rf'\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|\\u{_HEX}{{4}}|\\["\\/bfnrt]'
_MORE = f"%[89abAB]{_HEX}"
_OF_URLS = rf"%[0-7]{_HEX}|%[cdCD]{_HEX}{_MORE}|%[eE]{_HEX}(?:{_MORE}){{2}}|%[fF][0-4](?:{_MORE}){{3}}"
_decode = json.JSONDecoder(strict=False).decode


def _character(escape: re.Match[str]) -> str:
    written = escape[0]
    if not written.startswith("\\"):
        return unquote_plus(written)[0]
    if written[1] == "x":
        return chr(int(written[2:], 16))
    return "'" if written == r"\'" else _decode(f'"{written}"')


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _in_url(text: str) -> str:
    return quote(text, safe="", errors="replace")


class Escaping(NamedTuple):
    escape: re.Pattern[str]
    """Each stands for one character."""
    write: Callable[[str], str]

    def read(self, source: str) -> str:
        if self is JSON:
            try:
                return _decode(f'"{source}"') if "\\" in source else source
            except ValueError:
                pass
        return self.escape.sub(_character, source)

    def in_source(self, source: str, edits: Sequence[Edit]) -> list[Edit]:
        """The edits of what `source` says, as edits of itself. None takes half of an escape."""
        if not edits:
            return []
        places: list[int] = []
        growth = [0]
        for escape in self.escape.finditer(source):
            places.append(escape.start() - growth[-1])
            growth.append(growth[-1] + len(escape[0]) - 1)
        return [
            (start + growth[bisect_left(places, start)], end + growth[bisect_left(places, end)], self.write(new))
            for start, end, new in edits
        ]


JSON = Escaping(re.compile(_OF_JSON), _in_json)
PATH = Escaping(re.compile(_OF_URLS), _in_url)
FORM = Escaping(re.compile(rf"{_OF_URLS}|\+"), _in_url)
QUOTED = Escaping(re.compile(rf"{_OF_JSON}|\\'|\\x{_HEX}{{2}}|{_OF_URLS}"), _in_json)
"""Of the JSON, the Python and the URLs that prose may quote."""
