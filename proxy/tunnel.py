"""After an upgrade, such as a WebSocket's handshake, bytes are copied both ways, unread and unrecorded."""

from __future__ import annotations

from .connections import Connection, Handler
from .sides import Side
from .upstreams import Upstream


class Tunnel(Handler):
    busy = True

    def __init__(self, client: Connection, upstream: Upstream) -> None:
        self._client = client
        self._upstream = upstream

    def start(self) -> None:
        """Either side may have spoken already."""
        self._client.handler = self._upstream.listener = self
        self._client.release()
        self.hear()
        self.hear_upstream()

    def hear(self) -> None:
        _move(self._client.reader.foreign, self._upstream)

    def hear_upstream(self) -> None:
        _move(self._upstream.reader.foreign, self._client)

    def client_lost(self) -> None:
        self._upstream.leave()

    def upstream_lost(self, cleanly: bool) -> None:
        self._client.break_off(reset=not cleanly)


def _move(data: bytearray | None, to: Side) -> None:
    if data:
        to.write(bytes(data))
        data.clear()
