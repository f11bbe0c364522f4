"""What the graph holds of one user or one memory over time, as numbers and ids alone.

A user may have tens of thousands of memories, and a memory as many versions. These queries are light enough to read
them all, so that only one page of them has to be loaded in full. As a user, None stands for no known user.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, starmap

from ..model import END_OF_TIME, Micros, Place, Value
from .database import Database, Numbers

_EVER_LIVE = "user_id IS ? AND live AND since < until"
_EXTRACTIONS = """
    SELECT id, started_at, n FROM operations WHERE user_id IS ? AND kind = 'extract' AND (started_at, n) < (?, ?)
    UNION ALL
    SELECT id, started_at, n FROM operations o WHERE user_id IS ? AND kind = 'generate' AND (started_at, n) < (?, ?)
    AND NOT is_answer AND EXISTS (SELECT 1 FROM statements WHERE operation = o.n AND role = 'candidate')
"""
"""A chat model that hands something to a memory tool extracts too."""
_HITS = "json_each(?) CROSS JOIN hits h ON h.version = value"
_PAGE = 200


class Tenure(Value, frozen=True, gc=False):
    """The time during which one version was among a user's live memories."""

    since: Micros
    version: int
    until: Micros
    place: int
    memory: str


class Holdings(Value, frozen=True):
    live: int
    ever: int
    """Memories that were live at any time."""
    changed_at: Micros | None


class Timelines:
    def __init__(self, db: Database) -> None:
        self._db = db

    # Users

    def users(self) -> list[str | None]:
        """Whoever has a call or a memory, by name. None comes first, if a memory or an extraction is nobody's."""
        nobodys = self._db.value(f"SELECT 1 FROM versions WHERE {_EVER_LIVE}", [None])
        nobody = [None] if nobodys or next(self.extractions(None), None) else []
        return [*nobody, *sorted({*self._users_in("operations"), *self._users_in("versions")})]

    def _users_in(self, table: str) -> list[str]:
        """Leaps from one user to the next in the index, where DISTINCT would read every row."""
        rows = self._db.rows(
            f"WITH RECURSIVE users (name) AS (SELECT min(user_id) FROM {table} UNION ALL "
            f"SELECT (SELECT min(user_id) FROM {table} WHERE user_id > name) FROM users WHERE name IS NOT NULL) "
            "SELECT name FROM users WHERE name IS NOT NULL"
        )
        return [name for (name,) in rows]

    def has_calls(self, user: str | None) -> bool:
        return self._db.value("SELECT 1 FROM operations WHERE user_id IS ? LIMIT 1", [user]) is not None

    def holdings(self, user: str | None) -> Holdings:
        [(live, ever, changed_at)] = self._db.rows(
            "SELECT count(*) FILTER (WHERE until = ?), count(DISTINCT place || ' ' || memory), "
            f"max(CASE WHEN until = ? THEN since ELSE until END) FROM versions WHERE {_EVER_LIVE}",
            [END_OF_TIME, END_OF_TIME, user],
        )
        return Holdings(live, ever, changed_at or None)

    def tenures(self, user: str | None) -> list[Tenure]:
        """Oldest first."""
        sql = f"SELECT since, n, until, place, memory FROM versions WHERE {_EVER_LIVE} ORDER BY since, n"
        return list(starmap(Tenure, self._db.rows(sql, [user])))

    def texts(self, versions: Sequence[int]) -> dict[int, str | None]:
        sql = "SELECT n, text FROM json_each(?) CROSS JOIN versions ON n = value"
        return {row[0]: row[1] for row in self._db.rows(sql, [Numbers.of(versions)])}

    def extractions(self, user: str | None, before: str | None = None) -> Iterator[str]:
        """The ids of the calls that proposed memories or were asked to, newest first; all, or those before one."""
        place = self._db.rows("SELECT started_at, n FROM operations WHERE id = ?", [before])
        cursor = place[0] if place else (END_OF_TIME, 0)
        while rows := self._db.rows(f"{_EXTRACTIONS} ORDER BY 2 DESC, 3 DESC LIMIT {_PAGE}", [user, *cursor] * 2):
            yield from (row[0] for row in rows)
            cursor = rows[-1][1:]

    def count_extractions(self, user: str | None) -> int:
        return self._db.value(f"SELECT count(*) FROM ({_EXTRACTIONS}) AS found", [user, END_OF_TIME, 0] * 2)

    # One memory

    def versions(self, memory: str) -> dict[Place, list[int]]:
        """Its versions, oldest first, in each collection that knows this id."""
        found: dict[Place, list[int]] = {}
        for store, collection, n in self._db.rows(
            "SELECT store, collection, v.n FROM versions v CROSS JOIN places p ON p.n = place "
            "WHERE memory = ? ORDER BY place, since, v.n",
            [memory],
        ):
            found.setdefault(Place(store, collection), []).append(n)
        return found

    def count_searches(self, versions: Sequence[int]) -> int:
        """The searches by similarity that returned any of these."""
        sql = f"SELECT count(DISTINCT o.n) FROM {_HITS} CROSS JOIN operations o ON o.n = search WHERE kind = 'retrieve'"
        return self._db.value(sql, [Numbers.of(versions)])

    def answers(self, versions: Sequence[int]) -> list[tuple[str, int, bool]]:
        """The answers whose prompt held any of these, newest first: id, the version, and whether it stood whole.

        Where the provider keeps the conversation, an answer was also given what its turn's tool calls were.
        """
        rows = self._db.rows(
            f"WITH RECURSIVE given (prompt, version, whole) AS (SELECT u.prompt, h.version, u.whole FROM {_HITS} "
            "CROSS JOIN uses u ON u.source = h.search AND u.rank = h.rank UNION "
            "SELECT l.target, version, whole FROM given CROSS JOIN operations o ON o.n = prompt "
            "CROSS JOIN links l ON l.source = o.n WHERE o.kind = 'generate' AND NOT o.is_answer AND l.evidence = 'id') "
            "SELECT o.id, version, whole FROM given CROSS JOIN operations o ON o.n = prompt "
            "WHERE o.is_answer ORDER BY o.started_at DESC, o.n DESC, whole DESC, version",
            [Numbers.of(versions)],
        )
        return [(id, best[1], bool(best[2])) for id, (best, *_) in groupby(rows, lambda row: row[0])]
