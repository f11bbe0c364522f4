"""The sockets of one intercepted client and of its upstreams, with back-pressure in each direction by itself.

mitmproxy stops reading every socket while any one is full, so a call that sends and receives at once can lock up.
It never holds back an HTTP/2 peer, nor a client whose upstream is still being connected.
"""

# pyright: reportUnknownMemberType=false, reportPrivateUsage=false

from __future__ import annotations

import asyncio
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast
from weakref import WeakValueDictionary

from mitmproxy.connection import Connection
from mitmproxy.master import Master
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HttpLayer
from mitmproxy.proxy.layers.http._base import HttpConnection
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from .faults import CONNECT_TIMEOUT
from .sides import probe_when_silent, reset_on_close

MAX_UNSENT_BYTES = 256 * 1024
"""More than a transport's own high-water mark, so a socket that holds this much reports when it has drained."""
_MAX_QUEUED_EVENTS = 16
"""For a call that waits for its upstream's connection. Each holds at most one read of 64 KiB."""

_by_client: WeakValueDictionary[str, Sockets] = WeakValueDictionary()


class WakeWhen(commands.RequestWakeup):
    def __init__(self, ready: Callable[[], bool]) -> None:
        super().__init__(0)
        self.ready = ready


class Sockets(ProxyConnectionHandler):
    def __init__(self, master: Master, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__(master, reader, writer, master.options, ProxyMode.parse("regular"))
        # The default would queue an HTTP/2 client's sixth call to an HTTP/1 upstream.
        self.max_conns = defaultdict(lambda: asyncio.Semaphore(sys.maxsize))
        self.valves: dict[Connection, Callable[[], bool]] = {}
        """A socket is not read while its valve says so."""
        self.reset: set[Connection] = set()
        """Those that ended with an error, which mitmproxy takes for an orderly close."""
        self.overdue: set[Connection] = set()
        """Those that are just being given up, because connecting took too long."""
        self._readers: dict[asyncio.Task[None] | None, Connection] = {}
        self._draining: dict[Connection, asyncio.Task[None]] = {}
        self._waiters: dict[asyncio.Future[None], Callable[[], bool]] = {}
        _by_client[self.client.id] = self

    def unsent(self, connection: Connection) -> int:
        """A socket that is found full is watched, so that whoever waits for it is woken."""
        if not (writer := self._writer(connection)):
            return 0
        size = writer.transport.get_write_buffer_size()
        if size > MAX_UNSENT_BYTES // 2 and connection not in self._draining:
            self._draining[connection] = asyncio.create_task(self._drain(connection, writer))
        return size

    def reset_on_close(self, connection: Connection) -> None:
        if writer := self._writer(connection):
            with suppress(OSError):
                reset_on_close(writer.get_extra_info("socket"))

    def abort(self, connection: Connection) -> None:
        if writer := self._writer(connection):
            writer.transport.abort()

    async def open_connection(self, command: commands.OpenConnection) -> None:
        limit = asyncio.get_running_loop().call_later(CONNECT_TIMEOUT, self._give_up_connecting, command.connection)
        try:
            await super().open_connection(command)
        finally:
            limit.cancel()
            self.transports.pop(command.connection, None)  # mitmproxy keeps each attempt that failed.
            self.overdue.discard(command.connection)

    async def handle_connection(self, connection: Connection) -> None:
        self._readers[task := asyncio.current_task()] = connection
        reader = cast(asyncio.StreamReader, self.transports[connection].reader)
        reader.set_exception = partial(self._end_with_reset, connection, reader)
        if connection is not self.client and (writer := self._writer(connection)):
            with suppress(OSError):
                probe_when_silent(writer.get_extra_info("socket"))
        try:
            await super().handle_connection(connection)
        finally:
            del self._readers[task]
            self.valves.pop(connection, None)
            self.reset.discard(connection)
            self._wake()

    async def drain_writers(self) -> None:
        """mitmproxy awaits this after each read, in the task that reads the socket."""
        source = self._readers[asyncio.current_task()]
        await self._until(lambda: not self._is_held(source))

    async def wakeup(self, request: commands.RequestWakeup) -> None:
        if isinstance(request, WakeWhen):
            await self._until(request.ready)
        await super().wakeup(request)

    async def server_event(self, event: events.Event) -> None:
        await super().server_event(event)
        self._wake()

    def _is_held(self, source: Connection) -> bool:
        if source in self.reset:
            return False
        if source is not self.client:
            receivers = [self.client]
        elif self.client.alpn == b"h2":
            return False  # Its calls are held one by one, by their windows.
        else:
            receivers = [each for each in self.transports if each is not source]
        valve = self.valves.get(source)
        return any(self.unsent(each) > MAX_UNSENT_BYTES for each in receivers) or bool(valve and valve())

    async def _until(self, ready: Callable[[], bool]) -> None:
        if not ready():
            self._waiters[waiter := asyncio.get_running_loop().create_future()] = ready
            try:
                await waiter
            finally:
                del self._waiters[waiter]

    def _wake(self) -> None:
        for waiter, ready in self._waiters.items():
            if not waiter.done() and ready():
                waiter.set_result(None)

    async def _drain(self, connection: Connection, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            await writer.drain()
        del self._draining[connection]
        self._wake()

    def _end_with_reset(self, connection: Connection, reader: asyncio.StreamReader, exc: BaseException) -> None:
        """asyncio would discard what came before the error, such as the refusal of an upload that was still going."""
        self.reset.add(connection)
        writer = (io := self.transports.get(connection)) and io.writer
        if isinstance(writer, asyncio.StreamWriter) and (raw := writer.get_extra_info("socket")):
            with suppress(OSError):
                while rest := os.read(raw.fileno(), MAX_UNSENT_BYTES):
                    reader.feed_data(rest)
        reader.feed_eof()
        self._wake()

    def _give_up_connecting(self, connection: Connection) -> None:
        io = self.transports.get(connection)
        if io and io.handler and (not io.writer or (connection.tls and not connection.tls_established)):
            self.overdue.add(connection)
            io.handler.cancel()

    def _writer(self, connection: Connection) -> asyncio.StreamWriter | None:
        io = self.transports.get(connection)
        return io.writer if io and isinstance(io.writer, asyncio.StreamWriter) and not io.writer.is_closing() else None


def sockets_of(context: Context | ServerConnectionHookData) -> Sockets:
    return _by_client[context.client.id]


class End(HttpConnection):
    """The layer that speaks HTTP with a client or with an upstream."""

    def __init__(self, context: Context, conn: Connection) -> None:
        super().__init__(context, conn)
        self.sockets = sockets_of(context)
        onward = [each for each in context.layers if isinstance(each, HttpUpstreamProxy) and each.conn is conn]
        self.socket: Connection = onward[0].tunnel_connection if onward else conn
        self._calls = next(each for each in reversed(context.layers) if isinstance(each, HttpLayer))

    def unsent(self, stream_id: int) -> int:
        return self.sockets.unsent(self.socket)

    def is_ahead(self, stream_id: int | None) -> bool:
        """Whether this peer has sent more of a call than the other side has taken."""
        if stream_id is None or not (stream := self._calls.streams.get(stream_id)):
            return False
        if len(stream._paused_event_queue) > _MAX_QUEUED_EVENTS:
            return True
        receiver = stream.context.server if self.conn is self.context.client else self.context.client
        other = (stack := self._calls.connections.get(receiver)) and stack.context.layers[-1]
        return isinstance(other, End) and other.unsent(stream_id) > MAX_UNSENT_BYTES
