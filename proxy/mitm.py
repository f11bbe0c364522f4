"""mitmproxy, made to serve memtap's socket and to fail as the relay does.

Every use of more than its addon interface is in this file and the `mitm_*` files beside it.
"""

# pyright: reportUnknownMemberType=false

from __future__ import annotations

import asyncio
import logging
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import cast

from mitmproxy import http
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.master import Master
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.options import Options
from mitmproxy.proxy import commands, events, layers
from mitmproxy.proxy.layer import CommandGenerator, NextLayer
from mitmproxy.proxy.layers.http import (
    DropStream,
    GetHttpConnection,
    HttpLayer,
    HTTPMode,
    HttpStream,
    SendHttp,
)
from mitmproxy.proxy.layers.http._events import (
    ErrorCode,
    RequestData,
    RequestEndOfMessage,
    RequestHeaders,
    RequestProtocolError,
    ResponseData,
    ResponseEndOfMessage,
    ResponseHeaders,
    ResponseProtocolError,
)
from mitmproxy.proxy.layers.http._hooks import HttpErrorHook, HttpRequestHook
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.proxy.server_hooks import ServerConnectionHookData
from mitmproxy.proxy.tunnel import LayerStack

from ..model import Capture
from . import faults
from .admission import FENCED_OFF, Fence, Passwords
from .interception import Interception
from .listeners import BACKLOG
from .mitm_http1 import Http1Client, Http1Server, Interim
from .mitm_http2 import Http2Client, Http2Server
from .mitm_sockets import Sockets, sockets_of
from .patching import Patcher
from .tap import Tap, passage_of

QUIET_SECONDS = 0.25
"""On a stop, a connection with no open call is closed after this much silence. Calls in a tunnel cannot be seen."""
_POLL_SECONDS = 0.01
_NEVER = 10 * 365 * 24 * 3600
_HTTP_METHOD = re.compile(rb"[A-Z]{3}")


class Interceptor:
    """The intercepting port. It stops as `Connections` does: `drain`, then `cut`."""

    def __init__(
        self, interception: Interception, hand_over: Callable[[Capture], None], patcher: Patcher | None = None
    ) -> None:
        self._listener = interception.listener
        self._passwords = interception.passwords
        self._tap = Tap(interception, hand_over, patcher)
        self._clients: set[_Client] = set()
        # The master never runs, and Proxyserver only declares options: the socket and the signals are memtap's.
        self._master = Master(Options(confdir=str(interception.authority.folder)))
        self._master.addons.add(Proxyserver(), self._tap, _Layers(), tls := TlsConfig())
        if interception.fence:
            self._master.addons.add(_Fenced(interception.fence))
        self._master.options.update(
            ssl_verify_upstream_trusted_ca=str(interception.authority.upstream_roots),
            connection_strategy="lazy",  # So that a call to a failing upstream is still seen.
            validate_inbound_headers=False,
            websocket=False,
            tcp_timeout=_NEVER,
            http2_ping_keepalive=0,  # A gRPC server hangs up on a peer that pings it every minute.
        )
        tls.running()
        for end in (Http1Client, Http1Server, Http2Client, Http2Server):
            setattr(layers.http, end.__name__, end)  # mitmproxy finds them by name, in the middle of long methods.

    async def start(self) -> asyncio.Server:
        return await asyncio.start_server(self._serve, sock=self._listener, backlog=BACKLOG)

    def busy(self) -> int:
        return sum(self._tap.open_calls(each.client) for each in self._clients)

    async def drain(self) -> None:
        while self._clients:
            for each in self._clients:
                if each.is_quiet() and not self._tap.open_calls(each.client):
                    each.hang_up()
            await asyncio.sleep(_POLL_SECONDS)

    def cut(self) -> None:
        self._tap.cut()
        for each in self._clients:
            each.hang_up()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(client := _Client(self._master, reader, writer, self._passwords))
        try:
            await client.handle_client()
            writer.close()
            with suppress(OSError):
                await writer.wait_closed()
        finally:
            self._clients.remove(client)


