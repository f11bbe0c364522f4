"""Every text in the call in which it was new, with a full-text index.

Each indexed term is prefixed with a hash of its user. A search therefore reads one user's part of
the index, and costs the same however many other users there are. In a long history it weighs the matches
by the index alone, and loads only the best.

Statements enter the index in bulk, at the end of a transaction or before a search. FTS5 writes a
segment at every savepoint, so indexing them one by one would cost several times as much.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from ..model import END_OF_TIME, Micros, Statement
from ..text import key, plain, terms
from .database import Database, Numbers, Row, marks
from .graph_schema import N
from .terms import index_of

TEXT, _BEFORE = (
    f"coalesce(s.{column}, (SELECT text FROM statements WHERE n = s.{column}_in))" for column in ("text", "replies_to")
)
_COLUMNS = f"o.id, s.role, {TEXT}, s.at, s.user_id, s.speaker, {_BEFORE}, s.memory"
_SHARED_CHARS = 24
"""A shorter text is not worth a look-up."""
_COPIES_COMPARED = 8
_FROM = "statements s JOIN operations o ON o.n = s.operation"
_MAX_SEARCH_TERMS = 200
_INDEXED = "(SELECT indexed FROM progress)"
_INDEX_BATCH = 2000
_RANKED_IN_FULL = 3000
"""Up to this many matches are all loaded and ranked, which costs ten times as much for each as weighing it."""
_SHORTLISTED = 3
"""Beyond that, so many are loaded for each that is wanted."""
_LENGTH_PENALTY = 0.7
"""What BM25's usual constants come to, for a term that occurs once."""

Users = Sequence[str | None]
"""None stands for texts of no known user, such as shared documents."""


