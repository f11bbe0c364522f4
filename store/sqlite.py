"""One SQLite file: opening it, with the key if one is set, and errors in words a user can act on."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from ..errors import StoreError
from . import cipher, database
from .database import Database, Row, Stamp

_WAL_LIMIT_BYTES = 16 << 20
_APPENDING_CACHE_BYTES = 12 << 20
_APPENDING_CHECKPOINT_PAGES = 2500

_ADVICE = {
    sqlite3.SQLITE_NOTADB: "is not a memtap recording (it is not an SQLite database). Check --db.",
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup; a .graph file can simply be deleted.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check that you may write to it and to its folder.",
    sqlite3.SQLITE_READONLY: "is read-only. Copy it to a folder that you may write to.",
    sqlite3.SQLITE_FULL: "cannot grow because the disk is full. Free some space.",
    sqlite3.SQLITE_IOERR: "could not be read or written. Check the disk.",
}


class Sqlite(Database):
    is_shared = False

    def __init__(self, path: Path, *, create: bool) -> None:
        key = cipher.unlock(path, cipher.Key.named_by())
        if create:
            create_private(path)
        self._open(path, key)

    def _open(self, path: Path, key: bytes | None) -> None:
        self.path = self._file = path
        self.encrypted = bool(key)
        self._failure: type[sqlite3.Error] = cipher.driver(key is not None).Error
        """SQLCipher's errors are no kin of `sqlite3`'s."""
        try:
            self._connection = cipher.connect(path, key, timeout=database.LOCK_WAIT_SECONDS)
        except self._failure as error:
            raise self._explained(error) from error
        self._identity = _identity(path)

    def close(self) -> None:
        self._connection.close()

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except self._failure as error:
            raise self._explained(error) from error

    def insert(self, sql: str, parameters: Sequence[object]) -> int:
        """At half the cost of RETURNING."""
        try:
            return self._connection.execute(sql, parameters).lastrowid or 0
        except self._failure as error:
            raise self._explained(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except self._failure as error:
            raise self._explained(error) from error

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def _begin_writing(self, wait: float) -> None:
        if wait == database.LOCK_WAIT_SECONDS:
            self.run("BEGIN IMMEDIATE")
            return
        self.pragma(f"busy_timeout = {int(wait * 1000)}")
        try:
            self.run("BEGIN IMMEDIATE")
        finally:
            self.pragma(f"busy_timeout = {int(database.LOCK_WAIT_SECONDS * 1000)}")

    def _begin_reading(self) -> None:
        self.run("BEGIN")

    def _end_reading(self) -> None:
        self.run("ROLLBACK")

    def stamp(self) -> Stamp:
        sql = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        return Stamp(*self.rows(sql)[0])

    def version(self) -> int:
        return self.value("PRAGMA user_version")

    def set_stamp(self, owner: int, version: int) -> None:
        self.pragma(f"application_id = {owner}")
        self.pragma(f"user_version = {version}")

    def columns(self) -> dict[str, list[str]]:
        tables = self.rows(
            "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type != 'shadow' AND name NOT GLOB 'sqlite_*'"
        )
        sql = "SELECT name FROM pragma_table_info(?, 'main')"
        return {table: [name for (name,) in self.rows(sql, [table])] for (table,) in tables}

    def drop_tables(self) -> None:
        # Virtual tables go first, and take their shadow tables with them.
        for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rootpage"):
            self.run(f'DROP TABLE IF EXISTS "{name}"')

    def size(self) -> int:
        """Without the free pages, which new rows fill before the file grows."""
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return pages * int(self.value("PRAGMA page_size"))

    def copy_from(self, other: Sqlite) -> None:
        try:
            other._connection.backup(self._connection, sleep=0.02)
        except self._failure as error:
            raise self._explained(error) from error

    def scrub(self) -> str | None:
        """`secure_delete` alone would leave the stray copies of rows that moving them left inside pages."""
        try:
            self.run("VACUUM")
            if not self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                return None
        except StoreError as error:
            return str(error)
        return f"Another process is still reading {self.path} as it was."

    def shrink(self) -> None:
        """Empties the log, if nobody is in its way."""
        self.pragma("wal_checkpoint(TRUNCATE)")

    def define(self, name: str, function: Callable[..., str | bool | None]) -> None:
        self._connection.create_function(name, -1, function)

    def shadow(self, views: Mapping[str, str], unlimited: Collection[str]) -> None:
        """SQLite looks for a name among the temporary objects first."""
        self.pragma("temp_store = MEMORY")  # The views spell out users' ids, and a temporary file is not encrypted.
        for name, query in views.items():
            self.run(f'CREATE TEMP VIEW "{name}" AS {query}')

    def pragma(self, setting: str) -> None:
        self.run(f"PRAGMA {setting}")

    def use_wal(self) -> None:
        if self.value("PRAGMA journal_mode") != "wal":
            self.pragma("journal_mode = WAL")
        self.pragma("synchronous = NORMAL")
        self.pragma(f"journal_size_limit = {_WAL_LIMIT_BYTES}")

    def favour_appending(self) -> None:
        """Each new chunk touches a random page of an index. These keep more of it at hand, and copy it less often."""
        self.pragma(f"cache_size = -{_APPENDING_CACHE_BYTES // 1024}")
        self.pragma(f"wal_autocheckpoint = {_APPENDING_CHECKPOINT_PAGES}")

    def has_moved(self) -> bool:
        return _identity(self._file) != self._identity

    def _explained(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return database.locked(self.path)
        return StoreError(f"{self.path} {_ADVICE[code]}") if code in _ADVICE else error


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def create_private(path: Path) -> None:
    """A recording holds what users told the agent. SQLite gives its side files the same mode."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        pass
    except FileNotFoundError:
        raise StoreError(f"Cannot create {path}: the folder {path.parent} does not exist. Create it first.") from None
    except OSError as error:
        raise StoreError(f"Cannot create {path}: {error.strerror}. Choose another place with --db.") from None
