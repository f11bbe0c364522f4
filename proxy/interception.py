"""What HTTPS_PROXY mode needs, settled before anything is served. Importing this does not import mitmproxy."""

from __future__ import annotations

import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import ServeError
from .hosts import Host, Watchlist
from .listeners import Listeners, url_of
from .onward import Onward
from .routes import Route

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


def prepare(
    listeners: Listeners, routes: Sequence[Route], hosts: Sequence[Host], environ: Mapping[str, str]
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
    authority = open_authority(environ)
    # An inherited NO_PROXY=localhost would hide a local store, so the user's list applies on the way out instead.
    direct = ",".join(f"{relay.name}:{relay.port}" for relay in relays if ":" not in relay.name)
    proxying = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": direct}
    variables = proxying | {name.lower(): value for name, value in proxying.items()}
    variables |= {"NODE_USE_ENV_PROXY": "1", **authority.variables}
    watchlist = Watchlist(routes, hosts, own=[*relays, Host.of(url)])
    return Interception(listeners.intercept, watchlist, onward, authority, variables)
