"""What a recording in a file keeps in files and file locks, as tables and advisory locks."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace

from .engine import Postgres

_POLL_SECONDS = 0.1


class MappingTable:
    """A change waits for any erasure, so make none under a write lock.

    It outdates the graph. Whoever then came to empty that would wait for the erasure's snapshot, and hold the lock that
    the erasure needs to end.
    """

    def __init__(self, db: Postgres) -> None:
        self._db = db

    def read(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self._db.rows("SELECT name, definition FROM main.mappings ORDER BY name")}

    def save(self, name: str, text: str) -> None:
        sql = "INSERT INTO mappings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET definition = excluded.definition"
        with ServerErasing(self._db).lock():
            self._db.run(sql, [name, text])

    def remove(self, name: str) -> None:
        with ServerErasing(self._db).lock():
            self._db.run("DELETE FROM mappings WHERE name = ?", [name])


class ServerErasing:
    def __init__(self, db: Postgres) -> None:
        self._db = db

    @contextmanager
    def lock(self) -> Generator[None]:
        """A statement that waited for the lock would hold a snapshot, and so keep the holder from scrubbing."""
        while not self._db.try_lock("erase"):
            time.sleep(_POLL_SECONDS)
        try:
            self.remove_next_graph()
            yield
        finally:
            self._db.unlock("erase")

    def is_under_way(self) -> bool:
        return self._db.count_holders("erase") > 0

    def last_scrubbed(self) -> str | None:
        return self._db.value("SELECT scrubbed FROM recording")

    def note_scrubbed(self, edition: str) -> None:
        self._db.run("UPDATE recording SET scrubbed = ?", [edition])

    def remove_next_graph(self) -> None:
        self._db.drop_schema(replace(self._db.server, part="graph.next").schema)

    def remove_drafts(self) -> list[str]:
        return []


class ServerSlate:
    """It is written over the journal's connection, which is in no transaction while the graph's is."""

    how_to_wipe = "empty the table slate"

    def __init__(self, db: Postgres) -> None:
        self._db, self._lines, self._is_asking = db, b"", False

    def read(self) -> bytes:
        self._lines = self._db.value("SELECT lines FROM main.slate WHERE n = 0") or b""
        return self._lines

    def write(self, lines: bytes) -> None:
        self._lines = lines
        self._db.run(
            "INSERT INTO main.slate VALUES (0, ?) ON CONFLICT (n) DO UPDATE SET lines = excluded.lines", [lines]
        )

    def overwrite(self, start: bytes) -> None:
        self.write(start + self._lines[len(start) :])

    def ask_for_turn(self) -> None:
        self._is_asking = self._is_asking or self._db.try_lock("turn", shared=True)

    def is_query_waiting(self) -> bool:
        if is_free := self._db.try_lock("turn"):
            self._db.unlock("turn")
        return not is_free

    def close(self) -> None:
        if self._is_asking:
            self._db.unlock("turn", shared=True)
