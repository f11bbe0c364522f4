"""A client's connection over TLS. Without a certificate none of this runs."""

from __future__ import annotations

import asyncio
import ssl
from typing import cast

from . import faults
from .connections import LAST_WORDS_SECONDS, Connection, Connections, Handler, Port
from .messages import Request

_HANDSHAKE_RECORD = 0x16
_POLL_SECONDS = 0.02


class SecureConnection(Connection):
    scheme = "https"
    _goodbye = True

    def hang_up(self) -> None:
        """TLS cannot close one direction alone."""
        self._close_after(LAST_WORDS_SECONDS)
        self.handler = None

    def break_off(self, reset: bool) -> None:
        if reset and self.open:  # TLS's goodbye would pass a part off as the whole.
            self._goodbye = False
        super().break_off(reset)

    def close(self, linger: float | None = None) -> None:
        self._close_after(0)

    def _close_after(self, seconds: float) -> None:
        if self.open:
            self.release()
            self.open = False
            asyncio.get_running_loop().call_later(seconds, self._close_once_sent)

    def _close_once_sent(self) -> None:
        """Left to itself, TLS would wait for an idle client's goodbye, and would cut off a slow reader."""
        if self.wire.is_closing():
            return
        if self.transport.get_write_buffer_size() or self.wire.get_write_buffer_size():
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._close_once_sent)
            return
        if self._goodbye:
            self.transport.close()
        self.wire.close()


class Handshake(asyncio.Protocol):
    """Holds a new connection until it is secure. asyncio's own TLS server would hide the socket's transport."""

    def __init__(self, context: ssl.SSLContext, port: Port, everyone: Connections) -> None:
        self._context, self._port, self._everyone = context, port, everyone
        self._shaking: asyncio.Task[None] | None = None
        self._early = b""
        """What TLS has decrypted before the connection could take over."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._shaking:
            self._early += data
        elif data[0] != _HANDSHAKE_RECORD:
            self._hand_to(Connection(_refuse_plain_http, self._everyone), self._wire, data)
        else:
            self._wire.pause_reading()
            # In this order: the task's first step puts TLS on the wire, which then gets the bytes that were read here.
            self._shaking = asyncio.create_task(self._shake_hands())
            asyncio.get_running_loop().call_soon(self._replay, data)

    def _replay(self, data: bytes) -> None:
        tls = cast(asyncio.BufferedProtocol, self._wire.get_protocol())
        while data and not self._wire.is_closing():
            room = memoryview(tls.get_buffer(len(data)))
            size = min(len(room), len(data))
            room[:size], data = data[:size], data[size:]
            tls.buffer_updated(size)

    async def _shake_hands(self) -> None:
        try:
            secured = await asyncio.get_running_loop().start_tls(self._wire, self, self._context, server_side=True)
        except ssl.SSLError:
            faults.warn(
                "A client's TLS handshake failed. It must speak TLS 1.2 or later, trust the certificate of --tls-cert, "
                "and call memtap by a name that is in it."
            )
        except OSError:
            pass  # It left, as a probe of the port does.
        else:
            if secured and not self._wire.is_closing():
                self._hand_to(SecureConnection(self._port, self._everyone), secured, self._early)

    def _hand_to(self, connection: Connection, transport: asyncio.Transport, data: bytes) -> None:
        transport.set_protocol(connection)
        connection.connection_made(transport)
        connection.wire = self._wire
        if data:
            connection.data_received(data)


def _refuse_plain_http(client: Connection, request: Request) -> Handler:
    request.keep_alive = False
    return client.refuse(faults.tls_required())
