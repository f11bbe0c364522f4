"""The files of an erasure: the lock that lets one run at a time, and the graph that it prepares.

The lock's file also names the edition that was scrubbed last. Without it, the worst is a scrub too many.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import StoreError
from .cipher import journal_of


@contextmanager
def erasure_lock(journal: Path) -> Generator[None]:
    """Waits for its turn. What an erasure that was killed has left is cleared away."""
    path = _lock_of(journal)
    try:
        lock = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise StoreError(f"Cannot open {path}: {error.strerror}. Check that you may write there.") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        remove_next_graph(journal)
        yield
    finally:
        os.close(lock)


def is_being_erased(journal: Path) -> bool:
    try:
        with _lock_of(journal).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def last_scrubbed(journal: Path) -> str | None:
    with suppress(OSError, UnicodeError):
        return _lock_of(journal).read_text()
    return None


def note_scrubbed(journal: Path, edition: str) -> None:
    with suppress(OSError):
        _lock_of(journal).write_text(edition)


def remove_drafts(journal: Path) -> list[str]:
    """The copies that a killed `memtap encrypt` has left. Returns what could not be done."""
    problems: list[str] = []
    for home in {journal, journal.resolve()}:
        for draft in home.parent.glob("*.converting"):
            try:
                if home in (original := draft.with_suffix(""), journal_of(original)):
                    draft.unlink(missing_ok=True)
            except OSError as error:
                problems.append(f"Cannot delete {draft}, a copy that `memtap encrypt` left: {error.strerror}.")
    return problems


def next_graph(journal: Path) -> Path:
    return Path(f"{journal}.graph.next")


def remove_next_graph(journal: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal", ""):
        Path(f"{next_graph(journal)}{suffix}").unlink(missing_ok=True)


def _lock_of(journal: Path) -> Path:
    return Path(f"{journal}.erase.lock")
