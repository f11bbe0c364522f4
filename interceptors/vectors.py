"""A vector's identity, the same however it was encoded.

Clients widen, reprint and re-encode an embedding on its way to the store, but its float32 bytes survive.
"""

from __future__ import annotations

import base64
import hashlib
import re
import struct
from typing import cast

from ..model import Vector
from .payload import Json

_DIGEST_BYTES = 12
_FLOAT32_BYTES = 4
STAND_IN = re.compile(r"vector:([0-9a-f]{24}):([0-9]{1,9})")
"""What is left of a vector that was not kept. Where that was a list, this is the only element of one."""


def vector(sent: Json) -> Vector | None:
    """From a list of numbers or base64 of little-endian float32. None for anything else, such as a sparse vector."""
    if left := _stand_in(sent):
        return Vector(left[1], int(left[2]))
    try:
        if isinstance(sent.raw, str):
            packed = base64.b64decode(sent.raw, validate=True)
        elif sent.is_list:
            packed = struct.pack(f"<{len(sent)}f", *cast("list[object]", sent.raw))
        else:
            return None
    except (ValueError, OverflowError, struct.error):
        return None
    return identify(packed) if packed and not len(packed) % _FLOAT32_BYTES else None


def identify(packed: bytes, key: bytes = b"") -> Vector:
    digest = hashlib.blake2b(packed, digest_size=_DIGEST_BYTES, key=key).hexdigest()
    return Vector(digest, len(packed) // _FLOAT32_BYTES)


def stand_in(vector: Vector) -> str:
    return f"vector:{vector.digest}:{vector.width}"


def is_stand_in(sent: Json) -> bool:
    return _stand_in(sent) is not None


def _stand_in(sent: Json) -> re.Match[str] | None:
    only = sent[0].raw if len(sent) == 1 else sent.raw
    return STAND_IN.fullmatch(only) if isinstance(only, str) else None
