"""What was removed from the journal on purpose, and what is held back from removal."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from ..model import Hold, Micros, Omission
from ..text import key
from .database import Database


class Omissions:
    """One row for each user and reason. It has a salted hash in place of the user's id, which has left with them."""

    def __init__(self, db: Database, salt: str) -> None:
        self._db, self._salt = db, salt

    def add(self, omissions: Iterable[Omission]) -> None:
        self._db.run_many(
            "INSERT INTO omissions VALUES (?, ?, ?, ?) ON CONFLICT (whose, reason) DO UPDATE SET "
            "until = max(omissions.until, excluded.until), calls = omissions.calls + excluded.calls",
            [(self._whose(each.user), each.reason, each.until, each.calls) for each in omissions],
        )

    def of(self, user: str | None) -> list[Omission]:
        rows = self._db.rows("SELECT reason, until, calls FROM omissions WHERE whose = ?", [self._whose(user)])
        return [Omission(user, *row) for row in rows]

    def horizon(self) -> Micros:
        """Up to this moment, retention has left only parts of what anybody did."""
        return self._db.value("SELECT max(until) FROM omissions WHERE reason = 'pruned'") or 0

    def include_memories(self) -> bool:
        """Sampling and `forget` take live memories too, which the limits of age and size never do."""
        return self._db.value("SELECT 1 FROM omissions WHERE reason != 'pruned' LIMIT 1") is not None

    def count(self) -> int:
        return self._db.value("SELECT sum(calls) FROM omissions") or 0

    def _whose(self, user: str | None) -> int:
        return 0 if user is None else key(self._salt, user)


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
        return [Hold(*row) for row in self._db.rows("SELECT * FROM holds WHERE operation = ?", [operation])]
