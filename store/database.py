"""One SQLite file: opening it, with the key if one is set; transactions; errors in words a user can act on."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import StoreBusyError, StoreError
from . import cipher

Row = tuple[Any, ...]

LOCK_WAIT_SECONDS = 5.0
ERASURE_WAIT_SECONDS = 120.0
"""For a write that must outlast an erasure and the VACUUM after it."""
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


class Database:
    def __init__(self, path: Path, *, create: bool) -> None:
        key = cipher.unlock(path, cipher.Key.named_by())
        if create:
            create_private(path)
        self._open(path, key)

    def _open(self, path: Path, key: bytes | None) -> None:
        self.path, self.encrypted = path, bool(key)
        self._failure: type[sqlite3.Error] = cipher.driver(key is not None).Error
        """SQLCipher's errors are no kin of `sqlite3`'s."""
        try:
            self._connection = cipher.connect(path, key, timeout=LOCK_WAIT_SECONDS)
        except self._failure as error:
            raise self._explained(error) from error
        self._file = _identity(path)

    def close(self) -> None:
        self._connection.close()

    def has_moved(self) -> bool:
        """The file was deleted, renamed or replaced. Writes still succeed, and nobody finds them at the path."""
        return _identity(self.path) != self._file

    def use_wal(self) -> None:
        """Only for a file known to be ours: the mode is written into it."""
        if self.value("PRAGMA journal_mode") != "wal":
            self.run("PRAGMA journal_mode = WAL")
        self.run("PRAGMA synchronous = NORMAL")
        self.run(f"PRAGMA journal_size_limit = {_WAL_LIMIT_BYTES}")

    def favour_appending(self) -> None:
        """Each new chunk touches a random page of an index. These keep more of it at hand, and copy it less often."""
        self.run(f"PRAGMA cache_size = -{_APPENDING_CACHE_BYTES // 1024}")
        self.run(f"PRAGMA wal_autocheckpoint = {_APPENDING_CHECKPOINT_PAGES}")

    def size(self) -> int:
        """In bytes, without the free pages, which new rows fill before the file grows."""
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return pages * int(self.value("PRAGMA page_size"))

    def copy_from(self, other: Database) -> None:
        """Become a copy of it, in one transaction. It waits for the write lock."""
        try:
            other._connection.backup(self._connection, sleep=0.02)
        except self._failure as error:
            raise self._explained(error) from error

    def scrub(self) -> str | None:
        """Rewrite the file and empty its log. Returns why not, if it could not be done.

        `secure_delete` alone would leave the stray copies of rows that moving them left inside pages.
        """
        try:
            self.run("VACUUM")
            if not self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                return None
        except StoreError as error:
            return str(error)
        return f"Another process is still reading {self.path} as it was."

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except self._failure as error:
            raise self._explained(error) from error

    def run(self, sql: str, parameters: Sequence[object] = ()) -> None:
        self.rows(sql, parameters)

    def insert(self, sql: str, parameters: Sequence[object]) -> int:
        """The new row's number, at half the cost of RETURNING."""
        try:
            return self._connection.execute(sql, parameters).lastrowid or 0
        except self._failure as error:
            raise self._explained(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except self._failure as error:
            raise self._explained(error) from error

    def run_script(self, script: str) -> None:
        """Unlike `executescript`, this stays inside the current transaction."""
        for statement in script.split(";\n"):
            self.run(statement)

    def define(self, name: str, function: Callable[..., Any]) -> None:
        """Let this connection's SQL call the function."""
        self._connection.create_function(name, -1, function)

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def writing(self, wait: float = LOCK_WAIT_SECONDS) -> Generator[None]:
        """All or nothing. Inside another transaction, a failure undoes this block alone."""
        nested = self._connection.in_transaction
        if nested:
            self.run("SAVEPOINT block")
        elif wait == LOCK_WAIT_SECONDS:
            self.run("BEGIN IMMEDIATE")
        else:
            self.run(f"PRAGMA busy_timeout = {int(wait * 1000)}")
            try:
                self.run("BEGIN IMMEDIATE")
            finally:
                self.run(f"PRAGMA busy_timeout = {int(LOCK_WAIT_SECONDS * 1000)}")
        try:
            yield
            self.run("RELEASE block" if nested else "COMMIT")
        except BaseException:
            if self._connection.in_transaction:
                self.run_script("ROLLBACK TO block;\nRELEASE block" if nested else "ROLLBACK")
            raise

    def is_held(self, seconds: float) -> bool:
        """Another process kept the write lock for this long. Not inside a transaction."""
        try:
            with self.writing(seconds):
                return False
        except StoreBusyError:
            return True

    @contextmanager
    def snapshot(self) -> Generator[None]:
        """Reads inside the block see one state, whatever other processes write meanwhile. Blocks may nest."""
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN")
        try:
            yield
        finally:
            if self._connection.in_transaction:
                self.run("ROLLBACK")

    def _explained(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return StoreBusyError(f"{self.path} is locked by another process. Try again when that has finished.")
        return StoreError(f"{self.path} {_ADVICE[code]}") if code in _ADVICE else error


def marks(values: Sequence[object]) -> str:
    """One placeholder for each value."""
    return ", ".join("?" * len(values))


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
