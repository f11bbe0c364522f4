"""What mitmproxy's HTTP/1 lacks: interim responses, trailers, uploads of unknown length, and telling a break."""

# pyright: reportUnknownMemberType=false, reportPrivateUsage=false

from __future__ import annotations

from dataclasses import dataclass, replace
from http import HTTPStatus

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
    ResponseHeaders,
    ResponseProtocolError,
    ResponseTrailers,
)

from .mitm_sockets import MAX_UNSENT_BYTES, End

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
        if not (isinstance(event, events.DataReceived) and self.stream_id):
            yield from super().read_headers(event)
            return
        while not self.response and (lines := self.buf.maybe_extract_lines()) is not None:
            if lines:
                yield from self._read_head(self.stream_id, [bytes(line) for line in lines])
        if self.state == self.read_body:
            yield from self.state(event)

    def _read_head(self, stream_id: int, lines: list[bytes]) -> CommandGenerator[None]:
        try:
            self.response = response = _mended(http1.read_response_head(lines))
            size = self.response_size()
        except ValueError:
            yield from self._break_off(stream_id)
            return
        if response.status_code < HTTPStatus.OK and response.status_code != HTTPStatus.SWITCHING_PROTOCOLS:
            self.response = None
            yield ReceiveHttp(Interim(stream_id, response))
        else:
            self.body_reader, self.state = _http1.make_body_reader(size), self.read_body
            yield ReceiveHttp(ResponseHeaders(stream_id, response, end_stream=size == 0))

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        broken = isinstance(event, events.ConnectionClosed) and self.socket in self.sockets.reset
        # With the response done, this is the end of an upstream that answered before the upload was over.
        if (broken or self.response_done) and self.stream_id:
            yield from self._break_off(self.stream_id)
        else:
            yield from super().read_body(event)

    def _break_off(self, stream_id: int) -> CommandGenerator[None]:
        self.state, self.buf = self.done, ReceiveBuffer()
        yield commands.CloseConnection(self.conn)
        yield failure(stream_id)


def failure(stream_id: int) -> ReceiveHttp:
    return ReceiveHttp(ResponseProtocolError(stream_id, "The upstream broke off.", ErrorCode.GENERIC_SERVER_ERROR))


def _mended(response: http.Response) -> http.Response:
    """Forgive what clients do: a length that is repeated, or that chunks overrule, and a folded line."""
    headers = response.headers
    headers.fields = tuple((name, value.replace(b"\r\n ", b" ")) for name, value in headers.fields)
    lengths = headers.get_all("content-length")
    if lengths and "chunked" in headers.get("transfer-encoding", "").lower():
        del headers["content-length"]
    elif len(lengths) > 1 and len(set(lengths)) == 1:
        headers["content-length"] = lengths[0]
    return response


def _framed(event: RequestHeaders) -> RequestHeaders:
    """HTTP/2 needs no length. Without chunks, an HTTP/1 upstream would take the body for the next request."""
    if not event.request.is_http2 or event.end_stream or "content-length" in event.request.headers:
        return event
    request = event.request.copy()
    request.headers["transfer-encoding"] = "chunked"
    return replace(event, request=request)
