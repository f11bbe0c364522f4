"""Inside a worker: one memory system, and a loop that calls it as the parent asks.

Requests and replies have pipes of their own, so the system may print what it likes.
"""

from __future__ import annotations

import asyncio
import inspect
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO, Literal, cast

import msgspec

from ..errors import InputError, MemtapError
from ..model import Value
from .systems import Choice, Service, Setup
from .systems.registry import METHODS

_TEXT_FIELDS = ("memory", "text", "content", "page_content", "document", "data")
_LIST_FIELDS = ("results", "memories")
_LIMIT = re.compile(r"[kn]|top_?[kn]|limit|count|(?:n|num|max)_(?:results|memories|items|hits|docs)")
_CONVERSATION = re.compile(r"conv\w*|(?:\w+_)?history|messages|context")
_CHANNEL = "_memtap_hook.channel"
"""Under this name the hook's sitecustomize has loaded it."""
_GRACE_SECONDS = 3.0


class Open(Value, frozen=True, tag="open"):
    system: Choice
    user: str
    folder: str
    llm: Service
    embedder: Service
    target: str | None


class Call(Value, frozen=True, tag="call"):
    method: Literal["store", "finalize", "retrieve", "list", "close"]
    text: str = ""
    k: int = 0
    user: str | None = None


class Returned(Value, frozen=True):
    memories: tuple[str, ...] = ()
    takes_setup: bool = False
    buffers: bool = False
    """It has `finalize`, before which what it was told may be in its memory alone."""
    error: str | None = None


class _Host:
    def __init__(self) -> None:
        self._kind: type | None = None
        self._system: Any = None
        self._user: str | None = None

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """One for all calls, since an async client belongs to the loop that first used it."""
        return asyncio.new_event_loop()

    def sign_reports(self) -> None:
        """Names the user on each of the hook's reports, as the gate does on each call.

        Systems are told the same words, so a listing of nobody's would be taken to have fed the next one's prompts.
        """
        if module := sys.modules.get(_CHANNEL):
            send = module.channel.send

            def signed(report: dict[str, Any]) -> None:
                own = [("x-memtap-user", self._user)] if self._user else []
                send({**report, "request_headers": [*report.get("request_headers", ()), *own]})

            module.channel.send = signed

    def handle(self, request: Open | Call) -> Returned:
        self._user = request.user
        if isinstance(request, Open):
            return self._open(request)
        match request.method:
            case "store":
                self._call(self._system.store_conversation, [{"role": "user", "content": request.text}])
            case "retrieve":
                return Returned(texts(self._retrieve(request.text, request.k)))
            case "list":
                return Returned(texts(self._call(self._system.get_all_memories)))
            case "finalize" | "close":
                if method := getattr(self._system, request.method, None):
                    self._call(method)
        return Returned()

    def _open(self, request: Open) -> Returned:
        if request.system.adapter:
            os.chdir(request.folder)  # No .env of the user's is found there, and stray files stay there.
        elif "" not in sys.path:
            sys.path.insert(0, "")
        kind = self._kind = self._kind or request.system.load()
        parameters = inspect.signature(kind).parameters
        given = {"setup": Setup(request.user, Path(request.folder), request.llm, request.embedder, request.target)}
        needed = [
            n for n, p in parameters.items() if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        if unknown := [name for name in needed if name not in given]:
            raise InputError(
                f"Its constructor needs {', '.join(unknown)}. Name a class or function that needs nothing, or `setup`."
            )
        if request.target and "setup" not in parameters:
            raise InputError("To reach the server that was named, its constructor must take `setup`, for setup.target.")
        self._system = kind(**given) if "setup" in parameters else kind()
        if missing := [name for name in METHODS if not callable(getattr(self._system, name, None))]:
            raise InputError(f"It has no method {', '.join(missing)}.")
        return Returned(takes_setup="setup" in parameters, buffers=hasattr(self._system, "finalize"))

    def _retrieve(self, query: str, k: int) -> object:
        """MemFail's signature has the conversation between the query and k. A system may leave out either."""
        method = self._system.retrieve_memories
        rest = [p for p in list(inspect.signature(method).parameters.values())[1:] if p.kind != p.VAR_KEYWORD]
        if any(p.kind in (p.VAR_POSITIONAL, p.POSITIONAL_ONLY) for p in rest):
            return self._call(method, query, [], k)
        return self._call(method, query, **_by_name(rest, k))

    def _call(self, method: Callable[..., object], *arguments: object, **named: object) -> object:
        result = method(*arguments, **named)
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result


def _by_name(parameters: Sequence[inspect.Parameter], k: int) -> dict[str, object]:
    """A parameter of unknown name keeps its default. One with none is taken by its place: k last, as in MemFail."""
    limit = next((p.name for p in parameters if _LIMIT.fullmatch(p.name)), None)
    conversation = next((p.name for p in parameters if _CONVERSATION.fullmatch(p.name)), None)
    needed = [p.name for p in parameters if p.default is p.empty and p.name not in (limit, conversation)]
    limit = limit or (needed.pop() if needed else None)
    conversation = conversation or (needed.pop() if needed else None)
    return {name: value for name, value in ((conversation, list[object]()), (limit, k)) if name}


def texts(found: object) -> tuple[str, ...]:
    """Memories as libraries return them: one text, or texts, records or objects in a list, or that under `results`."""
    if isinstance(found, Mapping):
        record = cast("Mapping[object, object]", found)
        found = next((record[name] for name in _LIST_FIELDS if name in record), record.values())
    if found is None or isinstance(found, str):
        found = (found or "").splitlines()
    if not isinstance(found, Iterable):
        raise InputError(f"It returned {type(found).__name__}, where a list of memories or a text was wanted.")
    every = (_text(item).encode(errors="replace").decode() for item in cast("Iterable[object]", found))
    return tuple(text for text in every if text.strip())


def _text(item: object) -> str:
    if isinstance(item, str):
        return item

    def field(name: str) -> object:
        return cast("Mapping[str, object]", item).get(name) if isinstance(item, Mapping) else getattr(item, name, None)

    return next((value for value in map(field, _TEXT_FIELDS) if isinstance(value, str)), None) or str(item)


def _listen(pipe: BinaryIO, requests: SimpleQueue[bytes]) -> None:
    """However the parent ends, and whatever the system is stuck in, this process follows."""
    for line in pipe:
        requests.put(line)
    requests.put(b"")
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def main(reading: int, writing: int) -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(reading, "rb"), requests), daemon=True).start()
    host = _Host()
    host.sign_reports()
    with os.fdopen(writing, "wb") as replies:
        while line := requests.get():
            try:
                reply = host.handle(msgspec.json.decode(line, type=Open | Call))
            except Exception as error:
                traceback.print_exc()
                said = str(error) if isinstance(error, MemtapError) else f"{type(error).__name__}: {error}"
                reply = Returned(error=said.encode(errors="replace").decode())
            replies.write(msgspec.json.encode(reply) + b"\n")
            replies.flush()
