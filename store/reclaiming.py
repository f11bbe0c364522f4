"""Freeing the chunks that no exchange needs any more.

A chunk is a part of some values, and the dictionary of others. One that is only a dictionary is the text of a call
that has gone, so the values that lean on it are packed again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .bodies import recipe_of, with_recipe
from .chunks import Chunks
from .database import Database, Row
from .packer import Packer

_BODIES = ("request_body", "response_body")
_COLUMNS = (*_BODIES, "request_headers", "response_headers", "patch")
_PAGE = 2000


def reclaim(db: Database, chunks: Chunks) -> None:
    """Under the journal's write lock, so that no new call can come to need a chunk meanwhile."""
    needed: set[int] = set()
    leaning: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    for seq, *values in _rows(db):
        for column, packed in zip(_COLUMNS, values, strict=True):
            recipe, vectors = recipe_of(packed) if column in _BODIES else (packed or b"", ())
            needed.update(vectors, chunks.parts_of(recipe))
            if base := chunks.dictionary_of(recipe):
                leaning[base].append((seq, column))
    packer = Packer(chunks)
    for base in leaning.keys() - needed:
        for seq, column in leaning[base]:
            packed = db.value(f"SELECT {column} FROM exchanges WHERE seq = ?", [seq])
            recipe = packer.pack_like(base, chunks.unpack(recipe_of(packed)[0] if column in _BODIES else packed))
            needed.update(chunks.parts_of(recipe))
            packed = with_recipe(packed, recipe) if column in _BODIES else recipe
            db.run(f"UPDATE exchanges SET {column} = ? WHERE seq = ?", [packed, seq])
    chunks.keep_only(needed)


def _rows(db: Database) -> Iterator[Row]:
    seq, sql = 0, f"SELECT seq, {', '.join(_COLUMNS)} FROM exchanges WHERE seq > ? ORDER BY seq LIMIT {_PAGE}"
    while rows := db.rows(sql, [seq]):
        yield from rows
        seq = rows[-1][0]
