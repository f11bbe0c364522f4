"""The way to the proxy for every model call of a run, and for the calls to a named server.

A memory library may swallow an error and go on with nothing, which would later look like a forgotten fact. So its
calls pass here, where they are tried again, and where a failure is kept for `watching` to raise. The gate also adds
the endpoint's key and the user's name, so a system never holds the one and cannot leave out the other.
"""

from __future__ import annotations

import json
import re
import secrets
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode, urlsplit

import httpx

from ..attribution import transport
from ..attribution.transport import Transport, Trouble
from ..demo.loopback import Request, Response, serving
from ..demo.openai_server import error_response
from ..errors import MemtapError
from ..interceptors.call import error_message
from ..interceptors.payload import NULL, Json, parse
from ..text import shorten
from .ledger import Tokens
from .plan import Model
from .systems import Conversation
from .worker import SystemFailure

CHAT = "/chat/completions"
LISTENER = "listener"
"""The route on which each conversation is said to a script that acknowledges it, so that the recording has it."""

_WAITS = (1.0, 4.0, 15.0)
_JUNK_WAITS = (1.0,)
_ABOUT_THE_REQUEST = (400, 413, 422)
_TOO_LONG = re.compile(r"(?i)context[ _-]?(?:length|window|size)|too (?:long|large|many tokens)|maximum.{0,30}tokens")
_CHARACTERS_PER_TOKEN = 4
_WHICH_KEY = "It must use setup.llm.key, or OPENAI_API_KEY."
_OF_ONE_HOP = ("host", "connection", "content-length", "accept-encoding", "transfer-encoding")


class Outage(MemtapError):
    """A model or a server gave no usable reply. Nothing that depends on that is scored."""

    def __init__(self, message: str, status: int | None = None, *, too_long: bool = False) -> None:
        super().__init__(message)
        self.status, self.too_long = status, too_long


