"""Parcels that wait for their place in the journal, and calls that got theirs too late.

The frontier is the latest start of a call in the journal. A call that ended before it may have caused that one, yet
will be derived after it. Calls that overlap in time have no order to lose.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...model import END_OF_TIME, Micros
from ..database import Numbers
from ..outbox import BATCH, Began, Parcel, Stopped, fitting
from .engine import Postgres


class Arrivals:
    def __init__(self, db: Postgres) -> None:
        self._db = db

    def count(self) -> int:
        """Of the calls."""
        return self._db.value("SELECT count(*) FROM main.arrivals WHERE is_call")

    def exist(self, until: Micros = END_OF_TIME) -> bool:
        return bool(self._db.value("SELECT min(at) <= ? FROM main.arrivals", [until]))

    def earliest(self) -> Micros:
        """Of the calls that wait, or are out of order."""
        waiting = "SELECT min(at) FROM main.arrivals WHERE is_call"
        return self._db.value(f"SELECT least(({waiting}), (SELECT min(since) FROM main.disorder), ?)", [END_OF_TIME])

    def take(self, horizon: Micros) -> list[Parcel]:
        """The first batch of those up to this moment, which leave the table. Under the journal's write lock."""
        heads = self._db.rows(f"SELECT n, size FROM arrivals WHERE at <= ? ORDER BY at, n LIMIT {BATCH}", [horizon])
        sql = "DELETE FROM arrivals WHERE n = ANY(?) RETURNING n, at, shift, is_call, size, record"
        rows = self._db.rows(sql, [Numbers.of(fitting(heads))]) if heads else []
        return sorted(map(Parcel._make, rows), key=lambda parcel: (parcel.at, parcel.n))

    def note_run(self, news: Began | Stopped) -> None:
        if isinstance(news, Began):
            row = [news.at, ",".join(news.kinds) or None, news.sidecar]
            self._db.run("INSERT INTO runs VALUES (NULL, ?, NULL, ?, ?)", row)
        else:
            self._db.run("UPDATE runs SET stopped_at = ? WHERE sidecar = ?", [news.at, news.sidecar])

    # Order

    def frontier(self) -> Micros:
        return self._db.value("SELECT started_at FROM main.frontier")

    def note_order(self, calls: Sequence[tuple[Micros, Micros]]) -> None:
        """These calls, each a start and a place in time, have just been appended to the journal."""
        frontier = self.frontier()
        if late := [at for _, at in calls if at < frontier]:
            self._db.run("INSERT INTO disorder SELECT max(seq), ?, ? FROM exchanges", [min(late), frontier])
        self._db.run("UPDATE frontier SET started_at = ?", [max(frontier, *map(min, calls))])

    def late(self) -> list[tuple[Micros, Micros]]:
        """The span in which the graph was derived without calls or gaps that have now come, if there is one."""
        return self._db.rows(
            "SELECT min(since), max(until) FROM (SELECT since, until FROM main.disorder UNION ALL "
            "SELECT (SELECT min(at) FROM main.arrivals), started_at FROM main.frontier) AS spans "
            "WHERE since < until HAVING count(*) > 0"
        )

    def disordered_since(self, through: int) -> Micros | None:
        return self._db.value("SELECT min(since) FROM disorder WHERE seq <= ?", [through])

    def note_ordered(self, through: int) -> None:
        self._db.run("DELETE FROM disorder WHERE seq <= ?", [through])
