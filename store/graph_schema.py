"""The graph's tables. docs/schema.md describes them.

The graph needs no migrations: a file of any other version is emptied and derived again.
"""

from collections.abc import Iterable

from .chunks import CHUNKS_TABLE
from .database import Listed

GRAPH_APPLICATION_ID = int.from_bytes(b"mtpG")

GRAPH_VERSION = 6
"""Raise this with any change to these tables or to what interceptors and lineage derive."""

GRAPH_SCHEMA = f"""
    {CHUNKS_TABLE};
    CREATE TABLE primers (n INTEGER PRIMARY KEY, shape TEXT NOT NULL, seen INTEGER NOT NULL, sample BLOB NOT NULL);
    CREATE TABLE samples (shape TEXT NOT NULL, payload BLOB NOT NULL);
    CREATE TABLE progress (
        recording TEXT NOT NULL,
        edition INTEGER NOT NULL,
        seq INTEGER NOT NULL DEFAULT 0,
        exchange TEXT,
        derived INTEGER NOT NULL DEFAULT 0,
        unread INTEGER NOT NULL DEFAULT 0,
        indexed INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE extensions (kind TEXT, name TEXT, definition TEXT NOT NULL, PRIMARY KEY (kind, name));
    CREATE TABLE unread (
        exchange TEXT PRIMARY KEY,
        started_at INTEGER NOT NULL,
        route TEXT NOT NULL,
        method TEXT NOT NULL,
        path TEXT NOT NULL,
        reason TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX unread_by_time ON unread (started_at);
    CREATE INDEX failures_by_time ON unread (started_at) WHERE reason != 'unrecognised';

    CREATE TABLE operations (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        backend TEXT NOT NULL,
        started_at INTEGER NOT NULL,
        ended_at INTEGER NOT NULL,
        ok BOOLEAN NOT NULL,
        user_id TEXT,
        agent_id TEXT,
        session_id TEXT,
        basis TEXT NOT NULL,
        thread TEXT,
        connection TEXT NOT NULL,
        trace TEXT,
        error TEXT,
        outcome_unknown BOOLEAN NOT NULL,
        request_id TEXT,
        completion_id TEXT,
        route TEXT NOT NULL,
        is_answer BOOLEAN NOT NULL,
        detail BLOB NOT NULL,
        patch TEXT
    );
    CREATE INDEX operations_by_time ON operations (started_at);
    CREATE INDEX operations_by_kind ON operations (kind, started_at);
    CREATE INDEX operations_by_user ON operations (user_id, kind, started_at);
    CREATE INDEX operations_by_request ON operations (request_id) WHERE request_id IS NOT NULL;
    CREATE INDEX operations_by_completion ON operations (completion_id) WHERE completion_id IS NOT NULL;

    CREATE TABLE clues (key INTEGER, at INTEGER, operation INTEGER, PRIMARY KEY (key, at, operation)) WITHOUT ROWID;
    CREATE TABLE links (
        target INTEGER NOT NULL REFERENCES operations,
        source INTEGER NOT NULL REFERENCES operations,
        evidence TEXT NOT NULL,
        confidence REAL NOT NULL,
        claim INTEGER,
        guessed BOOLEAN NOT NULL,
        PRIMARY KEY (target, source)
    ) WITHOUT ROWID;
    CREATE INDEX links_by_source ON links (source);
    CREATE TABLE uses (
        prompt INTEGER NOT NULL REFERENCES operations,
        source INTEGER NOT NULL REFERENCES operations,
        rank INTEGER NOT NULL,
        message INTEGER NOT NULL,
        span_start INTEGER NOT NULL,
        span_end INTEGER NOT NULL,
        whole BOOLEAN NOT NULL,
        PRIMARY KEY (prompt, source, rank)
    ) WITHOUT ROWID;
    CREATE INDEX uses_by_source ON uses (source, rank);

    CREATE TABLE places (
        n INTEGER PRIMARY KEY,
        store TEXT NOT NULL,
        collection TEXT NOT NULL,
        name TEXT NOT NULL DEFAULT '',
        width INTEGER,
        metric TEXT,
        empty_at INTEGER,
        UNIQUE (store, collection)
    );
    CREATE TABLE versions (
        n INTEGER PRIMARY KEY,
        place INTEGER NOT NULL REFERENCES places,
        memory TEXT NOT NULL,
        since INTEGER NOT NULL,
        until INTEGER NOT NULL,
        text TEXT,
        live BOOLEAN NOT NULL,
        written_by INTEGER REFERENCES operations,
        seen_by INTEGER REFERENCES operations,
        confidence REAL NOT NULL,
        user_id TEXT,
        agent_id TEXT,
        session_id TEXT,
        fields TEXT NOT NULL
    );
    CREATE INDEX versions_by_memory ON versions (memory, place, since);
    CREATE INDEX versions_by_user ON versions (user_id, place, since);
    CREATE INDEX versions_by_place ON versions (place);
    CREATE INDEX versions_by_writer ON versions (written_by, user_id);
    CREATE TABLE hits (
        search INTEGER NOT NULL REFERENCES operations,
        rank INTEGER NOT NULL,
        version INTEGER NOT NULL REFERENCES versions,
        PRIMARY KEY (search, rank)
    ) WITHOUT ROWID;
    CREATE INDEX hits_by_version ON hits (version);
    CREATE TABLE events (
        submit INTEGER PRIMARY KEY REFERENCES operations,
        status TEXT NOT NULL,
        at INTEGER NOT NULL,
        error TEXT
    );

    CREATE TABLE statements (
        n INTEGER PRIMARY KEY,
        operation INTEGER NOT NULL REFERENCES operations,
        role TEXT NOT NULL,
        text TEXT,
        text_in INTEGER REFERENCES statements,
        at INTEGER NOT NULL,
        user_id TEXT,
        speaker TEXT,
        replies_to TEXT,
        replies_to_in INTEGER REFERENCES statements,
        memory TEXT,
        digest INTEGER NOT NULL
    );
    CREATE INDEX statements_by_operation ON statements (operation);
    CREATE INDEX statements_by_text ON statements (digest, at);
    CREATE INDEX statements_by_user ON statements (user_id, digest);
    CREATE TABLE statement_counts (prefix TEXT PRIMARY KEY, statements INTEGER NOT NULL) WITHOUT ROWID
"""
"""The full-text index adds its own."""

OLDER_DERIVER = """
    CREATE TRIGGER older_deriver BEFORE UPDATE OF exchange ON progress WHEN new.derived = old.derived
    BEGIN SELECT RAISE(ABORT, 'a newer memtap has taken over this graph'); END
"""
"""A deriver of graph version 3 that is still running would go on writing to a file. It does not count, which shows."""

N = "(SELECT n FROM operations WHERE id = ?)"
"""Tables refer to an operation by row number, which is a sixth of the size of its id."""


def as_json(values: Iterable[int | str]) -> str:
    """For `json_each(?)` in a file. A statement for both engines takes `Numbers` or `Texts`."""
    return Listed[int | str].of(values)
