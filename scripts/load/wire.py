"""Calls as the bytes that go to a socket, so that sending one costs next to nothing."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

from .calls import Call, Headers

NUMBER_HEADER = "x-request-id"
"""Tells the upstream which answer to give, and finds the call in the journal."""
PACE_HEADER = "x-bench-pace"
"""`EVENTS MILLISECONDS`: after its first token, a stream pauses that long before each of that many events."""


class BenchError(Exception):
    """Something that makes a measurement worthless."""


@dataclass(frozen=True, slots=True)
class Prepared:
    number: int
    route: str
    method: str
    path: str
    request_head: bytes
    """The headers and the blank line. The request line and `Host` depend on the contender."""
    request_body: bytes
    status: int
    writes: list[bytes]
    """The response: one write, or the head and then a chunk for each event."""
    response_body: bytes


def prepared(episodes: Iterable[list[Call]]) -> Iterator[list[Prepared]]:
    """Numbers the calls from 0."""
    numbers = itertools.count()
    for episode in episodes:
        yield [_prepare(call, next(numbers)) for call in episode]


def take(episodes: Iterator[list[Prepared]], calls: float) -> list[list[Prepared]]:
    """The fewest episodes that hold that many calls."""
    taken: list[list[Prepared]] = []
    while calls > 0:
        taken.append(next(episodes))
        calls -= len(taken[-1])
    return taken


def _prepare(call: Call, number: int) -> Prepared:
    own = (NUMBER_HEADER, str(number)), ("Content-Length", str(len(call.request_body)))
    status_line = f"HTTP/1.1 {call.status} {HTTPStatus(call.status).phrase}\r\n".encode()
    body = call.response_body
    if call.streamed:
        head = status_line + _head((*call.response_headers, ("Transfer-Encoding", "chunked")))
        writes = [head, *(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*call.pieces, b""])]
    else:
        writes = [status_line + _head((*call.response_headers, ("Content-Length", str(len(body))))) + body]
    request_head = _head((*call.request_headers, *own))
    return Prepared(
        number, call.route, call.method, call.path, request_head, call.request_body, call.status, writes, body
    )


def _head(headers: Headers) -> bytes:
    return "".join([f"{name}: {value}\r\n" for name, value in headers]).encode() + b"\r\n"
