"""What HTTPS_PROXY mode needs, settled before anything is served. Importing this does not import mitmproxy."""

from __future__ import annotations

import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import ServeError
from .admission import Fence, Passwords, is_near
from .hosts import Host, Watchlist
from .listeners import Listeners, is_on_loopback, port_of, url_of
from .onward import Onward
from .routes import REPORTS_KEY_VARIABLE, Route

if TYPE_CHECKING:
    from .authority import Authority


@dataclass(frozen=True)
class Interception:
    listener: socket.socket
    watchlist: Watchlist
    onward: Onward
    authority: Authority
    variables: dict[str, str]
    """To lay over an agent's environment."""
    passwords: Passwords | None = None
    fence: Fence | None = None


def prepare(
    listeners: Listeners,
    routes: Sequence[Route],
    hosts: Sequence[Host],
    environ: Mapping[str, str],
    password: str | None = None,
) -> Interception | None:
    """None when the mode is off."""
    if not listeners.intercept:
        return None
    if sys.version_info < (3, 12):
        raise ServeError(
            "Interception needs memtap to run on Python 3.12 or later; the agent may use any. "
            "Install memtap there, or give the clients base URLs."
        )
    from .authority import open_authority

    url = url_of(listeners.intercept)
    relays = [Host.of(url_of(listener)) for listener in listeners.relays]
    onward = Onward(environ, Host.of(url))
    fence = _fence(listeners, [*hosts, *(Host.of(route.upstream) for route in routes)], password, onward)
    authority = open_authority(environ)
    # An inherited NO_PROXY=localhost would hide a local store, so the user's list applies on the way out instead.
    direct = ",".join(f"{relay.name}:{relay.port}" for relay in relays if ":" not in relay.name)
    proxying = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": direct}
    variables = proxying | {name.lower(): value for name, value in proxying.items()}
    variables |= {"NODE_USE_ENV_PROXY": "1", **authority.variables}
    watchlist = Watchlist(routes, hosts, own=[*relays, Host.of(url)])
    return Interception(
        listeners.intercept, watchlist, onward, authority, variables, _passwords(password, environ), fence
    )


def _passwords(password: str | None, environ: Mapping[str, str]) -> Passwords | None:
    """The command of `run` is given that run's own key in place of the password."""
    return Passwords(filter(None, [password, environ.get(REPORTS_KEY_VARIABLE)])) if password else None


def _fence(listeners: Listeners, named: Sequence[Host], password: str | None, onward: Onward) -> Fence | None:
    if not listeners.intercept or is_on_loopback(listeners.intercept):
        return None
    _refuse_open_proxy(password, onward)
    return Fence(named, {port_of(listener) for listener in (*listeners.relays, listeners.intercept)})


def _refuse_open_proxy(password: str | None, onward: Onward) -> None:
    if not password:
        raise ServeError(
            "Off loopback, the intercepting port would be an open proxy. "
            "Set MEMTAP_INTERCEPT_PASSWORD or MEMTAP_INTERCEPT_PASSWORD_FILE, or do without --intercept-bind."
        )
    for proxy in onward.proxies.values():
        with suppress(OSError, UnicodeError):  # The fence has the last word on a name that is not known yet.
            if any(is_near(str(found[4][0])) for found in socket.getaddrinfo(*proxy.address)):
                raise ServeError(
                    f"Your own proxy, {proxy.upstream}, is on this machine, so other machines could reach this one's "
                    "ports through it. Unset HTTP_PROXY, HTTPS_PROXY and ALL_PROXY, or do without --intercept-bind."
                )
