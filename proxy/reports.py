"""The relay's end of the hook's channel. Each line that arrives becomes a capture, like any relayed call."""

from __future__ import annotations

import hmac
from collections.abc import Callable

import msgspec

from ..model import HOOK_ROUTE, HOOK_UPSTREAM, Capture, Flaw, Micros, Outcome, mint_id, now
from . import faults
from .call import MAX_BODY_BYTES
from .connections import Connection, Handler
from .hook.channel import MAX_BACKLOG_BYTES
from .messages import Header, Request
from .patching import Patcher
from .routes import REPORTS_SEGMENT

_UNREADABLE = '{"reports": 1, "reason": "unreadable"}'


class _Report(msgspec.Struct):
    started_at: Micros
    ended_at: Micros
    upstream: str
    method: str
    target: str
    request: str = ""
    request_headers: tuple[tuple[str, str], ...] = ()
    status: int | None = 200
    response: str = ""
    response_headers: tuple[tuple[str, str], ...] = ()
    outcome: Outcome = "complete"
    error: str | None = None
    asked: str | None = None
    """The request before the hook patched it, if it did."""


class Reports:
    def __init__(self, key: str | None, hand_over: Callable[[Capture], None], patcher: Patcher | None = None) -> None:
        self._key = key
        self._patcher = patcher
        self._hand_over = hand_over

    def receive(self, target: bytes, client: Connection, request: Request) -> Handler:
        request.keep_alive = False
        if self._key and hmac.compare_digest(target, f"/{self._key}".encode()):
            return _Channel(client, request, self._hand_over, self._patcher)
        cause = f"A report came to /{REPORTS_SEGMENT} from a process that this memtap did not start."
        handler = client.refuse(faults.Fault(403, "foreign_report", cause, "Start that process with `memtap run`."))
        client.hang_up()
        return handler


class _Channel(Handler):
    """The request lasts as long as its process, so a stop does not wait for it."""

    def __init__(
        self, client: Connection, request: Request, hand_over: Callable[[Capture], None], patcher: Patcher | None
    ) -> None:
        self._patcher = patcher
        self._client = client
        self._request = request
        self._hand_over = hand_over
        self._pending = bytearray()

    def hear(self) -> None:
        if not self._take(b"".join(self._request.take_pieces())) or self._request.complete:
            self.client_lost()
            self._client.answer(204, [])
            self._client.hang_up()

    def client_lost(self) -> None:
        """A process that was killed, or left by `os._exit`, closes its connection with no last word."""
        self._take(b"\n")

    def _take(self, data: bytes) -> bool:
        """False at the empty line that ends the reports."""
        self._pending += data
        lines: list[bytearray] = []
        if b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
        for line in filter(None, lines):
            self._hand_over(_capture(_decode(line), self._client.id, self._patcher))
        return all(lines) and len(self._pending) <= MAX_BACKLOG_BYTES


def _decode(line: bytes | bytearray) -> _Report:
    try:
        return msgspec.json.decode(line, type=_Report)
    except ValueError:
        return _Report(now(), now(), HOOK_UPSTREAM, "POST", "/lost", _UNREADABLE)


def _capture(report: _Report, connection: str, patcher: Patcher | None) -> Capture:
    # The mark is made here, from the patch that this proxy was given, so no report can state one of its own.
    patched = patcher.patched(report.target, report.asked.encode()) if patcher and report.asked else None
    request, response = report.request.encode(), report.response.encode()
    bodies: dict[Flaw, bytes] = {"request_cut": request, "response_cut": response}
    return Capture(
        id=mint_id(report.started_at),
        started_at=report.started_at,
        ended_at=max(report.started_at, report.ended_at),
        route=HOOK_ROUTE,
        upstream=report.upstream,
        method=report.method,
        target=report.target,
        request_headers=_raw(report.request_headers),
        request_body=request[:MAX_BODY_BYTES],
        status=report.status,
        response_headers=_raw(report.response_headers),
        response_body=response[:MAX_BODY_BYTES],
        connection=connection,
        outcome=report.outcome,
        error=report.error,
        flaws=tuple(flaw for flaw, body in bodies.items() if len(body) > MAX_BODY_BYTES),
        patch=patched and patched[1],
    )


def _raw(headers: tuple[tuple[str, str], ...]) -> tuple[Header, ...]:
    return tuple((name.encode(), value.encode()) for name, value in headers)
