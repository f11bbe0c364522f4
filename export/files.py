"""Files that appear whole or not at all, that only their owner can read, and that never take a recording's place."""

from __future__ import annotations

import os
import re
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..address import Address
from ..errors import InputError
from ..files import SQLITE_HEADER, looks_encrypted, replacing

_BESIDE_A_JOURNAL = (
    r"(\.(converting|erase|graph|lock|mappings|replies|rulings)\b.*|\.[\w.]+\.lock)?(-wal|-shm|-journal)?(/.*)?"
)


@contextmanager
def whole_file(path: Path) -> Generator[BinaryIO]:
    try:
        with replacing(path) as file:
            yield file
    except BrokenPipeError:
        raise
    except FileNotFoundError:
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def protect_recording(path: Path, db: Address) -> None:
    """Raises if the path is one of the recording's files, be it one that is not there yet, or is any database."""
    target = os.path.realpath(path)
    # SQLite names its side files after the link's target, and memtap after the link.
    names = (os.path.realpath(db), os.path.join(os.path.realpath(db.parent), db.name)) if isinstance(db, Path) else ()
    for journal in names:
        if re.fullmatch(re.escape(journal) + _BESIDE_A_JOURNAL, target, re.IGNORECASE):
            raise InputError(f"{path} is one of the recording's own files. Choose another name.")
    if _is_database(target):
        raise InputError(f"{path} is a database, which memtap does not write over. Choose another name.")


def _is_database(path: str) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER or looks_encrypted(path)
    return False
