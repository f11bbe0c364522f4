"""Undo `Content-Encoding`, within a bound, for whole bodies and for streams that broke off."""

# pyright: reportMissingTypeStubs=false

from __future__ import annotations

import io
import zlib
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import brotli
import zstandard

MAX_DECODED_BYTES = 32 * 1024 * 1024
MAX_ENCODINGS = 4
"""One on top of another. Real clients and servers use one."""
MAX_MEMBERS = 200_000
"""gzip members or zstd frames in one body. A server may make one of each event in a stream."""

_ZLIB_SLICE_BYTES = 4096
_ZSTD_SLICE_BYTES = 128
"""Input is fed in slices, which bounds a step's output to 4 MiB: zlib inflates 1,032-fold at most, zstd 32,768-fold."""
_BROTLI_STEP_BYTES = 1024 * 1024

Inflation = Generator[bytes, None, bool]
"""Yields the output, and returns whether the stream reached its end."""


class Decoded(NamedTuple):
    data: bytes
    whole: bool


class UndecodableError(ValueError):
    """The body is damaged, or in an encoding that memtap does not know."""


def decode(body: bytes, content_encoding: str, limit: int = MAX_DECODED_BYTES) -> Decoded:
    whole = True
    names = [name for name in content_encoding.lower().replace(",", " ").split() if name != "identity"]
    for name in reversed(names):
        if not body:
            break
        if name not in _DECODERS or len(names) > MAX_ENCODINGS:
            raise UndecodableError(name)
        try:
            body, ended = _collect(_DECODERS[name](body), limit)
        except (zlib.error, zstandard.ZstdError, _brotli.error) as error:
            raise UndecodableError(name) from error
        whole &= ended
    return Decoded(body, whole)


def _collect(inflation: Inflation, limit: int) -> Decoded:
    output = io.BytesIO()  # It hands over its buffer without a copy.
    try:
        while output.tell() <= limit:
            output.write(next(inflation))
    except StopIteration as end:
        return Decoded(output.getvalue(), end.value)
    output.truncate(limit)
    return Decoded(output.getvalue(), False)


def _members(body: bytes, start_member: Callable[[], Any], slice_bytes: int = _ZLIB_SLICE_BYTES) -> Inflation:
    """gzip members and zstd frames may follow one another."""
    member, count = start_member(), 1
    for offset in range(0, len(body), slice_bytes):
        piece = body[offset : offset + slice_bytes]
        while piece:
            if member.eof:
                if count == MAX_MEMBERS:
                    return False
                member, count = start_member(), count + 1
            yield member.decompress(piece)
            piece = member.unused_data if member.eof else b""
    return member.eof


def _gzip(body: bytes) -> Inflation:
    return _members(body, lambda: zlib.decompressobj(16 + zlib.MAX_WBITS))


def _deflate(body: bytes) -> Inflation:
    """Some servers leave out the zlib header that the standard asks for."""
    has_header = body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0
    return _members(body, lambda: zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS))


def _zstd(body: bytes) -> Inflation:
    return _members(body, zstandard.ZstdDecompressor().decompressobj, _ZSTD_SLICE_BYTES)


def _br(body: bytes) -> Inflation:
    stream = _brotli.Decompressor()
    while output := stream.process(body, output_buffer_limit=_BROTLI_STEP_BYTES):
        yield output
        body = b""
        if stream.is_finished():
            break
    return stream.is_finished()


_brotli: Any = brotli
_DECODERS: dict[str, Callable[[bytes], Inflation]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _br,
    "zstd": _zstd,
}
