"""A recorded call as it goes to another address: its path, its headers, and the little that must not stay as it was."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from msgspec.structs import replace

from ... import interceptors
from ...errors import InputError
from ...interceptors.payload import NULL, parse
from ...model import Exchange, ModelCall, Operation, exchange_of
from ...store import Recording
from .bodies import dump, load

REDACTED = "[redacted]"
_PASSED_ON = ("accept", "anthropic-version", "anthropic-beta", "openai-beta")
_ANTHROPIC_VERSION = "2023-06-01"
_VERSION = r"/v\d+(?:(?:alpha|beta)\d*)?"
_OPENAI_CALL = "/(?:chat/completions|responses|embeddings)"
_ROUTES = {
    "azure": re.compile(rf"/deployments/(?P<model>[^/]+)(?P<call>{_OPENAI_CALL})$"),
    "ollama": re.compile(r"/api/(?:chat|generate|embed|embeddings)$"),
    "openai": re.compile(f"{_OPENAI_CALL}$"),
    "anthropic": re.compile(r"/v1/messages$"),
    "google": re.compile(
        rf"(?P<version>{_VERSION})?(?P<vertex>(?:/projects/[^/]+/locations/[^/]+)?(?:/publishers/[^/]+)?)"
        r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)(?::|%3[Aa])\w+$"
    ),
}
"""The part of a path that a client adds to its base URL."""


class Request(NamedTuple):
    """A recorded call with this body in place of its own."""

    exchange: Exchange
    body: bytes

    @classmethod
    def as_recorded(cls, exchange: Exchange) -> Request:
        return cls(exchange, exchange.request_body)

    @classmethod
    def of(cls, recording: Recording, operation: Operation) -> Request | None:
        """None if the journal no longer holds it."""
        exchange = recording.journal.get(exchange_of(operation.id))
        return exchange and cls.as_recorded(exchange)

    @property
    def is_whole(self) -> bool:
        return not {"request_cut", "request_unreadable"} & set(self.exchange.flaws)

    @property
    def is_changed(self) -> bool:
        return self.body != self.exchange.request_body

    def call(self) -> ModelCall:
        """What the interceptors read from it. The reply and the counts are still the recorded ones."""
        reading = interceptors.read(replace(self.exchange, request_body=self.body))
        for operation in reading.operations if reading else ():
            if isinstance(operation.detail, ModelCall):
                return operation.detail
        raise InputError(f"The request of {self.exchange.id} cannot be read as a model call.")


class Outgoing(NamedTuple):
    url: str
    headers: dict[str, str]
    key_header: str
    body: bytes


def chat_request(messages: Sequence[Mapping[str, object]], model: str | None = None, **parameters: object) -> Request:
    """An OpenAI chat call that was never recorded. `parameters` are the API's own, such as `temperature`."""
    named = {"model": model} if model else {}
    return Request.as_recorded(_unrecorded("/v1/chat/completions", {**named, "messages": list(messages), **parameters}))


def embedding_call(model: str | None = None, **parameters: object) -> Exchange:
    """An OpenAI embedding call that was never recorded, for `Endpoint.embed`."""
    return _unrecorded("/v1/embeddings", {**({"model": model} if model else {}), "input": [], **parameters})


def _unrecorded(target: str, request: dict[str, object]) -> Exchange:
    return Exchange("unrecorded", 0, 0, "", "http://unrecorded", "POST", target, {}, dump(request), None, {}, b"")


def caveats(request: Request) -> list[str]:
    """How what is sent differs from what the agent sent, through no wish of the user's."""
    found: list[str] = []
    if REDACTED.encode() in request.body:
        found.append(f"A secret was removed from this request when it was recorded. {REDACTED} is sent in its place.")
    if request.call().previous_id:
        found.append("The provider keeps the earlier part of this prompt. memtap cannot see, count or change it.")
    return found