class Gate:
    """`models` are by their routes on the proxy at `url`."""

    def __init__(self, url: str, models: Mapping[str, Model], timeout: float, notify: Callable[[str], None]) -> None:
        self.key = secrets.token_urlsafe(18)
        self.user: str | None = None
        self._url, self._models, self._timeout = url, models, timeout
        self._transports = {
            route: Transport(urlsplit(url), model.key_variable, timeout, _WAITS, notify)
            for route, model in models.items()
        }
        for route, model in models.items():
            self._transports[route].host = model.host
        self._client = httpx.Client(trust_env=False, timeout=timeout, verify=False)
        self._lock = threading.Lock()
        self._tokens, self._failures = Tokens(), dict[str, Outage]()
        self._met_another_key = False

    def close(self) -> None:
        for each in (self._client, *self._transports.values()):
            each.close()

    @contextmanager
    def watching(self, system: str) -> Generator[None]:
        """Around one call to a system. An outage inside it, or since the last, is raised whatever the system did."""
        try:
            yield
        except MemtapError:
            self._raise_failure(system)
            raise
        self._raise_failure(system)

    def _raise_failure(self, system: str) -> None:
        if self._met_another_key:
            self._met_another_key = False
            raise SystemFailure(f"{system} called its model with a key of its own. {_WHICH_KEY}")
        with self._lock:
            outages, self._failures = list(self._failures.values()), {}
        if outages:
            raise outages[0]

    def take_tokens(self) -> Tokens:
        with self._lock:
            tokens, self._tokens = self._tokens, Tokens()
        return tokens

    def chat(self, route: str, messages: Conversation) -> str:
        body = json.dumps({"model": self._models[route].name, "messages": messages}).encode()
        content = (parse(self._post(route, CHAT, body)) or NULL)["choices"][0]["message"]["content"]
        text = content.text or "".join(part["text"].text or "" for part in content)
        return text.encode(errors="replace").decode()

    @contextmanager
    def doors(self, server: str | None) -> Generator[tuple[str, str | None]]:
        """For a system: the base URL of its models, and the address of the route `server`."""
        with ExitStack() as stack:
            models = stack.enter_context(serving(self._model_call)) + "/v1"
            yield models, server and stack.enter_context(serving(lambda request: self._server_call(server, request)))

    def _model_call(self, request: Request) -> Response:
        path = request.path.removeprefix("/v1")
        route = "embedding" if path == "/embeddings" else "memory"
        if request.method != "POST" or route not in self._models or not re.fullmatch(r"(/\w+)+", path):
            return error_response(404, f"memtap stress does not pass on {request.method} {request.path}.")
        if not secrets.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {self.key}".encode()):
            self._met_another_key = True
            return error_response(401, _WHICH_KEY)
        earlier = self._failures.get(route)
        try:
            # A client's own retries would only repeat the waits that were already sat through.
            if earlier and earlier.status not in _ABOUT_THE_REQUEST:
                raise earlier
            body = self._post(route, path, request.body)
        except MemtapError as error:
            outage = error if isinstance(error, Outage) else Outage(str(error))
            with self._lock:
                self._forgive_request(route)
                self._failures.setdefault(route, outage)
            response = error_response(outage.status or 503, str(outage))
            response.headers["x-should-retry"] = "false"
            return response
        with self._lock:
            self._forgive_request(route)
        return Response(body, content_type="application/json" if body.lstrip()[:1] == b"{" else "text/event-stream")

    def _forgive_request(self, route: str) -> None:
        """A library may put a refused request in another way, as without `response_format`. Any other outage stays."""
        if (earlier := self._failures.get(route)) and earlier.status in _ABOUT_THE_REQUEST:
            del self._failures[route]

    @property
    def _signature(self) -> dict[str, str]:
        return {"x-memtap-user": self.user} if self.user else {}

    def _post(self, route: str, path: str, body: bytes) -> bytes:
        sender, request = self._transports[route], parse(body) or NULL
        whose = f"The {route} endpoint at {sender.host}"
        for wait in (*_JUNK_WAITS, None):
            try:
                response = sender.post(f"{self._url}/{route}{path}", body, self._signature)
            except Trouble as trouble:
                raise _outage(whose, trouble, sender) from None
            if _is_usable(path, response):
                if route != LISTENER:
                    self._count(path, request, response, len(body))
                return response
            if wait is not None:
                transport.pause(wait)
        wanted = "embeddings" if path == "/embeddings" else "chat completion"
        raise Outage(f"{whose} answered, but sent no {wanted}. Check that it is OpenAI-compatible.")

    def _count(self, path: str, request: Json, body: bytes, sent: int) -> None:
        response, embeds = parse(body) or NULL, path == "/embeddings"
        usage = response["usage"]
        stated = usage["total_tokens"].integer or sum(
            usage[f"{n}_tokens"].integer or 0 for n in ("prompt", "completion")
        )
        reply = response["choices"][0]["message"]["content"].text
        count = stated or (sent + len(reply or "")) // _CHARACTERS_PER_TOKEN
        unreadable = (
            reply is not None and "json" in (request["response_format"]["type"].text or "") and "{" not in reply
        )
        with self._lock:
            self._tokens += Tokens(0, count) if embeds else Tokens(count, 0, not stated, int(unreadable))

    def _server_call(self, route: str, request: Request) -> Response:
        """Never sent twice, since it may be a write."""
        headers = {name: value for name, value in request.headers.items() if name not in _OF_ONE_HOP} | self._signature
        url = f"{self._url}/{route}{request.path}{'?' * bool(request.query)}{urlencode(request.query)}"
        try:
            response = self._client.request(request.method, url, headers=headers, content=request.body)
        except httpx.HTTPError:
            late = f"The system's server did not answer within {self._timeout:g} seconds."
            self._failures[route] = Outage(late)
            return error_response(504, late)
        if (status := response.status_code) in (401, 403, 408, 429) or status >= 500:
            what = "could not be reached" if "x-memtap-error" in response.headers else f"answered with status {status}"
            self._failures[route] = Outage(f"The system's server {what}. Check it, its address and its key.")
        return Response(response.content, status, response.headers.get("content-type", "application/json"))


def _is_usable(path: str, body: bytes) -> bool:
    if (response := parse(body)) is None:
        return b"data:" in body[:200]
    if path == "/embeddings":
        first = response["data"][0]["embedding"]
        return bool(first.text) or first[0].number is not None
    return path != CHAT or any(response["choices"][0]["message"][part].text is not None for part in ("role", "content"))


def _outage(whose: str, trouble: Trouble, sender: Transport) -> Outage:
    body = parse(trouble.body) or NULL
    if body["error"]["type"].text == "memtap_error":
        return Outage(f"{whose} could not be reached, or broke off. Check the address, and that it is running.")
    why = error_message(body) if trouble.status in (*_ABOUT_THE_REQUEST, 404) else None
    said = f" ({shorten(sender.without_key(why), 200).rstrip('.')})" if why else ""
    too_long = trouble.status == 413 or bool(why and _TOO_LONG.search(f"{why} {body['error']['code'].text}"))
    remedy = "Use fewer rows in a store (--store-size), or a smaller k" if too_long else trouble.remedy
    return Outage(f"{whose} {trouble.what}{said}. {remedy}.", trouble.status, too_long=too_long)
