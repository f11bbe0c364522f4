"""Bytes stored once, by content.

`pack` turns bytes into a short recipe, and `unpack` turns it back. Agents resend the same
instructions and an ever longer history, so a text is cut where its own content says, and the pieces
that two texts share are the same chunks. The list of a long text's chunks is cut and shared in the
same way, which keeps a chat of any length linear in size.
"""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import lru_cache

import msgspec
import zstandard

from ..errors import StoreError
from .database import Database, Row, marks

CHUNKS_TABLE = "CREATE TABLE chunks (n INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL)"

Squeeze = Callable[[bytes], bytes]
"""Makes a packed value of some bytes."""

MIN_CHUNK_BYTES = 768
_INLINE_BYTES = 512
"""Below this a chunk's row and index entry cost more than sharing saves."""
_MIN_COMPRESSED_BYTES = 64
_CUT_ODDS = 8
_MAX_CHANCES = 32
"""A piece is cut at the last of these at the latest, as a text of equal lines would otherwise never be."""
_MAX_LISTED = 32
_LOOKUP_BATCH = 500
_LEVEL = 1

_BOUNDARY = re.compile(rb"\\n|\}, ?\{|\n")
"""Line ends, raw or escaped, and the gaps between JSON objects in a list."""
_LAST_BOUNDARY = re.compile(rb".*(?:%s)" % _BOUNDARY.pattern, re.DOTALL)

_RAW, _ZSTD, _FLOATS, _TREE, _DIFFERENCE = b"r", b"z", b"f", b"t", b"d"


class _Tree(msgspec.Struct, array_like=True):
    depth: int
    numbers: list[int]
    tail: bytes = _RAW


_encode = msgspec.msgpack.Encoder().encode
_decode_tree = msgspec.msgpack.Decoder(_Tree).decode
_decode_run = msgspec.msgpack.Decoder(list[int]).decode
_decode_difference = msgspec.msgpack.Decoder(tuple[int, bytes]).decode
_decode_planes = msgspec.msgpack.Decoder(tuple[bytes, bytes]).decode


