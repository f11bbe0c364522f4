"""Edges between operations, and which hits reached which prompt.

The edge from a write to a search that returned its memory is not kept here. It follows from the
search's hits (see `memories`), so it is right even when the write is identified later.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from ..model import Edge, Evidence, Kind, Micros, Use, Value
from .database import Database, Numbers, Row, Texts
from .graph_schema import N
from .operations import HEAD, Head, head_of

_USES = """
    SELECT p.id, s.id, u.rank, u.message, u.span_start, u.span_end, u.whole, w.id FROM uses u
    JOIN operations p ON p.n = u.prompt JOIN operations s ON s.n = u.source
    LEFT JOIN hits h ON h.search = u.source AND h.rank = u.rank
    LEFT JOIN versions v ON v.n = h.version LEFT JOIN operations w ON w.n = v.written_by
"""

Reach = Literal["prompt", "extractor", "nothing"]
"""How far a hit got."""


class Stop(NamedTuple):
    """All that is needed to count an operation and to place it in time."""

    id: str
    at: Micros


class Link(Value, frozen=True):
    """An edge, seen from one of its ends."""

    other: Head
    edge: Edge
    claim: int | None
    """What the target took from the source. None for an edge that rests on an id, which is never revised."""
    guessed: bool
    """The source was one of several that fitted equally well."""


class Links:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, edge: Edge, claim: int | None = None, *, guessed: bool = False) -> None:
        self._db.run(
            f"INSERT INTO links VALUES ({N}, {N}, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [edge.target, edge.source, edge.evidence, edge.confidence, claim, guessed],
        )

    def remove(self, edge: Edge) -> None:
        self._db.run(f"DELETE FROM links WHERE target = {N} AND source = {N}", [edge.target, edge.source])
        self._db.run(f"DELETE FROM uses WHERE prompt = {N} AND source = {N}", [edge.target, edge.source])

    def into(self, operation: str) -> list[Link]:
        return [
            Link(head, Edge(head.id, operation, evidence, confidence), claim, guessed)
            for head, evidence, confidence, claim, guessed in self._around(operation, "target", "source")
        ]

    def out_of(self, operation: str) -> list[Link]:
        return [
            Link(head, Edge(operation, head.id, evidence, confidence), claim, guessed)
            for head, evidence, confidence, claim, guessed in self._around(operation, "source", "target")
        ]

    def claiming(self, sources: Sequence[str], claim: int) -> dict[str, list[Link]]:
        """By source, the edges out of it by which a call that succeeded took this claim."""
        rows = self._db.rows(
            f"SELECT {HEAD}, s.id, evidence, confidence, guessed FROM json_each(?) "
            "CROSS JOIN operations s ON s.id = value CROSS JOIN links l ON l.source = s.n "
            "CROSS JOIN operations o ON o.n = l.target WHERE claim = ? AND o.ok ORDER BY o.started_at, o.n",
            [Texts.of(set(sources)), claim],
        )
        found: defaultdict[str, list[Link]] = defaultdict(list)
        for row in rows:
            source, evidence, confidence, guessed = row[-4:]
            found[source].append(Link(head_of(row), Edge(source, row[0], evidence, confidence), claim, bool(guessed)))
        return found

    def _around(self, operation: str, near: str, far: str) -> list[tuple[Head, Evidence, float, int | None, bool]]:
        rows = self._db.rows(
            f"SELECT {HEAD}, evidence, confidence, claim, guessed FROM links l JOIN operations o ON o.n = l.{far} "
            f"WHERE l.{near} = {N} ORDER BY o.started_at, o.n",
            [operation],
        )
        return [(head_of(row), row[-4], row[-3], row[-2], bool(row[-1])) for row in rows]

    def among(self, operations: Collection[str]) -> list[Edge]:
        rows = self._db.rows(
            "SELECT s.id, t.id, evidence, confidence FROM json_each(?) CROSS JOIN operations t ON t.id = value "
            "CROSS JOIN links l ON l.target = t.n CROSS JOIN operations s ON s.n = l.source "
            "WHERE +s.id IN (SELECT value FROM json_each(?)) ORDER BY key, s.n",
            [Texts.of(operations)] * 2,
        )
        return [Edge(*row) for row in rows]

    def chain(self, start: str, kind: Kind, limit: int, *, backward: bool) -> list[Stop]:
        """The calls of one kind that lead to this one, or follow from it, nearest first. A fork takes the newest."""
        near, far = ("target", "source") if backward else ("source", "target")
        rows = self._db.rows(
            f"WITH RECURSIVE chain (n, step) AS (SELECT {N}, 0 UNION ALL SELECT (SELECT max(o.n) FROM links l "
            f"CROSS JOIN operations o ON o.n = l.{far} WHERE l.{near} = chain.n AND o.kind = ?), step + 1 "
            "FROM chain WHERE n IS NOT NULL AND step < ?) "
            "SELECT id, started_at FROM chain CROSS JOIN operations USING (n) WHERE step > 0 ORDER BY step",
            [start, kind, limit],
        )
        return [Stop(*row) for row in rows]

    def returns(self, version: int, limit: int) -> list[tuple[Stop, Kind, Reach]]:
        """The searches that returned this version, and how far it got from each; the last to be recorded first."""
        rows = self._db.rows(
            "SELECT o.id, o.started_at, o.kind, CASE "
            "WHEN EXISTS (SELECT 1 FROM uses u WHERE u.source = h.search AND u.rank = h.rank) THEN 'prompt' "
            "WHEN EXISTS (SELECT 1 FROM links l CROSS JOIN operations t ON t.n = l.target "
            "WHERE l.source = h.search AND t.kind = 'extract') THEN 'extractor' ELSE 'nothing' END "
            "FROM hits h CROSS JOIN operations o ON o.n = h.search WHERE h.version = ? ORDER BY h.search DESC LIMIT ?",
            [version, limit],
        )
        return [(Stop(row[0], row[1]), row[2], row[3]) for row in rows]

    def ranks(self, search: str, versions: Collection[int]) -> list[tuple[int, int]]:
        """Those of these versions that the search returned, as rank and version."""
        rows = self._db.rows(
            f"SELECT rank, version FROM hits WHERE search = {N} AND +version IN (SELECT value FROM json_each(?)) "
            "ORDER BY rank",
            [search, Numbers.of(versions)],
        )
        return [(row[0], row[1]) for row in rows]

    def count_neighbours(self, operation: str, but: Collection[str], *, backward: bool) -> dict[Kind, int]:
        """The operations with an edge into this one, or out of it, by kind. Edges that follow from hits count."""
        near, far = ("target", "source") if backward else ("source", "target")
        mine, theirs = ("search", "written_by") if backward else ("written_by", "search")
        rows = self._db.rows(
            f"SELECT kind, count(*) FROM (SELECT {far} AS n FROM links WHERE {near} = {N} UNION "
            f"SELECT {theirs} FROM hits, versions v WHERE v.n = version AND {mine} = {N}) AS near "
            "CROSS JOIN operations o USING (n) WHERE o.id NOT IN (SELECT value FROM json_each(?)) "
            "GROUP BY kind ORDER BY kind",
            [operation, operation, Texts.of(but)],
        )
        return {row[0]: row[1] for row in rows}

    def add_uses(self, uses: Sequence[Use]) -> None:
        self._db.run_many(
            f"INSERT INTO uses VALUES ({N}, {N}, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(use.prompt, use.source, use.rank, use.message, use.start, use.end, use.whole) for use in uses],
        )

    def uses_in(self, prompt: str) -> list[Use]:
        return [_use(row) for row in self._db.rows(f"{_USES} WHERE u.prompt = {N} ORDER BY s.n, u.rank", [prompt])]

    def uses_of(self, source: str) -> list[Use]:
        return [_use(row) for row in self._db.rows(f"{_USES} WHERE u.source = {N} ORDER BY p.n, u.rank", [source])]


def _use(row: Row) -> Use:
    return Use(row[0], row[1], row[2], row[3], row[4], row[5], bool(row[6]), row[7])
