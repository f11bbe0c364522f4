"""How a journal is redacted. A row is added whenever that changes."""

from __future__ import annotations

from ..model import Micros, Value
from .database import Database


class Scheme(Value, frozen=True):
    since: Micros
    detectors: tuple[str, ...]
    patterns: tuple[str, ...]
    """Their names."""
    sealed_patterns: bytes
    """Their expressions, encrypted with the key, since one may spell out a name."""
    key_check: str
    earlier_calls: int
    """How many the journal held then."""


class Redactions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self) -> list[Scheme]:
        """Oldest first, and none for a journal that is not redacted."""
        sql = "SELECT since, detectors, patterns, sealed_patterns, key_check, earlier_calls FROM redactions ORDER BY n"
        return [Scheme(row[0], tuple(row[1].split()), tuple(row[2].split()), *row[3:]) for row in self._db.rows(sql)]

    def add(self, scheme: Scheme) -> None:
        s = scheme
        row = [s.since, " ".join(s.detectors), " ".join(s.patterns), s.sealed_patterns, s.key_check, s.earlier_calls]
        with self._db.writing():
            self._db.run("INSERT INTO redactions VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
