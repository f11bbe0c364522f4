"""What the processes that derive one graph tell each other, through its `Slate`.

A query that waits says so, and the deriver then leaves the work to it.

The first line names the exchange that is being derived. Only the holder of the graph's write lock writes it,
and blanks it afterwards. So a name found there was left by a process that died, and is moved to the lines below.
The graph cannot keep this count: a death undoes its transaction.
"""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from .. import __version__
from ..store import Journal
from ..store.slate import FileSlate
from ..text import key

FATAL_DEATHS = 3
"""A process can be killed at any moment, so one death says little about the exchange that it was on."""

_LINE_BYTES = 17
_BLANK = b"\n".rjust(_LINE_BYTES)


class Turns:
    def __init__(self, journal: Journal | Path) -> None:
        self._slate = slate = FileSlate(journal) if isinstance(journal, Path) else journal.slate()
        self._deaths: list[bytes] = []
        self.how_to_wipe = slate.how_to_wipe

    @property
    def path(self) -> Path | None:
        return self._slate.path if isinstance(self._slate, FileSlate) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._slate.close()

    def ask_for_turn(self) -> None:
        """Until this object is closed."""
        self._slate.ask_for_turn()

    def is_query_waiting(self) -> bool:
        return self._slate.is_query_waiting()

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
        return self._slate.read().splitlines(keepends=True)

    def _save(self) -> None:
        self._slate.write(b"".join([_BLANK, *self._deaths]))

    def _write(self, data: bytes) -> None:
        self._slate.overwrite(data)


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
