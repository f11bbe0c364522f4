"""Exchanges that workers have read ahead of the one that links. Nothing is lost with these rows.

A row without a reading is a claim. If its worker dies, the one that links reads that exchange itself.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..database import Blobs, Numbers
from .engine import Postgres

_PAGE = 32
_AHEAD = 2000


class Readings:
    """`reader` stands for all that a reading depends on, so that a worker uses none that it would not have made."""

    def __init__(self, db: Postgres) -> None:
        self._db = db

    def claim(self, reader: int, linked: int) -> list[int]:
        """Sequence numbers that no other worker has, and that the linking will not reach at once."""
        sql = (
            "INSERT INTO readings SELECT seq, ? FROM exchanges "
            f"WHERE seq > greatest(?, (SELECT max(seq) FROM readings)) AND seq <= ? ORDER BY seq LIMIT {_PAGE} "
            "ON CONFLICT DO NOTHING RETURNING seq"
        )
        return sorted(seq for (seq,) in self._db.rows(sql, [reader, linked + 2 * _PAGE, linked + _AHEAD]))

    def save(self, reader: int, readings: Mapping[int, bytes]) -> None:
        """An erasure deletes the claims, so nothing comes back that was read before it."""
        self._db.run(
            "UPDATE readings SET reading = made.reading FROM unnest(?, ?) AS made (seq, reading) "
            "WHERE readings.seq = made.seq AND reader = ?",
            [Numbers.of(readings), Blobs(readings.values()), reader],
        )

    def after(self, reader: int, seq: int) -> list[tuple[int, bytes | None]]:
        """The next exchanges of the journal, each with its reading if there is one."""
        return self._db.rows(
            "SELECT seq, (SELECT reading FROM readings r WHERE r.seq = e.seq AND reader = ?) FROM exchanges e "
            f"WHERE seq > ? ORDER BY seq LIMIT {_PAGE}",
            [reader, seq],
        )

    def discard(self, through: int) -> None:
        self._db.run("DELETE FROM readings WHERE seq <= ?", [through])

    def clear(self) -> None:
        self._db.run("DELETE FROM readings")
