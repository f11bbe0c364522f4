"""What an erasure keeps beside a journal: the lock that lets one run at a time, and the graph that it prepares."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from ..errors import StoreError
from .cipher import journal_of


class Erasing(Protocol):
    def lock(self) -> AbstractContextManager[None]:
        """Waits for its turn. What an erasure that was killed has left is cleared away."""
        ...

    def is_under_way(self) -> bool: ...

    def last_scrubbed(self) -> str | None:
        """The edition, if it is known. The worst that its loss does is a scrub too many."""
        ...

    def note_scrubbed(self, edition: str) -> None: ...

    def remove_next_graph(self) -> None: ...

    def remove_drafts(self) -> list[str]:
        """The copies that a killed `memtap encrypt` has left. Returns what could not be done."""
        ...


class FileErasing:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._lock = Path(f"{journal}.erase.lock")

    @contextmanager
    def lock(self) -> Generator[None]:
        lock = open_lock(self._lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.remove_next_graph()
            yield
        finally:
            os.close(lock)

    def is_under_way(self) -> bool:
        try:
            with self._lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def last_scrubbed(self) -> str | None:
        with suppress(OSError, UnicodeError):
            return self._lock.read_text()
        return None

    def note_scrubbed(self, edition: str) -> None:
        with suppress(OSError):
            self._lock.write_text(edition)

    def remove_next_graph(self) -> None:
        for suffix in ("-wal", "-shm", "-journal", ""):
            Path(f"{self._journal}.graph.next{suffix}").unlink(missing_ok=True)

    def remove_drafts(self) -> list[str]:
        problems: list[str] = []
        for home in {self._journal, self._journal.resolve()}:
            for draft in home.parent.glob("*.converting"):
                try:
                    if home in (original := draft.with_suffix(""), journal_of(original)):
                        draft.unlink(missing_ok=True)
                except OSError as error:
                    problems.append(f"Cannot delete {draft}, a copy that `memtap encrypt` left: {error.strerror}.")
        return problems


def open_lock(path: Path) -> int:
    try:
        return os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise StoreError(f"Cannot open {path}: {error.strerror}. Check that you may write there.") from None
