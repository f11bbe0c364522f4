"""Text files as editors and spreadsheets save them."""

from __future__ import annotations

import codecs
import re


def decode(data: bytes) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark, and any line endings. Raises UnicodeError."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    return with_line_feeds(data.decode(encoding))


def with_line_feeds(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).removesuffix("\x1a")
