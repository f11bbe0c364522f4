"""Connections to backends, and a pool of the idle ones for each. There is no ceiling on either."""

# pyright: reportUnknownMemberType=false

from __future__ import annotations

import asyncio
import os
import select
import socket
import ssl
from contextlib import suppress
from time import perf_counter
from typing import Any, Protocol, cast

import aiohappyeyeballs
from httptools import HttpParserError

from .faults import CONNECT_TIMEOUT
from .messages import ResponseReader
from .routes import Route
from .sides import LINGER_SECONDS, Side, probe_when_silent

IDLE_UPSTREAM_SECONDS = 4
"""Below the five seconds after which uvicorn and Node close an idle connection, since nothing is ever resent."""

_ADDRESS_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 0.25
"""As RFC 8305 advises, so that a host whose IPv6 address is dead costs no more than this."""
_UNREAD_BYTES = 256 * 1024

_Addresses = list[tuple[socket.AddressFamily, socket.SocketKind, int, str, Any]]


class Listener(Protocol):
    """Whoever is using a connection."""

    def hear_upstream(self) -> None: ...
    def upstream_lost(self, cleanly: bool) -> None: ...


class Upstream(Side):
    def __init__(self) -> None:
        super().__init__()
        self.reader = ResponseReader()
        self.listener: Listener | None = None
        self.garbled = False
        self.heard_at = 0.0
        self._news = select.poll()

    def is_untouched(self) -> bool:
        """Ask the system, which may know of a close that the event loop has not come to yet."""
        return self.open and not self._news.poll(0)

    def leave(self) -> None:
        self.listener = None
        self.part()
        self.close(LINGER_SECONDS)

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._socket: socket.socket | None = transport.get_extra_info("socket")
        if self._socket:
            self._news.register(self._socket.fileno(), select.POLLIN)
        self._encrypted = transport.get_extra_info("ssl_object") is not None

    def data_received(self, data: bytes) -> None:
        if not self.listener:
            self.leave()  # Nobody asked, so the next call would get the wrong answer.
            return
        self.heard_at = perf_counter()
        try:
            self.reader.feed(data)
        except HttpParserError:
            self.garbled = True
        self.listener.hear_upstream()
        if self.garbled:
            self._lose_listener(cleanly=False)

    def eof_received(self) -> None:
        self._lose_listener(cleanly=True)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if isinstance(exc, ConnectionError):
            self._read_last_words()
        self._lose_listener(cleanly=exc is None)

    def _read_last_words(self) -> None:
        """A server that refuses an upload answers and closes. Our next write then fails, with the answer unread."""
        with suppress(OSError):
            while self._socket and self.listener and not self._encrypted:
                if not (data := os.read(self._socket.fileno(), _UNREAD_BYTES)):
                    return
                self.data_received(data)

    def _lose_listener(self, cleanly: bool) -> None:
        listener = self.listener
        self.leave()
        if listener:
            listener.upstream_lost(cleanly)


class _BelowTls(asyncio.BufferedProtocol):
    """Reads a server's last words where they are encrypted, and gives them to TLS before that hears of the reset."""

    def __init__(self, wire: asyncio.Transport) -> None:
        self._tls = tls = cast(asyncio.BufferedProtocol, wire.get_protocol())
        self._socket: socket.socket = wire.get_extra_info("socket")
        self.get_buffer, self.buffer_updated, self.eof_received = tls.get_buffer, tls.buffer_updated, tls.eof_received
        self.pause_writing, self.resume_writing = tls.pause_writing, tls.resume_writing

    def connection_lost(self, exc: Exception | None) -> None:
        if isinstance(exc, ConnectionError):
            with suppress(OSError, RuntimeError):
                while size := os.readv(self._socket.fileno(), [self._tls.get_buffer(_UNREAD_BYTES)]):
                    self._tls.buffer_updated(size)
        self._tls.connection_lost(exc)


class Pool:
    def __init__(self, route: Route, tls: ssl.SSLContext | None) -> None:
        self._host, self._port = route.address
        self._tls = tls
        self._idle: list[Upstream] = []
        """Oldest first."""
        self._sweep: asyncio.TimerHandle | None = None
        self._lookup: asyncio.Task[_Addresses] | None = None
        self._looked_up_at = 0.0

    def take(self) -> Upstream | None:
        while self._idle:
            upstream = self._idle.pop()
            if perf_counter() - upstream.heard_at < IDLE_UPSTREAM_SECONDS and upstream.is_untouched():
                return upstream
            upstream.leave()
        return None

    def give_back(self, upstream: Upstream) -> None:
        upstream.listener = None
        upstream.part()
        self._idle.append(upstream)
        if not self._sweep:
            self._close_stale()

    async def connect(self) -> Upstream:
        """Raises `OSError`, of which a timeout and a failed handshake are kinds."""
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(CONNECT_TIMEOUT):
            addresses = await asyncio.shield(self._addresses())
            connection = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
            with suppress(OSError):  # Already reset, which the first write will show.
                probe_when_silent(connection)
            if not self._tls:
                return (await loop.create_connection(Upstream, sock=connection))[1]
            wire, _ = await loop.create_connection(asyncio.Protocol, sock=connection)
            upstream = Upstream()
            secured = await loop.start_tls(wire, upstream, self._tls, server_hostname=self._host.rstrip("."))
            if secured and not wire.is_closing():
                upstream.connection_made(secured)
                upstream.wire = wire
                wire.set_protocol(_BelowTls(wire))
            return upstream

    def _addresses(self) -> asyncio.Task[_Addresses]:
        """One look-up serves a burst of calls. A failure is not remembered."""
        lookup, stale = self._lookup, perf_counter() - self._looked_up_at > _ADDRESS_SECONDS
        if not lookup or (lookup.done() and (stale or lookup.cancelled() or lookup.exception())):
            self._lookup, self._looked_up_at = asyncio.create_task(self._look_up()), perf_counter()
        assert self._lookup
        return self._lookup

    async def _look_up(self) -> _Addresses:
        return await asyncio.get_running_loop().getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)

    def _close_stale(self) -> None:
        fresh_since = perf_counter() - IDLE_UPSTREAM_SECONDS
        for upstream in self._idle:
            if upstream.heard_at < fresh_since:
                upstream.leave()
        self._idle = [upstream for upstream in self._idle if upstream.open]
        self._sweep = asyncio.get_running_loop().call_later(1, self._close_stale) if self._idle else None


def tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context
