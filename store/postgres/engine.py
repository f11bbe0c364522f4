"""One schema of a PostgreSQL database, over a connection of its own. A connection that is lost is never made again."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format, TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper, NumericBinaryLoader

from ...address import Server
from ...errors import StoreError
from ...text import key
from ..database import ERASURE_WAIT_SECONDS, LOCK_WAIT_SECONDS, Database, Row, Stamp, locked
from ..keys import read_secret
from . import callbacks, errors
from .dialect import Statement, translate, unescaped

OLDEST_SERVER = 14
FROZEN_WRITER_SECONDS = 300
"""The server then ends its session, which frees the lock. No exchange may take this long to derive."""

NOW = "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint"
"""The server's clock, in microseconds."""

_CONNECTING = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    "application_name": "memtap",
}
"""Unless the URL says otherwise. With these, either end knows within 20 seconds that the other's machine is gone."""
_SESSION = {
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "3",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "20000",
    "lock_timeout": f"{ERASURE_WAIT_SECONDS:g}s",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "default_transaction_isolation": "read committed",
    "standard_conforming_strings": "on",
    # Each query was written for one plan: nested loops over indexes, in the order given. These keep it to that,
    # also for a statement that was prepared while its tables were empty.
    "join_collapse_limit": "1",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "random_page_cost": "1",
    "plan_cache_mode": "force_generic_plan",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
}
_OWN_TABLES = "pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace AND s.nspname = ? AND c.relkind IN ('r', 'p')"
_QUEUES = ("arrivals", "readings")
_POLL_SECONDS = 0.05

_HELD_BY_TRANSACTIONS = """
    SELECT backend_xid FROM pg_stat_activity UNION ALL SELECT transaction FROM pg_prepared_xacts
    UNION ALL SELECT backend_xmin FROM pg_stat_activity
    WHERE pid != pg_backend_pid() AND datname = current_database() AND usesysid IS NOT NULL
"""
"""A snapshot is as old as the oldest transaction on the whole server, so those of other databases count."""
_HELD_BY_STANDBYS = """
    SELECT backend_xmin FROM pg_stat_activity WHERE datname IS NULL UNION ALL SELECT xmin FROM pg_replication_slots
"""
_STANDBY_WAIT_SECONDS = 15.0
"""With `hot_standby_feedback`, a standby says every ten seconds which rows it still needs."""


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return unescaped(str(data, "utf-8"))


class _SumLoader(NumericBinaryLoader):
    def load(self, data: Buffer) -> int:  # pyright: ignore[reportIncompatibleMethodOverride]
        return int(super().load(data))


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_loader("text", _TextLoader)
_ADAPTERS.register_loader("numeric", _SumLoader)
_ADAPTERS.register_dumper(int, Int8BinaryDumper)


