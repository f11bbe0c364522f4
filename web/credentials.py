"""From what a visitor shows to their token. A program shows the token, and a browser the id of a session.

A cookie goes to every port of its host, so it never holds the token. Sessions live in this process, and end with it.
"""

from __future__ import annotations

import hmac
import secrets
import time

from starlette.requests import HTTPConnection
from starlette.responses import Response

from ..store.access import Access, Token, digest_of, environment_token

SESSION_SECONDS = 12 * 3600
_SESSIONS_OF_A_TOKEN = 200
"""One more ends that token's oldest."""


def token_of(access: Access, digest: str) -> Token | None:
    """It may be revoked or expired."""
    if (given := environment_token()) and hmac.compare_digest(given[0], digest):
        return given[1]
    return access.token(digest)


class Sessions:
    def __init__(self) -> None:
        self._open: dict[str, tuple[str, float]] = {}
        """By the hash of its id: the hash of its token, and its end."""

    def shown(self, request: HTTPConnection) -> str | None:
        """The hash of the token that the request stands for. Whether that is still good is asked each time."""
        scheme, _, secret = request.headers.get("authorization", "").strip().partition(" ")
        if scheme.lower() == "bearer":
            return digest_of(secret.strip())
        digest, end = self._open.get(_session_of(request), (None, 0))
        return digest if time.time() < end else None

    def begin(self, digest: str, request: HTTPConnection, response: Response, *, secure: bool) -> None:
        self._open.pop(_session_of(request), None)
        own = [key for key, (other, _) in self._open.items() if other == digest]
        over = [key for key, (_, end) in self._open.items() if end <= time.time()]
        for key in {*own[: 1 - _SESSIONS_OF_A_TOKEN], *over}:
            del self._open[key]
        id = secrets.token_urlsafe(32)
        self._open[digest_of(id)] = digest, time.time() + SESSION_SECONDS
        # Lax, so that a link in a ticket works. It is the guard that refuses every other request from another site.
        response.set_cookie(_cookie(request), id, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")

    def end(self, request: HTTPConnection, response: Response) -> None:
        self._open.pop(_session_of(request), None)
        response.delete_cookie(_cookie(request), httponly=True, samesite="lax")


def _session_of(request: HTTPConnection) -> str:
    return digest_of(request.cookies.get(_cookie(request), ""))


def _cookie(request: HTTPConnection) -> str:
    """Two UIs on one host must not sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"memtap_session_{port}" if port.isascii() and port.isdigit() else "memtap_session"
