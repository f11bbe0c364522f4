"""What the processes that derive one graph tell each other, through a small file beside it.

A query that waits holds a shared lock on the file, and the deriver then leaves the work to it.

The file's first line names the exchange that is being derived. Only the holder of the graph's write lock writes it,
and blanks it afterwards. So a name found there was left by a process that died, and is moved to the lines below.
The graph cannot keep this count: a death undoes its transaction.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from .. import __version__
from ..errors import StoreError
from ..text import key

FATAL_DEATHS = 3
"""A process can be killed at any moment, so one death says little about the exchange that it was on."""

_LINE_BYTES = 17
_BLANK = b"\n".rjust(_LINE_BYTES)


class Turns:
    def __init__(self, journal: Path) -> None:
        self.path = Path(f"{journal}.graph.lock")
        self._deaths: list[bytes] = []
        try:
            self._file = os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise StoreError(f"Cannot open {self.path}: {error.strerror}. Check that you may write there.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._file)

    def ask_for_turn(self) -> None:
        """Until this object is closed."""
        with suppress(OSError):
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def is_query_waiting(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(self._file, fcntl.LOCK_UN)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def count_deaths(self) -> None:
        """Call it on taking the graph's write lock."""
        lines = self._lines()
        self._deaths = [line for line in lines if line != _BLANK]
        if lines and lines[0] != _BLANK:
            self._save()

    def is_fatal(self, exchange: str) -> bool:
        return bool(self._deaths) and self._deaths.count(_line(exchange)) >= FATAL_DEATHS

    @contextmanager
    def attempt(self, exchange: str) -> Generator[None]:
        line = _line(exchange)
        self._write(line)
        try:
            yield
        finally:
            self._write(_BLANK)
        if line in self._deaths:
            self._deaths = [other for other in self._deaths if other != line]
            self._save()

    def _lines(self) -> list[bytes]:
        return os.pread(self._file, os.fstat(self._file).st_size, 0).splitlines(keepends=True)

    def _save(self) -> None:
        lines = b"".join([_BLANK, *self._deaths])
        self._write(lines)
        os.ftruncate(self._file, len(lines))

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # On a full disk the graph's own write fails next, and says so.
            os.pwrite(self._file, data, 0)


class Onlooker(Turns):
    """For deriving another graph of the same journal. It heeds the deaths, and tells nobody of its own work."""

    def count_deaths(self) -> None:
        self._deaths = self._lines()[1:]

    def _save(self) -> None:
        pass

    def _write(self, data: bytes) -> None:
        pass


def _line(exchange: str) -> bytes:
    """Another version of memtap tries the exchange afresh."""
    return b"%016x\n" % (key(__version__, exchange) % 2**64)
