"""Text as it is shown. Recorded text may hold characters that drive a terminal or reorder a line.

The proxy words its messages with this, so it needs only the standard library.
"""

from __future__ import annotations

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Escapes, carriage returns and the marks that reorder text. Tabs and line feeds are harmless."""


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    """For a document, where a Windows line ending is only a line ending."""
    return printable(text.replace("\r\n", "\n"))


def printable_json(text: str) -> str:
    """The same document, with JSON's own escapes."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def shorten(text: str, limit: int) -> str:
    """The text on one line of at most `limit` characters."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