class Postgres(Database):
    is_shared = True

    def __init__(self, path: Server, *, create: bool) -> None:
        """`create` changes nothing: the schema is made by the first stamp."""
        self.path = self.server = path
        self.schema = path.schema
        self._callbacks = callbacks.Callbacks()
        self._views: dict[str, str] = {}
        """By name, the statement that makes each of `shadow`'s."""
        self._connection = _connect(path)
        self._cursor = psycopg.RawCursor(self._connection)
        self._connection.add_notice_handler(self._hear)
        # The graph can be derived again, so its commits need not wait for the disk.
        settings = _SESSION | {"search_path": f'"{self.schema}"'} | ({"synchronous_commit": "off"} if path.part else {})
        try:
            self._send("; ".join(f"SET {name} = {_quoted(name, value)}" for name, value in settings.items()))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    # Statements

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        if not self._callbacks.functions:
            return self._rows(sql, parameters)
        if not self.in_transaction and sql.lstrip().startswith(("SELECT", "WITH")):
            with self.snapshot():
                return self.rows(sql, parameters)
        rows = self._rows(sql, parameters)
        while self._callbacks.missed:
            self._rows(callbacks.STORE, self._callbacks.answers())
            rows = self._rows(sql, parameters)
        return rows

    def _rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        statement = self._translated(sql, parameters)
        if statement.is_definition:
            self._send(statement.sql)
            return []
        try:
            cursor = self._cursor.execute(statement.sql.encode(), statement.sent(parameters), binary=True)
            return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []
        except psycopg.Error as error:
            raise self._explained(error) from None

    def _send(self, statements: str) -> None:
        """In PostgreSQL's own words, and in one round trip."""
        try:
            self._cursor.execute(statements.encode(), prepare=False)
        except psycopg.Error as error:
            raise self._explained(error) from None

    def insert(self, sql: str, parameters: Sequence[object]) -> int:
        return self.value(f"{sql} RETURNING n", parameters)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        for statement, alike in groupby(list(rows), lambda row: self._translated(sql, row)):
            try:
                self._cursor.executemany(statement.sql.encode(), list(map(statement.sent, alike)))
            except psycopg.Error as error:
                raise self._explained(error) from None

    def _translated(self, sql: str, parameters: Sequence[object]) -> Statement:
        return translate(sql, tuple(map(type, parameters)), self.schema)

    def _explained(self, error: psycopg.Error) -> Exception:
        self._callbacks.missed.clear()
        return errors.of_statement(self.server, error, is_lost=self._connection.closed)

    def _hear(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.sqlstate == callbacks.NOTICE:
            self._callbacks.missed[notice.message_primary or ""] = None

    # Transactions and locks

    @property
    def in_transaction(self) -> bool:
        status = self._connection.pgconn.transaction_status
        if status == TransactionStatus.ACTIVE:
            # A signal's handler raised while a statement ran. Its result is still to be taken.
            while self._connection.pgconn.get_result():
                pass
        return status not in (TransactionStatus.IDLE, TransactionStatus.UNKNOWN)

    def _begin_writing(self, wait: float) -> None:
        self._send(
            f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_WRITER_SECONDS}s'; "
            f"SET LOCAL lock_timeout = {int(wait * 1000)}"
        )
        if wait:
            self._rows("SELECT 1 FROM pg_advisory_xact_lock(?)", [self.lock("write")])
        elif not self.value("SELECT pg_try_advisory_xact_lock(?)", [self.lock("write")]):
            raise locked(self.path)
        self._send(f"SET LOCAL lock_timeout = '{_SESSION['lock_timeout']}'")

    def _begin_reading(self) -> None:
        """Whoever drops the tables locks the stamp first. So no snapshot outlives its tables, or their views."""
        self._send(f'BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK "{self.schema}".stamp IN ACCESS SHARE MODE')
        if self._views and self._rows("SELECT 1 WHERE to_regclass(?) IS NULL", [f'pg_temp."{min(self._views)}"']):
            self._send("; ".join(self._views.values()))

    def _end_reading(self) -> None:
        self._send("COMMIT")  # After a rollback, psycopg would prepare every statement again.

    def lock(self, name: str) -> int:
        """The number of an advisory lock. All of a database's users share one range of them."""
        return key("memtap", self.schema, name)

    def try_lock(self, name: str, *, shared: bool = False) -> bool:
        """Until it is unlocked, or the connection ends in any way."""
        return self.value(f"SELECT pg_try_advisory_lock{'_shared' * shared}(?)", [self.lock(name)])

    def unlock(self, name: str, *, shared: bool = False) -> None:
        if not self._connection.closed:
            self.run(f"SELECT pg_advisory_unlock{'_shared' * shared}(?)", [self.lock(name)])

    def count_holders(self, name: str) -> int:
        return self.value(
            "SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database AND datname = current_database() "
            "WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = ?",
            [self.lock(name)],
        )

    def notify(self) -> None:
        """Wakes the listeners, once the transaction commits."""
        self.run(f'NOTIFY "{self.schema}"')

    def listen(self) -> None:
        self.run(f'LISTEN "{self.schema}"')

    def await_notice(self, seconds: float) -> None:
        try:
            for _ in self._connection.notifies(timeout=seconds, stop_after=1):
                pass
        except psycopg.Error as error:
            raise self._explained(error) from None

    # The schema as a whole

    def stamp(self) -> Stamp:
        tables = self._tables()
        found = self.rows("SELECT owner, version FROM main.stamp") if "stamp" in tables else []
        owner, version = found[0] if found else (0, 0)
        return Stamp(owner, version, len(tables))

    def version(self) -> int:
        return self.value("SELECT version FROM main.stamp")

    def set_stamp(self, owner: int, version: int) -> None:
        if "stamp" not in self._tables():
            # IF NOT EXISTS would need the right to create one, also where an administrator has done that.
            if not self.value("SELECT 1 FROM pg_namespace WHERE nspname = ?", [self.schema]):
                self._send(f'CREATE SCHEMA "{self.schema}"')
            self.run_script("CREATE TABLE stamp (owner INTEGER, version INTEGER);\nINSERT INTO stamp VALUES (0, 0)")
        self.run("UPDATE stamp SET owner = ?, version = ?", [owner, version])

    def _tables(self) -> list[str]:
        sql = f"SELECT c.relname::text FROM {_OWN_TABLES} WHERE NOT c.relispartition ORDER BY c.oid"
        return [name for (name,) in self.rows(sql, [self.schema])]

    def columns(self) -> dict[str, list[str]]:
        rows = self.rows(
            f"SELECT c.relname::text, array_agg(a.attname::text ORDER BY attnum) FROM {_OWN_TABLES} "
            "JOIN pg_attribute a ON a.attrelid = c.oid AND attnum > 0 AND NOT attisdropped "
            "WHERE NOT c.relispartition AND c.relname != 'stamp' GROUP BY c.relname",
            [self.schema],
        )
        return {row[0]: row[1] for row in rows}

    def drop_tables(self) -> None:
        if tables := [f'"{name}"' for name in self._tables() if name != "stamp"]:
            self._send(f"LOCK stamp; DROP TABLE {', '.join(tables)} CASCADE")

    def drop_schema(self, schema: str) -> None:
        self._send(f'DROP SCHEMA IF EXISTS "{schema}" CASCADE')

    def size(self) -> int:
        """With the room of deleted rows, until a scrub. Without the queues, which a burst leaves large and empty."""
        sql = f"SELECT sum(pg_total_relation_size(c.oid)) FROM {_OWN_TABLES} WHERE relname NOT IN {_QUEUES}"
        return self.value(sql, [self.schema]) or 0

    def copy_from(self, other: Postgres) -> None:
        """TRUNCATE would be quicker, but an open snapshot would then see no rows at all."""
        with self.writing(ERASURE_WAIT_SECONDS):
            for table in self.columns():
                self._send(f'DELETE FROM "{table}"; INSERT INTO "{table}" SELECT * FROM "{other.schema}"."{table}"')

    def scrub(self) -> str | None:
        """VACUUM FULL writes each table anew, and keeps the deleted rows that an open transaction may still see."""
        try:
            if holder := self._outwait_holders():
                return f"{holder} of {self.path} can still see the recording as it was."
            before = self._files()
            self._send(f"SET lock_timeout = '{LOCK_WAIT_SECONDS:g}s'")
            try:
                for table in self.columns():
                    self._send(f'VACUUM (FULL, ANALYZE) "{table}"')
            finally:
                self._send(f"SET lock_timeout = '{_SESSION['lock_timeout']}'")
            if before & self._files():  # VACUUM passes over another role's table with only a warning.
                return f"Only their owner can rewrite the tables of {self.path}. Run this again as that role."
        except StoreError as error:
            return str(error)
        return None

    def _files(self) -> set[int]:
        sql = f"SELECT c.relfilenode::bigint FROM {_OWN_TABLES} WHERE c.relkind = 'r' AND c.relname != 'stamp'"
        return {file for (file,) in self.rows(sql, [self.schema])}

    def _outwait_holders(self) -> str | None:
        """Returns what is still older than this call, after the time that it is given."""
        mark, start = self.value("SELECT xid(pg_current_xact_id())::text"), time.monotonic()
        for holder, seconds, ids in (
            ("A transaction", LOCK_WAIT_SECONDS, _HELD_BY_TRANSACTIONS),
            ("A standby or a replication slot", _STANDBY_WAIT_SECONDS, _HELD_BY_STANDBYS),
        ):
            while self.value(f"SELECT 1 FROM ({ids}) AS held (id) WHERE age(id) > age(?::xid) LIMIT 1", [mark]):
                if time.monotonic() > start + seconds:
                    return holder
                time.sleep(_POLL_SECONDS)
        return None

    def define(self, name: str, function: Callable[..., str | bool | None]) -> None:
        first = "" if self._callbacks.functions else f"{callbacks.TABLE}; "
        self._send(first + self._callbacks.define(name, function))

    def shadow(self, views: Mapping[str, str], unlimited: Collection[str]) -> None:
        """The tables leave the search path, so a view that is dropped with its table uncovers nothing."""
        views = {**views, **{name: f'SELECT * FROM main."{name}"' for name in unlimited}}
        self._send("SET search_path = ''")
        for name, query in views.items():
            # PostgreSQL would write through a view of one table, but not through one that has a second source.
            sql = f'CREATE TEMP VIEW "{name}" AS SELECT shown.* FROM ({query}) AS shown, (SELECT) AS read_only'
            for function in self._callbacks.functions:
                sql = re.sub(rf"\b{function}\(", f"pg_temp.{function}(", sql)
            self._views[name] = translate.__wrapped__(sql, (), self.schema).sql
        with self.snapshot():  # Which makes them, now and whenever a rebuild has dropped them.
            pass


def _connect(server: Server) -> psycopg.Connection[Row]:
    try:
        given = {*conninfo_to_dict(server.url), *["connect_timeout"] * ("PGCONNECT_TIMEOUT" in os.environ)}
        connection = psycopg.connect(
            server.url,
            autocommit=True,
            prepare_threshold=2,
            context=_ADAPTERS,
            client_encoding="UTF8",
            password=server.password or read_secret("MEMTAP_DB_PASSWORD"),
            **{name: value for name, value in _CONNECTING.items() if name not in given},  # pyright: ignore[reportArgumentType]
        )
    except (psycopg.Error, UnicodeError) as error:
        raise errors.of_connecting(server, error) from None
    connection.prepared_max = 500
    version, encoding = connection.info.server_version // 10_000, connection.info.parameter_status("server_encoding")
    if version < OLDEST_SERVER or encoding != "UTF8":
        connection.close()
        raise StoreError(
            f"{server} is on PostgreSQL {version}, in {encoding}. memtap needs {OLDEST_SERVER} or newer, and a "
            "database that was made with `createdb --encoding UTF8`."
        )
    return connection


def _quoted(name: str, value: str) -> str:
    return value if name == "search_path" else f"'{value}'"
