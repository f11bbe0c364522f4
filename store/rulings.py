"""A model judge's rulings, kept beside the recording so that no question is paid for twice."""

from __future__ import annotations

from functools import cached_property

from ..address import Address, beside
from .caches import open_cache
from .database import Database


class Rulings:
    """Keys are hashes and values are outcomes, so the file holds no user's words. It is made on first use."""

    def __init__(self, recording: Address) -> None:
        self._path = beside(recording, "rulings")

    @cached_property
    def _db(self) -> Database:
        return open_cache(self._path, "rulings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID")

    def get(self, key: str) -> str | None:
        return self._db.value("SELECT value FROM rulings WHERE key = ?", [key])

    def put(self, key: str, value: str) -> None:
        self._db.run("INSERT INTO rulings VALUES (?, ?) ON CONFLICT DO NOTHING", [key, value])

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()
