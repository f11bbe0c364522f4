"""The server behind every contender, in a process of its own."""

from __future__ import annotations

import asyncio
import gc
import itertools
import multiprocessing
import os
import signal
import socket
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import httptools
import uvloop

from .wire import NUMBER_HEADER, PACE_HEADER, Prepared

Lookup = Callable[[int], Prepared]

_NUMBER, _PACE = NUMBER_HEADER.encode(), PACE_HEADER.encode()
_UP_TO_FIRST_TOKEN = 3
"""Writes: the head, the event that names the role, and a token."""
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
_ALTERED = b"HTTP/1.1 418 Request Body Was Altered\r\nContent-Length: 0\r\n\r\n"


@contextmanager
def running_upstream(lookup: Lookup) -> Generator[tuple[int, int]]:
    """Yields two ports. The first refuses an altered request; the second is for a proxy that rewrites JSON."""
    with socket.create_server(("127.0.0.1", 0)) as strict, socket.create_server(("127.0.0.1", 0)) as lenient:
        process = multiprocessing.get_context("fork").Process(target=_serve, args=(lookup, strict, lenient))
        process.start()
        try:
            yield strict.getsockname()[1], lenient.getsockname()[1]
        finally:
            process.kill()
            process.join()


def following(episodes: Iterator[list[Prepared]]) -> Lookup:
    """For traffic too long to hold: generates what the client generates, and forgets each call once it is asked for."""
    calls = itertools.chain.from_iterable(episodes)
    ahead: dict[int, Prepared] = {}
    newest = -1

    def lookup(number: int) -> Prepared:
        nonlocal newest
        while newest < number:
            newest += 1
            ahead[newest] = next(calls)
        return ahead.pop(number)

    return lookup


def _serve(lookup: Lookup, strict: socket.socket, lenient: socket.socket) -> None:
    async def forever() -> None:
        loop = asyncio.get_running_loop()
        await loop.create_server(lambda: _Connection(lookup, strict=True), sock=strict, backlog=1024)
        await loop.create_server(lambda: _Connection(lookup, strict=False), sock=lenient, backlog=1024)
        parent = os.getppid()
        while os.getppid() == parent:  # noqa: ASYNC110
            await asyncio.sleep(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()
    uvloop.run(forever())


class _Connection(asyncio.Protocol):
    def __init__(self, lookup: Lookup, strict: bool) -> None:
        self._lookup, self._strict = lookup, strict
        self._parser = httptools.HttpRequestParser(self)
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._socket = transport.get_extra_info("socket").fileno()

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, piece: bytes) -> None:
        self._body.append(piece)

    def on_message_complete(self) -> None:
        headers, body = self._headers, self._body
        self._headers, self._body = {}, []
        if _NUMBER not in headers:  # LiteLLM makes requests of its own when it starts.
            self._write([_NOT_FOUND])
            return
        call = self._lookup(int(headers[_NUMBER]))
        if self._strict and b"".join(body) != call.request_body:
            self._write([_ALTERED])
        elif pace := headers.get(_PACE):
            pauses, milliseconds = map(int, pace.split())
            self._write_paced(call.writes, _UP_TO_FIRST_TOKEN, pauses, milliseconds / 1000)
        else:
            self._write(call.writes)

    def _write_paced(self, writes: list[bytes], now: int, pauses: int, seconds: float) -> None:
        self._write(writes[:now] if pauses else writes)
        if pauses and writes[now:]:
            asyncio.get_running_loop().call_later(seconds, self._write_paced, writes[now:], 1, pauses - 1, seconds)

    def _write(self, writes: list[bytes]) -> None:
        """One system call each. The transport would join them, so it gets only what the socket has no room for."""
        if self._transport.is_closing():
            return
        blocked = self._transport.get_write_buffer_size() > 0
        for data in writes:
            try:
                sent = 0 if blocked else os.write(self._socket, data)
            except BlockingIOError:
                sent = 0
            except ConnectionError:
                return
            if blocked := sent < len(data):
                self._transport.write(data[sent:])
