"""Text files as editors and spreadsheets save them, and how to tell a database."""

from __future__ import annotations

import codecs
import os
import re
from contextlib import suppress

SQLITE_HEADER = b"SQLite format 3\0"
_PAGE_BYTES = 4096
_FEWEST_BYTE_VALUES = 250
"""Of the 256 in a page of ciphertext, which lacks even one of them once in 35,000 times."""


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


def looks_encrypted(path: str | os.PathLike[str]) -> bool:
    """An encrypted database has no header. It is whole pages of random bytes."""
    with suppress(OSError), open(path, "rb") as file:
        is_paged = os.fstat(file.fileno()).st_size % _PAGE_BYTES == 0
        page = file.read(_PAGE_BYTES)
        return is_paged and len(set(page)) >= _FEWEST_BYTE_VALUES and not page.startswith(SQLITE_HEADER)
    return False
