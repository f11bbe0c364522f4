"""The full-text index: which statements hold a term, and how well. Each engine has its own way to keep one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import msgspec

from .database import Database, Texts

_decode_numbers = msgspec.json.Decoder(list[int]).decode

Entry = tuple[int, list[str]]
"""A statement's number, and its terms."""


class Index(Protocol):
    SCHEMA: str

    def add(self, entries: Sequence[Entry]) -> None: ...

    def remove(self, entry: Entry) -> None: ...

    def holders(self, terms: Sequence[str]) -> dict[str, list[int]]:
        """The statements that hold each term, where any do. Both are in order."""
        ...

    def count(self, term: str) -> int: ...

    def scored(self, holders: dict[str, list[int]]) -> tuple[str, list[object]]:
        """A query for each `statement` among them and its `score` by BM25, the lower the better."""
        ...


def index_of(db: Database) -> Index:
    if db.is_shared:
        from .postgres.postings import Postings

        return Postings(db)
    return _Fts5(db)


class _Fts5:
    SCHEMA: str = """
        CREATE VIRTUAL TABLE statement_terms USING fts5 (terms, content = '', tokenize = 'ascii');
        CREATE VIRTUAL TABLE statement_vocabulary USING fts5vocab (statement_terms, 'row')
    """

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, entries: Sequence[Entry]) -> None:
        sql = "INSERT INTO statement_terms (rowid, terms) VALUES (?, ?)"
        self._db.run_many(sql, [(n, " ".join(terms)) for n, terms in entries])

    def remove(self, entry: Entry) -> None:
        sql = "INSERT INTO statement_terms (statement_terms, rowid, terms) VALUES ('delete', ?, ?)"
        self._db.run(sql, [entry[0], " ".join(entry[1])])

    def holders(self, terms: Sequence[str]) -> dict[str, list[int]]:
        rows = self._db.rows(
            "SELECT value, (SELECT group_concat(rowid) FROM statement_terms WHERE statement_terms MATCH value) "
            "FROM json_each(?)",
            [Texts.of(f'"{term}"' for term in terms)],
        )
        return {phrase[1:-1]: _decode_numbers(f"[{listed}]") for phrase, listed in rows if listed}

    def count(self, term: str) -> int:
        return self._db.value("SELECT doc FROM statement_vocabulary WHERE term = ?", [term]) or 0

    def scored(self, holders: dict[str, list[int]]) -> tuple[str, list[object]]:
        sql = "SELECT rowid AS statement, bm25(statement_terms) AS score FROM statement_terms"
        return f"{sql} WHERE statement_terms MATCH ?", [" OR ".join(f'"{term}"' for term in holders)]
