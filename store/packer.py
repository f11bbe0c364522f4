"""Packing for the journal's writer, which remembers what it stored lately.

Most of a call repeats a recent one. Knowing that text by sight spares cutting it, hashing it and asking SQLite.
Everything remembered names a chunk, so a packer must be replaced when chunks may have gone: after a rollback or a
deletion.
"""

from __future__ import annotations

import secrets
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import xxhash

from . import spelled
from .chunks import MIN_CHUNK_BYTES, Chunks, Squeeze, end_of_piece

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_PIECES_BYTES = 8 * 1024 * 1024
_MAX_REMEMBERED_BYTES = 128 * 1024
"""Of one piece, and of one base."""
_ENTRY_BYTES = 200
"""What Python spends on an entry, apart from its text."""
_VECTORS, _CONTEXTS, _SQUEEZES = 8192, 16384, 32
_GLANCE_BYTES = 64
_MAX_TAIL_BYTES = 4096
"""What follows the last cut is seldom sent again as it is, so up to this size it stays in the row."""
_MIN_LIKE_BYTES = 48


class _Recent(Generic[_Key, _Value]):
    """The entries that were used lately, within a budget. When the young half is full, the old half goes."""

    def __init__(self, budget: int) -> None:
        self._half = self._room = budget // 2
        self._young: dict[_Key, _Value] = {}
        self._old: dict[_Key, _Value] = {}

    def get(self, key: _Key, weight: int = 1) -> _Value | None:
        value = self._young.get(key)
        if value is None and (value := self._old.pop(key, None)) is not None:
            self.put(key, value, weight)
        return value

    def put(self, key: _Key, value: _Value, weight: int = 1) -> None:
        if self._room < weight:
            self._young, self._old, self._room = {}, self._young, self._half
        self._young[key] = value
        self._room -= weight


@dataclass(slots=True)
class _Base:
    """An earlier value, of which later ones keep only their differences."""

    chunk: int
    length: int
    cost: int
    least: int
    """The smallest difference so far, which a fresh base would not improve on."""
    excess: int = 0
    """What the differences have cost beyond that."""

    def is_spent(self, length: int) -> bool:
        """A shorter value makes a poorer base, so it has to wait longer for its turn."""
        return self.excess > self.cost * (1 if length >= self.length else 4)


class Packer:
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._seed = secrets.randbits(64)
        self._numbers = _Recent[bytes, int](_PIECES_BYTES)
        self._guesses: dict[bytes, tuple[bytes, int]] = {}
        self._guessed_bytes = 0
        self._vectors = _Recent[int, int](_VECTORS)
        self._sighted = _Recent[int, bool](_CONTEXTS)
        self._bases = _Recent[int, _Base](_CONTEXTS)
        self._squeezes = _Recent[int, Squeeze](_SQUEEZES)

    def pack_whole(self, data: bytes) -> bytes:
        return self._chunks.pack(data, shared=False)

    def pack_in_pieces(self, data: bytes) -> bytes:
        """For a text whose parts are likely to come again."""
        numbers: list[int] = []
        start = 0
        while len(data) - start >= MIN_CHUNK_BYTES:
            # Where a piece ends depends on nothing but the piece, so one that is recognised needs no cutting.
            glance = data[start + MIN_CHUNK_BYTES - _GLANCE_BYTES : start + MIN_CHUNK_BYTES]
            guess = self._guesses.get(glance)
            if guess and data.startswith(guess[0], start):
                piece, number = guess
            elif end := end_of_piece(data, start):
                piece = data[start:end]
                number = self._put(piece)
                self._remember(glance, piece, number)
            else:
                break
            numbers.append(number)
            start += len(piece)
        if len(data) - start > _MAX_TAIL_BYTES:
            numbers.append(self._put(data[start:]))
            start = len(data)
        return self._chunks.listed(numbers, data[start:], self._put)

    def pack_like(self, context: Hashable, data: bytes) -> bytes:
        """For a value that resembles the earlier ones of its context. A clash of contexts costs only room."""
        if not _MIN_LIKE_BYTES <= len(data) <= _MAX_REMEMBERED_BYTES:
            return self.pack_whole(data)
        key = hash(context)
        base = self._bases.get(key)
        if base is None and not self._sighted.get(key):
            self._sighted.put(key, True)
            return self.pack_whole(data)
        if base is None or base.is_spent(len(data)):
            whole = self.pack_whole(data)
            chunk = self._chunks.put_one(data, lambda _: whole)
            self._bases.put(key, _Base(chunk, len(data), cost=len(whole) + _ENTRY_BYTES, least=len(data)))
            return self._chunks.listed([chunk], b"", self._put)
        if not (squeeze := self._squeezes.get(base.chunk)):
            self._squeezes.put(base.chunk, squeeze := self._chunks.squeeze_against(base.chunk))
        packed = squeeze(data)
        base.least = min(base.least, len(packed))
        base.excess += len(packed) - base.least
        return packed

    def put_vector(self, text: bytes, *, as_base64: bool) -> int | None:
        """Its chunk, or None if the text spells no vector."""
        key = xxhash.xxh3_128_intdigest(text, self._seed)
        number = self._vectors.get(key)
        if number is None and (vector := spelled.read(text, as_base64=as_base64)):
            floats = not as_base64 or spelled.looks_like_floats(vector)
            number = self._chunks.put_one(vector, self._chunks.squeeze_floats if floats else self._chunks.squeeze)
            self._vectors.put(key, number)
        return number

    def _put(self, piece: bytes) -> int:
        if len(piece) > _MAX_REMEMBERED_BYTES:
            return self._chunks.put_one(piece, self._chunks.squeeze)
        weight = len(piece) + _ENTRY_BYTES
        if not (number := self._numbers.get(piece, weight)):
            self._numbers.put(piece, number := self._chunks.put_one(piece, self._chunks.squeeze), weight)
        return number

    def _remember(self, glance: bytes, piece: bytes, number: int) -> None:
        if len(piece) <= _MAX_REMEMBERED_BYTES:
            if self._guessed_bytes > _PIECES_BYTES:
                self._guesses, self._guessed_bytes = {}, 0
            self._guesses[glance] = piece, number
            self._guessed_bytes += len(piece) + _ENTRY_BYTES
