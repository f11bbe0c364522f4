"""What mitmproxy's HTTP/1 lacks: interim responses, trailers, uploads of unknown length, and telling a break."""

# pyright: reportUnknownMemberType=false, reportPrivateUsage=false

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import http
from mitmproxy.connection import Connection
from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _http1
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._events import (
    ErrorCode,
    RequestEndOfMessage,
    RequestHeaders,
    RequestTrailers,
    ResponseEndOfMessage,
    ResponseProtocolError,
    ResponseTrailers,
)

from .mitm_sockets import MAX_UNSENT_BYTES, End

_INTERIM = re.compile(rb"HTTP/1\.1 1(?!01)[0-9]{2}")
_UNTIL_CLOSE = -1


@dataclass
class Interim(HttpEvent):
    """A response such as `103 Early Hints`, which the real one follows."""

    response: http.Response


class _Chunks(ChunkedReader):
    """Sets the trailers aside, as mitmproxy fails on them."""

    trailers: http.Headers | None = None

    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        if isinstance(event, h11.EndOfMessage) and event.headers:
            self.trailers = http.Headers(event.headers.raw_items())
            return h11.EndOfMessage()
        return event


class _Http1(_http1.Http1Connection, End):
    ReceiveTrailers: type[RequestTrailers | ResponseTrailers]

    def __init__(self, context: Context, conn: Connection) -> None:
        super().__init__(context, conn)
        self._trailers = b""
        self.sockets.valves[self.socket] = self._is_held

    def _is_held(self) -> bool:
        pipelined = len(self.buf) if self.state == self.wait else 0
        return pipelined > MAX_UNSENT_BYTES or self.is_ahead(self.stream_id)

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        if type(self.body_reader) is ChunkedReader:
            self.body_reader = _Chunks()
        reader = self.body_reader
        for command in super().read_body(event):
            ends = isinstance(command, ReceiveHttp) and isinstance(command.event, self.ReceiveEndOfMessage)
            if ends and isinstance(reader, _Chunks) and reader.trailers and self.stream_id:
                trailers, reader.trailers = reader.trailers, None
                yield ReceiveHttp(self.ReceiveTrailers(self.stream_id, trailers))
            yield command

    def end_body(self, chunked: bool) -> CommandGenerator[None]:
        trailers, self._trailers = self._trailers, b""
        if chunked:
            yield commands.SendData(self.conn, b"0\r\n%s\r\n" % trailers)

    def response_size(self) -> int | None:
        """None if it is chunked."""
        return http1.expected_http_body_size(self.request, self.response) if self.request and self.response else 0


class Http1Server(_http1.Http1Server, _Http1):
    ReceiveTrailers = RequestTrailers

    def send(self, event: HttpEvent) -> CommandGenerator[None]:
        if isinstance(event, Interim):
            if self.request and self.request.is_http11:
                yield commands.SendData(self.conn, http1.assemble_response_head(event.response))
        elif isinstance(event, ResponseTrailers):
            self._trailers = bytes(event.trailers)
        elif isinstance(event, ResponseEndOfMessage):
            size = self.response_size()
            yield from self.end_body(chunked=size is None)
            if size == _UNTIL_CLOSE and not self.request_done:
                yield commands.CloseConnection(self.conn)
            yield from self.mark_done(response=True)
        else:
            if isinstance(event, ResponseProtocolError) and self.response_size() == _UNTIL_CLOSE:
                self.sockets.reset_on_close(self.socket)  # An orderly close would say that the body is whole.
            yield from super().send(event)


class Http1Client(_http1.Http1Client, _Http1):
    ReceiveTrailers = ResponseTrailers

    def send(self, event: HttpEvent) -> CommandGenerator[None]:
        if isinstance(event, RequestTrailers):
            self._trailers = bytes(event.trailers)
        elif isinstance(event, RequestEndOfMessage) and self.request:
            yield from self.end_body(chunked=http1.expected_http_body_size(self.request) is None)
            yield from self.mark_done(request=True)
        else:
            yield from super().send(_framed(event) if isinstance(event, RequestHeaders) else event)

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        while isinstance(event, events.DataReceived) and self.stream_id and _INTERIM.match(bytes(self.buf)):
            if not (lines := self.buf.maybe_extract_lines()):
                return
            try:
                interim = http1.read_response_head([bytes(line) for line in lines])
            except ValueError:
                continue
            yield ReceiveHttp(Interim(self.stream_id, interim))
        yield from super().read_headers(event)

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        broken = isinstance(event, events.ConnectionClosed) and self.socket in self.sockets.reset
        # With the response done, this is the end of an upstream that answered before the upload was over.
        if (broken or self.response_done) and self.stream_id:
            yield commands.CloseConnection(self.conn)
            yield ReceiveHttp(ResponseProtocolError(self.stream_id, "closed", ErrorCode.GENERIC_SERVER_ERROR))
        else:
            yield from super().read_body(event)


def _framed(event: RequestHeaders) -> RequestHeaders:
    """HTTP/2 needs no length. Without chunks, an HTTP/1 upstream would take the body for the next request."""
    if not event.request.is_http2 or event.end_stream or "content-length" in event.request.headers:
        return event
    request = event.request.copy()
    request.headers["transfer-encoding"] = "chunked"
    return replace(event, request=request)
