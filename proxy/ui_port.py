"""What the relay answers on the UI port: its health and its metrics."""

from __future__ import annotations

import asyncio

from .connections import Connection, Handler
from .messages import Request
from .metrics import CONTENT_TYPE, Metrics

_ELSEWHERE = b"This is memtap's UI port. It serves /healthz and /metrics; traffic goes to --port.\n"


def answer(metrics: Metrics, client: Connection, request: Request) -> Handler:
    match request.target.partition(b"?")[0]:
        case b"/healthz":
            return client.answer(200, [(b"Content-Type", b"application/json; charset=utf-8")], b'{"status": "ok"}')
        case b"/metrics":
            return _Scrape(metrics, client, request)
        case _:
            return client.answer(404, [(b"Content-Type", b"text/plain; charset=utf-8")], _ELSEWHERE)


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
