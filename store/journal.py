"""The journal: every exchange in the order in which it ended, every gap, feedback, and what was left out."""

from __future__ import annotations

import fcntl
import os
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import msgspec

from ..address import Address, Server, locate
from ..errors import StoreBusyError, StoreError
from ..model import END_OF_TIME, HOOK_UPSTREAM, Exchange, Gap, Kind, Micros, Omission, PatchMark, exchange_of, now
from .access import Access
from .bodies import pack_bodies, recipe_of, unpack_body
from .chunks import Chunks
from .database import Database, Row, Texts, connect, marks
from .erasing import Erasing, FileErasing
from .extensions import MappingFolder, Mappings
from .feedback import Feedbacks
from .migrations import migrate
from .omissions import Holds, Omissions
from .packer import Packer
from .reclaiming import reclaim
from .redactions import Redactions
from .slate import FileSlate, Slate

if TYPE_CHECKING:
    from .postgres.engine import Postgres
    from .postgres.fleet import Fleet

_PLAIN = (
    *("id", "started_at", "first_byte_at", "ended_at", "route", "upstream", "method", "target"),
    *("status", "connection", "outcome", "error"),
)
_PACKED = ("request_headers", "request_body", "response_headers", "response_body", "patch")
_COLUMNS = ", ".join([*_PLAIN, "flaws", *_PACKED])
_INSERT = f"INSERT INTO exchanges ({_COLUMNS}) VALUES ({marks(_COLUMNS.split())}) ON CONFLICT (id) DO NOTHING"
_REWRITE = f"UPDATE exchanges SET ({_COLUMNS}) = ({marks(_COLUMNS.split())}) WHERE id = ?"
_PAGE = 2000
_plain = attrgetter(*_PLAIN)


class Entry(NamedTuple):
    """An exchange without its payloads."""

    seq: int
    id: str
    ended_at: Micros
    is_notice: bool
    """From `run` or the hook, about themselves."""


class Narrowing(NamedTuple):
    """A span in which only some kinds of operation were recorded."""

    since: Micros
    until: Micros
    kinds: tuple[Kind, ...]


