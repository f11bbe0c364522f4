"""The graph: its tables as one object, and how far into the journal it has got."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, contextmanager

from ..address import Address, Server
from ..errors import StoreError
from ..model import Exchange, Gap, Micros, Value
from .answers import Answers
from .census import Census
from .database import LOCK_WAIT_SECONDS, connect, locked
from .extensions import Extensions
from .graph_schema import GRAPH_APPLICATION_ID, GRAPH_SCHEMA, GRAPH_VERSION, OLDER_DERIVER
from .journal import Journal, Narrowing
from .links import Links
from .memories import Memories
from .operations import Operations
from .ownership import Ownership
from .redactions import Scheme
from .statements import Statements
from .survey import Survey
from .sweep import Sweep
from .terms import index_of
from .timelines import Timelines

_CACHE_KIB = 24_000


class Unread(Value, frozen=True):
    """An exchange that yielded no operations, although it may have been one."""

    exchange: str
    started_at: Micros
    route: str
    method: str
    path: str
    reason: str
    """`unrecognised`, a flaw of the recording such as `request_cut`, or the error that derivation met."""


class Graph:
    def __init__(self, path: Address, journal: Journal) -> None:
        self._journal = journal
        self._db = db = connect(path, create=True)
        self._in_transaction = False
        self._gaps_at_snapshot: list[Gap] = []
        self.omissions, self.holds = journal.omissions, journal.holds
        self.operations = Operations(db)
        self.answers = Answers(db)
        self.links = Links(db)
        self.memories = Memories(db)
        self.ownership = Ownership(db)
        self.timelines = Timelines(db)
        self.statements = Statements(db)
        self.extensions = Extensions(db, journal.mappings)
        self.sweep = Sweep(db)
        self.survey = Survey(db, journal)
        self.census = Census(db, journal.path)
        self.hidden_spans: Callable[[], list[tuple[Micros, Micros]]] = list
        """Under a limited token: when calls that it may not see could have changed a memory. They count as gaps."""
        try:
            self._prepare()
        except BaseException:
            db.close()
            raise

    def _prepare(self) -> None:
        db = self._db
        owner, version, tables = db.stamp()
        if owner != GRAPH_APPLICATION_ID and tables:
            name = f"The schema {db.path.schema}" if isinstance(db.path, Server) else db.path
            raise StoreError(f"{name} is not memtap's, but memtap keeps its graph under that name. Move it away.")
        if db.is_shared and version > GRAPH_VERSION:
            # During a rolling upgrade, the two versions would otherwise empty each other's graph in turn.
            raise StoreError(f"A newer memtap derives the graph in {db.path}. Upgrade this one.")
        db.use_wal()
        db.pragma(f"cache_size = -{_CACHE_KIB}")
        if not tables:
            with db.writing():
                if not db.stamp().tables:
                    self.clear()
        self.renew_if_outdated(unless_erasing=True)

    def renew_if_outdated(self, *, unless_erasing: bool = False) -> None:
        """An erasure that is under way is about to bring the graph of its edition."""
        if not self._is_current(unless_erasing):
            is_foreign = self._db.is_shared and self._db.version() != GRAPH_VERSION
            if is_foreign and unless_erasing and self._journal.erasing.is_under_way():
                raise locked(self._db.path)  # Emptying it would wait for that erasure, which would wait for this.
            with self._db.writing():
                if not self._is_current(unless_erasing):
                    self.clear()

    def _is_current(self, unless_erasing: bool) -> bool:
        """Made by this memtap and these mappings, from this very journal and not from a longer copy of it."""
        journal, sql = self._journal, "SELECT recording, edition, seq, exchange FROM progress"
        with self._db.snapshot():
            if self._db.version() != GRAPH_VERSION or not self.extensions.mappings_are_current():
                return False
            [(recording, edition, seq, exchange)] = self._db.rows(sql)
        if edition != journal.edition:
            return recording == journal.id and unless_erasing and journal.erasing.is_under_way()
        return recording == journal.id and exchange == journal.id_at(seq)

    def clear(self) -> None:
        with self._db.writing():
            self._db.drop_tables()
            self._db.set_stamp(GRAPH_APPLICATION_ID, GRAPH_VERSION)
            for script in (GRAPH_SCHEMA, index_of(self._db).SCHEMA, *[OLDER_DERIVER] * (not self._db.is_shared)):
                self._db.run_script(script)
            of = [self._journal.id, self._journal.edition]
            self._db.run("INSERT INTO progress (recording, edition) VALUES (?, ?)", of)
            self.extensions.copy_mappings()

    def replace_with(self, other: Graph) -> None:
        """With the graph of the journal's new edition. A snapshot that is open keeps the old one."""
        other._db.run("UPDATE progress SET edition = ?", [self._journal.edition])
        with closing(connect(self._db.path, create=True)) as db:
            db.copy_from(other._db)

    def size(self) -> int:
        return self._db.size()

    def scrub(self) -> str | None:
        return self._db.scrub()

    def close(self) -> None:
        self._db.close()

    def has_moved(self) -> bool:
        return self._db.has_moved()

    def writing(self, wait: float = LOCK_WAIT_SECONDS) -> AbstractContextManager[None]:
        """All or nothing. Inside another such block, a failure undoes this one alone."""
        return self._db.writing(wait) if self._in_transaction else self._transaction(wait)

    @contextmanager
    def _transaction(self, wait: float) -> Generator[None]:
        with self._db.writing(wait):
            if self._db.version() != GRAPH_VERSION:
                raise StoreError(f"Another version of memtap has taken over {self._db.path}. Use one version for both.")
            self._in_transaction = True
            try:
                yield
                self.statements.index()
            finally:
                self._in_transaction = False

    def snapshot(self) -> AbstractContextManager[None]:
        if (fleet := self._journal.fleet) and not self._db.in_transaction:
            self._gaps_at_snapshot = fleet.gaps()
        return self._db.snapshot()

    @property
    def derived_up_to(self) -> int:
        """The sequence number of the last exchange that the graph reflects."""
        return self._db.value("SELECT seq FROM progress")

    def advance(self, seq: int, exchange: str, count: int = 1) -> None:
        self._db.run("UPDATE progress SET seq = ?, exchange = ?, derived = derived + ?", [seq, exchange, count])

    def count_derived(self) -> int:
        return self._db.value("SELECT derived FROM progress")

    def redactions(self) -> list[Scheme]:
        return self._journal.redactions.all()

    def gaps(self) -> list[Gap]:
        """A snapshot may outlast the mending that closes a gap, and still lacks those calls' place."""
        gaps = self._journal.gaps()
        if self._gaps_at_snapshot and self._db.value("SELECT edition FROM progress") != self._journal.edition:
            return [*self._gaps_at_snapshot, *gaps]
        return gaps

    def pauses(self) -> list[tuple[Micros, Micros]]:
        return self._journal.pauses()

    def narrowings(self) -> list[Narrowing]:
        return self._journal.narrowings()

    def add_unread(self, exchange: Exchange | str, reason: str) -> None:
        """Given by its id, it is looked up in the journal."""
        if not (e := self._journal.get(exchange) if isinstance(exchange, str) else exchange):
            return
        row = [e.id, e.started_at, e.route, e.method, e.target.partition("?")[0], reason]
        self._db.run("INSERT INTO unread VALUES (?, ?, ?, ?, ?, ?)", row)
        self._db.run("UPDATE progress SET unread = unread + 1")

    def unread(self, since: Micros, until: Micros, limit: int, *, failed: bool = False) -> list[Unread]:
        """Those that could have changed or searched something, so no GET or HEAD.

        With `failed`, calls to APIs that memtap does not know are left out.
        """
        which = "AND reason != 'unrecognised'" if failed else ""
        sql = (
            "SELECT * FROM unread WHERE started_at BETWEEN ? AND ? AND method NOT IN ('GET', 'HEAD', 'OPTIONS') "
            f"{which} ORDER BY started_at, exchange LIMIT ?"
        )
        return [Unread(*row) for row in self._db.rows(sql, [since, until, limit])]

    def count_unread(self) -> int:
        return self._db.value("SELECT unread FROM progress")
