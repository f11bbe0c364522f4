"""What a client's connection and an upstream's have in common: a socket that can hold its peer back."""

from __future__ import annotations

import asyncio
import socket
import struct
from typing import cast

from . import faults

LINGER_SECONDS = 30
"""For a connection that we have closed to take its last bytes."""

_PROBE_SECONDS = 60
_IDLE_BEFORE_PROBING: int | None = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None)


class Side(asyncio.Protocol):
    """While two sides are joined, neither reads faster than the other writes."""

    transport: asyncio.Transport
    wire: asyncio.Transport
    """The same, or what lies below its TLS. Paused TLS would go on reading, and drop all that when its peer closes."""

    def __init__(self) -> None:
        self.open = False
        self.full = False
        self._peer: Side | None = None
        self._held = False
        self._deadline: asyncio.TimerHandle | None = None

    def join(self, peer: Side) -> None:
        self._peer, peer._peer = peer, self
        if self.full:
            peer.hold()

    def part(self) -> None:
        if peer := self._peer:
            self._peer = peer._peer = None
            self.release()
            peer.release()

    def write(self, data: bytes) -> None:
        if self.open:
            self.transport.write(data)

    def hold(self) -> None:
        if self.open and not self._held:
            self._held = True
            self.wire.pause_reading()

    def release(self) -> None:
        if self.open and self._held:
            self._held = False
            self.wire.resume_reading()

    def close(self, linger: float | None = None) -> None:
        """Once what was written has left, or after `linger` seconds."""
        if self.open:
            self.release()
            self.open = False
            self.transport.close()
            self.wire.close()  # TLS would wait for its peer's goodbye, and a server that only writes sends none.
            if linger:
                self._deadline = asyncio.get_running_loop().call_later(linger, self.wire.abort)

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = self.wire = cast(asyncio.Transport, transport)
        self.open = True

    def pause_writing(self) -> None:
        self.full = True
        if self._peer:
            self._peer.hold()

    def resume_writing(self) -> None:
        self.full = False
        if self._peer:
            self._peer.release()

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        if self._deadline:
            self._deadline.cancel()
        if exc and not isinstance(exc, OSError):
            faults.internal_error(exc).report()


def reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def probe_when_silent(connection: socket.socket) -> None:
    """TCP keep-alive: a NAT then remembers a model that thinks for minutes, and a vanished peer is noticed."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if _IDLE_BEFORE_PROBING:
        connection.setsockopt(socket.IPPROTO_TCP, _IDLE_BEFORE_PROBING, _PROBE_SECONDS)
