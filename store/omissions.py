"""What was removed from the journal on purpose, and what is held back from removal."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from ..model import Hold, Micros, Omission
from ..text import key
from .database import Database, Numbers, Row


class Omissions:
    """One row for each user and reason. It has a salted hash in place of the user's id, which has left with them."""

    def __init__(self, db: Database, salt: str) -> None:
        self._db, self._salt = db, salt

    def add(self, omissions: Iterable[Omission]) -> None:
        self._add([(_whose(self._salt, each.user), each.reason, each.until, each.calls) for each in omissions])

    def take_over(self, imported: Omissions, since: Micros) -> None:
        """They keep the salt of their own recording."""
        self._add(imported._db.rows("SELECT whose, reason, until, calls FROM omissions WHERE until > ?", [since]))

    def _add(self, rows: Iterable[Row]) -> None:
        self._db.run_many(
            "INSERT INTO omissions VALUES (?, ?, ?, ?) ON CONFLICT (whose, reason) DO UPDATE SET "
            "until = CASE WHEN excluded.until > omissions.until THEN excluded.until ELSE omissions.until END, "
            "calls = omissions.calls + excluded.calls",
            rows,
        )

    def of(self, user: str | None) -> list[Omission]:
        imported = self._db.rows("SELECT recording FROM main.imports") if self._db.is_shared else []
        rows = self._db.rows(
            "SELECT reason, max(until), sum(calls) FROM omissions WHERE whose IN (SELECT value FROM json_each(?)) "
            "GROUP BY reason ORDER BY reason",
            [Numbers.of(_whose(salt, user) for (salt,) in [(self._salt,), *imported])],
        )
        return [Omission(user, *row) for row in rows]

    def horizon(self) -> Micros:
        """Up to this moment, retention has left only parts of what anybody did."""
        return self._db.value("SELECT max(until) FROM omissions WHERE reason = 'pruned'") or 0

    def include_memories(self) -> bool:
        """Sampling and `forget` take live memories too, which the limits of age and size never do."""
        return self._db.value("SELECT 1 FROM omissions WHERE reason != 'pruned' LIMIT 1") is not None

    def count(self) -> int:
        return self._db.value("SELECT sum(calls) FROM omissions") or 0


def _whose(salt: str, user: str | None) -> int:
    return 0 if user is None else key(salt, user)


class Holds:
    def __init__(self, db: Database) -> None:
        self._db = db

    def replace(self, holds: Iterable[Hold]) -> None:
        with self._db.writing():
            self._db.run("DELETE FROM holds")
            self._db.run_many("INSERT INTO holds VALUES (?, ?, ?, ?)", map(msgspec.structs.astuple, holds))

    def all(self) -> list[Hold]:
        """Oldest first."""
        return [Hold(*row) for row in self._db.rows("SELECT * FROM holds ORDER BY at, operation, reason")]

    def on(self, operation: str) -> list[Hold]:
        return [
            Hold(*row) for row in self._db.rows("SELECT * FROM holds WHERE operation = ? ORDER BY reason", [operation])
        ]
