"""A few lines that the derivers of one graph share. They outlive a transaction that is undone, and a death."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from .erasing import open_lock


class Slate(Protocol):
    how_to_wipe: str

    def read(self) -> bytes: ...

    def write(self, lines: bytes) -> None: ...

    def overwrite(self, start: bytes) -> None:
        """Only its first bytes."""
        ...

    def ask_for_turn(self) -> None:
        """Until it is closed."""
        ...

    def is_query_waiting(self) -> bool: ...

    def close(self) -> None: ...


class FileSlate:
    """A query that waits holds a shared lock on the file."""

    def __init__(self, journal: Path) -> None:
        self.path = Path(f"{journal}.graph.lock")
        self.how_to_wipe = f"delete {self.path}"
        self._file = open_lock(self.path)

    def read(self) -> bytes:
        return os.pread(self._file, os.fstat(self._file).st_size, 0)

    def write(self, lines: bytes) -> None:
        self.overwrite(lines)
        os.ftruncate(self._file, len(lines))

    def overwrite(self, start: bytes) -> None:
        with suppress(OSError):  # On a full disk the graph's own write fails next, and says so.
            os.pwrite(self._file, start, 0)

    def ask_for_turn(self) -> None:
        with suppress(OSError):
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def is_query_waiting(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(self._file, fcntl.LOCK_UN)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        os.close(self._file)
