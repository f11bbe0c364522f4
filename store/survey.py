"""Questions about a whole collection, a whole user or the whole recording. Ask each once, and keep the answer."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

import msgspec

from ..filters import Scalar
from ..model import Kind, Micros, Place, Scope, Value, Version
from .database import Database
from .journal import Journal

_WITHIN = "started_at >= ? AND started_at < ?"
_decode_fields = msgspec.json.Decoder(dict[str, Scalar | tuple[Scalar, ...]]).decode


class Life(Value, frozen=True):
    """A live version, and the moment at which the next one replaced it."""

    version: Version
    until: Micros

    def covers(self, moment: Micros) -> bool:
        return self.version.since <= moment < self.until


class Survey:
    def __init__(self, db: Database, journal: Path | Journal) -> None:
        self._db = db
        self._journal = journal

    def may_be_recording(self) -> bool:
        with Journal.open(self._journal) if isinstance(self._journal, Path) else nullcontext(self._journal) as journal:
            return journal.is_being_recorded()

    def lives_in(self, place: Place) -> list[Life]:
        """All that was ever live there, oldest first."""
        return self._lives("p.store = ? AND p.collection = ?", [place.store, place.collection])

    def lives_of(self, user: str | None) -> list[Life]:
        """All that was ever filed under this user, or under none, oldest first."""
        return self._lives("v.user_id IS ?", [user])

    def _lives(self, condition: str, parameters: list[object]) -> list[Life]:
        rows = self._db.rows(
            "SELECT p.store, p.collection, v.memory, v.since, v.text, w.id, v.confidence, v.user_id, v.agent_id, "
            "v.session_id, v.fields, v.n, v.until FROM versions v JOIN places p ON p.n = v.place "
            f"LEFT JOIN operations w ON w.n = v.written_by WHERE v.live AND {condition} ORDER BY v.since, v.n",
            parameters,
        )
        return [
            Life(
                Version(
                    *(Place(store, collection), memory, since, text, True, writer, None, confidence),
                    *(Scope(*scope), _decode_fields(fields), n),
                ),
                until,
            )
            for store, collection, memory, since, text, writer, confidence, *scope, fields, n, until in rows
        ]

    def standing(self, since: Micros) -> list[tuple[Place, str, str | None]]:
        """Each memory that was live at that moment or later, with whom it was filed under."""
        rows = self._db.rows(
            "SELECT DISTINCT p.store, p.collection, v.memory, v.user_id FROM versions v "
            "JOIN places p ON p.n = v.place WHERE v.live AND v.until > ?",
            [since],
        )
        return [(Place(store, collection), memory, user) for store, collection, memory, user in rows]

    def feeding(self, place: Place, limit: int) -> list[str]:
        """The latest searches whose hits from there reached a prompt."""
        sql = (
            "SELECT DISTINCT o.id, u.source FROM uses u CROSS JOIN hits h ON h.search = u.source AND h.rank = u.rank "
            "JOIN versions v ON v.n = h.version JOIN places p ON p.n = v.place JOIN operations o ON o.n = u.source "
            "WHERE p.store = ? AND p.collection = ? ORDER BY u.source DESC LIMIT ?"
        )
        return [id for id, _ in self._db.rows(sql, [place.store, place.collection, limit])]

    def places(self) -> list[Place]:
        return [Place(*row) for row in self._db.rows("SELECT store, collection FROM places ORDER BY n", [])]

    def embeds_around(self, start: Micros, end: Micros, reach: Micros, limit: int) -> tuple[list[str], list[str]]:
        """The successful embeddings before a span and those after it, nearest first."""
        sql = "SELECT id FROM operations WHERE kind = 'embed' AND ok AND started_at BETWEEN ? AND ?"
        before = self._db.rows(f"{sql} ORDER BY started_at DESC, n DESC LIMIT ?", [start - reach, start, limit])
        after = self._db.rows(f"{sql} ORDER BY started_at, n LIMIT ?", [end, end + reach, limit])
        return [id for (id,) in before], [id for (id,) in after]

    def moments(
        self, kind: Kind, since: Micros, before: Micros, *, user: str | None = None, last: int = -1
    ) -> list[tuple[str, Micros]]:
        """The id and start of each that began within the span, oldest first; all, or only the last few."""
        whose = [] if user is None else [user]
        rows = self._db.rows(
            f"SELECT id, started_at FROM operations WHERE {'user_id = ? AND ' * len(whose)} kind = ? "
            f"AND {_WITHIN} ORDER BY started_at DESC, n DESC LIMIT ?",
            [*whose, kind, since, before, last],
        )
        return [(id, started_at) for id, started_at in reversed(rows)]

    def count(self, since: Micros, before: Micros) -> int:
        """The operations that began within the span."""
        return self._db.value(f"SELECT count(*) FROM operations WHERE {_WITHIN}", [since, before])

    def start_of_newest(self, count: int, since: Micros, before: Micros) -> Micros | None:
        """When the first of the span's newest so many operations began."""
        sql = f"SELECT started_at FROM operations WHERE {_WITHIN} ORDER BY started_at DESC LIMIT 1 OFFSET ?"
        return self._db.value(sql, [since, before, max(count - 1, 0)])

    def last_start(self, user: str, since: Micros, before: Micros) -> Micros | None:
        sql = f"SELECT max(+started_at) FROM operations WHERE user_id = ? AND {_WITHIN}"
        return self._db.value(sql, [user, since, before])

    def has_stated_prompts(self, user: str | None) -> bool:
        """Some model call named this user in its headers."""
        sql = "SELECT 1 FROM operations WHERE user_id = ? AND kind = 'generate' AND basis = 'stated' LIMIT 1"
        return self._db.value(sql, [user]) is not None
