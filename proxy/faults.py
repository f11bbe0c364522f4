"""The responses that memtap makes itself. Each says that it is memtap's, what happened, and what to do.

No message quotes an exception or a request, because those can hold a key.
"""

from __future__ import annotations

import errno
import json
import logging
import os
import socket
import ssl
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from httptools import HttpParserError, HttpParserInvalidMethodError, HttpParserInvalidURLError

from ..model import Outcome
from .messages import MAX_HEAD_BYTES, Header, HeadTooLongError
from .routes import NAME, Route

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 30
"""The only time limit on a call."""
REPEAT_SECONDS = 60
"""An SDK retries, and an agent loops; the same line is logged once in this time."""
_LONGEST_NAME_SHOWN = 20
"""A longer first path segment may be a token."""


class Reply(NamedTuple):
    status: int
    headers: list[Header]
    body: bytes


@dataclass(frozen=True)
class Fault:
    status: int
    code: str
    cause: str
    fix: str

    @property
    def outcome(self) -> Outcome:
        return "unreachable" if self.code == "upstream_unreachable" else "upstream_aborted"

    def report(self) -> None:
        warn(f"{self.cause} {self.fix}")

    def respond(self) -> Reply:
        """Log the fault, and shape it as OpenAI's errors are, which most SDKs show in full."""
        self.report()
        error = {"message": f"memtap: {self.cause} {self.fix}", "type": "memtap_error", "code": self.code}
        headers = [(b"Content-Type", b"application/json; charset=utf-8"), (b"x-memtap-error", self.code.encode())]
        return Reply(self.status, [*headers, (b"Server", b"memtap")], json.dumps({"error": error}).encode())


def warn(message: str) -> None:
    _warn_once(message, time.monotonic() // REPEAT_SECONDS)


@lru_cache(maxsize=256)
def _warn_once(message: str, period: float) -> None:
    log.warning("%s", message)


def unknown_route(name: str, known: Iterable[str]) -> Fault:
    shown = NAME.fullmatch(name) and len(name) <= _LONGEST_NAME_SHOWN
    return Fault(
        404,
        "unknown_route",
        f"There is no route named {name!r}." if shown else "The request's path does not start with a route.",
        f"Start the path with one of {', '.join(f'/{route}' for route in known)}, "
        "or add a route with --route NAME=URL.",
    )


def malformed_request(error: HttpParserError) -> Fault:
    cause = "A request was not valid HTTP/1.1."
    match error:
        case HeadTooLongError():
            cause, fix = f"A request's headers are over {MAX_HEAD_BYTES >> 20} MiB.", "Send that much in the body."
        case HttpParserInvalidURLError():
            fix = "Its URL holds a character that must be percent-encoded."
        case HttpParserInvalidMethodError():
            fix = "Use a standard method, and give the client an http:// base URL for the proxy, not https://."
        case _:
            fix = "Check its headers and framing. Give the client an http:// base URL for the proxy, not gRPC."
    return Fault(400, "malformed_request", cause, fix)


def not_a_forward_proxy() -> Fault:
    cause = "A client asked for a tunnel on a port that serves base URLs."
    return Fault(400, "malformed_request", cause, "For HTTPS_PROXY, start memtap with --intercept-port and use that.")


def tls_required() -> Fault:
    cause = "A client spoke plain HTTP to a port that speaks TLS."
    return Fault(400, "tls_required", cause, "Start its base URL with https://.")


def outside_route(route: Route) -> Fault:
    cause = f"A request's target leads out of {route.upstream} (route {route.name!r}), so it was not relayed."
    return Fault(400, "outside_route", cause, "Use this address as a base URL, not as a proxy, and with no '..'.")


def internal_error(error: BaseException | None) -> Fault:
    cause = f"The relay failed on a request ({type(error).__name__})."
    return Fault(500, "internal_error", cause, "This is a bug in memtap; please report it.")


def unanswered(route: Route, garbled: bool) -> Fault:
    what = "did not answer in valid HTTP" if garbled else "closed the connection without answering"
    fix = "The request may have arrived, so it was not sent again. Check the route's URL and the upstream's log."
    return Fault(502, "upstream_aborted", f"{route.upstream} (route {route.name!r}) {what}.", fix)


def unreachable(route: Route, error: Exception) -> Fault:
    fix = "Check that it is running, and that the route's URL is right."
    match error:
        case TimeoutError():
            reason = f"no connection within {CONNECT_TIMEOUT} seconds"
        case socket.gaierror():
            reason, fix = "its host name was not found", "Check the route's URL and the network."
        case ssl.SSLCertVerificationError():
            reason = f"its certificate was refused ({error.verify_message})"
            fix = "For a private authority, start memtap with SSL_CERT_FILE naming its certificate."
        case ssl.SSLError():
            reason, fix = "the TLS handshake failed", "If it speaks plain HTTP, start the route's URL with http://."
        case OSError(errno=errno.EMFILE):
            reason, fix = "memtap has too many open files", "Each open call takes two. Raise `ulimit -Hn`."
        case OSError():
            reason = os.strerror(error.errno).lower() if error.errno else "the connection failed"
        case _:
            return internal_error(error)
    return Fault(502, "upstream_unreachable", f"Cannot reach {route.upstream} (route {route.name!r}): {reason}.", fix)
