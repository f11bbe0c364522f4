"""What people said about answers. It is in the journal, since no traffic could give it back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

from ..errors import NotFoundError
from ..model import Feedback, exchange_of
from .database import ERASURE_WAIT_SECONDS, Database, Row, Texts, marks

_COLUMNS = "operation, at, wrong, expected, evidence, claim, note"
_IN_FORCE = "n = (SELECT max(n) FROM feedback WHERE operation = f.operation)"


class Feedbacks:
    """Rows are only added, and go with their answer. An answer's newest is the one in force."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, feedback: Feedback) -> None:
        row = _row(feedback)
        # Under a limited token the bare name is a view.
        self._db.run(f"INSERT INTO main.feedback ({_COLUMNS}) VALUES ({marks(row)})", row)

    def add_unless_erased(self, feedback: Feedback) -> None:
        """It waits for an erasure to end. If that took the answer, these words must not outlive it."""
        with self._db.writing(ERASURE_WAIT_SECONDS):
            is_there = self._db.value("SELECT 1 FROM exchanges WHERE id = ?", [exchange_of(feedback.operation)])
            if not is_there and self._db.value("SELECT edition FROM recording"):
                raise NotFoundError("Retention or `forget` has just removed this answer, so it cannot be flagged.")
            self.add(feedback)

    def count(self) -> int:
        return self._db.value("SELECT max(n) FROM feedback") or 0

    def named_after(self, count: int) -> list[str]:
        """The answers that got feedback since `count` returned this."""
        return [id for (id,) in self._db.rows("SELECT operation FROM feedback WHERE n > ?", [count])]

    def flags(self, operations: Sequence[str] | None = None) -> dict[str, Feedback]:
        """The answers that stand flagged as wrong, of these or of all; the latest flagged first."""
        among = "" if operations is None else "AND operation IN (SELECT value FROM json_each(?))"
        rows = self._db.rows(
            f"SELECT {_COLUMNS} FROM feedback f WHERE wrong = 1 AND {_IN_FORCE} {among} ORDER BY n DESC",
            [] if operations is None else [Texts.of(operations)],
        )
        return {row[0]: _feedback(row) for row in rows}

    def all(self) -> list[tuple[int, Feedback]]:
        """With their numbers, and those too that are no longer in force."""
        return [(row[0], _feedback(row[1:])) for row in self._db.rows(f"SELECT n, {_COLUMNS} FROM feedback ORDER BY n")]

    def revise(self, revised: Mapping[int, Feedback | None]) -> None:
        """For `forget` alone. None deletes the row."""
        with self._db.writing(wait=60):
            for n, feedback in revised.items():
                self._db.run("DELETE FROM feedback WHERE n = ?", [n])
                if feedback:
                    row = (n, *_row(feedback))
                    self._db.run(f"INSERT INTO feedback (n, {_COLUMNS}) VALUES ({marks(row)})", row)


def _row(feedback: Feedback) -> Row:
    operation, at, wrong, *texts = msgspec.structs.astuple(feedback)
    return (operation, at, int(wrong), *texts)


def _feedback(row: Row) -> Feedback:
    return Feedback(row[0], row[1], bool(row[2]), *row[3:])
