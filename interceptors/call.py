"""What every protocol shares: routing by method and path, telling whether a call worked, and building operations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace

from ..model import (
    Alteration,
    Change,
    CollectionSeen,
    Detail,
    EventSeen,
    Exchange,
    Kind,
    Operation,
    PatchMark,
    Reading,
    Scope,
    Search,
)
from ..text import shorten
from .payload import NULL, Json, parse
from .records import filter_scope

_ERROR_LENGTH = 300
_REMEMBERED_URLS = 128
"""An agent calls the same few again and again."""
_GATEWAY_GAVE_UP = (502, 504)
"""A gateway answers these for a backend that may have acted all the same."""

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_BROKEN = {
    "unreachable": "the backend could not be reached",
    "upstream_aborted": "the backend broke off the connection",
    "client_left": "the client left before the response ended",
}
_CHANGE_KINDS: dict[str, Kind] = {
    "insert": "write",
    "upsert": "write",
    "submit": "write",
    "patch": "update",
    "delete": "delete",
    "drop": "delete",
}


class Failure(NamedTuple):
    message: str
    outcome_unknown: bool = False


class Act(NamedTuple):
    """An operation, short of all that its exchange says about it."""

    kind: Kind
    detail: Detail
    scope: Scope = Scope()


def changed(change: Change) -> Act:
    return Act(_CHANGE_KINDS[change.mode], change, _merge(change.scope, filter_scope(change.filter)))


def searched(kind: Kind, search: Search) -> Act:
    """A search belongs to whom its filter names. Its hits do not say: they may be another user's."""
    return Act(kind, search, filter_scope(search.filter))


class Call:
    """An exchange that matched one of a protocol's routes."""

    def __init__(self, backend: str, exchange: Exchange, match: re.Match[str]) -> None:
        self.backend = backend
        self.exchange = exchange
        self.base = match.string[: match.start()]
        """The backend's address: all of the URL that comes before the route."""
        self.path = {name: unquote(part) for name, part in match.groupdict().items() if part is not None}

    @cached_property
    def query(self) -> Json:
        return Json(dict(parse_qsl(self.exchange.target.partition("?")[2])))

    @cached_property
    def request(self) -> Json:
        request = parse(self.exchange.request_body)
        return NULL if request is None else request

    @cached_property
    def _response(self) -> Json | None:
        return parse(self.exchange.response_body)

    @property
    def response(self) -> Json:
        return NULL if self._response is None else self._response

    @property
    def accepted(self) -> bool:
        return self.exchange.status is not None and 200 <= self.exchange.status < 300

    @property
    def answered(self) -> bool:
        """The backend accepted the call, and its whole response is at hand."""
        return self.accepted and self._response is not None

    def refusal(self) -> Failure | None:
        """Why the backend did not accept the call, if it did not."""
        status = self.exchange.status
        if status is None:
            return self.breakage("no response was recorded")
        if self.accepted:
            return None
        said = error_message(self.response) or self.exchange.response_body.decode(errors="replace")
        return Failure(f"HTTP {status}: {said}" if said.strip() else f"HTTP {status}")

    def breakage(self, otherwise: str) -> Failure:
        """Why the response is not whole. If only the recording is at fault, the call itself may have worked."""
        exchange = self.exchange
        if exchange.outcome != "complete":
            return Failure(exchange.error or _BROKEN[exchange.outcome])
        if "response_cut" in exchange.flaws:
            return Failure("the response was too large to record", outcome_unknown=True)
        if "response_unreadable" in exchange.flaws:
            return Failure("the recorded response cannot be decoded", outcome_unknown=True)
        return Failure(otherwise)

    @property
    def parameters(self) -> Json:
        """Clients send a GET's parameters in the query or as a body."""
        return Json({name: value.raw for part in (self.query, self.request) for name, value in part.items()})

    def reading(
        self,
        acts: Iterable[Act] = (),
        *,
        collections: Iterable[CollectionSeen] = (),
        events: Iterable[EventSeen] = (),
    ) -> Reading:
        """For a call whose status and JSON body tell whether it worked."""
        acts = list(acts)
        failure = self.refusal()
        if any(isinstance(act.detail, Change) for act in acts):
            if failure and self._may_have_acted:
                failure = Failure(failure.message, outcome_unknown=True)
        elif not failure and not self.answered:
            failure = self.breakage("the response is not JSON")
        return Reading(self.backend, self.operations(acts, failure), tuple(collections), tuple(events))

    def operations(self, acts: Iterable[Act], failure: Failure | None) -> tuple[Operation, ...]:
        exchange, headers = self.exchange, self.exchange.request_headers
        if exchange.status in (301, 302, 307, 308):
            return ()  # The client sends the call again, and that exchange holds the operations.
        stated = Scope(*(headers.get(f"x-memtap-{part}") or None for part in ("user", "agent", "session")))
        traceparent = _TRACEPARENT.match(headers.get("traceparent", "").strip().lower())
        return tuple(
            Operation(
                id=f"{exchange.id}.{place}",
                kind=act.kind,
                backend=self.backend,
                started_at=exchange.started_at,
                ended_at=exchange.ended_at,
                detail=act.detail,
                ok=failure is None,
                error=shorten(failure.message, _ERROR_LENGTH) if failure else None,
                outcome_unknown=failure is not None and failure.outcome_unknown,
                request_id=exchange.response_headers.get("x-request-id") or None,
                scope=_merge(stated, act.scope),
                route=exchange.route,
                connection=exchange.connection,
                trace=traceparent[1] if traceparent else None,
                patch=exchange.patch and _mark_at(exchange.patch, place),
            )
            for place, act in enumerate(acts)
        )

    @property
    def _may_have_acted(self) -> bool:
        if self.exchange.outcome == "unreachable":
            return False
        return self.exchange.status is None or self.exchange.status in _GATEWAY_GAVE_UP


