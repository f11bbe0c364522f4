"""The address that the user named, and the only one that is ever called."""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

from msgspec.structs import replace

from ... import interceptors
from ...errors import InputError, MemtapError
from ...interceptors.call import error_message
from ...interceptors.payload import NULL, parse
from ...model import Embedding, Exchange, Kind, ModelCall, Operation
from ...store import Replies
from ...text import shorten
from ..transport import TimedOut, Transport, Trouble, parse_url
from . import embeddings
from .requests import Outgoing, Request, chat_request, embedding_call, outgoing

__all__ = ["Endpoint", "EndpointError", "Reply", "Request", "Spent", "chat_request", "embedding_call"]

KEY_VARIABLE = "MEMTAP_REPLAY_API_KEY"
TIMEOUT = 60.0
_WAITS = (1.0, 3.0)
_ABOUT_THE_REQUEST = (400, 404, 413, 422)
_QUOTED = 200

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class EndpointError(MemtapError):
    """The endpoint gave no usable reply. `status` is that of its refusal, if it refused."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_about_the_request(self) -> bool:
        """Another request may well succeed, as when this one was too long."""
        return self.status in (400, 413, 422)


@dataclass
class Spent:
    calls: int = 0
    """Those that gave a usable reply."""
    kept: int = 0
    """Replies that an earlier call had paid for. Their tokens are not counted."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Reply(NamedTuple):
    call: ModelCall
    """What the interceptors read from the new exchange."""
    kind: Kind = "generate"
    kept: bool = False

    @property
    def text(self) -> str:
        return self.call.reply.text if self.call.reply else ""

    @property
    def asks_for_a_tool(self) -> bool:
        return bool(self.call.reply and self.call.reply.tool_calls)

    @property
    def is_blank(self) -> bool:
        """It says nothing, and no token cap is the reason."""
        return not (self.text.strip() or self.asks_for_a_tool or self.call.finish_reason == "length")


