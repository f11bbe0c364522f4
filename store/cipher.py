"""Which key a recording's file opens with, settled before SQLite may touch the file.

Invariants:

1. A file is opened only once its first page has been read with the key at hand, by a connection that cannot write.
   Any other connection folds the WAL into the file as it closes, even one that could not read a page.
2. A file is begun only in the state of the recording's other files.
3. A file that this process may have open is read through SQLite alone: closing any other descriptor of it would
   drop this process's locks.

The format is SQLCipher 4's with its default settings, so its own shell reads these files.
"""

from __future__ import annotations

import hashlib
import os
import re
import sqlite3
from contextlib import closing, suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import KeyMismatchError, StoreError
from ..files import SQLITE_HEADER, looks_encrypted
from .keys import Secret, read_secret

_SIDE_FILE = re.compile(r"(.+)\.(graph|graph\.next|replies|rulings)")
_RAW_KEY = re.compile(r"([0-9a-f]{64})|x'([0-9a-f]{64}|[0-9a-f]{96})'", re.IGNORECASE)
_ROUNDS = 256_000
"""Of PBKDF2-HMAC-SHA512, as SQLCipher 4 stretches a passphrase."""
_ATTEMPTS = 3
"""A page that is read without a lock may be halfway through another process's write."""


class Key:
    """64 hexadecimal digits are the key itself. Any other text is a passphrase."""

    def __init__(self, secret: str) -> None:
        raw = _RAW_KEY.fullmatch(secret)
        self._is_raw = bool(raw)
        self._secret = os.fsencode(f"x'{raw[1] or raw[2]}'" if raw else secret)

    @classmethod
    def named_by(cls, variable: Secret = "MEMTAP_ENCRYPTION_KEY") -> Key | None:
        secret = read_secret(variable)
        return cls(secret) if secret else None

    def for_file(self, path: Path | None) -> bytes:
        """What SQLCipher is given to open this file, or to begin another with its salt.

        A recording's files share a salt, so that a process stretches a passphrase once.
        """
        if self._is_raw or path is None or is_blank(path):
            return self._secret
        return _stretched(self._secret, _salt(path))


def driver(encrypted: bool) -> Any:
    """The module `sqlite3`, or SQLCipher's twin of it."""
    if not encrypted:
        return sqlite3
    try:
        return import_module("sqlcipher3")
    except ImportError:
        raise StoreError("Encryption needs the package sqlcipher3, which is missing. Install it.") from None


def connect(path: Path, key: bytes | None, access: str = "mode=rw", timeout: float = 0) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{access}"
    connection = driver(key is not None).connect(uri, uri=True, isolation_level=None, timeout=timeout)
    if key is not None:
        connection.execute("PRAGMA cipher_log_level = NONE")
        connection.set_key(key)
        connection.execute("PRAGMA temp_store = MEMORY")  # SQLCipher does not encrypt temporary files.
    return connection


def unlock(path: Path, key: Key | None) -> bytes | None:
    """What `connect` needs for this file. Raises, with nothing changed, unless the key suits the recording."""
    # A blank file follows its journal, and a blank journal whatever an earlier one has left.
    for model in [path, journal_of(path), *side_files(journal_of(path))] if is_blank(path) else [path]:
        if not is_blank(model):
            if not opens(model, key):
                raise _mismatch(model, key)
            return key and key.for_file(model)
    return key and key.for_file(None)


def opens(path: Path, key: Key | None) -> bool:
    """False only if the key is the obstacle. Other troubles are left for the real connection to report."""
    if key and _salt(path) == SQLITE_HEADER:
        return False
    secret = key and key.for_file(path)
    return any(_reads_first_page(path, secret) for _ in range(_ATTEMPTS)) or not looks_encrypted(path)


def journal_of(path: Path) -> Path:
    side = _SIDE_FILE.fullmatch(path.name)
    return path.with_name(side[1]) if side else path


def side_files(journal: Path) -> list[Path]:
    """The databases that are there beside a journal."""
    with suppress(OSError):
        return sorted(path for path in journal.parent.iterdir() if path != journal and journal_of(path) == journal)
    return []


def is_blank(path: Path) -> bool:
    try:
        return path.stat().st_size == 0
    except OSError:
        return True


def _reads_first_page(path: Path, key: bytes | None) -> bool:
    try:
        with closing(connect(path, key, "immutable=1&mode=ro")) as connection:
            connection.execute("PRAGMA schema_version").fetchall()
    except driver(key is not None).Error as error:
        return getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_NOTADB
    return True


def _salt(path: Path) -> bytes:
    """A file's first 16 bytes, or none if it cannot be read. SQLCipher tells them before it tries the key."""
    with suppress(driver(True).Error), closing(connect(path, b"unused", "immutable=1&mode=ro")) as connection:
        return bytes.fromhex(connection.execute("PRAGMA cipher_salt").fetchone()[0])
    return b""


@lru_cache(maxsize=64)
def _stretched(passphrase: bytes, salt: bytes) -> bytes:
    return b"x'%b'" % (hashlib.pbkdf2_hmac("sha512", passphrase, salt, _ROUNDS, 32) + salt).hex().encode()


def _mismatch(path: Path, key: Key | None) -> KeyMismatchError:
    if key is None:
        problem = f"{path} is encrypted, and no key is set. Set MEMTAP_ENCRYPTION_KEY or MEMTAP_ENCRYPTION_KEY_FILE."
    elif _salt(path) == SQLITE_HEADER:
        problem = f"An encryption key is set, but {path} is not encrypted. Run `memtap encrypt`, or unset the key."
    else:
        problem = f"The encryption key is wrong for {path}. Check MEMTAP_ENCRYPTION_KEY or MEMTAP_ENCRYPTION_KEY_FILE."
    if journal_of(path) != path:
        problem += " If `memtap encrypt` was interrupted, run it again. If an earlier recording left it, delete it."
    return KeyMismatchError(f"{problem} Nothing was changed.")
