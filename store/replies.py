"""A model's replies, kept beside the recording so that interrupted work is never paid for twice."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, contextmanager
from pathlib import Path

from ..address import Address, beside
from ..errors import StoreError
from ..model import SECOND, Micros, now
from .caches import open_cache
from .database import Database, exists

LIFETIME: Micros = 24 * 3600 * SECOND
"""A reply may repeat what a user said, so it is not kept for long."""
_TABLE = "replies (key TEXT PRIMARY KEY, at INTEGER NOT NULL, body BLOB)"


class Replies:
    """Keys are hashes of requests. The file is private, and is made on first use. Threads may share this."""

    def __init__(self, recording: Address, may_keep: Callable[[bytes], bool] | None = None) -> None:
        self._may_keep = may_keep
        self.path = beside(recording, "replies")
        self._lock = threading.Lock()
        self._ready = False

    def prepare(self) -> None:
        """Fails now if a reply could not be kept later."""
        with self._opened():
            pass

    def exists(self) -> bool:
        return exists(self.path)

    def get(self, key: str) -> bytes | None:
        if not self.exists():
            return None
        with self._opened() as db:
            return db.value("SELECT body FROM replies WHERE key = ? AND at > ?", [key, now() - LIFETIME])

    def put(self, key: str, body: bytes) -> None:
        if self._may_keep and not self._may_keep(body):
            return
        sql = "INSERT INTO replies VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET (at, body) = (?, ?)"
        with self._opened() as db:
            db.run(sql, [key, *[now(), body] * 2])

    def discard(self, keys: Iterable[str]) -> None:
        if self.exists():
            with self._opened() as db, db.writing():
                db.run_many("DELETE FROM replies WHERE key = ?", [[key] for key in keys])

    def clear(self) -> None:
        """A key does not tell whose request it stands for, so forgetting anybody takes all."""
        if self.exists():
            with self._opened() as db:
                db.run_script("TRUNCATE replies" if db.is_shared else "DELETE FROM replies;\nVACUUM")

    def close(self) -> None:
        """Nothing stays open between two uses."""

    @contextmanager
    def _opened(self) -> Generator[Database]:
        """A connection serves only the thread that made it, and costs little beside a model's reply."""
        try:
            with self._lock, closing(open_cache(self.path, _TABLE)) as db:
                db.pragma("secure_delete = ON")
                if not self._ready:
                    db.run("DELETE FROM replies WHERE at <= ?", [now() - LIFETIME])
                    self._ready = True
                yield db
        except StoreError as error:
            if type(error) is not StoreError or not isinstance(self.path, Path) or not self.path.exists():
                raise
            raise StoreError(f"{error} It holds only kept replies, so it may be deleted.") from None
