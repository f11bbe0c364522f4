"""What mitmproxy's HTTP/2 lacks: windows that hold a fast sender back, interim responses, and a graceful GOAWAY."""

# pyright: reportUnknownMemberType=false, reportPrivateUsage=false

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import h2.config
import h2.events
from hyperframe.frame import Frame, GoAwayFrame
from mitmproxy import http
from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _http2
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._events import RequestData, ResponseHeaders, ResponseTrailers
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection

from .mitm_http1 import Interim, failure
from .mitm_sockets import End, WakeWhen

WINDOW_BYTES = 1024 * 1024
"""How far the sender of one call may be ahead. It allows 20 MB a second over a round trip of 50 ms."""


@dataclass
class _Retiring(h2.events.Event):
    """The upstream takes no more calls on this connection, and will finish those up to `last`."""

    last: int


class _Session(BufferedH2Connection):
    def __init__(self, config: h2.config.H2Configuration) -> None:
        super().__init__(config)
        self.local_settings.initial_window_size = WINDOW_BYTES
        self.local_settings.acknowledge()  # Or h2 would announce the former value.
        self.owed = Counter[int]()
        """By stream, the bytes that have come and whose room in the window is not yet given back."""

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self.owed[stream_id] += acknowledged_size

    def repay(self, stream_id: int) -> None:
        super().acknowledge_received_data(self.owed.pop(stream_id), stream_id)

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[h2.events.Event]]:
        """h2 would refuse every later frame, and so break the calls that are open."""
        if frame.error_code or not self.config.client_side:
            return super()._receive_goaway_frame(frame)
        return [], [_Retiring(frame.last_stream_id)]


class _Http2(_http2.Http2Connection, End):
    def __init__(self, context: Context, conn: Connection) -> None:
        super().__init__(context, conn)
        self.h2_conn = self._session = _Session(self.h2_conf)
        self._wakeup_due = False

    def call_of(self, stream_id: int) -> int:
        return stream_id

    def buffered(self, stream_id: int) -> int:
        return sum(len(piece.data) for piece in self._session.stream_buffers.get(stream_id, ()))

    def open_windows(self, event: events.Event) -> CommandGenerator[None]:
        """Run after each event. A call whose other side lags gets its room back when that has caught up."""
        self._wakeup_due &= not _is_ours(event)
        if not self.conn.state & ConnectionState.CAN_WRITE:
            return
        for stream_id in self._repayable():
            self._session.repay(stream_id)
        if updates := self._session.data_to_send():
            yield commands.SendData(self.conn, updates)
        if self._session.owed and not self._wakeup_due:
            self._wakeup_due = True
            yield WakeWhen(lambda: not self._session.owed or bool(self._repayable()))

    def _repayable(self) -> list[int]:
        return [each for each in self._session.owed if not self.is_ahead(self.call_of(each))]


class Http2Server(_http2.Http2Server, _Http2):
    def unsent(self, stream_id: int) -> int:
        return super().unsent(stream_id) + self.buffered(stream_id)

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Interim):
            event = ResponseHeaders(event.stream_id, event.response)
        elif isinstance(event, ResponseTrailers):  # They may be an HTTP/1 upstream's.
            event.trailers = http.Headers((name.lower(), value) for name, value in event.trailers.fields)
        if not _is_ours(event):
            yield from super()._handle_event(event)
        yield from self.open_windows(event)


class Http2Client(_http2.Http2Client, _Http2):
    _retiring = False

    def call_of(self, stream_id: int) -> int:
        return self.their_stream_id[stream_id]

    def unsent(self, stream_id: int) -> int:
        queued = sum(len(each.data) for each in self.stream_queue.get(stream_id, ()) if isinstance(each, RequestData))
        return super().unsent(stream_id) + queued + self.buffered(self.our_stream_id.get(stream_id, 0))

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if not _is_ours(event):
            yield from super()._handle_event(event)
        yield from self.open_windows(event)
        if self._retiring and not self._session.open_outbound_streams:
            yield from self.close_connection("retired")

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if isinstance(event, h2.events.InformationalResponseReceived):
            status, headers = _http2.parse_h2_response_headers(event.headers)
            interim = http.Response(b"HTTP/2.0", status, b"", headers, None, None, 0, None)
            yield ReceiveHttp(Interim(event.stream_id, interim))
        elif isinstance(event, _Retiring):
            self._retiring = True
            self.conn.state &= ~ConnectionState.CAN_READ  # mitmproxy gives new calls only to a fully open one.
            yield from self._fail_queued()
            for stream_id in [each for each in self.streams if each > event.last and not self.is_closed(each)]:
                self._session.reset_stream(stream_id)
                del self.streams[stream_id]
                yield failure(stream_id)
        else:
            return (yield from super().handle_h2_event(event))
        return False

    def close_connection(self, msg: str) -> CommandGenerator[None]:
        yield from self._fail_queued()
        yield from super().close_connection(msg)

    def _fail_queued(self) -> CommandGenerator[None]:
        """Calls that wait for the upstream's limit on streams would wait for ever."""
        while self.stream_queue:
            call, _ = self.stream_queue.popitem()
            self.their_stream_id[-call] = call  # mitmproxy translates the id, and this call has none of ours.
            yield failure(-call)


def _is_ours(event: events.Event) -> bool:
    return isinstance(event, events.Wakeup) and isinstance(event.command, WakeWhen)
