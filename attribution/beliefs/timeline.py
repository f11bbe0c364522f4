"""One user's memories at any moment, and the moments at which they changed.

A *step* counts those moments: step 0 is before the first, and step n lasts from the nth until the next.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from msgspec import Struct

from ...model import END_OF_TIME, Micros, Version, iso
from ...store import Graph
from ...store.timelines import Tenure
from ...text import fold
from ..shapes import BeliefShape, belief_shape
from .paging import Paging, paged
from .revisions import Revision, revision

NOW: Micros = END_OF_TIME - 1

_STRETCHES = 120
_GONE_SHOWN = 20


class Held(BeliefShape):
    """A memory at some moment. `change` is what the last step did to it, if anything."""

    change: Revision | None


class Stretch(Struct):
    """One step or several in a row, with what they did."""

    step: int
    """The last of them."""
    at: str
    live: int
    """Memories after that step."""
    added: int
    changed: int
    gone: int


class Moments(Struct):
    moments: list[Stretch]
    """One for each step, oldest first."""
    paging: Paging


class Beliefs(Struct, tag_field="view", tag="memories"):
    """One user's memories at one moment."""

    user: str | None
    recorded: bool
    """The recording holds a call or a memory of this user."""
    at: str | None
    """Null for now."""
    step: int
    """How many changes had been made by then."""
    steps: int
    changed_at: str | None
    """When the last of those was made."""
    live: int
    """How many memories were live, whatever text was sought."""
    memories: list[Held]
    """Newest first, so that those of this step lead."""
    paging: Paging
    gone: list[Held]
    """Some of those that this step deleted, or moved to another user."""
    gone_total: int
    outline: list[Stretch]
    """All the steps, merged into few enough stretches to draw."""


class Timeline:
    def __init__(self, graph: Graph, user: str | None) -> None:
        self._graph, self._user = graph, user
        self._tenures = tenures = graph.timelines.tenures(user)
        self._starts = [tenure.since for tenure in tenures]
        self._ends = sorted(tenure.until for tenure in tenures if tenure.until != END_OF_TIME)
        # A memory that is older than the recording starts at 0, which is no moment.
        self._moments = sorted({*self._starts, *self._ends} - {0})
        ended = {(t.until, t.place, t.memory) for t in tenures if t.until != END_OF_TIME}
        self._rewrites = [t.since for t in tenures if (t.since, t.place, t.memory) in ended]

    def moment_of(self, step: int) -> Micros:
        """The last step is the present, which moves on as traffic arrives."""
        if max(step, 0) >= len(self._moments):
            return NOW
        return self._moments[step - 1] if step > 0 else self._moments[0] - 1

    def moments(self, *, page: int = 1, size: int = 1000) -> Moments:
        steps, paging = paged(range(1, len(self._moments) + 1), page, size)
        return Moments([self._stretch(step, step) for step in steps], paging)

    def beliefs(self, at: Micros = NOW, *, text: str = "", page: int = 1, size: int = 50) -> Beliefs:
        """The memories that hold every word of the text, or whose id does."""
        step = bisect_right(self._moments, at)
        changed_at = self._moments[step - 1] if step else None
        live = [tenure for tenure in self._tenures if tenure.since <= at < tenure.until][::-1]
        renewed = {(tenure.place, tenure.memory) for tenure in live if tenure.since == changed_at}
        ended = [t for t in self._tenures if t.until == changed_at and (t.place, t.memory) not in renewed]
        shown, paging = paged(self._matching(live, text), page, size)
        gone = self._matching(ended, text)
        return Beliefs(
            user=self._user,
            recorded=bool(self._tenures) or self._graph.timelines.has_calls(self._user),
            at=None if at == NOW else iso(at),
            step=step,
            steps=len(self._moments),
            changed_at=None if changed_at is None else iso(changed_at),
            live=len(live),
            memories=[self._held(v, changed_at if v.since == changed_at else None) for v in self._loaded(shown)],
            paging=paging,
            gone=[self._held(version, changed_at) for version in self._loaded(gone[:_GONE_SHOWN])],
            gone_total=len(gone),
            outline=self._outline(),
        )

    def _matching(self, tenures: list[Tenure], text: str) -> list[Tenure]:
        if not (sought := fold(text).split()):
            return tenures
        texts = self._graph.timelines.texts([tenure.version for tenure in tenures])
        haystacks = (fold(f"{texts[tenure.version] or ''} {tenure.memory}") for tenure in tenures)
        return [t for t, haystack in zip(tenures, haystacks, strict=True) if all(word in haystack for word in sought)]

    def _loaded(self, tenures: Sequence[Tenure]) -> list[Version]:
        return self._graph.memories.numbered([tenure.version for tenure in tenures])

    def _held(self, version: Version, changed_at: Micros | None) -> Held:
        change = None
        if changed_at is not None:
            states = (self._graph.memories.state_at(version.memory, version.place, changed_at + lag) for lag in (-1, 0))
            before, after = states
            change = revision(before, after or version)
        return {**belief_shape(version), "change": change}

    def _outline(self) -> list[Stretch]:
        steps = len(self._moments)
        count = min(steps, _STRETCHES)
        return [self._stretch(steps * i // count + 1, steps * (i + 1) // count) for i in range(count)]

    def _stretch(self, first: int, last: int) -> Stretch:
        since, at = self._moments[first - 1], self._moments[last - 1]
        began, ended, changed = (
            bisect_right(times, at) - bisect_left(times, since) for times in (self._starts, self._ends, self._rewrites)
        )
        live = bisect_right(self._starts, at) - bisect_right(self._ends, at)
        return Stretch(last, iso(at), live, began - changed, changed, ended - changed)
