"""One user's memories at any moment, and the moments at which they changed.

A *step* counts those moments: step 0 is before the first, and step n lasts from the nth until the next.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from ...model import END_OF_TIME, Micros, Version, iso, to_micros
from ...store import Graph
from ...store.timelines import Tenure
from ...text import fold
from ..shapes import BeliefShape, belief_shape
from .paging import Paging, paged
from .revisions import Revision, revision

NOW: Micros = END_OF_TIME - 1

_LAST_DATE: Micros = to_micros(datetime.max.replace(tzinfo=UTC))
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
    previous_edit: int | None
    """The nearest earlier step at which a memory was changed or went."""
    next_edit: int | None
    live: int
    """How many memories were live, whatever text was sought."""
    memories: list[Held]
    """Newest first, so that those of this step lead."""
    paging: Paging
    gone: list[Held]
    """Some of those that this step deleted or moved to another user. A search takes in all earlier steps too."""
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
        step = self._step_at(at)
        changed_at = self._moments[step - 1] if step else None
        live = [tenure for tenure in self._tenures if tenure.since <= at < tenure.until][::-1]
        # Whoever looks for a memory that is missing wants to know when it went.
        first = 0 if text.strip() else changed_at or 0
        shown, paging = paged(self._matching(live, text), page, size)
        gone = self._gone(self._matching([t for t in self._tenures if first <= t.until <= at], text), at)
        edits = bisect_left(self._ends, changed_at or 0), bisect_right(self._ends, at)
        return Beliefs(
            user=self._user,
            recorded=bool(self._tenures) or self._graph.timelines.has_calls(self._user),
            at=None if at == NOW else iso(min(max(at, 0), _LAST_DATE)),
            step=step,
            steps=len(self._moments),
            changed_at=None if changed_at is None else iso(changed_at),
            previous_edit=self._step_of_edit(edits[0] - 1),
            next_edit=self._step_of_edit(edits[1]),
            live=len(live),
            memories=[self._held(v, changed_at if v.since == changed_at else None) for v in self._loaded(shown)],
            paging=paging,
            gone=[self._held(v, t.until) for t, v in zip(gone, self._loaded(gone[:_GONE_SHOWN]), strict=False)],
            gone_total=len(gone),
            outline=self._outline(),
        )

    def _step_at(self, at: Micros) -> int:
        return bisect_right(self._moments, at)

    def _step_of_edit(self, position: int) -> int | None:
        return self._step_at(self._ends[position]) if 0 <= position < len(self._ends) else None

    def _gone(self, ended: list[Tenure], at: Micros) -> list[Tenure]:
        """Of these, each that was the user's last of its memory by then. The latest to end comes first."""
        if not ended:
            return []
        last = {(tenure.place, tenure.memory): tenure for tenure in self._tenures if tenure.since <= at}
        return sorted((t for t in ended if last[t.place, t.memory] is t), key=lambda tenure: -tenure.until)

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
            change = revision(self._graph, before, after or version)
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
