"""A sidecar's own journal: what one run of its recorder has seen, until the shared store has it.

Each is an SQLite file, encrypted as a recording would be. Its owner holds a lock beside it, so one whose lock is free
was left behind, and anybody may ship it. Records are redacted before they come here.
"""

from __future__ import annotations

import fcntl
import os
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import zstandard
from msgspec.structs import replace

from ..errors import StoreError
from ..model import Exchange, Gap, Kind, Micros, Value, now
from .database import Row
from .erasing import open_lock
from .redactions import Scheme
from .sqlite import Sqlite

_APPLICATION_ID, _VERSION = int.from_bytes(b"mtpO"), 1
_NAMES = "[0-9]*-" + "[0-9a-f]" * 32 + ".db"
_SCHEMA = """
    CREATE TABLE outbox (label BLOB NOT NULL, handed INTEGER NOT NULL, trimmed INTEGER NOT NULL, stopped INTEGER);
    CREATE TABLE parcels (
        n INTEGER PRIMARY KEY AUTOINCREMENT,
        promised INTEGER NOT NULL,
        at INTEGER NOT NULL,
        shift INTEGER,
        is_call INTEGER NOT NULL,
        size INTEGER NOT NULL,
        record BLOB NOT NULL
    )
"""


class Began(Value, frozen=True, tag="began"):
    sidecar: str
    at: Micros
    kinds: tuple[Kind, ...] = ()


class Stopped(Value, frozen=True, tag="stopped"):
    sidecar: str
    at: Micros


Record = Exchange | Gap | Began | Stopped


class Label(Value, frozen=True):
    sidecar: str
    name: str
    """Of its machine."""
    store: str
    """Where it is bound, with no password."""
    redaction: Scheme | None
    began_at: Micros


class Parcel(NamedTuple):
    n: int
    at: Micros
    """Its place in time."""
    shift: Micros
    """What turns the sidecar's times into the server's."""
    is_call: bool
    size: int
    """Of the record, uncompressed."""
    record: bytes

    def opened(self) -> Record:
        """With the server's times."""
        record, by = _decoded(self.record, self.is_call), self.shift
        if isinstance(record, Began | Stopped):
            return replace(record, at=record.at + by)
        record = replace(record, started_at=record.started_at + by, ended_at=record.ended_at + by)
        has_reply = isinstance(record, Exchange) and record.first_byte_at
        return replace(record, first_byte_at=has_reply + by) if has_reply else record


BATCH = 500
"""Parcels."""
BATCH_BYTES = 8 << 20


def fitting(sizes: Sequence[Row]) -> list[int]:
    """Of these numbers and sizes, the first numbers that make a batch."""
    totals = accumulate(size for _, size in sizes)
    return [n for (n, size), total in zip(sizes, totals, strict=True) if total - size < BATCH_BYTES]