Reader = Callable[[Call], Reading | None]
"""Returns None when the payloads show that the call is not this protocol's after all."""


class Protocol:
    """A backend's routes. Each is its methods, a pattern for the end of the path, and a reader."""

    def __init__(self, backend: str, *routes: tuple[str, str, Reader]) -> None:
        self.backend = backend
        self._routes = [(methods.split(), re.compile(f"(?:{path})/?$"), reader) for methods, path, reader in routes]
        self._routes_for = lru_cache(_REMEMBERED_URLS)(self._matching)

    def read(self, exchange: Exchange) -> Reading | None:
        url = exchange.upstream + exchange.target.partition("?")[0]
        for match, reader in self._routes_for(exchange.method, url):
            if (reading := reader(Call(self.backend, exchange, match))) is not None:
                return reading
        return None

    def _matching(self, method: str, url: str) -> list[tuple[re.Match[str], Reader]]:
        path_start = url.find("/", url.find("//") + 2)
        return [
            (match, reader)
            for methods, pattern, reader in self._routes
            if method in methods and (match := pattern.search(url, path_start if path_start > 0 else len(url)))
        ]


def _mark_at(mark: PatchMark, place: int) -> PatchMark | None:
    """One operation's share. The text that was put in belongs to its ModelCall."""
    own = tuple(Alteration(one.change, one.note) for one in mark.alterations if one.search in (None, place))
    return replace(mark, alterations=own) if own else None


def housekeeping(call: Call) -> Reading:
    return Reading(call.backend)


def error_message(body: Json) -> str | None:
    """The backend's own words, from any of the usual error envelopes."""
    nested = (body["error"]["message"], body["details"]["message"], body["status"]["error"])
    places = (*nested, body["message"], body["detail"], body["error"])
    return next((place.text or place.dumps() for place in places if place), None)


def _merge(first: Scope, second: Scope) -> Scope:
    return Scope(first.user or second.user, first.agent or second.agent, first.session or second.session)
