"""A model's replies, kept beside the recording so that interrupted work is never paid for twice."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import StoreBusyError, StoreError
from ..model import SECOND, Micros, now
from .database import Database

LIFETIME: Micros = 24 * 3600 * SECOND
"""A reply may repeat what a user said, so it is not kept for long."""


class Replies:
    """Keys are hashes of requests. The file is private, and is made on first use. Threads may share this."""

    def __init__(self, recording: Path, may_keep: Callable[[bytes], bool] | None = None) -> None:
        self._may_keep = may_keep
        self.path = Path(f"{recording}.replies")
        self._lock = threading.Lock()
        self._ready = False

    def prepare(self) -> None:
        """Fails now if a reply could not be kept later."""
        with self._opened():
            pass

    def get(self, key: str) -> bytes | None:
        if not self.path.exists():
            return None
        with self._opened() as db:
            return db.value("SELECT body FROM replies WHERE key = ? AND at > ?", [key, now() - LIFETIME])

    def put(self, key: str, body: bytes) -> None:
        if self._may_keep and not self._may_keep(body):
            return
        with self._opened() as db:
            db.run("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", [key, now(), body])

    def discard(self, keys: Iterable[str]) -> None:
        if self.path.exists():
            with self._opened() as db, db.writing():
                db.run_many("DELETE FROM replies WHERE key = ?", [[key] for key in keys])

    def clear(self) -> None:
        """A key does not tell whose request it stands for, so forgetting anybody takes all."""
        if self.path.exists():
            with self._opened() as db:
                db.run("DELETE FROM replies")
                db.run("VACUUM")

    def close(self) -> None:
        """Nothing stays open between two uses."""

    @contextmanager
    def _opened(self) -> Generator[Database]:
        """A connection serves only the thread that made it, and costs little beside a model's reply."""
        with self._lock, closing(Database(self.path, create=True)) as db:
            try:
                db.run("PRAGMA secure_delete = ON")
                if not self._ready:
                    db.run("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, at INTEGER NOT NULL, body BLOB)")
                    db.run("DELETE FROM replies WHERE at <= ?", [now() - LIFETIME])
                    self._ready = True
                yield db
            except StoreBusyError:
                raise
            except StoreError as error:
                raise StoreError(f"{error} It holds only kept replies, so it may be deleted.") from None
