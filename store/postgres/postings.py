"""The full-text index as a table of hashed terms. PostgreSQL's own would rank otherwise, and so change verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...text import key
from ..database import Database, Numbers
from ..terms import Entry

_SCORED = """
    SELECT statement, -sum(rarity * (times * 2.2 / (times + 1.2 * (1 - 0.75 + 0.75 * length / usual))) ORDER BY place)
        AS score
    FROM (
        SELECT q.term, q.place, terms::float8 / statements AS usual,
            CASE WHEN statements > 2 * holders THEN ln((statements - holders + 0.5)::float8 / (holders + 0.5)::float8)
            ELSE 1e-6 END AS rarity
        FROM unnest(?, ?) WITH ORDINALITY AS q (term, holders, place), statement_totals
    ) AS wanted
    JOIN LATERAL (
        SELECT statement, times::float8, length::float8 FROM statement_terms WHERE term = wanted.term
    ) AS found ON true
    GROUP BY statement
"""
"""BM25 with the constants of FTS5, summed in the same order."""


class Postings:
    SCHEMA: str = """
        CREATE TABLE statement_terms (
            term INTEGER, statement INTEGER, times INT NOT NULL, length INT NOT NULL, PRIMARY KEY (term, statement)
        );
        CREATE TABLE statement_totals (statements INTEGER NOT NULL, terms INTEGER NOT NULL);
        INSERT INTO statement_totals VALUES (0, 0)
    """

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, entries: Sequence[Entry]) -> None:
        rows = [(key(term), n, times, len(terms)) for n, terms in entries for term, times in Counter(terms).items()]
        if rows:
            sql = "INSERT INTO statement_terms SELECT * FROM unnest(?, ?, ?, ?) ON CONFLICT DO NOTHING"
            self._db.run(sql, list(map(Numbers.of, zip(*rows, strict=True))))
        self._total(len(entries), sum(len(terms) for _, terms in entries))

    def remove(self, entry: Entry) -> None:
        n, terms = entry
        self._db.run(
            "DELETE FROM statement_terms WHERE term = ANY(?) AND statement = ?", [Numbers.of(map(key, terms)), n]
        )
        self._total(-1, -len(terms))

    def _total(self, statements: int, terms: int) -> None:
        self._db.run("UPDATE statement_totals SET statements = statements + ?, terms = terms + ?", [statements, terms])

    def holders(self, terms: Sequence[str]) -> dict[str, list[int]]:
        rows = self._db.rows(
            "SELECT ARRAY(SELECT statement FROM statement_terms WHERE term = value ORDER BY statement) "
            "FROM json_each(?) ORDER BY key",
            [Numbers.of(map(key, terms))],
        )
        return {term: listed for term, (listed,) in zip(terms, rows, strict=True) if listed}

    def count(self, term: str) -> int:
        return self._db.value("SELECT count(*) FROM statement_terms WHERE term = ?", [key(term)])

    def scored(self, holders: dict[str, list[int]]) -> tuple[str, list[object]]:
        return _SCORED, [Numbers.of(map(key, holders)), Numbers.of(map(len, holders.values()))]