def outgoing(request: Request, base: SplitResult, model: str | None) -> Outgoing:
    exchange = request.exchange
    if not request.is_whole:
        how = "was too large to record whole, and is cut" if "request_cut" in exchange.flaws else "cannot be decoded"
        raise InputError(f"The request of {exchange.id} {how}, so it cannot be sent again.")
    recorded = urlsplit(exchange.upstream + exchange.target)
    protocol, route = _route(exchange, recorded.path.rstrip("/"))
    root = base.path.rstrip("/")
    query = [pair for pair in recorded.query.split("&") if pair and REDACTED not in unquote(pair)]
    key_header, fields = "authorization", {"model": model} if model else {}
    headers = {
        name: value for name in _PASSED_ON if (value := exchange.request_headers.get(name, REDACTED)) != REDACTED
    }
    is_azure = protocol == "azure" or "api-key" in exchange.request_headers
    if is_azure and root.endswith("/v1"):
        # The address is OpenAI's, an imitator's, or that of Azure's own imitation.
        query = [pair for pair in query if not pair.startswith("api-version=")]
        if protocol == "azure":
            fields = {"model": model or unquote(route["model"])}
        path = root + (route["call"] if protocol == "azure" else route[0])
    elif is_azure and protocol in ("azure", "openai"):
        root, _, deployment = root.partition("/deployments/")
        key_header, path = "api-key", _joined(root, "/openai" + _with_model(route, model or deployment.split("/")[0]))
    elif protocol == "openai":
        root = re.sub(f"{_OPENAI_CALL}$", "", root)
        prefix = route.string[: route.start()]
        path = (root or (prefix if base.netloc == recorded.netloc or not prefix else "/v1")) + route[0]
    elif protocol == "anthropic":
        key_header, path = "x-api-key", _joined(root, route[0])
        headers.setdefault("anthropic-version", _ANTHROPIC_VERSION)
    elif protocol == "ollama":
        path = _joined(root.removesuffix("/v1"), route[0])
    else:
        tail = _with_model(route, model and model.removeprefix("models/"))
        path = _joined(root, tail.removeprefix(route["version"] or "") if re.search(_VERSION, root) else tail)
        key_header, fields = "x-goog-api-key", {}
    if "authorization" in exchange.request_headers and key_header not in exchange.request_headers:
        key_header = "authorization"
    given = [pair for pair in base.query.split("&") if pair]
    query = given + [pair for pair in query if pair.partition("=")[0] not in {g.partition("=")[0] for g in given}]
    url = base._replace(path=path, query="&".join(query), fragment="").geturl()
    return Outgoing(url, headers, key_header, _body(request, path, fields))


def _route(exchange: Exchange, path: str) -> tuple[str, re.Match[str]]:
    for protocol, pattern in _ROUTES.items():
        if exchange.method == "POST" and (found := pattern.search(path)):
            return protocol, found
    raise InputError(f"{exchange.id} is not a call to a model. Replay sends nothing else.")


def _with_model(route: re.Match[str], model: str | None) -> str:
    if not model or "model" not in route.groupdict():
        return route[0]
    before, after = route.string[route.start() : route.start("model")], route.string[route.end("model") :]
    return before + quote(unquote(model), safe="@") + after


def _joined(root: str, tail: str) -> str:
    """Without doubling what the base URL ends with and the path begins with, such as `/v1`."""
    cuts = (at for at in range(len(tail), 0, -1) if tail[at : at + 1] in ("", "/") and root.endswith(tail[:at]))
    return root + tail[next(cuts, 0) :]


def _body(request: Request, path: str, fields: Mapping[str, object]) -> bytes:
    """The very bytes, unless a field must change. Nothing may be left behind at the provider, or done through it."""
    sent, name = parse(request.body) or NULL, request.exchange.id
    if sent["mcp_servers"] or any(tool["type"].text == "mcp" for tool in sent["tools"]):
        raise InputError(f"{name} lets the provider call an MCP server, which may write to a store. It is not sent.")
    changes = dict(fields)
    dropped: tuple[str, ...] = ()
    if path.endswith("/responses"):
        if sent["conversation"]:
            raise InputError(f"{name} belongs to a conversation that the provider keeps, and a replay would add to it.")
        changes["store"], dropped = False, ("background",)
    elif sent["store"]:
        changes["store"], dropped = False, ("metadata",)
    if all(sent[field].raw == value for field, value in changes.items()) and not any(sent[each] for each in dropped):
        return request.body
    return dump({field: value for field, value in load(request.body).items() if field not in dropped} | changes)
