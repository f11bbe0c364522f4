"""The only headers that change on the way: those of one connection, memtap's own, and `Location`."""

from __future__ import annotations

from collections.abc import Container, Sequence

from .messages import Header, Message, Request, Response, head
from .routes import DEFAULT_PORTS, Route

RawHeaders = Sequence[Header]

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te upgrade".split()
)
_ANSWERED_HERE = _HOP_BY_HOP | {b"host", b"expect"}
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
"""These pass even if `Connection` names them, since a body without them would be read as the next message."""
_UPGRADE = frozenset({b"connection", b"upgrade"})
_OWN_PREFIX = b"x-memtap-"


def request_head(request: Request, route: Route, target: bytes) -> bytes:
    stopped = _ANSWERED_HERE
    if _OWN_PREFIX in b"".join(request.by_name):
        stopped |= {name for name in request.by_name if name.startswith(_OWN_PREFIX)}
    fields = [(b"Host", route.authority.encode()), *end_to_end(request, request.upgrades, stopped)]
    if route.authorization and b"authorization" not in request.by_name:
        fields.append((b"Authorization", route.authorization.encode()))
    path = route.base_path.encode() + target
    return head(b"%b %b HTTP/1.1" % (request.method, path if path[:1] in (b"/", b"*") else b"/" + path), fields)


def end_to_end(message: Message, upgrading: bool = False, stopped: frozenset[bytes] = _HOP_BY_HOP) -> list[Header]:
    fields = message.headers
    if b"connection" in message.by_name:
        connection = message.by_name[b"connection"]
        if len(fields) > len(message.by_name):  # Some header is repeated.
            connection = b",".join([value for name, value in fields if name.lower() == b"connection"])
        if (connection := connection.lower()) not in (b"keep-alive", b"close"):
            stopped |= {token.strip() for token in connection.split(b",")} - _FRAMING
    if upgrading:
        stopped -= _UPGRADE
    return fields if stopped.isdisjoint(message.by_name) else _without(fields, stopped)


def of_connection(request: Request, staying: bool) -> list[Header]:
    """What a response must say, for the client to know whether its connection stays open."""
    if not staying:
        return [(b"Connection", b"close")]
    return [] if request.is_http_1_1 else [(b"Connection", b"keep-alive")]


def unsized(fields: list[Header], response: Response, in_chunks: bool) -> list[Header]:
    """For a body whose length is not known. HTTP/1.0 has no chunks, and ends it by closing."""
    if in_chunks and response.chunked:
        return _without(fields, {b"content-length"}) if b"content-length" in response.by_name else fields
    return _without(fields, _FRAMING) + ([(b"Transfer-Encoding", b"chunked")] if in_chunks else [])


def is_unsized(response: Response) -> bool:
    return b"transfer-encoding" in response.by_name or b"content-length" not in response.by_name


def expects_continue(request: Request) -> bool:
    return request.is_http_1_1 and request.by_name.get(b"expect", b"").strip().lower() == b"100-continue"


def relocated(
    fields: list[Header], route: Route, request: Request, target: bytes, scheme: str = "http"
) -> list[Header]:
    """Latin-1 gives every byte back as it was."""
    host = request.by_name.get(b"host", b"").decode("latin-1")
    origin, prefix = f"{scheme}://{host}" if host else "", request.target.removesuffix(target).decode()
    return [
        (name, relocate(value.decode("latin-1"), route, origin, prefix).encode("latin-1"))
        if name.lower() == b"location"
        else (name, value)
        for name, value in fields
    ]


def relocate(location: str, route: Route, origin: str, prefix: str) -> str:
    """Point a redirect back at the proxy (`origin`, then `prefix`) if it stays within the route's upstream."""
    authorities = (f"//{route.authority}:{DEFAULT_PORTS[route.scheme]}", f"//{route.authority}")
    for own in (*(f"{route.scheme}:{authority}" for authority in authorities), *authorities):
        if location[: len(own)].lower() == own and (rest := _below(location[len(own) :], route.base_path)) is not None:
            return origin + prefix + rest
    if not location.startswith("/") or location.startswith("//"):
        return location
    rest = _below(location, route.base_path)
    if rest is None:
        return f"{route.scheme}://{route.authority}{location}"
    return prefix + rest if prefix or rest.startswith("/") else "/" + rest


def _below(target: str, base_path: str) -> str | None:
    rest = target[len(base_path) :]
    return rest if target.startswith(base_path) and rest[:1] in ("", "/", "?", "#") else None


def _without(fields: list[Header], names: Container[bytes]) -> list[Header]:
    return [field for field in fields if field[0].lower() not in names]
