"""Edges between operations, and which hits reached which prompt.

The edge from a write to a search that returned its memory is not kept here. It follows from the
search's hits (see `memories`), so it is right even when the write is identified later.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..model import Edge, Evidence, Use, Value
from .database import Database, Row
from .graph_schema import N, as_json
from .operations import HEAD, Head, head_of

_USES = """
    SELECT p.id, s.id, u.rank, u.message, u.span_start, u.span_end, u.whole, w.id FROM uses u
    JOIN operations p ON p.n = u.prompt JOIN operations s ON s.n = u.source
    LEFT JOIN hits h ON h.search = u.source AND h.rank = u.rank
    LEFT JOIN versions v ON v.n = h.version LEFT JOIN operations w ON w.n = v.written_by
"""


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
            [as_json(set(sources)), claim],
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
