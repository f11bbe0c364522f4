"""Wrapping a library's functions.

Invariant: a wrapped function gets the same arguments, and gives the same result or exception, whatever happens here.
The one exception is a search that a patch changes, and its report then says what was asked.
A call that cannot be reported is reported as lost, so that no verdict takes its absence for evidence.
"""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, cast

from . import patching
from .channel import channel, notice, now

_MARK = "_memtap_observed"
_current: ContextVar[Call | None] = ContextVar("memtap_call", default=None)


Alter = Callable[["Call"], "Mapping[str, object]"]


class Report(NamedTuple):
    """The request that a call amounts to, and how to tell the response from its result."""

    upstream: str
    method: str
    target: str
    request: object = None
    """A value to send as JSON, or a body as it stands."""
    respond: Callable[[Any], object] = lambda result: result
    headers: Sequence[tuple[str, str]] = ()
    unless_seen_inside: bool = False
    """Left out if a call within this one was reported, as that one says the same and more."""
    alter: Alter | None = None
    """For a search: the arguments that the patch gives other values."""


class Response(NamedTuple):
    """What `respond` gives for a call that really was HTTP."""

    status: int
    headers: Sequence[tuple[str, str]]
    body: bytes


Describe = Callable[["Call"], "Report | None"]


class Call:
    """One call of a wrapped function. `call[name]` is an argument, or None if there is none of that name."""

    def __init__(self, layer: str, describe: Describe, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.name: str = getattr(function, "__name__", "")
        self.outer = _current.get()
        self.result: Any = None
        self._layer, self._describe = layer, describe
        self._function, self.args, self.kwargs = function, args, kwargs
        self._arguments: dict[str, Any] = {}
        self._report: Report | None = None
        self._asked: object = None
        self._seen_inside = False

    def __getitem__(self, name: str) -> Any:
        self._arguments = self._arguments or self._bind()
        return self._arguments.get(name)

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: self[name] for name in names if self[name] is not None}

    def takes(self, name: str) -> bool:
        from inspect import signature

        return name in signature(self._function).parameters

    def _bind(self) -> dict[str, Any]:
        from inspect import signature

        bound = signature(self._function).bind_partial(*self.args, **self.kwargs)
        bound.apply_defaults()
        return {**self.kwargs, **bound.arguments}

    def __enter__(self) -> Call:
        self._started_at = now()
        # A batch that a store carries out through its own single calls is still one call.
        repeats = self.outer is not None and self.outer._layer == self._layer and self.outer._report is not None
        try:
            if channel.is_open and not repeats and (report := self._describe(self)):
                # Encoded now, because a store may change its arguments in place.
                self._report = report._replace(request=_body(report.request))
                if report.alter and patching.changes:
                    self._patch(self._report, report.alter)
        except Exception as error:
            self._lose(error)
        _current.set(self.outer if repeats else self)
        return self

    def _patch(self, asked: Report, alter: Alter) -> None:
        """All or nothing: if any step fails, the call and its report stay as the agent made them."""
        from inspect import signature

        with suppress(Exception):
            if arguments := alter(self):
                bound = signature(self._function).bind(*self.args, **self.kwargs)
                bound.arguments.update(arguments)
                if report := self._describe(
                    Call(self._layer, self._describe, self._function, bound.args, bound.kwargs)
                ):
                    self._report, self._asked = report._replace(request=_body(report.request)), asked.request
                    self.args, self.kwargs, self._arguments = bound.args, bound.kwargs, {}

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        _current.set(self.outer)
        report = self._report
        if self.outer and (report or self._seen_inside):
            self.outer._seen_inside = True
        try:
            if report and not (report.unless_seen_inside and self._seen_inside):
                request = {"upstream": report.upstream, "method": report.method, "target": report.target}
                request |= {"request": report.request, "request_headers": report.headers}
                request |= {"asked": self._asked} if self._asked else {}
                times = {"started_at": self._started_at, "ended_at": now()}
                channel.send({**times, **request, **(_failure(raised) if raised else _success(report, self.result))})
        except Exception as error:
            self._lose(error)

    def _lose(self, error: Exception) -> None:
        with suppress(Exception):
            cause = f"{self._layer} {self.name}: {type(error).__name__}"
            channel.send(notice("/lost", {"reports": 1, "reason": cause}, self._started_at))


