"""What the rules share: a fault, and a view of the graph that knows what it may not conclude."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import TypeVar

from ...model import END_OF_TIME, SECOND, Change, Decision, Kind, Micros, Operation, Place, Use, Value, Version
from ...store import Graph, Head
from ...store.survey import Life
from ...text import plain, shorten
from ..fates import decisions
from ..lineage.clues import STEP

IN_FLIGHT = 60 * SECOND
"""How long an add may go on after its last recorded call, where a model call or a background job comes next."""
SETTLED = 5 * SECOND
"""The same, where an embedding, a write or a retry comes next."""
_APPLIED = SECOND
"""How long a vector store may take over a change that it has acknowledged."""
_QUOTE_CHARS = 90
_RECENTLY_LOADED = 512

T = TypeVar("T")
K = TypeVar("K")


class Fault(Value, frozen=True):
    """One occurrence."""

    guilty: Operation
    cause: str
    """What it has in common with its repeats, such as a model or a collection."""
    message: str
    related: tuple[str | None, ...] = ()
    """Further operations that show it."""
    users: tuple[str | None, ...] = ()
    """Those affected, besides the guilty operation's own."""
    weight: float = 1.0
    """A cause is reported once its faults weigh 1 together. A sign that may be chance weighs less,
    and one that speaks against the cause is negative."""


class Audit:
    def __init__(
        self,
        graph: Graph,
        complete_until: Micros,
        unfinished: set[str] | None = None,
        *,
        since: Micros = 0,
        before: Micros = END_OF_TIME,
        horizon: Micros = 0,
    ) -> None:
        """Up to the `horizon`, retention has left only parts."""
        self.graph = graph
        self.since, self.before = since, before
        """The span whose operations are judged."""
        self._unfinished = set[str]() if unfinished is None else unfinished
        self._complete_until = complete_until
        self._gaps = [(gap.started_at, gap.ended_at) for gap in graph.gaps()]
        self._gaps += [(span.since, span.until) for span in graph.narrowings()] + [(0, horizon)] * bool(horizon)
        self._gaps += graph.hidden_spans()
        self._pauses = graph.pauses()
        self._kept: dict[tuple[object, object], object] = {}
        self.operation = lru_cache(_RECENTLY_LOADED)(graph.operations.__getitem__)
        self.uses_in = lru_cache(1)(graph.links.uses_in)
        self.returned_by = lru_cache(8)(graph.memories.returned_by)
        self.lives_in = cache(graph.survey.lives_in)
        self.lives_of = cache(graph.survey.lives_of)
        self.decisions = lru_cache(4)(self._decisions)

    def _decisions(self, extraction: str) -> list[Decision]:
        return decisions(self.graph, self.operation(extraction))

    def once(self, make: Callable[[Audit, K], T], key: K) -> T:
        """`make(self, key)`, worked out on first use."""
        if (make, key) not in self._kept:
            self._kept[make, key] = make(self, key)
        return self._kept[make, key]  # pyright: ignore[reportReturnType]

    def sources(self, operation: str, kind: Kind) -> list[Head]:
        return [link.other for link in self.graph.links.into(operation) if link.other.kind == kind]

    def supplied(self, prompt: Operation) -> list[tuple[Use, Version]]:
        """The memories in a prompt."""
        uses = self.uses_in(prompt.id) if prompt.ok else []
        returned = {source: self.returned_by(source) for source in {use.source for use in uses}}
        return [(use, returned[use.source][use.rank - 1]) for use in uses if returned[use.source]]

    def holds(self, user: str | None, text: str, since: Micros) -> bool:
        """The user has a memory of these words at that moment or later."""
        return self.once(_last_held, user).get(plain(text), 0) > since

    def has_gap(self, since: Micros, until: Micros) -> bool:
        return _overlaps(self._gaps, since, until)

    def is_blind(self, since: Micros, until: Micros) -> bool:
        """A call within the span may be missing from the graph."""
        unseen = self.has_gap(since, until) or _overlaps(self._pauses, since, until)
        return unseen or bool(self.graph.unread(since, until, 1))

    def may_hide_sequel(self, operation: Operation) -> bool:
        """A write or a retry may have followed without reaching the graph."""
        end = operation.ended_at
        return self.has_gap(end, end + STEP) or bool(self.graph.unread(end, end + IN_FLIGHT, 1))

    def is_over(self, last: Operation) -> bool:
        """The add of which this is the last recorded call has ended: time has passed, or its user has moved on."""
        deciding = any(link.other.kind == "retrieve" for link in self.graph.links.out_of(last.id))
        if last.ended_at + (IN_FLIGHT if deciding else SETTLED) <= self._complete_until:
            return True
        following, user = self.graph.operations.following, last.scope.user
        if user and any(following(kind, last.ended_at, END_OF_TIME, 1, user=user) for kind in ("generate", "extract")):
            return True
        self._unfinished.add(last.id)
        return False

    def name(self, place: Place) -> str:
        if not place.collection:
            return f"the memory API at {place.store}"
        return f"the collection {quoted(self.graph.memories.collection(place).name or place.collection)}"


def _last_held(audit: Audit, user: str | None) -> dict[str, Micros]:
    until: defaultdict[str, Micros] = defaultdict(int)
    lives: list[Life] = audit.lives_of(user)
    for life in lives:
        text = plain(life.version.text or "")
        until[text] = max(until[text], life.until)
    return until


def _overlaps(spans: Iterable[tuple[Micros, Micros]], since: Micros, until: Micros) -> bool:
    return any(start <= until and end >= since for start, end in spans)


def due(operation: Operation, change: Change) -> Micros:
    """When the change should have taken effect."""
    return operation.ended_at + (0 if not change.deferred else _APPLIED if change.place.collection else IN_FLIGHT)


def quoted(text: str | None) -> str:
    return f"“{shorten(text or '', _QUOTE_CHARS).removesuffix('.')}”"
