"""Vectors as a body spells them: finding them, reading them as float32, and spelling them again."""

from __future__ import annotations

import binascii
import string
from array import array
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import pybase64

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

_MIN_WIDTH = 128
"""Shorter arrays, such as a search's scores, stay as they were written."""
_MAX_MAGNITUDE = 1000.0
"""An array with a larger number is not an embedding, and float32 could harm it."""
_MAX_DECIMAL_BYTES = 1024 * 1024
"""Room for 16,384 numbers, indented. A longer array is no embedding, and would take ten times its size to read."""

_STRIDE = 15
"""Only every so-manyth byte is looked at. In a vector all of those are of one kind, and in text they seldom are."""
_BELOW_512 = bytes(byte for byte in range(256) if byte & 0x7F < 0x44)
"""The last byte of such a float32, which holds its sign and most of its exponent."""


class _Spelling:
    def __init__(self, opener: bytes, alphabet: str, closer: bytes, shortest: int) -> None:
        self.opener, self.closer, self.shortest = opener, closer, shortest
        self.alphabet = bytes(chr(byte) in alphabet for byte in range(256))
        self.run = b"\1" * (shortest // _STRIDE)
        """What the shortest one leaves in a sample that was translated by `alphabet`."""


_DECIMALS = _Spelling(b"[", string.digits + "-+.eE, \t\r\n", b"]", shortest=_MIN_WIDTH * 3)
_BASE64 = _Spelling(b'"', string.ascii_letters + string.digits + "+/", b'"', shortest=_MIN_WIDTH * 5)


class Place(NamedTuple):
    """With the brackets or the quotes."""

    start: int
    end: int
    as_base64: bool


def likely_vectors(body: bytes) -> list[Place]:
    """In order. Some may turn out to be none, and only those can overlap another by more than a quote."""
    if len(body) < _DECIMALS.shortest:
        return []
    sample = body[::_STRIDE]
    places: list[Place] = []
    for spelling in (_DECIMALS, _BASE64):
        if spelling.run in (of_kind := sample.translate(spelling.alphabet)):
            places += _runs(body, of_kind, spelling)
    return sorted(places)


def _runs(body: bytes, of_kind: bytes, spelling: _Spelling) -> Iterator[Place]:
    position = 0
    while (found := of_kind.find(spelling.run, -(-position // _STRIDE))) >= 0:
        inside = (found + len(spelling.run) - 1) * _STRIDE
        if (close := body.find(spelling.closer, inside)) < 0:
            return
        start = body.rfind(spelling.opener, position, close)
        if start >= 0 and close - start > spelling.shortest:
            yield Place(start, close + 1, spelling is _BASE64)
        position = close


def read(spelled: bytes, *, as_base64: bool) -> bytes | None:
    """None for what is no vector, or could not be spelled again."""
    return _from_base64(spelled[1:-1]) if as_base64 else _from_decimals(spelled)


def spell(vector: bytes, *, as_base64: bool) -> bytes:
    return b'"%s"' % pybase64.b64encode(vector) if as_base64 else msgspec.json.encode(array("f", vector).tolist())


def looks_like_floats(data: bytes) -> bool:
    return len(data) % 4 == 0 and not data[3::4].translate(None, _BELOW_512)


def _from_base64(spelled: bytes) -> bytes | None:
    try:
        vector = pybase64.b64decode(spelled, validate=True)
    except binascii.Error:
        return None
    return vector if pybase64.b64encode(vector) == spelled else None


def _from_decimals(spelled: bytes) -> bytes | None:
    if len(spelled) > _MAX_DECIMAL_BYTES or b"." not in spelled:  # Whole numbers are token ids or point ids.
        return None
    try:
        numbers = _decimal_reader()(spelled)
    except (ValueError, TypeError, RuntimeError, msgspec.MsgspecError):
        return None
    if len(numbers) < _MIN_WIDTH or abs(numbers).max() > _MAX_MAGNITUDE:
        return None
    return numbers.astype("f").tobytes()


def load_reader() -> None:
    """Ahead of the first vector, which would otherwise wait for the imports, and every call behind it."""
    _decimal_reader()


@cache
def _decimal_reader() -> Callable[[bytes], NDArray[float64]]:
    """Reading decimals is most of a vector's cost. simdjson lowers it, on the Pythons that it has wheels for."""
    import numpy  # Late, since only a recorder needs it.

    try:
        parser = import_module("simdjson").Parser
    except ImportError:
        decode = msgspec.json.Decoder(list[float]).decode
        return lambda spelled: numpy.array(decode(spelled))
    return lambda spelled: numpy.frombuffer(parser().parse(spelled).as_buffer(of_type="d"))  # pyright: ignore[reportUnknownMemberType]
