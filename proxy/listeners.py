"""The ports. All are bound before anything else starts, so that one in use leaves nothing behind."""

from __future__ import annotations

import errno
import ipaddress
import socket
import ssl
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..errors import ServeError
from .routes import DEFAULT_PORTS, Route

BACKLOG = 4096
LOOPBACK = "127.0.0.1"
INTERCEPT_HOST = LOOPBACK
"""Whatever `--host` says: this port leads to any host, so on a network it needs a password."""

_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listeners:
    main: socket.socket
    ui: socket.socket
    roots: dict[Route, socket.socket]
    """Of the routes that have a port of their own."""
    intercept: socket.socket | None = None
    tls: ssl.SSLContext | None = None
    """For `main`, `ui` and `roots`."""
    local: socket.socket | None = None
    """As `main`, on loopback and without TLS, for the command of `run`, which knows nothing of the certificate."""

    def url(self, listener: socket.socket) -> str:
        return url_of(listener, secure=bool(self.tls) and listener not in (self.intercept, self.local))

    @property
    def relays(self) -> list[socket.socket]:
        """All but the intercepting port."""
        return [self.main, self.ui, *self.roots.values(), *filter(None, [self.local])]


@contextmanager
def listen(
    host: str,
    port: int,
    ui_port: int,
    routes: Sequence[Route],
    intercept_port: int | None = None,
    *,
    ui_host: str | None = None,
    intercept_bind: str = INTERCEPT_HOST,
    tls: ssl.SSLContext | None = None,
    with_local: bool = False,
) -> Generator[Listeners]:
    rooted = {route: route.port for route in routes if route.port is not None}
    wanted = {"--port": port, "--ui-port": ui_port}
    wanted |= {f"the @PORT of route {route.name!r}": own for route, own in rooted.items()}
    _refuse_shared_ports(wanted | {"--intercept-port": intercept_port or 0})
    with ExitStack() as stack:
        apart = {"--ui-port": (ui_host, ui_port, "--ui-port", "--ui-host")} if ui_host else {}
        places = [apart.get(setting, (host, number, setting)) for setting, number in wanted.items()]
        main, ui, *roots = [stack.enter_context(bind(*place)) for place in places]
        intercept = None
        if intercept_port is not None:
            intercept = stack.enter_context(
                bind(intercept_bind, intercept_port, "--intercept-port", "--intercept-bind")
            )
        local = stack.enter_context(bind(LOOPBACK, 0, "--port")) if with_local else None
        _refuse_loops(routes, [main, ui, *roots, *filter(None, [intercept])])
        yield Listeners(main, ui, dict(zip(rooted, roots, strict=True)), intercept, tls, local)


def port_of(listener: socket.socket) -> int:
    return listener.getsockname()[1]


def is_on_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket, *, secure: bool = False) -> str:
    """Where a client on this machine finds the listener."""
    host = _local_host(listener)
    return f"{'https' if secure else 'http'}://{f'[{host}]' if ':' in host else host}:{port_of(listener)}"


def _local_host(listener: socket.socket) -> str:
    host: str = listener.getsockname()[0]
    return _EVERY_ADDRESS.get(host, host)


def bind(host: str, port: int, setting: str, host_setting: str = "--host") -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda candidate: candidate[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        match getattr(error, "errno", None):
            case errno.EADDRINUSE:
                problem = f"Port {port} on {host} is in use. Stop what holds it, or choose another with {setting}."
            case errno.EACCES:
                problem = f"This user may not listen on port {port}. Choose one above 1023 with {setting}."
            case _:
                problem = (
                    f"Cannot listen on {host!r}. Give {host_setting} an address of this machine, such as 127.0.0.1."
                )
        raise ServeError(problem) from None


def _refuse_shared_ports(wanted: dict[str, int]) -> None:
    owners: dict[int, str] = {}
    for setting, port in wanted.items():
        if port and owners.setdefault(port, setting) != setting:
            raise ServeError(f"Port {port} is given to both {owners[port]} and {setting}. Change one of them.")


def _refuse_loops(routes: Sequence[Route], listeners: Sequence[socket.socket]) -> None:
    own = {(_local_host(listener), port_of(listener)) for listener in listeners}
    for route in routes:
        url = urlsplit(route.upstream)
        host = "127.0.0.1" if url.hostname in ("localhost", "0.0.0.0") else url.hostname
        if (host, url.port or DEFAULT_PORTS[route.scheme]) in own:
            raise ServeError(f"The route {route.name!r} points at memtap itself. Give it the backend's own URL.")
