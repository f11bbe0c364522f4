"""The recordings that were copied here from files, and how far each copy has got."""

from __future__ import annotations

from collections import Counter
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
        for began, ended, kinds in file.runs():
            # One that was still going at the last import has grown since.
            row = [ended or max(began, last_heard), began]
            sql = "UPDATE runs SET stopped_at = greatest(stopped_at, ?) WHERE started_at = ? AND sidecar IS NULL"
            if not self._db.rows(f"{sql} RETURNING n", row):
                self._db.run("INSERT INTO runs VALUES (NULL, ?, ?, ?, NULL)", [began, row[0], kinds])
        store.append(list((Counter(file.gaps()) - Counter(store.gaps())).elements()))
        for _, feedback in file.feedback.all():
            if feedback.at > since:
                store.feedback.add(feedback)
        holds = {(hold.operation, hold.reason): hold for hold in (*file.holds.all(), *store.holds.all())}
        store.holds.replace(holds.values())
        store.omissions.take_over(file.omissions, since)
        store.access.take_over(file.access, since)
        self._db.run("UPDATE imports SET finished_at = ? WHERE recording = ?", [now(), file.id])