class _Client(Sockets):
    def __init__(
        self, master: Master, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, passwords: Passwords | None
    ) -> None:
        super().__init__(master, reader, writer)
        self.passwords = passwords
        self.layer = _Http(self.layer.context, HTTPMode.regular)
        self._socket = writer.transport

    def is_quiet(self) -> bool:
        silence = time.time() - self.timeout_watchdog.last_activity
        return silence > QUIET_SECONDS and not self._socket.get_write_buffer_size()

    def hang_up(self) -> None:
        self._socket.abort()
        if (io := self.transports.get(self.client)) and io.handler:
            io.handler.cancel()

    def log(self, message: str, level: int = logging.INFO, exc_info: object = None) -> None:
        """mitmproxy's messages can quote a request."""
        if level >= logging.ERROR:
            faults.warn("An intercepted connection failed. This is a bug in memtap; please report it.")


class _Fenced:
    """The addon that keeps every client away from this machine's own ports."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence

    async def server_connect(self, data: ServerConnectionHookData) -> None:
        name, port = data.server.address or ("", 0)
        try:
            found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            return  # Connecting fails next, and says why.
        if any(self._fence.bars(name, port, str(each[4][0])) for each in found):
            data.server.error = FENCED_OFF

    def server_connected(self, data: ServerConnectionHookData) -> None:
        """The name was looked up again to connect, and may have changed its address. Nothing has been sent yet."""
        address, peer = data.server.address, data.server.peername
        if not address or not peer or self._fence.bars(*address, peer[0]):
            sockets_of(data).abort(data.server)


class _Layers:
    """The addon that says what is spoken inside a tunnel to a watched host."""

    def next_layer(self, choice: NextLayer) -> None:
        context, opening = choice.context, choice.data_client()
        if len(opening) < len(b"GET"):
            return  # It asks again when there is more.
        if not context.client.tls and starts_like_tls_record(opening):
            choice.layer = layers.ServerTLSLayer(context)
            choice.layer.child_layer = layers.ClientTLSLayer(context)
        elif _HTTP_METHOD.match(opening) and (context.client.tls or not opening.startswith(b"PRI ")):
            choice.layer = _Http(context, HTTPMode.transparent)
        else:  # Such as gRPC without TLS, which opens with PRI.
            choice.layer = layers.TCPLayer(context, ignore=True)


class _Http(HttpLayer):
    def make_stream(self, stream_id: int) -> CommandGenerator[None]:
        self.streams[stream_id] = _Stream(self.context.fork(), stream_id)
        yield from self.event_to_child(self.streams[stream_id], events.Start())

    def get_connection(self, event: GetHttpConnection, *, reuse: bool = True) -> CommandGenerator[None]:
        """A retry gets a new attempt, where mitmproxy would repeat the last failure."""
        self._forget_closed()
        for connection in self.connections:
            if not connection.connected:
                connection.error = None
        yield from super().get_connection(event, reuse=reuse)

    def _forget_closed(self) -> None:
        """An HTTP/2 client's every call to an HTTP/1 upstream leaves a connection behind."""
        in_use = (
            *sockets_of(self.context).transports,
            *self.waiting_for_establishment,
            *(stream.context.server for stream in self.streams.values()),
        )
        # One that leads through the user's proxy has two entries, with the same layer.
        alive = {self.connections.get(connection) for connection in in_use}
        self.connections = {connection: layer for connection, layer in self.connections.items() if layer in alive}


