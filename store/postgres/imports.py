"""The recordings that were copied here from files, and how far each copy has got."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ...model import Micros, now
from .engine import Postgres

if TYPE_CHECKING:
    from ..journal import Journal


class Copied(NamedTuple):
    seq: int
    """That of the file's last exchange that is here."""
    finished_at: Micros
    """What else the file held by then is here too. Zero before the first import has ended."""


class Imports:
    """Under the journal's write lock."""

    def __init__(self, db: Postgres) -> None:
        self._db = db

    def of(self, recording: str) -> Copied | None:
        rows = self._db.rows("SELECT seq, finished_at FROM imports WHERE recording = ?", [recording])
        return Copied(*rows[0]) if rows else None

    def advance(self, recording: str, seq: int) -> None:
        sql = "INSERT INTO imports VALUES (?, ?, 0) ON CONFLICT (recording) DO UPDATE SET seq = excluded.seq"
        self._db.run(sql, [recording, seq])

    def finish(self, file: Journal, store: Journal, since: Micros) -> None:
        """Copies all but the exchanges and the mappings."""
        last_heard = next((entry.ended_at for entry in file.entries(file.last_seq() - 1, file.last_seq())), 0)
        runs = [(began, ended or max(began, last_heard), kinds) for began, ended, kinds in file.runs() if began > since]
        self._db.run_many("INSERT INTO runs VALUES (NULL, ?, ?, ?, NULL)", runs)
        store.append([gap for gap in file.gaps() if gap.ended_at > since])
        for _, feedback in file.feedback.all():
            if feedback.at > since:
                store.feedback.add(feedback)
        holds = {(hold.operation, hold.reason): hold for hold in (*file.holds.all(), *store.holds.all())}
        store.holds.replace(holds.values())
        store.omissions.take_over(file.omissions, since)
        store.access.take_over(file.access, since)
        self._db.run("UPDATE imports SET finished_at = ? WHERE recording = ?", [now(), file.id])
