"""Keeps other sites out. A page anywhere on the web can make its visitor's browser call a port on loopback.

- It can point a name of its own at 127.0.0.1 and then read the answers. So `Host` must be an address, or localhost.
  Where tokens are needed any name will do, since the browser has no session under that site's name.
- It can send a form, or embed a page or a script. So `Origin` and `Sec-Fetch-Site` must be our own, but for a link.
- It may have put markup into the recording. Templates escape that, and the policy would not let it run or load.
"""

from __future__ import annotations

import ipaddress
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+))(?::[0-9]{1,5})?")


class Guard:
    """Gives every response its headers. It is the gate that asks `refusal`, and logs it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # The browser's cache is a file, and no place for users' words.
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        await self._app(scope, receive, send_guarded)


def may_be_from_elsewhere(method: str, headers: Headers) -> bool:
    """Browsers send `Sec-Fetch-Site` only to plain loopback. At another address a GET can show only its `Referer`."""
    is_unmarked = method != "POST" and "sec-fetch-site" not in headers
    if is_unmarked and headers.get("user-agent", "").startswith("Mozilla/"):
        return not headers.get("referer", "").lower().startswith(tuple(f"{own}/" for own in _own_origins(headers)))
    return _is_from_elsewhere(headers)


def _own_origins(headers: Headers) -> tuple[str, str]:
    host = headers.get("host", "").lower()
    return f"http://{host}", f"https://{host}"


def _is_from_elsewhere(headers: Headers) -> bool:
    """Another port of this machine is another site too. A client that is no browser sends neither header."""
    own = _own_origins(headers)
    named = headers.get("origin", own[0]).lower() not in own
    return named or headers.get("sec-fetch-site", "none") not in ("none", "same-origin")


def refusal(method: str, headers: Headers, *, any_host: bool) -> str | None:
    if not (any_host or is_local_name(headers)):
        return "Without tokens, memtap's UI answers only at localhost or an IP address. Open it under one of those."
    is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    if _is_from_elsewhere(headers) and not is_link:
        return "memtap's UI does not answer requests that another site makes."
    return None


def is_local_name(headers: Headers) -> bool:
    """Nobody else can have a page under this name."""
    if not (match := _HOST.fullmatch(headers.get("host", "").lower())):
        return False
    name = match[1] or match[2]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return True
