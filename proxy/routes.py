"""Routes: which upstream a name stands for. A name says nothing about the protocol spoken on it."""

from __future__ import annotations

import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import quote, unquote_to_bytes, urlsplit

from ..errors import InputError

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
REPORTS_SEGMENT = ".hook"
"""Where the hook reports, on the main port. No route can have this name."""
REPORTS_KEY_VARIABLE = "MEMTAP_REPORTS_KEY"
"""How `run` gives its relay the key that a report must carry. A relay without one takes no reports."""
MAX_PORT = 65535
DEFAULT_PORTS = {"http": 80, "https": 443}

_EXAMPLE = "as in llm=https://api.openai.com or store=http://127.0.0.1:8000@9001"
_OWN_PORT = re.compile(r"(.*)@([0-9]+)")
_ADDRESS_THEN_AT = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+):[0-9]{1,5}@")
"""A mistyped `@PORT`, which a URL parser would take for a user, a password and a host."""
_MAY_CLIMB = re.compile(rb"\.\.|%2[5eE%]|%%")
"""Two dots, or an escape from which one or two decodings could make a dot."""


@dataclass(frozen=True)
class Route:
    name: str
    scheme: str
    authority: str
    """Host, and port unless it is the scheme's default."""
    base_path: str = ""
    port: int | None = None
    """A port at whose root the route is served too."""
    authorization: str | None = field(default=None, repr=False)
    """The URL's user and password as a header value, sent when the client sends none."""

    @property
    def upstream(self) -> str:
        """Holds no credentials, so it may be shown and stored."""
        return f"{self.scheme}://{self.authority}{self.base_path}"

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(self.upstream)
        return url.hostname or "", url.port or DEFAULT_PORTS[self.scheme]


DEFAULT_ROUTES = (
    Route("openai", "https", "api.openai.com"),
    Route("anthropic", "https", "api.anthropic.com"),
    Route("mem0", "https", "api.mem0.ai"),
)


def parse_route(spec: str) -> Route:
    """Read `NAME=URL[@PORT]`. An error never repeats the URL, which may hold a password."""
    name, equals, url = (part.strip() for part in spec.partition("="))
    if not equals or "://" in name:
        raise InputError(f"A route needs a name and a URL. Write NAME=URL[@PORT], {_EXAMPLE}.")
    if not NAME.fullmatch(name):
        raise InputError(f"The route name {name!r} cannot be used. Take letters, digits, '_', '.' and '-', {_EXAMPLE}.")
    try:
        return _route(name, url)
    except ValueError as problem:
        raise InputError(f"The route {name!r} cannot be used: {problem}. Write NAME=URL[@PORT], {_EXAMPLE}.") from None


def merge_routes(base: tuple[Route, ...], added: tuple[Route, ...]) -> tuple[Route, ...]:
    """`added`, then the routes of `base` whose names it does not take over."""
    named: dict[str, Route] = {}
    for route in added:
        if named.setdefault(route.name, route) != route:
            raise InputError(f"The route {route.name!r} is given twice. Give each upstream a name of its own.")
    return (*named.values(), *(route for route in base if route.name not in named))


def climbs_out(target: bytes) -> bool:
    """Whether some server would take it to lie above the path that it is appended to.

    Servers differ in what they decode and split at, so `..` counts however it is spelled, and a step down only if
    it is one to all of them.
    """
    if not _MAY_CLIMB.search(target):
        return False
    depth = 0
    for segment in target.partition(b"?")[0].split(b"/"):
        parts = re.split(rb"[/\\]", unquote_to_bytes(unquote_to_bytes(segment)))
        names = [re.split(rb"[;#?\0]", part)[0].strip() for part in parts]
        depth += -names.count(b"..") or any(name not in (b"", b".") for name in names)
        if depth < 0:
            return True
    return False


def _route(name: str, url: str) -> Route:
    own_port = None
    if match := _OWN_PORT.fullmatch(url):
        url, own_port = match[1], int(match[2])
        if own_port > MAX_PORT:
            raise ValueError(f"the port after '@' is above {MAX_PORT}")
    if url.partition("://")[0].lower() not in DEFAULT_PORTS:
        raise ValueError("its URL must start with http:// or https://")
    if re.search(r"[?#\s]", url):
        raise ValueError("its URL must hold no query, fragment or space")
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise ValueError("the host or port in its URL is not valid") from None
    if not host:
        raise ValueError("its URL has no host, or no port after '@'")
    if re.search(r"[\[\]]", host):
        raise ValueError("the host or port in its URL is not valid")
    if "@" in parts.path or _ADDRESS_THEN_AT.match(parts.netloc):
        raise ValueError("what follows '@' must be a port number (in a path, write '@' as %40)")
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, DEFAULT_PORTS[parts.scheme]):
        authority += f":{port}"
    authorization = None
    if parts.username is not None:
        pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        authorization = f"Basic {b64encode(pair).decode()}"
    base_path = quote(parts.path.rstrip("/"), safe="/%:!$&'()*+,;=")
    return Route(name, parts.scheme, authority, base_path, own_port, authorization)
