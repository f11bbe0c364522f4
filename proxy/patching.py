"""A patch in flight: which requests wait for their whole body, and what becomes of them.

Invariant: a request either leaves patched and marked, or leaves as it came. Whatever fails here, it leaves.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import ClassVar

from ..model import PatchMark
from ..patches import Patch, apply, digest, may_change
from . import faults
from .call import MAX_BODY_BYTES
from .headers import RawHeaders
from .hook.patching import DONE_HEADER
from .messages import Header

MAX_HELD_BYTES = 128 * 1024 * 1024
"""Of all the requests that wait at one time."""

_PIECE_BYTES = 64
"""What it takes to keep a piece, however short."""
_DONE = DONE_HEADER.lower().encode()
_SEALS = frozenset(b"content-md5 digest content-digest repr-digest signature x-amz-content-sha256".split())
_SIGNING_SCHEME = re.compile(rb"\s*(?:\S*hmac\S*|signature|hawk)\s", re.IGNORECASE)


class Patcher:
    def __init__(self, patch: Patch, name: str) -> None:
        self._patch, self._name, self._digest = patch, name, digest(patch)

    def hold(self, method: str, path: str, headers: RawHeaders) -> Held | None:
        """None for a request that can leave at once. `path` is as the upstream gets it."""
        if method != "POST" or not may_change(self._patch, path):
            return None
        fields = {name.lower(): value.strip().lower() for name, value in headers}
        if _DONE in fields:
            return None
        if fields.get(b"content-encoding", b"") not in (b"", b"identity") or (
            fields.get(b"transfer-encoding", b"chunked") != b"chunked"
        ):
            _passed_over("its body is compressed")
        elif not _SEALS.isdisjoint(fields) or _SIGNING_SCHEME.match(fields.get(b"authorization", b"")):
            _passed_over("its body is signed or has a checksum")
        else:
            return Held(self, path)
        return None

    def patched(self, path: str, body: bytes) -> tuple[bytes, PatchMark] | None:
        try:
            patched = apply(self._patch, path, body)
        except Exception as error:
            _passed_over(f"patching it failed ({type(error).__name__}), which is a bug in memtap")
            return None
        if patched is None:
            return None
        return patched.body, PatchMark(self._name, self._digest, self._patch.verified, patched.alterations)


class Held:
    """A body that has not left yet."""

    _spare: ClassVar[int] = MAX_HELD_BYTES

    def __init__(self, patcher: Patcher, path: str) -> None:
        self._patcher, self._path = patcher, path
        self._pieces: list[bytes] = []
        self._size = 0

    def add(self, pieces: Sequence[bytes]) -> bool:
        """False once it can wait no longer. The pieces are kept either way."""
        size = sum(map(len, pieces)) + _PIECE_BYTES * len(pieces)
        self._pieces += pieces
        self._size += size
        Held._spare -= size
        if self._size > MAX_BODY_BYTES:
            _passed_over(f"its body is over {MAX_BODY_BYTES >> 20} MiB")
        elif Held._spare < 0:
            _passed_over("too many large bodies were waiting")
        else:
            return True
        return False

    def release(self, *, whole: bool = False) -> tuple[list[bytes], PatchMark | None]:
        """The pieces to send. Only a `whole` body is patched, and it then goes as one piece."""
        pieces, self._pieces = self._pieces, []
        Held._spare += self._size
        self._size = 0
        if whole and (patched := self._patcher.patched(self._path, b"".join(pieces))):
            return [patched[0]], patched[1]
        return pieces, None


def resized(headers: RawHeaders, body: bytes) -> list[Header]:
    return [(name, b"%d" % len(body) if name.lower() == b"content-length" else value) for name, value in headers]


def _passed_over(why: str) -> None:
    faults.warn(f"A request that the patch might have changed went on untouched, because {why}.")
