"""The load generator. It checks every response."""

from __future__ import annotations

import asyncio
import json
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import httptools
import uvloop

from .wire import PACE_HEADER, BenchError, Prepared

_PATIENCE_SECONDS = 60
_TOKEN = re.compile(rb'"content": ?"[^"]')


class Target(NamedTuple):
    port: int
    prefixed: bool = True
    """Whether a path starts with the route's name."""
    verbatim: bool = True
    """If not, only what a response says is checked, and not how it is spelled."""
    headers: str = ""
    """Lines that the proxy itself asks for."""


class Load(NamedTuple):
    connections: int
    seconds: float
    """No call starts after that. A run also ends with its episodes."""
    rate: float = math.inf
    """Calls a second over all connections. With no limit, each sends as soon as it has its answer."""
    pace: tuple[int, int] | None = None
    """See `PACE_HEADER`."""


class Done(NamedTuple):
    """Times are from `time.time`, as the journal's are."""

    number: int
    sent: float
    first_token: float
    ended: float


@dataclass
class Run:
    started: float = field(default_factory=time.time)
    ended: float = 0.0
    stop_at: float = math.inf
    """Set it to end a run early."""
    sent: int = 0
    begun: int = 0
    """Responses whose head has arrived."""
    body_bytes: int = 0
    head_bytes: int = 0
    done: list[Done] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    """Connections that were refused or cut."""
    wrong: list[str] = field(default_factory=list)
    """Responses that came whole and were not the upstream's."""

    def faultless(self) -> Run:
        if faults := self.wrong + self.broken:
            raise BenchError(f"{len(faults)} of {self.sent} calls failed. The first: {faults[0]}")
        return self


def run_load(target: Target, episodes: Iterable[list[Prepared]], load: Load) -> Run:
    return uvloop.run(drive(target, episodes, load, Run())).faultless()


async def drive(target: Target, episodes: Iterable[list[Prepared]], load: Load, run: Run) -> Run:
    """Fills `run` as it goes. A connection that breaks is not opened again."""
    shared = iter(episodes)
    async with asyncio.timeout(load.seconds + _PATIENCE_SECONDS):
        await asyncio.gather(*(_work(target, shared, load, run) for _ in range(load.connections)))
    run.ended = time.time()
    return run


async def _work(target: Target, episodes: Iterator[list[Prepared]], load: Load, run: Run) -> None:
    loop, deadline = asyncio.get_running_loop(), run.started + load.seconds
    headers = f"Host: 127.0.0.1:{target.port}\r\n{target.headers}"
    if load.pace:
        headers += f"{PACE_HEADER}: {load.pace[0]} {load.pace[1]}\r\n"
    same: Callable[[bytes, bytes], bool] = bytes.__eq__ if target.verbatim else _says_the_same
    connection = None
    try:
        for call in (call for episode in episodes for call in episode):
            due, now = run.started + run.sent / load.rate, time.time()
            if max(due, now) >= min(deadline, run.stop_at):
                return
            run.sent += 1
            if due > now:
                await asyncio.sleep(due - now)
            if not (connection and connection.reusable):
                _, connection = await loop.create_connection(lambda: _Connection(run), "127.0.0.1", target.port)
            path = f"/{call.route}{call.path}" if target.prefixed else call.path
            start = f"{call.method} {path} HTTP/1.1\r\n{headers}".encode()
            request = b"".join((start, call.request_head, call.request_body))
            sent = time.time()
            status, body, first_token, ended = await connection.ask(request, await_token=bool(load.pace))
            if status == call.status and same(body, call.response_body):
                run.done.append(Done(call.number, sent, first_token, ended))
                run.body_bytes += len(call.request_body) + len(body)
                run.head_bytes += len(start) + len(call.request_head) + call.writes[0].index(b"\r\n\r\n") + 4
            else:
                run.wrong.append(f"call {call.number} to {path} got status {status} and {body[:300]!r}")
    except OSError as error:
        run.broken.append(repr(error))
    finally:
        if connection:
            connection.transport.close()


class _Connection(asyncio.Protocol):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[tuple[int, bytes, float, float]] | None = None
        self.reusable = True

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def ask(self, request: bytes, await_token: bool) -> asyncio.Future[tuple[int, bytes, float, float]]:
        self._body: list[bytes] = []
        self._awaits_token, self._first_token = await_token, math.nan
        self._answer = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._answer

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_headers_complete(self) -> None:
        self._run.begun += 1

    def on_body(self, piece: bytes) -> None:
        self._body.append(piece)
        if self._awaits_token and _TOKEN.search(b"".join(self._body)):
            self._awaits_token, self._first_token = False, time.time()

    def on_message_complete(self) -> None:
        ended = time.time()
        if self._answer and not self._answer.done():
            self._answer.set_result((self._parser.get_status_code(), b"".join(self._body), self._first_token, ended))
        if not self._parser.should_keep_alive():
            self.reusable = False
            self.transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        if self._answer and not self._answer.done():
            self._answer.set_exception(ConnectionError(f"closed before the response ended: {error!r}"))


def _says_the_same(got: bytes, expected: bytes) -> bool:
    try:
        return _gist(got) == _gist(expected)
    except (ValueError, LookupError):
        return False


def _gist(body: bytes) -> object:
    """A model's text or vectors, or the whole of any other document."""
    if body.startswith(b"data:"):
        events = (json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {"))
        return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])
    document = json.loads(body)
    if "choices" in document:
        return document["choices"][0]["message"]["content"]
    return [row["embedding"] for row in document["data"]] if "data" in document else document