class Outbox:
    """One connection, so for one thread."""

    def __init__(self, path: Path) -> None:
        self.path, self._db = path, Sqlite(path, create=False)
        try:
            if self._db.stamp()[:2] != (_APPLICATION_ID, _VERSION):
                raise StoreError(f"{path} is not an outbox of this memtap's. Ship it with the one that wrote it.")
            self._db.use_wal()
            self._db.pragma("secure_delete = ON")
            self.label = msgspec.msgpack.decode(self._db.value("SELECT label FROM outbox"), type=Label)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    # Filling it

    def append(
        self, records: Sequence[tuple[Micros, Record]], promised: Micros, shift: Micros | None, room: int
    ) -> int:
        """Each has its place in time. Calls that `room` bytes do not hold become a gap; it returns how many.

        `promised` is a time before which all calls are in earlier parcels. `shift` is None while it is not known.
        """
        lost: list[Gap] = []
        with self._db.writing():
            room -= self._db.size()
            for at, record in records:
                size, packed = _packed(record)
                if isinstance(record, Exchange) and len(packed) > room:
                    lost.append(Gap(record.started_at, record.ended_at, "outbox_full", 1))
                    self._add_gap(lost[-1], promised, shift)
                else:
                    row = [promised, at, shift, isinstance(record, Exchange), size, packed]
                    self._db.run("INSERT INTO parcels VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
                    room -= len(packed)
                if isinstance(record, Stopped):
                    self._db.run("UPDATE outbox SET stopped = ?", [record.at])
        return len(lost)

    def _add_gap(self, gap: Gap, promised: Micros, shift: Micros | None) -> None:
        """It joins the one before it, so that a full outbox does not grow."""
        last = "n = (SELECT max(n) FROM parcels) AND n > (SELECT handed FROM outbox) AND NOT is_call"
        for n, packed in self._db.rows(f"SELECT n, record FROM parcels WHERE {last}"):
            if isinstance(before := _decoded(packed, is_call=False), Gap) and before.reason == gap.reason:
                self._db.run("UPDATE parcels SET size = ?, record = ? WHERE n = ?", [*_packed(before.joined(gap)), n])
                return
        self._db.run(
            "INSERT INTO parcels VALUES (NULL, ?, ?, ?, 0, ?, ?)", [promised, gap.started_at, shift, *_packed(gap)]
        )

    # Emptying it

    def hand_out(self, shift: Micros) -> list[Parcel]:
        """The first batch, which from now on may be in the store."""
        if not (sizes := self._db.rows(f"SELECT n, size FROM parcels ORDER BY n LIMIT {BATCH}")):
            return []
        last = fitting(sizes)[-1]
        self._db.run("UPDATE outbox SET handed = max(handed, ?)", [last])
        sql = "SELECT n, at, coalesce(shift, ?), is_call, size, record FROM parcels WHERE n <= ? ORDER BY n"
        return list(map(Parcel._make, self._db.rows(sql, [shift, last])))

    def trim(self, shipped: int) -> None:
        """Leaves nothing in the file of the parcels that the store has, since `forget` cannot reach them here."""
        with self._db.writing():
            self._db.run("UPDATE outbox SET trimmed = min(?, handed)", [shipped])
            self._db.run("DELETE FROM parcels WHERE n <= (SELECT trimmed FROM outbox)")
        self._db.shrink()

    @property
    def trimmed(self) -> int:
        return self._db.value("SELECT trimmed FROM outbox")

    @property
    def is_stopped(self) -> bool:
        """Nothing more is to come."""
        return self._db.value("SELECT stopped FROM outbox") is not None

    def promise_after(self, n: int, shift: Micros) -> Micros | None:
        """What holds once the parcels up to this one are shipped, by the server's clock. None if there are no more."""
        return self._db.value(
            "SELECT promised + coalesce(shift, ?) FROM parcels WHERE n > ? ORDER BY n LIMIT 1", [shift, n]
        )

    def count_after(self, n: int) -> int:
        return (self._db.value("SELECT max(n) FROM parcels") or n) - n

    def count_calls(self) -> int:
        return self._db.value("SELECT count(*) FROM parcels WHERE is_call")

    def last_place(self) -> Micros:
        return self._db.value("SELECT max(at) FROM parcels") or 0

    def is_sound(self) -> bool:
        """It reads the whole file."""
        with suppress(StoreError):
            return self._db.value("PRAGMA quick_check(1)") == "ok"
        return False

    def last_promise(self) -> Micros:
        return self._db.value("SELECT promised FROM parcels ORDER BY n DESC LIMIT 1") or 0


class Claim:
    """The lock on an outbox. The system frees it on any kind of death."""

    def __init__(self, path: Path, lock: int) -> None:
        self.path, self._lock = path, lock

    @classmethod
    def on(cls, path: Path) -> Self | None:
        lock = open_lock(path.with_suffix(".lock"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return cls(path, lock)

    def release(self, *, delete: bool = False) -> None:
        for ending in (".db", ".db-wal", ".db-shm", ".lock") if delete else ():
            self.path.with_suffix(ending).unlink(missing_ok=True)
        os.close(self._lock)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot make the outbox {folder}: {error.strerror}. Name a place with --outbox.") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise StoreError(f"Cannot write to the outbox {folder}. Name another place with --outbox.")


def begin(folder: Path, store: str, redaction: Scheme | None) -> Claim:
    """A new one, which is made under another name so that nobody finds it half made."""
    make_folder(folder)
    label = Label(uuid.uuid4().hex, socket.gethostname(), store, redaction, now())
    claim = Claim.on(path := folder / f"{label.began_at}-{label.sidecar}.db")
    assert claim
    with closing(Sqlite(draft := path.with_suffix(".new"), create=True)) as db:
        db.pragma("auto_vacuum = FULL")
        with db.writing():
            db.set_stamp(_APPLICATION_ID, _VERSION)
            db.run_script(_SCHEMA)
            db.run("INSERT INTO outbox VALUES (?, 0, 0, NULL)", [msgspec.msgpack.encode(label)])
    draft.rename(path)
    return claim


def left_behind(folder: Path) -> Iterator[Claim]:
    """Oldest first."""
    for path in sorted(folder.glob(_NAMES)):
        if (claim := Claim.on(path)) and path.exists():
            yield claim
        elif claim:
            claim.release(delete=True)


def count_waiting(folder: Path) -> int:
    """The calls in all of its outboxes."""
    total = 0
    for path in folder.glob(_NAMES):
        with suppress(StoreError), closing(Outbox(path)) as outbox:
            total += outbox.count_calls()
    return total


def bytes_beside(path: Path) -> int:
    """What the other outboxes in its folder take."""
    total = 0
    for other in path.parent.glob(_NAMES):
        with suppress(OSError):
            total += other.stat().st_size if other != path else 0
    return total


def _packed(record: Record) -> tuple[int, bytes]:
    data = msgspec.msgpack.encode(record)
    return len(data), zstandard.compress(data, 1)


def _decoded(packed: bytes, is_call: bool) -> Record:
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=Exchange if is_call else Gap | Began | Stopped)
