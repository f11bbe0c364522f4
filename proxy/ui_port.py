"""The UI port. The relay answers for its own health and metrics, and passes the rest to the UI's process.

That process decides who needs a token, so each request goes to it with the visitor's address.
"""

from __future__ import annotations

import asyncio
import json
from contextlib import closing

from . import headers
from .connections import Connection, Handler
from .messages import Request, head
from .metrics import CONTENT_TYPE, Metrics
from .ui_process import VISITOR_HEADER, UiProcess
from .ui_process import is_local as is_local

_JSON = [(b"Content-Type", b"application/json; charset=utf-8")]
_MAX_BODY_BYTES = 4 << 20
_READ_BYTES = 1 << 16
_FULL_SECONDS = 0.02
_RESTATED = (b"content-length", b"transfer-encoding", b"expect", VISITOR_HEADER.encode())

_NO_UI = "This is memtap's UI port. It serves /healthz and /metrics; traffic goes to --port."
_NOT_RUNNING = "memtap's UI did not answer; its log may say why. Traffic is relayed and recorded all the same."


def answer(metrics: Metrics, ui: UiProcess | None, client: Connection, request: Request) -> Handler:
    match request.target.partition(b"?")[0]:
        case b"/healthz":
            return client.answer(200, _JSON, b'{"status": "ok"}')
        case b"/metrics":
            return _Scrape(metrics, client, request)
        case _ if ui is None:
            return _refuse(client, 404, _NO_UI)
        case _:
            return _Visit(ui, client, request)


def _refuse(client: Connection, status: int, message: str) -> Handler:
    return client.answer(status, _JSON, json.dumps({"error": message}).encode())


class _Scrape(Handler):
    def __init__(self, metrics: Metrics, client: Connection, request: Request) -> None:
        self._request = request
        self._answering = asyncio.create_task(self._answer(metrics, client))

    async def _answer(self, metrics: Metrics, client: Connection) -> None:
        client.answer(200, [(b"Content-Type", CONTENT_TYPE)], await metrics.render())

    def hear(self) -> None:
        self._request.take_pieces()

    def client_lost(self) -> None:
        self._answering.cancel()


class _Visit(Handler):
    """One request, on a connection that then closes. So its response can be copied without being read."""

    def __init__(self, ui: UiProcess, client: Connection, request: Request) -> None:
        self._ui, self._client, self._request = ui, client, request
        self._ends = [client.transport.get_extra_info(end)[0] for end in ("peername", "sockname")]
        self._body = bytearray()
        self._passing: asyncio.Task[None] | None = None

    def hear(self) -> None:
        self._body += b"".join(self._request.take_pieces())
        if len(self._body) > _MAX_BODY_BYTES:
            _refuse(self._client, 413, "The body is too large. Send shorter texts.")
        elif self._request.complete and not self._passing:
            self._passing = asyncio.create_task(self._pass())

    async def _pass(self) -> None:
        answered = False
        try:
            reader, writer = await self._ui.connect()
            with closing(writer):
                writer.write(self._head() + self._body)
                while data := await reader.read(_READ_BYTES):
                    self._client.write(data)
                    answered = True
                    # An export must not pile up in the relay. Only a joined side is told when there is room again.
                    while self._client.full and self._client.open:  # noqa: ASYNC110
                        await asyncio.sleep(_FULL_SECONDS)
        except OSError:
            pass  # A response that began has its length or a last chunk, so the client can tell that it is cut.
        if answered:
            self._client.finish(staying=False)
        else:
            _refuse(self._client, 502, _NOT_RUNNING)

    def _head(self) -> bytes:
        """`Host` stays as it came, since the UI checks it."""
        request = self._request
        fields = [field for field in headers.end_to_end(request) if field[0].lower() not in _RESTATED]
        fields += [(b"Content-Length", b"%d" % len(self._body)), (b"Connection", b"close")]
        fields.append((VISITOR_HEADER.encode(), " ".join([self._ui.key, *self._ends]).encode()))
        return head(b"%b %b HTTP/1.1" % (request.method, request.target), fields)

    def client_lost(self) -> None:
        if self._passing:
            self._passing.cancel()
