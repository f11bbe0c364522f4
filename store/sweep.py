"""Reading much of the graph from end to end, a page at a time, as an export does."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from ..model import Micros, Place, Scope, Value
from .database import Database, Texts
from .graph_schema import N
from .operations import HEAD, Head, around_call, head_of

_PAGE = 1000


class Selection(Value, frozen=True):
    """Which operations are wanted. By default, all."""

    scope: Scope = Scope()
    since: Micros = 0
    ids: frozenset[str] | None = None

    def admits(self, head: Head) -> bool:
        wanted, scope = self.scope, head.scope
        return (
            head.started_at >= self.since
            and wanted.user in (None, scope.user)
            and wanted.agent in (None, scope.agent)
            and wanted.session in (None, scope.session)
            and (self.ids is None or head.id in self.ids)
        )

    def as_sql(self) -> tuple[str, list[object]]:
        """What `admits` says, as a condition on the operation `o`. The pluses keep SQLite from sorting each page."""
        columns = ("+o.user_id = ?", "+o.agent_id = ?", "+o.session_id = ?")
        tests: dict[str, object] = dict(zip(columns, msgspec.structs.astuple(self.scope), strict=True))
        tests["+o.started_at >= ?"] = self.since
        tests["+o.id IN (SELECT value FROM json_each(?))"] = None if self.ids is None else Texts.of(self.ids)
        stated = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join(stated), list(stated.values())


class VersionName(Value, frozen=True):
    """Names a version in a way that survives a rebuild."""

    place: Place
    memory: str
    ordinal: int
    """Its place in the memory's history, from 1."""


class Sweep:
    def __init__(self, db: Database) -> None:
        self._db = db

    def heads(self, selection: Selection, after: int = 0) -> Iterator[Head]:
        """In the order in which the calls were recorded, from the row after this one."""
        condition, values = selection.as_sql()
        sql = f"SELECT {HEAD}, n FROM operations o WHERE n > ? AND {condition} ORDER BY n LIMIT {_PAGE}"
        while rows := self._db.rows(sql, [after, *values]):
            yield from map(head_of, rows)
            after = rows[-1][-1]

    def count(self, selection: Selection) -> int:
        condition, values = selection.as_sql()
        return self._db.value(f"SELECT count(*) FROM operations o WHERE {condition}", values)

    def count_versions(self) -> int:
        return self._db.value("SELECT count(*) FROM versions")

    def row_of(self, operation: str) -> int | None:
        return self._db.value(f"SELECT {N}", [operation])

    def row_before(self, moment: Micros) -> int:
        """A row up to which every operation ended before this moment."""
        first = self._db.value("SELECT min(n) FROM operations WHERE ended_at >= ?", [moment])
        return first - 1 if first else self._db.value("SELECT coalesce(max(n), 0) FROM operations")

    def awaits_tool(self, operation: str) -> bool:
        """A model call whose reply asks for a tool."""
        sql = "SELECT kind = 'generate' AND ok AND NOT is_answer FROM operations WHERE id = ?"
        return bool(self._db.value(sql, [operation]))

    def of_call(self, operation: str, limit: int = -1) -> list[Head]:
        """The operations that came in one exchange with this one, itself included, by id."""
        sql = f"SELECT {HEAD} FROM operations o WHERE id > ? AND id < ? ORDER BY id LIMIT ?"
        return [head_of(row) for row in self._db.rows(sql, [*around_call(operation), limit])]

    def writers(self, search: str) -> list[tuple[Head, float]]:
        """The calls that wrote what a search returned, each with the best confidence that it did."""
        rows = self._db.rows(
            f"SELECT {HEAD}, best FROM (SELECT written_by, max(confidence) AS best FROM hits h "
            f"CROSS JOIN versions v ON v.n = h.version WHERE h.search = {N} GROUP BY 1) AS writers "
            "CROSS JOIN operations o ON o.n = written_by ORDER BY o.n",
            [search],
        )
        return [(head_of(row), row[-1]) for row in rows]

    def returned(self, search: str) -> dict[int, VersionName]:
        """The version behind each hit, by rank."""
        rows = self._db.rows(
            "SELECT p.store, p.collection, v.memory, (SELECT count(*) FROM versions e "
            "WHERE e.memory = v.memory AND e.place = v.place AND (e.since, e.n) <= (v.since, v.n)), h.rank "
            "FROM hits h CROSS JOIN versions v ON v.n = h.version CROSS JOIN places p ON p.n = v.place "
            f"WHERE h.search = {N} ORDER BY h.rank",
            [search],
        )
        return {row[4]: VersionName(Place(row[0], row[1]), row[2], row[3]) for row in rows}

    def memories(self, selection: Selection) -> Iterator[tuple[Place, str, set[int]]]:
        """Each memory that a selected operation wrote, revealed or returned, with the numbers of those versions."""
        condition, values = selection.as_sql()
        sql = (
            "SELECT v.memory, v.place, min(p.store), min(p.collection), json_group_array(v.n) "
            "FROM versions v CROSS JOIN places p ON p.n = v.place WHERE (v.memory, v.place) > (?, ?) AND ("
            f"EXISTS (SELECT 1 FROM operations o WHERE o.n IN (v.written_by, v.seen_by) AND {condition}) OR EXISTS ("
            f"SELECT 1 FROM hits h CROSS JOIN operations o ON o.n = h.search WHERE h.version = v.n AND {condition})) "
            f"GROUP BY v.memory, v.place ORDER BY v.memory, v.place LIMIT {_PAGE}"
        )
        after = ("", 0)
        while rows := self._db.rows(sql, [*after, *values, *values]):
            for memory, _, store, collection, numbers in rows:
                yield Place(store, collection), memory, msgspec.json.decode(numbers, type=set[int])
            after = rows[-1][:2]
