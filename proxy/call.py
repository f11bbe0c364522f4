"""The copy of one call that is made while it is relayed."""

from __future__ import annotations

from collections.abc import Callable
from string import punctuation
from typing import ClassVar
from urllib.parse import quote

from ..model import Capture, Flaw, Micros, Outcome, PatchMark, mint_id, now
from .headers import RawHeaders
from .routes import Route

MAX_BODY_BYTES = 16 * 1024 * 1024
"""Of each body, for the recording only. Forwarding has no limit."""
ORDINARY_BODY_BYTES = 256 * 1024
MAX_OPEN_BYTES = 128 * 1024 * 1024
"""What the open calls' bodies may hold together beyond their ordinary size, so that many uploads cannot add up."""


class BodyCopy:
    """It keeps a body's start. Once it has had to leave something out, it takes nothing more."""

    __slots__ = ("_data", "_room", "overflowed")

    _spare: ClassVar[int] = MAX_OPEN_BYTES
    """One allowance for the process, since it has one memory."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._room = ORDINARY_BODY_BYTES
        self.overflowed = False

    def add(self, chunk: bytes) -> None:
        if len(chunk) > self._room:
            if self.overflowed:
                return
            granted = min(len(chunk), self._room + BodyCopy._spare, MAX_BODY_BYTES - len(self._data))
            BodyCopy._spare -= granted - self._room
            self._room, self.overflowed, chunk = granted, granted < len(chunk), chunk[:granted]
        self._data += chunk
        self._room -= len(chunk)

    def take(self) -> bytes:
        """The copy ends here."""
        data, self._data, self._room, self.overflowed = bytes(self._data), bytearray(), 0, True
        BodyCopy._spare += max(0, len(data) - ORDINARY_BODY_BYTES)
        return data


class Call:
    """Ends once: the first `end` hands the capture over, and later ones do nothing."""

    def __init__(
        self,
        route: Route,
        method: str,
        target: str,
        headers: RawHeaders,
        connection: str,
        hand_over: Callable[[Capture], None],
    ) -> None:
        self.route = route
        self.target = target
        self.request_headers = headers
        self.request_body = BodyCopy()
        self.request_whole = False
        self.patch: PatchMark | None = None
        self.status: int | None = None
        self._method = method
        self._connection = connection
        self._hand_over = hand_over
        self._started_at = now()
        self._response_headers: RawHeaders = ()
        self._response_body = BodyCopy()
        self._first_byte_at: Micros | None = None
        self._last_byte_at: Micros | None = None
        self._ended = False

    def got_head(self, status: int, headers: RawHeaders) -> None:
        self.status, self._response_headers = status, headers
        self._last_byte_at = now()

    def got_chunk(self, chunk: bytes) -> None:
        """Call this before the client gets the chunk, so that `ended_at` precedes whatever it does next."""
        if chunk:
            self._last_byte_at = now()
            self._first_byte_at = self._first_byte_at or self._last_byte_at
            self._response_body.add(chunk)

    def end(self, outcome: Outcome = "complete", error: str | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        flaws: list[Flaw] = []
        if self.request_body.overflowed or not self.request_whole:
            flaws.append("request_cut")
        if self._response_body.overflowed:
            flaws.append("response_cut")
        self._hand_over(
            Capture(
                id=mint_id(self._started_at),
                started_at=self._started_at,
                ended_at=max(self._started_at, self._last_byte_at or now()),
                route=self.route.name,
                upstream=self.route.upstream,
                method=self._method,
                target=self.target
                if self.target.isascii()
                else quote(self.target, punctuation, errors="surrogateescape"),
                request_headers=tuple(self.request_headers),
                request_body=self.request_body.take(),
                status=self.status,
                response_headers=tuple(self._response_headers),
                response_body=self._response_body.take(),
                first_byte_at=self._first_byte_at or self._last_byte_at,
                connection=self._connection,
                outcome=outcome,
                error=error,
                flaws=tuple(flaws),
                patch=self.patch,
            )
        )
