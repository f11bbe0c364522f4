"""Counts over the whole recording, for `doctor`. Each is a scan, so nothing in derivation may ask for one."""

from __future__ import annotations

from contextlib import closing
from typing import Literal, NamedTuple

from ..address import Address
from ..model import HOOK_UPSTREAM, Micros, Value
from .database import Database, connect

Symptom = Literal[
    "extraction_without_store",
    "vector_without_store",
    "write_without_embedding",
    "write_without_model",
    "answer_without_search",
    "memory_without_writer",
    "add_without_outcome",
    "answer_without_user",
    "guessed_user",
]

_STORE_KINDS = "('write', 'update', 'delete', 'retrieve', 'read')"
# CROSS keeps SQLite from going through every operation of the kind, for each operation that it asks about.
_INTO = "SELECT 1 FROM links l CROSS JOIN operations p ON p.n = l.source WHERE l.target = o.n AND p.kind IN"
_OUT_OF = "SELECT 1 FROM links l CROSS JOIN operations p ON p.n = l.target WHERE l.source = o.n AND p.kind IN"
_SYMPTOMS: dict[Symptom, tuple[str, str]] = {
    "extraction_without_store": (
        "kind = 'extract' AND ok",
        f"NOT EXISTS ({_INTO} {_STORE_KINDS}) AND NOT EXISTS ({_OUT_OF} {_STORE_KINDS})",
    ),
    "vector_without_store": ("kind = 'embed' AND ok", f"NOT EXISTS ({_OUT_OF} {_STORE_KINDS})"),
    "write_without_embedding": (
        "kind = 'write' AND ok AND backend IN ('chroma', 'qdrant')",
        f"NOT EXISTS ({_INTO} ('embed'))",
    ),
    "write_without_model": (
        "kind = 'write' AND ok AND n IN (SELECT written_by FROM versions WHERE fields LIKE '%\"attributed_to\"%')",
        f"NOT EXISTS ({_INTO} ('extract'))",
    ),
    "answer_without_search": (
        "is_answer AND ok",
        f"NOT EXISTS ({_INTO} ('retrieve', 'read', 'summarize', 'generate'))",
    ),
    "memory_without_writer": (
        "kind IN ('retrieve', 'read') AND ok",
        "n IN (SELECT seen_by FROM versions WHERE live AND written_by IS NULL)",
    ),
    "add_without_outcome": (
        "kind = 'write' AND ok AND backend NOT IN ('chroma', 'qdrant')",
        "n NOT IN (SELECT submit FROM events) "
        "AND n NOT IN (SELECT written_by FROM versions WHERE written_by IS NOT NULL AND confidence = 1) "
        "AND NOT EXISTS (SELECT 1 FROM operations r "
        "WHERE r.user_id IS o.user_id AND r.kind = 'read' AND r.started_at > o.ended_at)",
    ),
    "answer_without_user": ("is_answer AND ok", "user_id IS NULL"),
    "guessed_user": ("is_answer AND ok", "basis = 'guessed'"),
}
"""The operations that can show each symptom, and what those that do have in common."""


class Share(NamedTuple):
    affected: int
    of: int
    example: str | None
    """The newest operation that is affected."""


class Traffic(Value, frozen=True):
    route: str
    upstream: str
    exchanges: int
    unreachable: int
    refused: int
    """Answered with 401 or 403."""
    not_found: int
    error: str | None
    """Why one of the calls did not get through."""


class Census:
    def __init__(self, db: Database, journal: Address) -> None:
        self._db = db
        self._journal = journal

    def share(self, symptom: Symptom, since: Micros = 0) -> Share:
        among, shows = _SYMPTOMS[symptom]
        marked = f"SELECT id, {shows} AS shows FROM operations o WHERE {among} AND +started_at >= ?"
        counts = "count(*) FILTER (WHERE shows), count(*), max(id) FILTER (WHERE shows)"
        [row] = self._db.rows(f"SELECT {counts} FROM ({marked}) AS marked", [since])
        return Share(*row)

    def operations(self) -> list[tuple[str, str, int, int]]:
        """Backend, kind, how many, and how many of them failed."""
        sql = (
            "SELECT backend, kind, count(*), count(*) FILTER (WHERE NOT ok) FROM operations GROUP BY 1, 2 ORDER BY 1, 2"
        )
        return [(backend, kind, count, failed) for backend, kind, count, failed in self._db.rows(sql)]

    def links(self) -> list[tuple[str, str, str, int]]:
        """The kinds of source and target, the evidence, and how many."""
        sql = (
            "SELECT s.kind, t.kind, evidence, count(*) FROM links JOIN operations s ON s.n = source "
            "JOIN operations t ON t.n = target GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3"
        )
        return [(source, target, evidence, count) for source, target, evidence, count in self._db.rows(sql)]

    def unread(self) -> list[tuple[str, str, str, str, int]]:
        """Route, method, path, reason, and how many."""
        sql = "SELECT route, method, path, reason, count(*) FROM unread GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4"
        return [(route, method, path, reason, count) for route, method, path, reason, count in self._db.rows(sql)]

    def traffic(self) -> list[Traffic]:
        sql = (
            "SELECT route, upstream, count(*), count(*) FILTER (WHERE outcome = 'unreachable'), "
            "count(*) FILTER (WHERE status IN (401, 403)), count(*) FILTER (WHERE status = 404), "
            "max(error) FILTER (WHERE outcome = 'unreachable') "
            "FROM exchanges WHERE upstream != ? GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"
        )
        with closing(connect(self._journal, create=False)) as journal:
            return [Traffic(*row) for row in journal.rows(sql, [HOOK_UPSTREAM])]