class _Stream(HttpStream):
    _answered_early = _turned_away = False

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Interim):
            yield SendHttp(event, self.context.client)
        elif isinstance(event, RequestHeaders) and not self._is_admitted(event.request):
            yield from self._ask_for_password(event.request)
        elif not self._turned_away:
            yield from super()._handle_event(event)

    def _is_admitted(self, request: http.Request) -> bool:
        """The header goes before anything else sees the request. Calls inside a tunnel were admitted with it."""
        passwords = cast(_Client, sockets_of(self.context)).passwords
        if passwords is None or self.mode is not HTTPMode.regular:
            return True
        return passwords.admit(cast(str, request.headers.pop("proxy-authorization", "")))

    def _ask_for_password(self, request: http.Request) -> CommandGenerator[None]:
        """mitmproxy's own refusal would first hold the whole body in memory."""
        self._turned_away = True
        status, fields, body = faults.password_required().respond()
        fields += [(b"Proxy-Authenticate", b'Basic realm="memtap"'), (b"Connection", b"close")]
        client = self.context.client
        yield SendHttp(ResponseHeaders(self.stream_id, http.Response.make(status, body, fields)), client)
        if request.method != "HEAD":
            yield SendHttp(ResponseData(self.stream_id, body), client)
        yield SendHttp(ResponseEndOfMessage(self.stream_id), client)

    def handle_connect_regular(self) -> CommandGenerator[None]:
        """Whether to decrypt follows from the address alone. A tunnel is open before its client is told so."""
        passage, server = passage_of(self.flow), self.context.server
        stack = HttpUpstreamProxy.make(self.context, True) if server.via else LayerStack()
        stack /= NextLayer(self.context) if passage.watched else layers.TCPLayer(self.context, ignore=True)
        if not (passage.watched or server.via) and (error := (yield commands.OpenConnection(server))):
            self.flow.response = self._refusal(error, connected=False)
        self.child_layer = stack[0]
        yield from self.handle_connect_finish()

    def start_request_stream(self) -> CommandGenerator[None]:
        if passage_of(self.flow).held:
            self.client_state = self.state_hold_request_body
            return
        yield from super().start_request_stream()
        if passage_of(self.flow).fault:
            self.client_state = self.state_copy_request_body

    def state_hold_request_body(self, event: events.Event) -> CommandGenerator[None]:
        """Until the body is whole, is too large, or is followed by trailers. Then it streams like any other."""
        passage = passage_of(self.flow)
        if isinstance(event, RequestData) and passage.held and passage.held.add([event.data]):
            return
        pieces = passage.release(self.flow.request, whole=isinstance(event, RequestEndOfMessage))
        yield from self.start_request_stream()
        for piece in pieces:
            yield from self.client_state(RequestData(self.stream_id, piece))
        if not isinstance(event, RequestData):
            yield from self.client_state(event)

    def state_copy_request_body(self, event: events.Event) -> CommandGenerator[None]:
        """A write that failed is evidence, so its body is still wanted."""
        if isinstance(event, RequestData) and callable(self.flow.request.stream):
            self.flow.request.stream(event.data)
        elif isinstance(event, RequestEndOfMessage):
            yield HttpRequestHook(self.flow)
            yield DropStream(self.stream_id)

    def send_response(self, already_streamed: bool = False) -> CommandGenerator[None]:
        """mitmproxy holds back the end of a response until its request has ended, which may be never."""
        yield from super().send_response(already_streamed)
        switched = self.flow.response and self.flow.response.status_code == HTTPStatus.SWITCHING_PROTOCOLS
        if self.client_state not in (self.state_done, self.state_errored) and not switched:
            self._answered_early = True
            yield SendHttp(ResponseEndOfMessage(self.stream_id), self.context.client)

    def flow_done(self) -> CommandGenerator[None]:
        if self._answered_early:
            yield DropStream(self.stream_id)
        else:
            yield from super().flow_done()

    def handle_protocol_error(self, event: RequestProtocolError | ResponseProtocolError) -> CommandGenerator[None]:
        # When a client has gone, mitmproxy closes its upstreams and reports that as their failure.
        upstream_broke = isinstance(event, ResponseProtocolError) and not self.context.client.timestamp_end
        if self._answered_early or self.server_state == self.state_done:
            yield from self._end_upload(event)
        elif upstream_broke and not self.flow.response and event.code is not ErrorCode.HTTP_1_1_REQUIRED:
            yield from self._refuse(event.message, connected=event.code is not ErrorCode.CONNECT_FAILED)
        else:
            passage_of(self.flow).upstream_broke |= upstream_broke
            yield from super().handle_protocol_error(event)

    def _refuse(self, error: str, connected: bool) -> CommandGenerator[None]:
        """Answer for an upstream that did not, with memtap's error in place of a web page."""
        self.flow.response = self._refusal(error, connected)
        if self.flow.request.method == "HEAD":
            self.flow.response.raw_content = b""
        if self.client_state != self.state_done:
            self.client_state = self.state_copy_request_body
        yield from self.send_response()

    def _refusal(self, error: str, connected: bool) -> http.Response:
        if sockets_of(self.context).overdue:
            error = f"no connection within {faults.CONNECT_TIMEOUT} seconds"
        return passage_of(self.flow).refuse(error, connected)

    def _end_upload(self, event: RequestProtocolError | ResponseProtocolError) -> CommandGenerator[None]:
        """The client has its answer. If it is the upstream that left, the client may still finish sending."""
        if isinstance(event, RequestProtocolError) and self.client_state == self.state_stream_request_body:
            yield SendHttp(event, self.context.server)
        yield HttpErrorHook(self.flow)
        self.client_state = self.state_errored
        yield DropStream(self.stream_id)