class Endpoint:
    """Threads may share it. Replies that are kept under one `purpose` serve no other."""

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        replies: Replies | None = None,
        key_variable: str = KEY_VARIABLE,
        timeout: float = TIMEOUT,
        jobs: int = 1,
        purpose: str = "",
        notify: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._base = parse_url(url.strip(), "The endpoint")
        if "@" in self._base.netloc:
            raise InputError(f"The endpoint's URL must hold no user or password. Put the key in {key_variable}.")
        self._transport = Transport(self._base, key_variable, timeout, _WAITS, notify)
        self._replies, self._jobs, self._purpose = replies, jobs, purpose
        self._used: set[str] = set()
        self._lock = threading.Lock()
        self.host = self._transport.host
        self.model = model
        self.spent = Spent()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def send(self, request: Request, sample: int = 0) -> Reply:
        """`sample` tells repeats of one request apart, so that each is a call of its own."""
        [operation], _, kept = self._exchange(request, sample, 1, ModelCall)
        assert isinstance(operation.detail, ModelCall)
        return Reply(operation.detail, operation.kind, kept)

    def send_all(
        self,
        requests: Sequence[Request],
        samples: Sequence[int] | None = None,
        *,
        progress: Callable[[int], None] = lambda _: None,
    ) -> list[Reply]:
        """In order, `jobs` at a time. Equal requests with the same sample number share one call."""
        asked = list(zip(requests, samples or [0] * len(requests), strict=True))
        keys = [self._key(self._outgoing(request), sample) for request, sample in asked]
        distinct = dict(zip(keys, asked, strict=True))
        replies = dict(
            zip(distinct, self._each(lambda a: self.send(*a), list(distinct.values()), progress), strict=True)
        )
        progress(len(keys) - len(distinct))
        return [replies[key] for key in keys]

    def chat(self, messages: Sequence[Mapping[str, object]], *, sample: int = 0, **parameters: object) -> Reply:
        """An OpenAI chat call that was never recorded, to the endpoint's `model`."""
        return self.send(chat_request(messages, None, **parameters), sample)

    def embed(self, like: Exchange, texts: Sequence[str]) -> list[Sequence[float]]:
        """As that embedding call asked, with its own model. `embedding_call` stands in for a recorded one."""

        def one(batch: tuple[bytes, int]) -> list[Sequence[float]]:
            return embeddings.vectors(self._exchange(Request(like, batch[0]), 0, batch[1], Embedding)[1])

        return [
            vector for found in self._each(one, embeddings.batches(like, texts), lambda _: None) for vector in found
        ]

    def has_kept(self, request: Request, sample: int = 0) -> bool:
        """Sending it would cost nothing. This raises what `send` would about a request that may not be sent."""
        key = self._key(self._outgoing(request), sample)
        return self._replies is not None and self._replies.get(key) is not None

    @property
    def can_resume(self) -> bool:
        return self._replies is not None and bool(self._used)

    def finish(self) -> None:
        """The work is done, so its replies are kept no longer, and doing it again really calls again."""
        if self._replies is not None and self._used:
            self._replies.discard(self._used)
        self._used = set()

    def _outgoing(self, request: Request) -> Outgoing:
        return outgoing(request, self._base, self.model)

    def _key(self, sent: Outgoing, sample: int) -> str:
        return hashlib.sha256(json.dumps([self._purpose, sent.url, sample]).encode() + sent.body).hexdigest()

    def _exchange(
        self, request: Request, sample: int, count: int, detail: type[ModelCall | Embedding]
    ) -> tuple[Sequence[Operation], bytes, bool]:
        sent = self._outgoing(request) if detail is ModelCall else outgoing(request, self._base, None)
        key = self._key(sent, sample)
        kept = self._replies.get(key) if self._replies else None
        response = self._post(sent) if kept is None else kept
        # The recorded address stays, since it is what tells the interceptors the protocol.
        exchange = replace(
            request.exchange,
            request_body=sent.body,
            status=200,
            response_headers={},
            response_body=response,
            first_byte_at=None,
            outcome="complete",
            error=None,
            flaws=(),
        )
        operations = list(reading.operations) if (reading := interceptors.read(exchange)) else []
        if len(operations) != count or not all(_is_usable(operation, detail) for operation in operations):
            why = next((operation.error for operation in operations if operation.error), None)
            said = f" ({self._quoted(why)})" if why else ""
            raise EndpointError(
                f"The endpoint at {self.host} sent no usable {'reply' if detail is ModelCall else 'embeddings'}{said}. "
                f"Check that it speaks the protocol of {request.exchange.target.partition('?')[0]}."
            )
        # A blank may be a passing fault of the server's, which a second run should not inherit.
        is_blank = isinstance(call := operations[0].detail, ModelCall) and Reply(call).is_blank
        if self._replies is not None and kept is None and not is_blank:
            self._replies.put(key, response)
        self._count(key, operations[0], kept is not None)
        return operations, response, kept is not None

    def _post(self, sent: Outgoing) -> bytes:
        if self._replies is not None:
            self._replies.prepare()
        try:
            return self._transport.post(sent.url, sent.body, sent.headers, sent.key_header)
        except Trouble as trouble:
            why = error_message(parse(trouble.body) or NULL) if trouble.status in _ABOUT_THE_REQUEST else None
            said = f" ({self._quoted(why)})" if why else ""
            hint = " with a longer timeout, or fewer calls at once" if isinstance(trouble, TimedOut) else ""
            message = f"The endpoint at {self.host} {trouble.what}{said}. {trouble.remedy}{hint}."
            raise EndpointError(message, trouble.status) from None

    def _quoted(self, said: str) -> str:
        return shorten(self._transport.without_key(said), _QUOTED).rstrip(".")

    def _count(self, key: str, operation: Operation, kept: bool) -> None:
        with self._lock:
            self._used.add(key)
            self.spent.kept += kept
            self.spent.calls += not kept
            match operation.detail:
                case ModelCall() as call if not kept:
                    self.spent.prompt_tokens += call.prompt_tokens or 0
                    self.spent.completion_tokens += call.completion_tokens or 0
                case Embedding(tokens=int(tokens)) if not kept:
                    self.spent.prompt_tokens += tokens
                case _:
                    pass

    def _each(
        self, work: Callable[[_Item], _Result], items: Sequence[_Item], progress: Callable[[int], None]
    ) -> list[_Result]:
        """After a failure no call begins, and those under way end and are kept. An interrupt waits for none."""
        waiting = list(enumerate(items))[::-1]
        done: dict[int, _Result] = {}
        failures: list[Exception] = []

        def serve() -> None:
            while not failures:
                with self._lock:
                    if not waiting:
                        return
                    at, item = waiting.pop()
                try:
                    done[at] = work(item)
                    progress(1)
                except Exception as error:
                    failures.append(error)

        helpers = [threading.Thread(target=serve, daemon=True) for _ in range(min(self._jobs, len(items)) - 1)]
        try:
            for helper in helpers:
                helper.start()
            serve()
            for helper in helpers:
                helper.join()
        finally:
            with self._lock:
                waiting.clear()
        if failures:
            raise failures[0]
        return [done[at] for at in range(len(items))]


def _is_usable(operation: Operation, detail: type[ModelCall | Embedding]) -> bool:
    match operation.detail:
        case ModelCall(reply=made) | Embedding(vector=made):
            return operation.ok and made is not None and isinstance(operation.detail, detail)
        case _:
            return False
