"""The journal's schema, as numbered migrations. docs/schema.md describes the result.

Each runs on both engines. A released migration never changes. The journal's format version is the number applied to it.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable

from ..errors import StoreError
from .chunks import CHUNKS_TABLE
from .database import Database

JOURNAL_APPLICATION_ID = int.from_bytes(b"mtpJ")


def _first_schema(db: Database) -> None:
    db.run_script(f"""
        {CHUNKS_TABLE};
        CREATE TABLE recording (id TEXT NOT NULL);
        CREATE TABLE exchanges (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            started_at INTEGER NOT NULL,
            first_byte_at INTEGER,
            ended_at INTEGER NOT NULL,
            route TEXT NOT NULL,
            upstream TEXT NOT NULL,
            method TEXT NOT NULL,
            target TEXT NOT NULL,
            status INTEGER,
            connection TEXT NOT NULL,
            outcome TEXT NOT NULL,
            error TEXT,
            flaws TEXT NOT NULL,
            request_headers BLOB NOT NULL,
            request_body BLOB NOT NULL,
            response_headers BLOB NOT NULL,
            response_body BLOB NOT NULL
        );
        CREATE TABLE gaps (
            started_at INTEGER NOT NULL,
            ended_at INTEGER NOT NULL,
            reason TEXT NOT NULL,
            dropped INTEGER NOT NULL
        );
        CREATE TABLE runs (n INTEGER PRIMARY KEY, started_at INTEGER NOT NULL, stopped_at INTEGER)
    """)
    db.run("INSERT INTO recording VALUES (?)", [uuid.uuid4().hex])


def _count_erasures(db: Database) -> None:
    """A writer remembers chunks, and learns here that some are gone. This format also has new kinds of packed value."""
    db.run("ALTER TABLE recording ADD COLUMN erasures INTEGER NOT NULL DEFAULT 0")
    for name, change in (("chunk_deleted", "DELETE"), ("chunk_changed", "UPDATE")):
        db.run(
            f"CREATE TRIGGER {name} AFTER {change} ON chunks BEGIN UPDATE recording SET erasures = erasures + 1; END"
        )


def _keep_feedback(db: Database) -> None:
    db.run_script("""
        CREATE TABLE feedback (
            n INTEGER PRIMARY KEY AUTOINCREMENT,
            operation TEXT NOT NULL,
            at INTEGER NOT NULL,
            wrong INTEGER NOT NULL,
            expected TEXT,
            evidence TEXT,
            claim TEXT,
            note TEXT
        );
        CREATE INDEX feedback_by_operation ON feedback (operation)
    """)


def _mark_patches(db: Database) -> None:
    db.run("ALTER TABLE exchanges ADD COLUMN patch BLOB")


def _guard_the_recording(db: Database) -> None:
    # Retention
    db.run_script("""
        ALTER TABLE recording ADD COLUMN edition INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE runs ADD COLUMN kinds TEXT;
        CREATE TABLE omissions (
            whose INTEGER NOT NULL,
            reason TEXT NOT NULL,
            until INTEGER NOT NULL,
            calls INTEGER NOT NULL,
            PRIMARY KEY (whose, reason)
        ) WITHOUT ROWID;
        CREATE TABLE holds (
            operation TEXT NOT NULL,
            reason TEXT NOT NULL,
            at INTEGER NOT NULL,
            since INTEGER NOT NULL,
            PRIMARY KEY (operation, reason)
        ) WITHOUT ROWID
    """)
    # Redaction
    db.run("""
        CREATE TABLE redactions (
            n INTEGER PRIMARY KEY,
            since INTEGER NOT NULL,
            detectors TEXT NOT NULL,
            patterns TEXT NOT NULL,
            sealed_patterns BLOB NOT NULL,
            key_check TEXT NOT NULL,
            earlier_calls INTEGER NOT NULL
        )
    """)

    # Access
    db.run_script("""
        CREATE TABLE tokens (
            digest TEXT PRIMARY KEY,
            name TEXT NOT NULL,
            role TEXT NOT NULL,
            users TEXT,
            agents TEXT,
            created_at INTEGER NOT NULL,
            expires_at INTEGER,
            revoked_at INTEGER
        ) WITHOUT ROWID;
        CREATE TABLE access_log (
            n INTEGER PRIMARY KEY,
            allowance TEXT NOT NULL,
            at INTEGER NOT NULL,
            token TEXT,
            address TEXT NOT NULL,
            method TEXT NOT NULL,
            route TEXT NOT NULL,
            user_id TEXT,
            operation TEXT,
            status INTEGER NOT NULL
        );
        CREATE INDEX access_by_allowance ON access_log (allowance)
    """)
    if db.is_shared:
        _gather_a_fleet(db)


def _gather_a_fleet(db: Database) -> None:
    """A file has none of these. It keeps mappings, and the deaths of derivers, in files beside it."""
    db.run_script("""
        ALTER TABLE recording ADD COLUMN scrubbed TEXT;
        ALTER TABLE runs ADD COLUMN sidecar TEXT;
        CREATE INDEX runs_by_sidecar ON runs (sidecar);
        CREATE TABLE sidecars (
            n INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            name TEXT NOT NULL,
            state TEXT NOT NULL DEFAULT 'running',
            shipped INTEGER NOT NULL DEFAULT 0,
            until INTEGER NOT NULL,
            heard_at INTEGER NOT NULL,
            skew INTEGER NOT NULL DEFAULT 0,
            waiting INTEGER NOT NULL DEFAULT 0
        );
        CREATE INDEX sidecars_at_large ON sidecars (n) WHERE state != 'stopped';
        CREATE TABLE imports (recording TEXT PRIMARY KEY, seq INTEGER NOT NULL, finished_at INTEGER NOT NULL);
        CREATE TABLE arrivals (
            n INTEGER PRIMARY KEY AUTOINCREMENT,
            received_at INTEGER NOT NULL,
            at INTEGER NOT NULL,
            shift INTEGER NOT NULL,
            is_call BOOLEAN NOT NULL,
            size INTEGER NOT NULL,
            record BLOB NOT NULL
        );
        CREATE INDEX arrivals_by_time ON arrivals (at, n);
        CREATE TABLE frontier (started_at INTEGER NOT NULL);
        INSERT INTO frontier VALUES (0);
        CREATE TABLE disorder (seq INTEGER NOT NULL, since INTEGER NOT NULL, until INTEGER NOT NULL);
        CREATE TABLE mappings (name TEXT PRIMARY KEY, definition TEXT NOT NULL);
        CREATE UNLOGGED TABLE readings (seq INTEGER PRIMARY KEY, reader INTEGER, reading BLOB);
        CREATE UNLOGGED TABLE slate (n INTEGER PRIMARY KEY, lines BLOB NOT NULL);
        CREATE INDEX access_in_order ON access_log (allowance, n)
    """)


MIGRATIONS: list[Callable[[Database], None]] = [
    _first_schema,
    _count_erasures,
    _keep_feedback,
    _mark_patches,
    _guard_the_recording,
]


def migrate(db: Database, *, adopt_blank: bool) -> None:
    """Bring the journal to the current format. One that is not ours, or is newer, is left untouched."""
    version = _version(db, adopt_blank)
    db.use_wal()
    if version < len(MIGRATIONS):
        with db.writing():
            # Asked again under the lock: another process may have migrated meanwhile.
            missing = MIGRATIONS[_version(db, adopt_blank) :]
            db.set_stamp(JOURNAL_APPLICATION_ID, len(MIGRATIONS))
            for migration in missing:
                migration(db)


def _version(db: Database, adopt_blank: bool) -> int:
    owner, version, tables = db.stamp()
    if owner != JOURNAL_APPLICATION_ID:
        if db.is_shared and tables:
            raise StoreError(f"The schema in {db.path} has tables that are not memtap's. Name another: ?schema=NAME.")
        if db.is_shared and not adopt_blank:
            raise StoreError(f"There is no recording in {db.path}. Check --db, or begin one with `memtap worker`.")
        if owner or version or tables:
            raise StoreError(f"{db.path} is an SQLite database, but not a memtap recording. Check --db.")
        if not adopt_blank:
            raise StoreError(f"{db.path} is empty, not a memtap recording. Check --db, or record with `memtap serve`.")
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{db.path} was written by a newer memtap (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}). Upgrade memtap to open it."
        )
    return version
