"""The files of an erasure: the lock that lets one run at a time, and the graph that it prepares."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ..errors import StoreError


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


def next_graph(journal: Path) -> Path:
    return Path(f"{journal}.graph.next")


def remove_next_graph(journal: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal", ""):
        Path(f"{next_graph(journal)}{suffix}").unlink(missing_ok=True)


def _lock_of(journal: Path) -> Path:
    return Path(f"{journal}.erase.lock")
