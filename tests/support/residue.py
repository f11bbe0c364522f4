"""Where a text can still be found in a folder. Recordings are compressed, so their raw bytes alone prove nothing.

Every file        its bytes, and every Zstandard frame in them, free pages and the WAL included
Every database    each cell, with its frames expanded; a full-text index as its documents' terms
A journal         each exchange, and each stream with its pieces joined
A graph           each operation's payload, and each primer
A shared store    the server's files for its tables and indexes, dead rows included; each cell; journal and graph

Case does not matter, nor does JSON or URL escaping. An encrypted recording is opened with the key in the environment.
A dead frame that is spread over several pages cannot be put together, so a test should also see no free pages.
"""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, quote_plus

import msgspec
import zstandard
from memtap.address import Server
from memtap.errors import MemtapError
from memtap.store import Journal, Recording
from memtap.store.database import Database
from memtap.store.details import Details
from memtap.store.graph_schema import GRAPH_APPLICATION_ID
from memtap.store.migrations import JOURNAL_APPLICATION_ID
from memtap.text import terms

_FRAME = re.compile(re.escape(zstandard.FRAME_HEADER))
_LONGEST_FRAME = 1 << 20
_BLANK = zstandard.ZstdCompressionDict(b"\0" * (1 << 17), dict_type=zstandard.DICT_TYPE_RAWCONTENT)
"""Stands in for a base that is gone: the frame still gives up all that differed from it."""
_USER_PREFIX = 8
_TERMS = "full-text terms"


def residue(folder: Path | str | Server, texts: Iterable[str]) -> list[str]:
    """Each text that is still there, once for each kind of place: `memtap.db (exchanges): 'Lisbon'`."""
    spellings = {text: _spellings(text) for text in texts}
    places: defaultdict[str, set[bytes]] = defaultdict(set)
    for place, data in _on_server(folder) if isinstance(folder, Server) else _in_folder(Path(folder)):
        places[place].add(data.lower())
    found: list[str] = []
    for place, pieces in places.items():
        data = b"\0".join(pieces)
        for text, forms in spellings.items():
            if any(form in data for form in (_as_terms(text) if _TERMS in place else forms)):
                found.append(f"{place}: {text!r}")
    return found


def free_pages(path: Path | str) -> int:
    with closing(Database(Path(path), create=False)) as db:
        return db.value("PRAGMA freelist_count")


def _spellings(text: str) -> set[bytes]:
    forms = {text, text.lower()}
    for _ in range(3):
        forms |= {json.dumps(form, ensure_ascii=ascii)[1:-1] for form in forms for ascii in (True, False)}
    return {form.encode().lower() for form in forms | {quote(text, safe=""), quote_plus(text)}}


def _as_terms(text: str) -> set[bytes]:
    return {f" {' '.join(found)} ".encode()} if (found := terms(text)) else set()


def _in_folder(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        yield from ((f"{path.relative_to(folder)} ({part})", data) for part, data in _parts(path))


def _on_server(store: Server) -> Iterator[tuple[str, bytes]]:
    with Recording.open(store) as recording:
        db = recording.journal._db
        db.run("CHECKPOINT")
        tables = "SELECT c.* FROM pg_class c, pg_namespace s WHERE s.oid = relnamespace AND starts_with(nspname, ?)"
        for name, raw in db.rows(
            f"SELECT t.relname::text, pg_read_binary_file(pg_relation_filepath(file)) FROM ({tables}) t, "
            "unnest(ARRAY[t.oid, t.reltoastrelid]) file WHERE pg_relation_filepath(file) IS NOT NULL",
            [store.name],
        ):
            yield from ((f"file of {name}", data) for data in (raw, *_frames(raw)))
        for part in (db, recording.graph._db):
            yield from _cells(part, part.columns())
        yield from _payloads(recording.graph._db)
    yield from _journal(store)


def _parts(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        raw = path.read_bytes()
    except FileNotFoundError:  # A WAL goes with its last connection.
        return
    yield "name", path.name.encode()
    yield "bytes", raw
    yield from (("frames", frame) for frame in _frames(raw))
    if raw and len(raw) % 512 == 0 and not path.name.endswith(("-wal", "-shm")):
        with tempfile.TemporaryDirectory() as scratch:  # Opening the original would empty its WAL.
            copy = Path(scratch, path.name)
            copy.write_bytes(raw)
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}-wal", f"{copy}-wal")
            yield from _database(copy)


def _frames(data: bytes) -> Iterator[bytes]:
    expander, view = zstandard.ZstdDecompressor(_BLANK), memoryview(data)
    for start in (match.start() for match in _FRAME.finditer(data)):
        frame, parts = expander.decompressobj(), []
        with suppress(zstandard.ZstdError):
            for at in range(start, min(len(data), start + _LONGEST_FRAME), 4096):
                parts.append(frame.decompress(view[at : at + 4096]))
                if frame.eof:
                    break
        yield b"".join(parts)


def _database(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        db = Database(path, create=False)
        tables = db.rows("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
    except MemtapError:
        return  # No database, or one whose key we lack.
    with closing(db):
        yield from _cells(db, [name for name, sql in tables if "VIRTUAL" not in sql])
        owner = db.value("PRAGMA application_id")
        if owner == GRAPH_APPLICATION_ID and tables:
            yield from _graph(db)
    if owner == JOURNAL_APPLICATION_ID:
        yield from _journal(path)


def _cells(db: Database, tables: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for table in tables:
        for cell in (cell for row in db.rows(f'SELECT * FROM "{table}"') for cell in row):
            if isinstance(cell, str | bytes):
                data = cell.encode() if isinstance(cell, str) else cell
                yield from ((f"table {table}", each) for each in (data, *_frames(data)))


def _payloads(db: Database) -> Iterator[tuple[str, bytes]]:
    details = Details(db)
    for id, packed in db.rows("SELECT id, detail FROM operations"):
        yield "operations", msgspec.json.encode(details.unpack(id, packed))


def _graph(db: Database) -> Iterator[tuple[str, bytes]]:
    yield from _payloads(db)
    db.run("CREATE VIRTUAL TABLE temp.instances USING fts5vocab (main, statement_terms, 'instance')")
    documents: defaultdict[int, list[str]] = defaultdict(list)
    for document, term in db.rows("SELECT doc, term FROM temp.instances ORDER BY doc, offset"):
        documents[document].append(term[_USER_PREFIX:])
    yield from ((_TERMS, f" {' '.join(found)} ".encode()) for found in documents.values())


def _journal(path: Path | Server) -> Iterator[tuple[str, bytes]]:
    with Journal.open(path) as journal:
        seq = 0
        while entry := journal.after(seq):
            seq, exchange = entry
            rest = msgspec.structs.replace(exchange, request_body=b"", response_body=b"")
            for data in (msgspec.json.encode(rest), exchange.request_body, exchange.response_body):
                yield "exchanges", data
            yield from (("streams", text.encode(errors="replace")) for text in _joined(exchange.response_body))


def _joined(body: bytes) -> Iterator[str]:
    """For each path into a stream's events, the strings found there, end to end."""
    lines = [line.removeprefix(b"data:").strip(b" \r,[]") for line in body.split(b"\n")]
    pieces: defaultdict[str, list[str]] = defaultdict(list)
    for line in lines if len(lines) > 1 else ():
        with suppress(ValueError):
            for path, text in _strings(json.loads(line), ""):
                pieces[path].append(text)
    return ("".join(found) for found in pieces.values())


def _strings(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _strings(member, f"{path}.{name}")
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member, path)