class Chunks:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._compress = zstandard.ZstdCompressor(level=_LEVEL).compress
        self._decompress = zstandard.ZstdDecompressor().decompress
        # Exponents repeat in no pattern, so looking for matches among them costs time and even room.
        no_matches = zstandard.ZstdCompressionParameters(compression_level=_LEVEL, min_match=7, hash_log=6)
        self._compress_exponents = zstandard.ZstdCompressor(compression_params=no_matches).compress
        # By the base's stored bytes, since its number may pass to another chunk after a deletion.
        self._expander = lru_cache(32)(self._expander_against)

    def pack(self, data: bytes, *, shared: bool) -> bytes:
        """`shared` says that parts of the data are likely to come again. Other data compresses better whole."""
        if not shared or len(data) < _INLINE_BYTES:
            return self.squeeze(data)
        return self.listed(self.put(list(_cut(data))), b"", lambda run: self.put_one(run, self.squeeze))

    def listed(self, numbers: list[int], tail: bytes, put: Callable[[bytes], int]) -> bytes:
        """The recipe for these chunks and then the tail. `put` stores the parts of a long list."""
        if not numbers:
            return self.squeeze(tail)
        depth = 0
        while len(numbers) > _MAX_LISTED:
            numbers, depth = [put(_encode(run)) for run in _runs(numbers)], depth + 1
        return _TREE + _encode(_Tree(depth, numbers, self.squeeze(tail)))

    def unpack(self, recipe: bytes) -> bytes:
        kind = recipe[:1]
        if kind == _DIFFERENCE:
            base, frame = _decode_difference(recipe[1:])
            return self._expander(self._stored([base])[base])(frame)
        if kind != _TREE:
            return self._expand(recipe)
        tree = _decode_tree(recipe[1:])
        numbers = tree.numbers
        for _ in range(tree.depth):
            numbers = [n for run in self.get(numbers) for n in _decode_run(run)]
        return b"".join([*self.get(numbers), self._expand(tree.tail)])

    def parts_of(self, recipe: bytes) -> list[int]:
        """The chunks that the value is put together from, and those that list them."""
        if recipe[:1] != _TREE:
            return []
        tree = _decode_tree(recipe[1:])
        parts = numbers = tree.numbers
        for _ in range(tree.depth):
            numbers = [n for run in self.get(numbers) for n in _decode_run(run)]
            parts = parts + numbers
        return parts

    def dictionary_of(self, recipe: bytes) -> int | None:
        return _decode_difference(recipe[1:])[0] if recipe[:1] == _DIFFERENCE else None

    def keep_only(self, numbers: Set[int]) -> None:
        unused = [row for row in self._db.rows("SELECT n FROM chunks") if row[0] not in numbers]
        self._db.run_many("DELETE FROM chunks WHERE n = ?", sorted(unused))

    def put(self, pieces: Sequence[bytes]) -> list[int]:
        digests = [_digest(piece) for piece in pieces]
        known: dict[bytes, int] = dict(self._select("digest, n", "digest", digests))
        for digest, piece in zip(digests, pieces, strict=True):
            if digest not in known:
                known[digest] = self._insert(digest, self.squeeze(piece))
        return [known[digest] for digest in digests]

    def put_one(self, piece: bytes, squeeze: Squeeze) -> int:
        digest = _digest(piece)
        return self._db.value("SELECT n FROM chunks WHERE digest = ?", [digest]) or self._insert(digest, squeeze(piece))

    def get(self, numbers: Sequence[int]) -> list[bytes]:
        pieces = {n: self._expand(stored) for n, stored in self._stored(numbers).items()}
        return [pieces[n] for n in numbers]

    def squeeze(self, data: bytes) -> bytes:
        compressed = self._compress(data) if len(data) >= _MIN_COMPRESSED_BYTES else data
        return _ZSTD + compressed if len(compressed) < len(data) else _RAW + data

    def squeeze_floats(self, vector: bytes) -> bytes:
        """Three bytes of a float32 are noise. The last, with the sign and most of the exponent, has few values."""
        noise = b"".join((vector[0::4], vector[1::4], vector[2::4]))
        return _FLOATS + _encode((noise, self._compress_exponents(vector[3::4])))

    def squeeze_against(self, base: int) -> Squeeze:
        """Keeps only what differs from that chunk. The result is for a row: a chunk never depends on another."""
        compress = zstandard.ZstdCompressor(level=_LEVEL, dict_data=_dictionary(self.get([base])[0])).compress
        return lambda data: _DIFFERENCE + _encode((base, compress(data)))

    def _expander_against(self, stored: bytes) -> Callable[[bytes], bytes]:
        return zstandard.ZstdDecompressor(dict_data=_dictionary(self._expand(stored))).decompress

    def _expand(self, stored: bytes) -> bytes:
        kind = stored[:1]
        if kind == _FLOATS:
            noise, exponents = _decode_planes(stored[1:])
            width = len(noise) // 3
            vector = bytearray(4 * width)
            vector[0::4], vector[1::4], vector[2::4] = noise[:width], noise[width : 2 * width], noise[2 * width :]
            vector[3::4] = self._decompress(exponents)
            return bytes(vector)
        return self._decompress(stored[1:]) if kind == _ZSTD else stored[1:]

    def _insert(self, digest: bytes, stored: bytes) -> int:
        return self._db.insert("INSERT INTO chunks VALUES (NULL, ?, ?)", [digest, stored])

    def _stored(self, numbers: Sequence[int]) -> dict[int, bytes]:
        stored: dict[int, bytes] = dict(self._select("n, data", "n", numbers))
        if missing := set(numbers) - stored.keys():
            raise StoreError(f"{self._db.path} is damaged: chunk {min(missing)} is missing. Restore it from a backup.")
        return stored

    def _select(self, columns: str, by: str, values: Sequence[object]) -> list[Row]:
        found: list[Row] = []
        for start in range(0, len(values), _LOOKUP_BATCH):
            batch = values[start : start + _LOOKUP_BATCH]
            found += self._db.rows(f"SELECT {columns} FROM chunks WHERE {by} IN ({marks(batch)})", batch)
        return found


def _digest(piece: bytes) -> bytes:
    return hashlib.sha256(piece).digest()[:16]


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def end_of_piece(data: bytes, start: int) -> int | None:
    """Where the piece that begins at `start` is cut. None if the data ends first."""
    too_early = _LAST_BOUNDARY.match(data, start, start + MIN_CHUNK_BYTES - 1)
    line = too_early.end() if too_early else start
    for chance, boundary in enumerate(_BOUNDARY.finditer(data, line), 1):
        end = boundary.end()
        # A long line is its own cut, so that one message of many kilobytes is shared whole.
        if end - line >= MIN_CHUNK_BYTES or zlib.crc32(data[line:end]) % _CUT_ODDS == 0 or chance == _MAX_CHANCES:
            return end
        line = end
    return None


def _cut(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = end_of_piece(data, start) or len(data)
        yield data[start:end]
        start = end


def _runs(numbers: Iterable[int]) -> Iterator[list[int]]:
    run: list[int] = []
    for number in numbers:
        run.append(number)
        if len(run) >= _MAX_LISTED or (len(run) > 1 and zlib.crc32(number.to_bytes(8)) % _CUT_ODDS == 0):
            yield run
            run = []
    if run:
        yield run
