"""Text files as editors and spreadsheets save them, private files that appear whole, and how to tell a database."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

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


def private(path: str, flags: int) -> int:
    """An `opener` for `open`: a file that it creates is its owner's alone."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, data: bytes) -> None:
    with open(path, "wb", opener=private) as file:
        file.write(data)


def make_private_folder(path: Path) -> None:
    """With any parents that are missing, which `mkdir` would leave open to all."""
    for folder in (*reversed(path.parents), path):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def replacing(path: Path) -> Generator[BinaryIO]:
    """A link is followed. A pipe or a device cannot be replaced, so it is written as it is. Raises OSError."""
    if os.path.exists(path) and not os.path.isfile(path):
        with path.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".memtap-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb", opener=private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def looks_encrypted(path: str | os.PathLike[str]) -> bool:
    """An encrypted database has no header. It is whole pages of random bytes."""
    with suppress(OSError), open(path, "rb") as file:
        is_paged = os.fstat(file.fileno()).st_size % _PAGE_BYTES == 0
        page = file.read(_PAGE_BYTES)
        return is_paged and len(set(page)) >= _FEWEST_BYTE_VALUES and not page.startswith(SQLITE_HEADER)
    return False
