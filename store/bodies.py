"""HTTP bodies in the journal, with each vector kept once however it was spelled.

One vector crosses the wire as decimals from the embedder, as base64 in a write and as longer
decimals in a query. All three are the same float32 bytes, which become one chunk. A body comes back
byte for byte, except that a long array of decimals comes back at float32 precision.
"""

from __future__ import annotations

import re

import msgspec

from . import spelled
from .chunks import Chunks
from .packer import Packer

_SHORT_REQUEST_BYTES = 1024
_SHORT_RESPONSE_BYTES = 2048
"""Up to these sizes a body is mostly its endpoint's boilerplate."""

_DIGEST = re.compile(rb'"vector:[0-9a-f]+:')
"""What redaction and retention leave of a vector."""
_VARYING = re.compile(rb": ?\d+|" + _DIGEST.pattern)


class _Hole(msgspec.Struct, array_like=True):
    offset: int
    as_base64: bool
    chunk: int


class _Recipe(msgspec.Struct, array_like=True):
    rest: bytes
    holes: list[_Hole]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Recipe).decode


def pack_bodies(packer: Packer, endpoint: str, request: bytes, response: bytes) -> tuple[bytes, bytes]:
    request, request_holes = _lift_vectors(packer, request)
    response, response_holes = _lift_vectors(packer, response)
    short_request = len(request) <= _SHORT_REQUEST_BYTES
    asked = packer.pack_like((endpoint, "request"), request) if short_request else packer.pack_in_pieces(request)
    if len(response) <= _SHORT_RESPONSE_BYTES:
        answered = packer.pack_like((endpoint, "response"), response)
    elif short_request and (request_holes or _DIGEST.search(request)):
        # Searches with one filter return much the same records, whatever their vector and their limit.
        answered = packer.pack_like((endpoint, _VARYING.sub(b"", request)), response)
    else:
        answered = packer.pack_whole(response)
    return _encode(_Recipe(asked, request_holes)), _encode(_Recipe(answered, response_holes))


def _lift_vectors(packer: Packer, body: bytes) -> tuple[bytes, list[_Hole]]:
    rest: list[bytes] = []
    holes: list[_Hole] = []
    position = offset = 0
    for start, end, as_base64 in spelled.likely_vectors(body):
        if start >= position and (chunk := packer.put_vector(body[start:end], as_base64=as_base64)):
            rest.append(body[position:start])
            offset += start - position
            holes.append(_Hole(offset, as_base64, chunk))
            position = end
    return b"".join([*rest, body[position:]]) if holes else body, holes


def recipe_of(packed: bytes) -> tuple[bytes, list[int]]:
    """The packed value of the body without its vectors, and their chunks."""
    recipe = _decode(packed)
    return recipe.rest, [hole.chunk for hole in recipe.holes]


def with_recipe(packed: bytes, rest: bytes) -> bytes:
    return _encode(_Recipe(rest, _decode(packed).holes))


def unpack_body(chunks: Chunks, packed: bytes) -> bytes:
    recipe = _decode(packed)
    rest = chunks.unpack(recipe.rest)
    if not recipe.holes:
        return rest
    parts: list[bytes] = []
    position = 0
    for hole, vector in zip(recipe.holes, chunks.get([hole.chunk for hole in recipe.holes]), strict=True):
        parts += [rest[position : hole.offset], spelled.spell(vector, as_base64=hole.as_base64)]
        position = hole.offset
    return b"".join([*parts, rest[position:]])
