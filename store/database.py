"""One database on either engine: statements, transactions, and what else the store asks of an engine.

The store's SQL is written once, as SQLite reads it. `postgres.dialect` says which of its idioms may be used.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import msgspec

from ..address import Address, Server
from ..errors import StoreBusyError, StoreError

Row = tuple[Any, ...]
_Item = TypeVar("_Item")

LOCK_WAIT_SECONDS = 5.0
ERASURE_WAIT_SECONDS = 120.0
"""For a write that must outlast an erasure and the VACUUM after it."""


class Stamp(NamedTuple):
    """Whose a database is. All three are zero for a blank one."""

    owner: int
    version: int
    tables: int


class Database(ABC):
    """`connect` gives the subclass that suits an address. So does calling this class, as with `Path`."""

    is_shared: ClassVar[bool]
    """It is on a server, where a fleet can reach it."""
    path: Address
    encrypted = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        engine = _engine_for(args[0] if args else kwargs["path"]) if cls is Database else cls
        return super().__new__(cast("type[Self]", engine))

    def __init__(self, path: Address, *, create: bool) -> None:
        self.path = path

    @abstractmethod
    def close(self) -> None: ...

    # Statements

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    @abstractmethod
    def insert(self, sql: str, parameters: Sequence[object]) -> int:
        """The new row's `n`."""

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    def run(self, sql: str, parameters: Sequence[object] = ()) -> None:
        self.rows(sql, parameters)

    def run_script(self, script: str) -> None:
        """Inside the current transaction. A statement ends with a semicolon at the end of a line."""
        for statement in script.split(";\n"):
            self.run(statement)

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    # Transactions

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def _begin_writing(self, wait: float) -> None:
        """Takes the database's one write lock, or raises StoreBusyError."""

    @abstractmethod
    def _begin_reading(self) -> None: ...

    @abstractmethod
    def _end_reading(self) -> None: ...

    @contextmanager
    def writing(self, wait: float = LOCK_WAIT_SECONDS) -> Generator[None]:
        """All or nothing. Inside another transaction, a failure undoes this block alone."""
        if nested := self.in_transaction:
            self.run("SAVEPOINT block")
        try:
            if not nested:
                self._begin_writing(wait)
            yield
            self.run("RELEASE block" if nested else "COMMIT")
        except BaseException:
            if self.in_transaction:
                self.run_script("ROLLBACK TO block;\nRELEASE block" if nested else "ROLLBACK")
            raise

    def is_held(self, seconds: float) -> bool:
        """Another process kept the write lock for this long. Not inside a transaction."""
        try:
            with self.writing(seconds):
                return False
        except StoreBusyError:
            return True

    @contextmanager
    def snapshot(self) -> Generator[None]:
        """Reads inside the block see one state, whatever other processes write meanwhile. Blocks may nest."""
        if self.in_transaction:
            yield
            return
        try:
            self._begin_reading()
            yield
        finally:
            if self.in_transaction:
                self._end_reading()

    # The database as a whole

    @abstractmethod
    def stamp(self) -> Stamp: ...

    @abstractmethod
    def version(self) -> int:
        """That of the stamp, at less cost."""

    @abstractmethod
    def set_stamp(self, owner: int, version: int) -> None: ...

    @abstractmethod
    def columns(self) -> dict[str, list[str]]:
        """By table."""

    @abstractmethod
    def drop_tables(self) -> None: ...

    @abstractmethod
    def size(self) -> int:
        """In bytes."""

    @abstractmethod
    def copy_from(self, other: Any) -> None:
        """Become a copy of another of this engine, in one transaction. A snapshot that is open keeps the old rows."""

    @abstractmethod
    def scrub(self) -> str | None:
        """Leave nothing of deleted rows in its files. Returns why not, if it could not be done."""

    @abstractmethod
    def define(self, name: str, function: Callable[..., str | bool | None]) -> None:
        """Let this connection's views call the function, which has type annotations."""

    @abstractmethod
    def shadow(self, views: Mapping[str, str], unlimited: Collection[str]) -> None:
        """From now on, each name means its query to this connection. `main.NAME` still means the table."""

    # What only a file needs

    def pragma(self, setting: str) -> None:  # noqa: B027
        pass

    def use_wal(self) -> None:  # noqa: B027
        """Only for a database known to be ours."""

    def favour_appending(self) -> None:  # noqa: B027
        pass

    def has_moved(self) -> bool:
        """The file was deleted, renamed or replaced. Writes still succeed, and nobody finds them at the path."""
        return False


def connect(address: Address, *, create: bool) -> Database:
    return _engine_for(address)(address, create=create)


def _engine_for(address: Address) -> type[Database]:
    if not isinstance(address, Server):
        from .sqlite import Sqlite

        return Sqlite
    try:
        from .postgres.engine import Postgres
    except ImportError as error:
        raise StoreError(
            f"PostgreSQL needs psycopg, which did not load ({error.name or 'no libpq'}). "
            'Install the extra: pip install ".[postgres]" in a clone of memtap.'
        ) from None
    return Postgres


def exists(address: Address) -> bool:
    """A file, or a schema that has tables."""
    if not isinstance(address, Server):
        return address.exists()
    with closing(connect(address, create=False)) as db:
        return bool(db.stamp().tables)


def locked(address: Address) -> StoreBusyError:
    return StoreBusyError(f"{address} is locked by another process. Try again when that has finished.")


def marks(values: Sequence[object]) -> str:
    """One placeholder for each value."""
    return ", ".join("?" * len(values))


class Listed(str, Generic[_Item]):
    """A list for `json_each(?)`, with which one statement takes any number of values."""

    __slots__ = ()

    @classmethod
    def of(cls, values: Iterable[_Item]) -> Self:
        return cls(msgspec.json.encode(list(values)).decode())


class Numbers(Listed[int]):
    __slots__ = ()


class Texts(Listed[str]):
    __slots__ = ()


class Blobs(list[bytes]):
    """For PostgreSQL alone."""
