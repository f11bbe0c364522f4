"""Clients' connections. Each gives its requests, one at a time, to the handler that its port chooses."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from time import perf_counter

from httptools import HttpParserError

from ..model import mint_id, now
from . import faults, headers
from .messages import Header, Request, RequestReader, head
from .sides import Side, reset_on_close

_POLL_SECONDS = 0.01
LAST_WORDS_SECONDS = 2
"""Closing a socket with unread bytes resets it, and the client would lose the error that it was just sent."""


class Handler:
    """Sees to one request. This one ignores the body, which suits a request that is answered from its head."""

    busy = False
    """A stop waits for it."""

    def hear(self) -> None:
        """The request has begun, or more of it has arrived."""

    def client_lost(self) -> None:
        pass


Port = Callable[["Connection", Request], Handler]
"""Chooses a handler. That answers, now or later, and then calls the connection's `finish`."""

_IGNORING = Handler()


class Connection(Side):
    scheme = "http"

    def __init__(self, port: Port, everyone: Connections) -> None:
        super().__init__()
        self.id = mint_id(now())
        self.reader = RequestReader()
        self.handler: Handler | None = None
        self.heard_at = 0.0
        self.was_cut = False
        """It was the proxy that broke the connection, because it is stopping."""
        self._port = port
        self._everyone = everyone
        self._answered = self._advancing = False
        self._garbled: HttpParserError | None = None

    @property
    def busy(self) -> bool:
        return self.handler.busy if self.handler else self.reader.amid_head

    def stays_open(self, request: Request) -> bool:
        return request.keep_alive and not self._everyone.stopping

    def answer(self, status: int, fields: list[Header], body: bytes = b"") -> Handler:
        """Give a whole response of memtap's own."""
        request = self.reader.messages[0]
        staying = self.stays_open(request)
        own = _own_head(status, [*fields, *headers.of_connection(request, staying)], body)
        self.write(own if request.method == b"HEAD" else own + body)
        self.finish(staying)
        return _IGNORING

    def refuse(self, fault: faults.Fault) -> Handler:
        return self.answer(*fault.respond())

    def finish(self, staying: bool) -> None:
        """The response is written. Whatever is left of the request is read and dropped."""
        self.reader.messages[0].keep_alive, self._answered, self.handler = staying, True, _IGNORING
        self._advance()

    def hang_up(self) -> None:
        """Close while the client may still be sending."""
        self.handler = None
        if self.open:
            self.release()
            self.open = False
            self.transport.write_eof()
            asyncio.get_running_loop().call_later(LAST_WORDS_SECONDS, self.transport.close)

    def break_off(self, reset: bool) -> None:
        """Close amid a response. Where closing is how a body ends, only a `reset` tells the client otherwise."""
        if reset and self.open:
            reset_on_close(self.transport.get_extra_info("socket"))
        self.handler = None
        self.close()

    def _advance(self) -> None:
        """Start the next request when the one before is both answered and read to its end."""
        if self._advancing:
            return
        self._advancing = True
        requests = self.reader.messages
        while requests and self.open:
            request = requests[0]
            if self._answered:
                request.pieces.clear()
                if not request.complete:
                    break
                self._conclude(requests.popleft())
            elif self.handler or self.full:
                break
            else:
                self._start(request)
        self._advancing = False
        if self._garbled and not (requests and requests[0].complete):
            self._give_up(self._garbled)
        elif len(requests) > bool(self.handler) or self.reader.foreign:
            self.hold()  # The client is ahead of us.
        elif not requests:
            self.release()

    def _start(self, request: Request) -> None:
        self.release()
        if request.method == b"CONNECT":
            request.keep_alive = False
            self.refuse(faults.not_a_forward_proxy())
            return
        if self._garbled and not request.complete:
            self.handler = _IGNORING
            return
        if b"expect" in request.by_name and headers.expects_continue(request):
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        handler = self._port(self, request)
        if not self._answered:
            self.handler = handler
            handler.hear()

    def _conclude(self, request: Request) -> None:
        self.handler, self._answered = None, False
        if not request.keep_alive:
            self.close()
        elif request.upgrades:
            try:
                self.reader.decline_upgrade()
            except HttpParserError as error:
                self._garbled = error

    def _give_up(self, error: HttpParserError) -> None:
        if not self.open:
            return
        handler = self.handler
        status, fields, body = faults.malformed_request(error).respond()
        if handler and handler is not _IGNORING:
            handler.client_lost()  # Its response may have begun, so nothing more can be said.
        elif not self._answered:
            self.write(_own_head(status, [*fields, (b"Connection", b"close")], body) + body)
        self.hang_up()

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._everyone.open.add(self)

    def data_received(self, data: bytes) -> None:
        if self._garbled or not self.open:
            return
        self.heard_at = perf_counter()
        try:
            self.reader.feed(data)
        except HttpParserError as error:
            self._garbled = error
        if self.handler:
            self.handler.hear()
        self._advance()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._advance()

    def eof_received(self) -> None:
        """A client that only stops sending looks the same as one that has left."""
        self.open = False
        self._lose_handler()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._everyone.open.discard(self)
        self._lose_handler()

    def _lose_handler(self) -> None:
        handler, self.handler = self.handler, None
        if handler:
            handler.client_lost()


class Connections:
    """Those of every port."""

    def __init__(self) -> None:
        self.open: set[Connection] = set()
        self.stopping = False

    def factory(self, port: Port) -> Callable[[], Connection]:
        return partial(Connection, port, self)

    def busy(self) -> int:
        return sum(connection.busy for connection in self.open)

    async def drain(self) -> None:
        """Close each connection once it is idle. Returns when none is left."""
        self.stopping = True
        while self.open:
            for connection in self.open:
                if not connection.busy:
                    connection.close()
            await asyncio.sleep(_POLL_SECONDS)

    def cut(self) -> None:
        for connection in self.open:
            connection.was_cut, connection.open = True, False
            connection.transport.abort()


def _own_head(status: int, fields: list[Header], body: bytes) -> bytes:
    length = [] if status == HTTPStatus.NO_CONTENT else [(b"Content-Length", b"%d" % len(body))]
    line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode()
    return head(line, [*fields, *length])
