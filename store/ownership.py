"""Whose each call, text and memory is. Each of these reads a whole table, so only `forget` may ask."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from ..filters import Fields, Scalar
from ..model import Kind, Micros
from .database import Database, Numbers, Row
from .statements import TEXT

_PAGE = 2000
_decode_fields = msgspec.json.Decoder(dict[str, Scalar | tuple[Scalar, ...]]).decode


class Said(NamedTuple):
    """A statement, with its call."""

    operation: str
    kind: Kind
    role: str
    text: str
    digest: int
    at: Micros
    filed_under: str | None
    user: str | None
    """The call's."""
    guessed: bool


class Filed(NamedTuple):
    """A version of a memory."""

    number: int
    memory: tuple[int, str]
    """Its place's number, and its id."""
    user: str | None
    written_by: str | None
    text: str | None
    fields: Fields


class Ownership:
    def __init__(self, db: Database) -> None:
        self._db = db

    def statements(self) -> Iterator[Said]:
        """In the order in which they were recorded."""
        columns = f"o.id, o.kind, s.role, {TEXT}, s.digest, s.at, s.user_id, o.user_id, o.basis = 'guessed'"
        return map(Said._make, self._paged(columns, "statements s JOIN operations o ON o.n = s.operation"))

    def versions(self) -> Iterator[Filed]:
        columns = "s.n, s.place, s.memory, s.user_id, o.id, s.text, s.fields"
        for n, place, memory, user, writer, text, fields in self._paged(
            columns, "versions s LEFT JOIN operations o ON o.n = s.written_by"
        ):
            yield Filed(n, (place, memory), user, writer, text, _decode_fields(fields))

    def returning(self, versions: Collection[int]) -> list[tuple[str, int]]:
        """Each search that returned one of these versions, with the version."""
        sql = (
            "SELECT o.id, version FROM json_each(?) CROSS JOIN hits ON version = value "
            "JOIN operations o ON o.n = search ORDER BY o.n, rank"
        )
        return [(row[0], row[1]) for row in self._db.rows(sql, [Numbers.of(versions)])]

    def unread(self) -> set[str]:
        return {row[0] for row in self._db.rows("SELECT exchange FROM unread")}

    def _paged(self, columns: str, tables: str) -> Iterator[Row]:
        after = 0
        while rows := self._db.rows(
            f"SELECT s.n, {columns} FROM {tables} WHERE s.n > ? ORDER BY s.n LIMIT {_PAGE}", [after]
        ):
            yield from (row[1:] for row in rows)
            after = rows[-1][0]