class Journal:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._chunks = Chunks(db)
        self._packer: Packer | None = None
        self._erasures = 0
        self.path = db.path
        self.encrypted = db.encrypted
        self.redactions = Redactions(db)
        self.feedback = Feedbacks(db)
        self.id: str = db.value("SELECT id FROM recording")
        self.omissions = Omissions(db, self.id)
        self.holds = Holds(db)
        self.access = Access(db)
        self.mappings: Mappings
        self.erasing: Erasing
        self.fleet: Fleet | None = None
        if isinstance(db.path, Server):
            from .postgres import fleet, side_tables

            server = cast("Postgres", db)
            self.mappings, self.erasing = side_tables.MappingTable(server), side_tables.ServerErasing(server)
            self.fleet = fleet.Fleet(server)
        else:
            self.mappings, self.erasing = MappingFolder(db.path), FileErasing(db.path)

    @classmethod
    def open(cls, path: Address | str, *, create: bool = False) -> Self:
        """A text may be a `postgresql://` URL."""
        if isinstance(path := locate(path), Path):
            _check_file(path, create)
        db = connect(path, create=create)
        try:
            migrate(db, adopt_blank=create)
            if create:
                db.favour_appending()
            return cls(db)
        except BaseException:
            db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def slate(self) -> Slate:
        if isinstance(self.path, Path):
            return FileSlate(self.path)
        from .postgres.side_tables import ServerSlate

        return ServerSlate(cast("Postgres", self._db))

    def has_moved(self) -> bool:
        return self._db.has_moved()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def writing(self, wait: float | None = None) -> Generator[None]:
        """Makes one transaction of several writes."""
        began = False
        try:
            with self._db.writing() if wait is None else self._db.writing(wait):
                began = True
                yield
        except BaseException:
            self._packer = None if began else self._packer
            raise

    def append(self, records: Sequence[Exchange | Gap]) -> None:
        """In one transaction. An exchange that is already there is skipped."""
        with self.writing():
            packer = self._current_packer()
            self._db.run_many(_INSERT, [_row(packer, each) for each in records if isinstance(each, Exchange)])
            for gap in records:
                if isinstance(gap, Gap):
                    self._db.run("INSERT INTO gaps VALUES (?, ?, ?, ?)", msgspec.structs.astuple(gap))

    def erase(
        self,
        gone: Collection[str],
        changed: Iterable[Exchange],
        omissions: Iterable[Omission],
        *,
        flags_seen: int | None = None,
        moved: Mapping[int, str] | None = None,
    ) -> None:
        """In one transaction, which starts a new edition. Feedback and holds go with their operations.

        `moved` has exchanges by their new sequence numbers, which they swap among themselves.
        """
        db, self._packer = self._db, None
        db.pragma("secure_delete = ON")
        with db.writing(wait=60):
            if flags_seen is not None and any(exchange_of(id) in gone for id in self.feedback.named_after(flags_seen)):
                raise StoreBusyError("An answer that was about to be removed has just been flagged. Try again.")
            db.run_many("DELETE FROM exchanges WHERE id = ?", [[id] for id in sorted(gone)])
            for table in ("feedback", "holds"):
                named = db.rows(f"SELECT DISTINCT operation FROM {table}")
                db.run_many(f"DELETE FROM {table} WHERE operation = ?", [r for r in named if exchange_of(r[0]) in gone])
            packer, is_smaller = Packer(self._chunks), bool(gone)
            for exchange in changed:
                db.run(_REWRITE, [*_row(packer, exchange), exchange.id])
                is_smaller = True
            if is_smaller:
                reclaim(db, self._chunks)
            if self.fleet:
                self.fleet.readings.clear()
            if moved:
                db.run_many("UPDATE exchanges SET seq = ? WHERE id = ?", [(-n, id) for n, id in moved.items()])
                db.run("UPDATE exchanges SET seq = -seq WHERE seq < 0")
            self.omissions.add(omissions)
            db.run("UPDATE recording SET edition = edition + 1")

    @property
    def edition(self) -> int:
        """How many erasures it has been through."""
        return self._db.value("SELECT edition FROM recording")

    def size(self) -> int:
        return self._db.size()

    def scrub(self) -> str | None:
        if self.fleet:
            self.fleet.readings.clear()
        return self._db.scrub()

    def entries(self, after: int, through: int) -> Iterator[Entry]:
        sql = f"SELECT seq, id, ended_at, upstream FROM exchanges WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT {_PAGE}"
        while rows := self._db.rows(sql, [after, through]):
            yield from (Entry(seq, id, ended_at, upstream == HOOK_UPSTREAM) for seq, id, ended_at, upstream in rows)
            after = rows[-1][0]

    def after(self, seq: int) -> tuple[int, Exchange] | None:
        """The next exchange and its sequence number."""
        rows = self._db.rows(f"SELECT seq, {_COLUMNS} FROM exchanges WHERE seq > ? ORDER BY seq LIMIT 1", [seq])
        return (rows[0][0], self._exchange(rows[0][1:])) if rows else None

    def at(self, seq: int) -> Exchange | None:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM exchanges WHERE seq = ?", [seq])
        return self._exchange(rows[0]) if rows else None

    def get(self, exchange: str) -> Exchange | None:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM exchanges WHERE id = ?", [exchange])
        return self._exchange(rows[0]) if rows else None

    def request_headers(self, exchange: str) -> dict[str, str]:
        packed = self._db.value("SELECT request_headers FROM exchanges WHERE id = ?", [exchange])
        return msgspec.json.decode(self._chunks.unpack(packed)) if packed else {}

    def has_vectors(self, exchange: str) -> bool:
        rows = self._db.rows("SELECT request_body, response_body FROM exchanges WHERE id = ?", [exchange])
        return any(recipe_of(body)[1] for row in rows for body in row)

    def known(self, exchanges: Iterable[str]) -> set[str]:
        sql = "SELECT e.id FROM json_each(?) CROSS JOIN exchanges e ON e.id = value"
        return {id for (id,) in self._db.rows(sql, [Texts.of(exchanges)])}

    def id_at(self, seq: int) -> str | None:
        return self._db.value("SELECT id FROM exchanges WHERE seq = ?", [seq])

    def last_seq(self) -> int:
        return self._db.value("SELECT max(seq) FROM exchanges") or 0

    def count(self, after: int = 0) -> int:
        if not after:  # Without a condition SQLite counts in the small index, not in the table.
            return self._db.value("SELECT count(*) FROM exchanges")
        return self._db.value("SELECT count(*) FROM exchanges WHERE seq > ?", [after])

    def count_by_route(self, after: int = 0) -> dict[str, int]:
        """Without what `run` and the hook say about themselves."""
        sql = "SELECT route, count(*) FROM exchanges WHERE seq > ? AND upstream != ? GROUP BY route"
        return {row[0]: row[1] for row in self._db.rows(sql, [after, HOOK_UPSTREAM])}

    def count_by_change(self, digest: str, after: int = 0) -> Counter[str]:
        """How many calls each change of this patch altered."""
        counts = Counter[str]()
        sql = "SELECT patch, count(*) FROM exchanges WHERE seq > ? AND patch IS NOT NULL GROUP BY patch"
        for packed, calls in self._db.rows(sql, [after]):
            if (mark := self._mark(packed)).digest == digest:
                counts.update({alteration.change: calls for alteration in mark.alterations})
        return counts

    def hook_notices(self, after: int = 0, limit: int = -1) -> list[Exchange]:
        """What `run` and the hook say about themselves, oldest first."""
        sql = f"SELECT {_COLUMNS} FROM exchanges WHERE seq > ? AND upstream = ? ORDER BY seq LIMIT ?"
        return [self._exchange(row) for row in self._db.rows(sql, [after, HOOK_UPSTREAM, limit])]

    def last_launch(self) -> int | None:
        """The sequence number of the newest `run`'s first notice."""
        sql = "SELECT max(seq) FROM exchanges WHERE upstream = ? AND target = '/launched'"
        return self._db.value(sql, [HOOK_UPSTREAM])

    def gaps(self) -> list[Gap]:
        passing = self.fleet.gaps() if self.fleet else []  # First, since one of these may turn into a lasting one.
        return sorted(
            [*passing, *(Gap(*row) for row in self._db.rows("SELECT * FROM gaps"))], key=msgspec.structs.astuple
        )

    def runs(self) -> list[tuple[Micros, Micros | None, str | None]]:
        """When each recorder started and stopped, and the kinds that it was narrowed to. Oldest first."""
        return self._db.rows("SELECT started_at, stopped_at, kinds FROM runs ORDER BY started_at, n")

    def pauses(self) -> list[tuple[Micros, Micros]]:
        """The spans between two runs, in which no proxy was recording."""
        found: list[tuple[Micros, Micros]] = []
        covered_to: Micros | None = None
        for started_at, stopped_at, _ in self.runs():
            if covered_to is not None and covered_to < started_at:
                found.append((covered_to, started_at))
            covered_to = max(covered_to or 0, stopped_at or END_OF_TIME)
        return found

    def is_being_recorded(self) -> bool:
        """A call may still be on its way here. So also after a recorder has died, until the next one starts."""
        if self.fleet:
            return self.fleet.complete_until() < END_OF_TIME
        return self._db.value("SELECT 1 FROM main.runs WHERE stopped_at IS NULL LIMIT 1") is not None

    def narrowings(self) -> list[Narrowing]:
        rows = self._db.rows("SELECT started_at, stopped_at, kinds FROM runs WHERE kinds IS NOT NULL ORDER BY n")
        return [Narrowing(since, until or END_OF_TIME, tuple(kinds.split(","))) for since, until, kinds in rows]

    @contextmanager
    def recording_run(self, kinds: Sequence[Kind] = ()) -> Generator[None]:
        """Wraps the life of a recorder that writes to a file. If it dies, the next start records a gap.

        A run holds a lock on its own byte of a side file. The system frees it on any kind of death,
        which tells a dead run from another proxy that is recording into the same journal.
        """
        locks = os.open(f"{self.path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            with self._db.writing():
                for run, started_at in self._db.rows("SELECT n, started_at FROM runs WHERE stopped_at IS NULL"):
                    if _try_lock(locks, run):
                        self._close_dead_run(run, started_at)
                sql = "INSERT INTO runs VALUES (NULL, ?, NULL, ?) RETURNING n"
                own = self._db.value(sql, [now(), ",".join(kinds) or None])
                _try_lock(locks, own)
            yield
            self._db.run("UPDATE runs SET stopped_at = ? WHERE n = ?", [now(), own])
            if self.has_moved():
                # SQLite would leave the newest transactions in the -wal file, under the old name.
                self._db.pragma("wal_checkpoint(TRUNCATE)")
        finally:
            os.close(locks)

    def _close_dead_run(self, run: int, started_at: Micros) -> None:
        last_heard = max(started_at, self._db.value("SELECT ended_at FROM exchanges ORDER BY seq DESC LIMIT 1") or 0)
        self.append([Gap(last_heard, now(), "unclean_stop")])
        self._db.run("UPDATE runs SET stopped_at = ? WHERE n = ?", [last_heard, run])

    def _current_packer(self) -> Packer:
        """Under the write lock, so that no chunk can go between this check and the commit."""
        erasures = self._db.value("SELECT erasures FROM recording")
        if self._packer is None or erasures != self._erasures:
            self._packer, self._erasures = Packer(self._chunks), erasures
        return self._packer

    def _exchange(self, row: Row) -> Exchange:
        *plain, flaws, request_headers, request_body, response_headers, response_body, patch = row
        return Exchange(
            **dict(zip(_PLAIN, plain, strict=True)),
            flaws=tuple(flaws.split(",")) if flaws else (),
            request_headers=msgspec.json.decode(self._chunks.unpack(request_headers)),
            request_body=unpack_body(self._chunks, request_body),
            response_headers=msgspec.json.decode(self._chunks.unpack(response_headers)),
            response_body=unpack_body(self._chunks, response_body),
            patch=patch and self._mark(patch),
        )

    def _mark(self, packed: bytes) -> PatchMark:
        return msgspec.json.decode(self._chunks.unpack(packed), type=PatchMark)


def _check_file(path: Path, create: bool) -> None:
    if os.path.isdir(path):
        raise StoreError(f"{path} is a folder. Give --db the path of a file, such as {path / 'memtap.db'}.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise StoreError(f"{path} is a device, a pipe or a socket. Give --db the path of an ordinary file.")
    if not create and not os.path.exists(path):
        raise StoreError(f"There is no recording at {path}. Check --db, or record one with `memtap serve`.")


def _row(packer: Packer, exchange: Exchange) -> Row:
    upstream, sent, received = exchange.upstream, exchange.request_headers, exchange.response_headers
    request, response = pack_bodies(packer, upstream + exchange.target, exchange.request_body, exchange.response_body)
    return (
        *_plain(exchange),
        ",".join(exchange.flaws),
        packer.pack_like((upstream, "sent", len(sent)), msgspec.json.encode(sent)),
        request,
        packer.pack_like((upstream, "received", len(received)), msgspec.json.encode(received)),
        response,
        exchange.patch and packer.pack_like((upstream, "patch", 0), msgspec.json.encode(exchange.patch)),
    )


def _try_lock(descriptor: int, offset: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
    except (BlockingIOError, PermissionError):
        return False
    return True