class Statements:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._terms = index_of(db)

    def add(self, statement: Statement) -> None:
        s, digest = statement, key(plain(statement.text))
        text, before = self._shared(s.text, digest), self._shared(s.before, key(plain(s.before)))
        row = [s.role, *text, s.at, s.user, s.speaker, *before, s.memory, digest]
        self._db.run(f"INSERT INTO statements VALUES (NULL, {N}, {marks(row)})", [s.operation, *row])

    def _shared(self, text: str, digest: int) -> tuple[str, None] | tuple[None, int]:
        """The text, or the statement that already holds it. A message comes again in the add and in each reply."""
        first = "SELECT n, text FROM statements WHERE digest = ? ORDER BY at, n LIMIT ?"
        sql = f"SELECT n FROM ({first}) AS copies WHERE text = ?"
        holder = len(text) >= _SHARED_CHARS and self._db.value(sql, [digest, _COPIES_COMPARED, text])
        return (None, holder) if holder else (text, None)

    def index(self) -> None:
        """Bring the full-text index up to date. Outside a transaction that writes, it already is."""
        sql = f"SELECT n, user_id, {TEXT}, speaker FROM statements s WHERE n > {_INDEXED} ORDER BY n LIMIT ?"
        while rows := self._db.rows(sql, [_INDEX_BATCH]):
            self._index(rows)
            self._db.run("UPDATE progress SET indexed = ?", [rows[-1][0]])

    def holding(self, part: str) -> Iterator[str]:
        """Each text with this in it: the memories, then all that was said, both newest first. It reads them all."""
        for table in ("versions", "statements"):
            sql = f"SELECT n, text FROM {table} WHERE n < ? AND instr(text, ?) > 0 ORDER BY n DESC LIMIT ?"
            before = END_OF_TIME
            while rows := self._db.rows(sql, [before, part, _INDEX_BATCH]):
                yield from (text for _, text in rows)
                before = rows[-1][0]

    def has(self, user: str | None, text: str) -> bool:
        sql = "SELECT 1 FROM statements WHERE user_id IS ? AND digest = ? LIMIT 1"
        return self._db.value(sql, [user, key(plain(text))]) is not None

    def move(self, operation: str, user: str | None) -> None:
        """The operation turned out to be this user's. A stored memory stays with whom it was filed under."""
        for n, indexed, old, *texts in self._db.rows(
            f"SELECT n, n <= {_INDEXED}, user_id, {TEXT}, speaker FROM statements s "
            f"WHERE operation = {N} AND role != 'memory'",
            [operation],
        ):
            self._db.run("UPDATE statements SET user_id = ? WHERE n = ?", [user, n])
            if indexed:
                self._terms.remove((n, _tokens(old, *texts)))
                self._count({old: -1})
                self._index([(n, user, *texts)])

    def _index(self, rows: Sequence[Row]) -> None:
        """Each row is a statement's number, its user and its texts."""
        self._terms.add([(n, _tokens(user, *texts)) for n, user, *texts in rows])
        self._count(Counter(row[1] for row in rows))

    def _count(self, more: Mapping[str | None, int]) -> None:
        self._db.run_many(
            "INSERT INTO statement_counts VALUES (?, ?) "
            "ON CONFLICT (prefix) DO UPDATE SET statements = statement_counts.statements + excluded.statements",
            [(_prefix(user), count) for user, count in more.items()],
        )

    def of(self, operation: str) -> list[Statement]:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM {_FROM} WHERE s.operation = {N} ORDER BY s.n", [operation])
        return [Statement(*row) for row in rows]

    def text_of(self, operation: str, role: str) -> str | None:
        sql = f"SELECT {TEXT} FROM statements s WHERE operation = {N} AND role = ? ORDER BY n LIMIT 1"
        return self._db.value(sql, [operation, role])

    def same(self, text: str, since: Micros, until: Micros, limit: int) -> list[Statement]:
        """Anyone's statements of these very words within the span, oldest first."""
        rows = self._db.rows(
            f"SELECT {_COLUMNS} FROM {_FROM} WHERE digest = ? AND at BETWEEN ? AND ? ORDER BY at, s.n LIMIT ?",
            [key(plain(text)), since, until, limit],
        )
        return [Statement(*row) for row in rows]

    def same_from(self, users: Users, text: str, since: Micros, until: Micros, limit: int) -> list[Statement]:
        """These users' statements of these very words, oldest first, however many others have said them too."""
        sql = (
            f"SELECT {_COLUMNS} FROM {_FROM} WHERE s.user_id IS ? AND digest = ? AND +at BETWEEN ? AND ? "
            "ORDER BY +at, s.n LIMIT ?"
        )
        rows = (self._db.rows(sql, [user, key(plain(text)), since, until, limit]) for user in dict.fromkeys(users))
        return sorted((Statement(*row) for found in rows for row in found), key=lambda statement: statement.at)

    def search(
        self, users: Users, any_of: Sequence[str], roles: Sequence[str], *, until: Micros = END_OF_TIME, limit: int
    ) -> list[Statement]:
        """The statements that hold the most telling of these terms, best first."""
        wanted = [word for word in dict.fromkeys(any_of) if word and '"' not in word][:_MAX_SEARCH_TERMS]
        if not wanted or not users:
            return []
        self.index()
        holders = self._terms.holders([_prefix(user) + word for user in users for word in wanted])
        if not holders:
            return []
        if sum(map(len, holders.values())) <= _RANKED_IN_FULL:
            scored, parameters = self._terms.scored(holders)
            rows = self._db.rows(
                f"SELECT {_COLUMNS} FROM ({scored}) AS t CROSS JOIN {_FROM} WHERE s.n = t.statement "
                f"AND s.at <= ? AND s.role IN ({marks(roles)}) ORDER BY t.score, s.n LIMIT ?",
                [*parameters, until, *roles, limit],
            )
        else:
            rows = self._heaviest(_weights(holders.values(), self.corpus(users).size), roles, until, limit)
        return [Statement(*row) for row in rows if row[4] in users]

    def _heaviest(self, weights: Mapping[int, float], roles: Sequence[str], until: Micros, limit: int) -> list[Row]:
        """Loads only a shortlist, and ranks that by length too: a long text may hold the terms by chance."""
        ranked, wanted = sorted(weights, key=weights.__getitem__, reverse=True), _SHORTLISTED * limit
        sql = (
            f"SELECT s.n, {_COLUMNS} FROM json_each(?) CROSS JOIN {_FROM} "
            f"WHERE s.n = value AND s.at <= ? AND s.role IN ({marks(roles)}) ORDER BY key"
        )
        pages = (Numbers.of(ranked[start : start + wanted]) for start in range(0, len(ranked), wanted))
        shortlist = list(islice((row for page in pages for row in self._db.rows(sql, [page, until, *roles])), wanted))
        usual = 1 + sum(len(row[3]) for row in shortlist) / max(1, len(shortlist))
        shortlist.sort(key=lambda row: (-weights[row[0]] / (1 + _LENGTH_PENALTY * len(row[3]) / usual), row[0]))
        return [row[1:] for row in shortlist[:limit]]

    def corpus(self, users: Users) -> Corpus:
        self.index()
        return Corpus(self._db, users)


class Corpus:
    """How common each term is in some users' statements."""

    def __init__(self, db: Database, users: Users) -> None:
        self._terms = index_of(db)
        self._users = users
        self._counts: dict[str, int] = {}
        sql = "SELECT statements FROM statement_counts WHERE prefix = ?"
        self.size: int = sum(db.value(sql, [_prefix(user)]) or 0 for user in users)

    def frequencies(self, terms: Collection[str]) -> Mapping[str, int]:
        for term in terms:
            if term not in self._counts:
                self._counts[term] = sum(self._terms.count(_prefix(user) + term) for user in self._users)
        return {term: self._counts[term] for term in terms}


def _weights(holders: Iterable[list[int]], size: int) -> dict[int, float]:
    """For each statement, the summed rarity of the terms that it holds."""
    weights: dict[int, float] = {}
    for numbers in holders:
        rarity = math.log(1 + size / len(numbers))
        also = {n: weights[n] + rarity for n in weights.keys() & numbers}
        weights |= dict.fromkeys(numbers, rarity)
        weights |= also
    return weights


def _prefix(user: str | None) -> str:
    return "0" * 8 if user is None else f"{key(user) & 0xFFFFFFFF:08x}"


def _tokens(user: str | None, *texts: str | None) -> list[str]:
    prefix = _prefix(user)
    return [prefix + term for text in texts if text for term in terms(text)]