def observe(owner: Any, name: str, layer: str, describe: Describe) -> None:
    """Report each call of `owner.name` for which `describe` gives a report."""
    from inspect import iscoroutinefunction

    function = getattr(owner, name)

    def observed(*args: Any, **kwargs: Any) -> Any:
        with Call(layer, describe, function, args, kwargs) as call:
            call.result = function(*call.args, **call.kwargs)
            return call.result

    async def observed_async(*args: Any, **kwargs: Any) -> Any:
        with Call(layer, describe, function, args, kwargs) as call:
            call.result = await function(*call.args, **call.kwargs)
            return call.result

    if not hasattr(function, _MARK):
        wrapper = functools.wraps(function)(observed_async if iscoroutinefunction(function) else observed)
        setattr(wrapper, _MARK, True)
        setattr(owner, name, wrapper)


def observe_all(owner: Any, layer: str, table: Mapping[str, Describe], *, optional: Sequence[str] = ()) -> None:
    """`optional` names the methods that only some versions of the library have."""
    for name, describe in table.items():
        if name not in optional or hasattr(owner, name):
            observe(owner, name, layer, describe)


def after(owner: type, name: str, action: Callable[[Call], None]) -> None:
    """Run `action` whenever a method or class method has returned."""
    member: Any = vars(owner)[name]
    function = getattr(member, "__func__", member)

    @functools.wraps(function)
    def followed(*args: Any, **kwargs: Any) -> Any:
        call = Call("", lambda call: None, function, args, kwargs)
        call.result = function(*args, **kwargs)
        try:
            action(call)
        except Exception as error:
            with suppress(Exception):
                channel.send(notice("/lost", {"reports": 0, "reason": f"{name}: {type(error).__name__}"}))
        return call.result

    setattr(owner, name, followed if function is member else classmethod(followed))


def tell(report: Report) -> None:
    """Report something that no call stands for."""
    with Call("", lambda call: report, tell, (), {}):
        pass


def segment(name: object) -> str:
    from urllib.parse import quote

    return quote(str(name), safe="", errors="replace")


def directory(path: str) -> str:
    """As the path of a store's address, the same from wherever the agent is started."""
    return "/".join(map(segment, os.path.realpath(path).split(os.sep)))


def _success(report: Report, result: object) -> dict[str, object]:
    response = report.respond(result)
    if isinstance(response, Response):
        return {"status": response.status, "response_headers": response.headers, "response": _body(response.body)}
    return {"response": _body(response)}


def _failure(raised: BaseException) -> dict[str, object]:
    kind = type(raised)
    cause = f"{kind.__name__}: {raised}".removesuffix(": ").encode(errors="replace").decode()
    if not isinstance(raised, Exception):
        return {"status": None, "outcome": "client_left", "error": cause}
    if kind.__module__.startswith("httpx"):
        unsent = kind.__name__ in ("ConnectError", "ConnectTimeout")
        return {"status": None, "outcome": "unreachable" if unsent else "upstream_aborted", "error": cause}
    return {"status": 500, "response": _body({"error": cause})}


def _body(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return json.dumps(value, default=_plain, skipkeys=True)


def _plain(value: Any) -> object:
    """For what `json` does not know. An iterator is never read, since that would use it up."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "__pydantic_fields_set__") or hasattr(value, "__fields_set__"):
        # A field that is named after a keyword has an underscore that it lacks on the wire.
        fields: dict[str, object] = value.__dict__
        return {name.removesuffix("_"): field for name, field in fields.items() if field is not None}
    if isinstance(value, Mapping):
        return dict(cast("Mapping[object, object]", value))
    if isinstance(value, (Sequence, Set)) and not isinstance(value, (bytes, bytearray)):
        return list(cast("Sequence[object]", value))
    name = type(cast("object", value)).__name__
    return str(cast("object", value)) if name == "UUID" else f"<{name}>"
