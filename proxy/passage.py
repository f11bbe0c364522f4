"""One request up, its response down.

A capture is handed over before the relay reads anything else. So when a client makes one call
after another, the first is ahead in the journal, and ended before the second began.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

from ..model import Capture, Outcome, PatchMark
from . import faults, headers
from .call import Call
from .connections import Connection, Handler
from .messages import Request, Response, ResponseReader, chunks, head
from .routes import Route
from .tunnel import Tunnel
from .upstreams import Pool, Upstream

UNSENT_BODY_SECONDS = 2
"""How long the rest of a request is awaited, for the recording, once its upstream has failed."""

_PARTING_SECONDS = 0.25
"""A client may send a whole request and leave at once. Sent any later than this, it could double the client's retry."""
_BYTES_WHILE_CONNECTING = 256 * 1024
_BODILESS = (204, 304)
_SWITCHING = 101


@dataclass(frozen=True, slots=True)
class Lane:
    """What all calls on one route share."""

    route: Route
    pool: Pool
    hand_over: Callable[[Capture], None]
    note_delay: Callable[[float], None]
    """Told for how many seconds the relay held a call's request and the start of its response."""


class Passage(Handler):
    """The two directions run side by side, since a server may answer before it has read everything."""

    busy = True

    # Each stays as it is here until its moment comes.
    _upstream: Upstream | None = None
    _connecting: asyncio.Task[None] | None = None
    _fault: faults.Fault | None = None
    _response: Response | None = None
    _sent_all = _answered = _gone = False
    _in_chunks = _staying = False
    _delay = 0.0

    def __init__(
        self, lane: Lane, target: bytes, client: Connection, request: Request, patch: PatchMark | None = None
    ) -> None:
        self._lane, self._client, self._request, self._target = lane, client, request, target
        self._call = Call(
            lane.route,
            request.method.decode(),
            target.decode(errors="surrogateescape"),
            request.headers,
            client.id,
            lane.hand_over,
        )
        self._call.patch = patch
        self._unsent = headers.request_head(request, lane.route, target)
        if lane.route.authorization and b"authorization" not in request.by_name:
            self._call.request_headers = [*request.headers, (b"Authorization", lane.route.authorization.encode())]
        if upstream := lane.pool.take():
            self._use(upstream)
        else:
            self._connecting = asyncio.create_task(self._connect())

    # Up

    def hear(self) -> None:
        if self._sent_all:
            return
        request, client = self._request, self._client
        pieces, self._sent_all = request.take_pieces(), request.complete
        data = self._unsent + (chunks(pieces, request) if request.chunked else b"".join(pieces))
        if self._upstream and self._unsent:
            self._upstream.write(data)
            self._unsent, self._delay = b"", perf_counter() - client.heard_at
        elif self._upstream:
            self._upstream.write(data)
        elif self._connecting:
            self._unsent = data
            if len(data) > _BYTES_WHILE_CONNECTING:
                client.hold()
        for piece in pieces:
            self._call.request_body.add(piece)
        self._call.request_whole = request.complete
        if self._fault and (request.complete or self._call.request_body.overflowed):
            self._refuse()
        elif self._answered and request.complete:
            self._finish()

    async def _connect(self) -> None:
        try:
            upstream = await self._lane.pool.connect()
        except Exception as error:
            self._fail(faults.unreachable(self._lane.route, error))
            return
        finally:
            self._connecting = None
        if not upstream.open:
            self._fail(faults.unanswered(self._lane.route, garbled=False))
            return
        self._client.release()
        self._use(upstream)
        upstream.write(self._unsent)
        self._unsent = b""
        if self._gone:
            upstream.leave()

    def _use(self, upstream: Upstream) -> None:
        self._upstream, upstream.listener = upstream, self
        self._client.join(upstream)

    # Down

    def hear_upstream(self) -> None:
        upstream = self._upstream
        assert upstream
        if self._answered:
            self._finish(reusable=False)
        elif self._response:
            self._pass_body(upstream, self._response, b"")
        elif response := self._final_response(upstream):
            if response.status == _SWITCHING:
                self._switch(upstream, response)
            else:
                self._pass_body(upstream, response, self._head(upstream, response))

    def _final_response(self, upstream: Upstream) -> Response | None:
        """Interim ones, such as 103 Early Hints, are passed on the way."""
        responses = upstream.reader.messages
        while responses:
            response = responses.popleft()
            if response.status >= 200 or response.status == _SWITCHING:
                return response
            if self._request.is_http_1_1:
                self._client.write(head(_status_line(response), headers.end_to_end(response)))
        return None

    def _head(self, upstream: Upstream, response: Response) -> bytes:
        request = self._request
        self._response = response
        self._call.got_head(response.status, response.headers)
        fields = headers.end_to_end(response)
        if b"location" in response.by_name:
            fields = headers.relocated(fields, self._lane.route, request, self._target, self._client.scheme)
        self._staying = self._client.stays_open(request)
        if request.method == b"HEAD":
            # Only we know that no body follows, so this parser is of no more use.
            upstream.garbled |= bool(response.take_pieces() or upstream.reader.messages)
            upstream.reader, response.complete = ResponseReader(), True
        elif response.status not in _BODILESS and headers.is_unsized(response):
            self._in_chunks = request.is_http_1_1
            self._staying &= self._in_chunks
            fields = headers.unsized(fields, response, self._in_chunks)
        return head(_status_line(response), fields + headers.of_connection(request, self._staying))

    def _pass_body(self, upstream: Upstream, response: Response, start: bytes) -> None:
        pieces = response.take_pieces()
        body = b"".join(pieces)
        self._call.got_chunk(body)
        self._client.write(start + (chunks(pieces, response) if self._in_chunks else body))
        if start:
            self._lane.note_delay(self._delay + perf_counter() - upstream.heard_at)
        if response.complete:
            self._answered = True
            self._call.end()
            # An upstream that has answered early and stays open gets the rest of the request.
            if self._sent_all or not (response.keep_alive and self._staying):
                self._finish(reusable=self._sent_all)

    def _switch(self, upstream: Upstream, response: Response) -> None:
        if not self._request.upgrades or upstream.garbled:
            upstream.garbled = True
            return
        self._call.got_head(response.status, response.headers)
        self._client.write(head(_status_line(response), headers.end_to_end(response, upgrading=True)))
        self._call.end()
        Tunnel(self._client, upstream).start()

    # Endings

    def _finish(self, reusable: bool = True) -> None:
        if upstream := self._upstream:
            self._upstream, reader = None, upstream.reader
            said_more = upstream.garbled or reader.messages or reader.amid_head
            if reusable and self._response and self._response.keep_alive and not (said_more or upstream.full):
                self._lane.pool.give_back(upstream)
            else:
                upstream.leave()
        if not self._staying and not self._sent_all:
            self._client.hang_up()
        else:
            self._client.finish(self._staying)

    def upstream_lost(self, cleanly: bool) -> None:
        upstream, response, route = self._upstream, self._response, self._lane.route
        assert upstream
        if self._answered:
            self._finish(reusable=False)
        elif not response:
            self._upstream = None
            self._fail(faults.unanswered(route, garbled=upstream.garbled))
        elif cleanly and not response.chunked and headers.is_unsized(response):
            response.complete = True
            self._pass_body(upstream, response, b"")
        else:
            # The client's connection breaks too, so that it cannot mistake a part for the whole.
            faults.warn(cause := f"{route.upstream} (route {route.name!r}) broke off its response.")
            self._call.end("upstream_aborted", cause)
            self._client.break_off(reset=not self._request.is_http_1_1)

    def client_lost(self) -> None:
        self._gone = True
        if self._fault:
            self._end(self._fault.outcome, self._fault.cause)
        elif self._client.was_cut:
            self._end("upstream_aborted", "memtap stopped before the response ended.")
        else:
            self._end("client_left", "The client left before the response ended.")

    def _end(self, outcome: Outcome, cause: str) -> None:
        self._call.end(outcome, cause)
        if self._upstream:
            self._upstream.leave()
        elif self._connecting:
            asyncio.get_running_loop().call_later(_PARTING_SECONDS if self._sent_all else 0, self._connecting.cancel)

    def _fail(self, fault: faults.Fault) -> None:
        """Answer for an upstream that did not. A write that failed is evidence, so its body is still wanted."""
        self._fault, self._unsent = fault, b""
        if self._sent_all:
            self._refuse()
        else:
            self._client.release()
            asyncio.get_running_loop().call_later(UNSENT_BODY_SECONDS, self._refuse)

    def _refuse(self) -> None:
        fault, self._fault = self._fault, None
        if fault and not self._gone:
            self._call.end(fault.outcome, fault.cause)
            self._client.refuse(fault)


def _status_line(response: Response) -> bytes:
    return b"HTTP/1.1 %03d %b" % (response.status, response.reason)
