"""Compression for payloads that are too short to compress well alone.

The first payload of a shape primes the compressor for the next ones. Once there are enough, a dictionary is trained
on them and takes over. All of this is in the graph, so a rollback undoes it too.
"""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from zstandard import ZstdCompressionDict, ZstdCompressor, ZstdDecompressor, ZstdError, train_dictionary

from .database import Database

TRAINING_SAMPLES = 200

_SAMPLE_BYTES = 3000
_DICTIONARY_BYTES = 24_000
_LEVEL = 6


class Primers:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._codec = lru_cache(maxsize=16)(_codec)

    def compress(self, shape: str, data: bytes) -> tuple[bytes, int]:
        """The frame, and the number of its primer."""
        sql = "SELECT n, seen, sample FROM primers WHERE shape = ? ORDER BY n DESC LIMIT 1"
        [(n, seen, primer)] = self._db.rows(sql, [shape]) or self._db.rows(
            "INSERT INTO primers VALUES (NULL, ?, 0, ?) RETURNING n, seen, sample", [shape, data[:_SAMPLE_BYTES]]
        )
        if seen < TRAINING_SAMPLES:
            self._db.run("INSERT INTO samples VALUES (?, ?)", [shape, data[:_SAMPLE_BYTES]])
            self._db.run("UPDATE primers SET seen = seen + 1 WHERE n = ?", [n])
            if seen + 1 == TRAINING_SAMPLES:
                self._train(shape)
        return self._codec(primer)[0].compress(data), n

    def decompress(self, frame: bytes, primer: int) -> bytes:
        return self._codec(self._db.value("SELECT sample FROM primers WHERE n = ?", [primer]))[1].decompress(frame)

    def _train(self, shape: str) -> None:
        samples = [row[0] for row in self._db.rows("DELETE FROM samples WHERE shape = ? RETURNING payload", [shape])]
        with suppress(ZstdError):  # Samples may be too small to learn from. The first payload then stays the primer.
            trained = train_dictionary(_DICTIONARY_BYTES, samples, k=200, d=8, level=_LEVEL)
            self._db.run("INSERT INTO primers VALUES (NULL, ?, ?, ?)", [shape, TRAINING_SAMPLES, trained.as_bytes()])


def _codec(primer: bytes) -> tuple[ZstdCompressor, ZstdDecompressor]:
    """Zstandard tells a trained dictionary from a payload, which is JSON, by its first bytes."""
    dictionary = ZstdCompressionDict(primer)
    return ZstdCompressor(_LEVEL, dictionary, write_dict_id=False), ZstdDecompressor(dictionary)
