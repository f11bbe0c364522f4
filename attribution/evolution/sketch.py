"""What has been chosen for the picture, and the folds that hold the rest.

Anything that may be many is offered as a Series, of which only ids and times are read. A fold is not kept but
worked out: it is whatever part of a series has not been drawn, by that series or by any other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

from ...model import Micros, Operation, Version
from ...store import Graph
from ...store.links import Stop
from ...text import key
from .picture import Lane

ROOM = 24
"""Once so many nodes are drawn, series fold whole."""
SPARE = 10
"""Further nodes for the steps without which a story would break off, such as the extraction behind a write."""
PAGE = 6
"""How many of its members a fold gives up each time that it is opened."""
MOST_NODES = 150
MOST_COUNTED = 20_000

_SAID, _UNRECORDED = "said:", "unrecorded:"


def tag_of(version: Version) -> str:
    """A short name for an address. Unlike the version's number, it survives a rebuild."""
    return f"{key(version.place.store, version.place.collection, version.memory, str(version.since)) % 2**48:012x}"


def node_of(version: Version) -> str:
    return version.written_by or f"{_UNRECORDED}{tag_of(version)}"


def stop_of(version: Version) -> Stop:
    return Stop(node_of(version), version.since)


def said_in(operation: str) -> str:
    """The node for messages that are known only from the call that they were handed to."""
    return f"{_SAID}{operation}"


def is_operation(node: str) -> bool:
    return not node.startswith((_SAID, _UNRECORDED))


@dataclass
class Drawn:
    """Why a node is in the picture, which decides what its card says."""

    versions: list[Version] = field(default_factory=list[Version])
    """Those of its versions that the story is about."""
    about: str = ""
    """The memory's text that the story followed to get here."""
    handed_to: str | None = None
    """For messages with no call of their own: the call that was given them."""
    answers: bool = False
    """A model call is here for its reply, not for what the user said in it."""
    focus: bool = False
    named: bool = False


@dataclass(frozen=True)
class Series:
    name: str
    noun: tuple[str, str]
    """For one member, and for several."""
    remark: str
    lane: Lane
    members: Sequence[Stop]
    """A chain's are oldest first, and a fan's in the order in which to draw them."""
    draw: Callable[[str], object]
    source: str | None = None
    """The node that a fan flows out of. A chain has neither this nor a target."""
    target: str | None = None
    quiet: bool = False
    cut: bool = False
    """It has more members than were read."""
    holds_fans: bool = False


@dataclass(frozen=True)
class Fold:
    key: str
    series: Series
    members: Sequence[Stop]
    """In the order in which to draw them."""
    source: str | None
    target: str | None

    @property
    def id(self) -> str:
        return f"fold:{self.key}"

    @property
    def span(self) -> tuple[Micros, Micros]:
        return min(member.at for member in self.members), max(member.at for member in self.members)


class Sketch:
    def __init__(self, graph: Graph, room: int) -> None:
        self.graph = graph
        self.drawn: dict[str, Drawn] = {}
        self.histories: list[list[Version]] = []
        self.operation: Callable[[str], Operation] = cache(graph.operations.__getitem__)
        self.head = cache(graph.operations.head)
        self.into, self.out_of = cache(graph.links.into), cache(graph.links.out_of)
        self.written_by = cache(graph.memories.written_by)
        self.uses_in = cache(graph.links.uses_in)
        self._series: dict[str, Series] = {}
        self._room = room

    def add(self, node: str) -> Drawn:
        return self.drawn.setdefault(node, Drawn())

    def operations(self) -> list[str]:
        return [node for node in self.drawn if is_operation(node)]

    def versions(self, node: str) -> list[Version]:
        return self.written_by(node) if is_operation(node) else self.drawn[node].versions

    def has_room(self) -> bool:
        return len(self.drawn) < self._room

    def keep_room(self) -> None:
        """However much the caller asked to see, the centre gets its own story."""
        self._room = max(self._room, len(self.drawn) + SPARE)

    def offer(self, series: Series, wanted: Iterable[Stop], *, anyway: int = 0) -> None:
        """Draws the wanted members while there is room, and the first `anyway` of them even without."""
        if series.members:
            self._series.setdefault(series.name, series)
        for position, member in enumerate(wanted):
            if len(self.drawn) < self._room + SPARE * (position < anyway):
                series.draw(member.id)

    def open(self, name: str) -> bool:
        """False if there is no such fold, as happens to an old address once the recording has grown."""
        fold = next((fold for fold in self.folds() if fold.key == name), None)
        if fold is None or len(self.drawn) >= MOST_NODES:
            return False
        self._room = min(len(self.drawn) + ROOM, MOST_NODES)
        for member in fold.members[:PAGE]:
            if len(self.drawn) < MOST_NODES:
                fold.series.draw(member.id)
        return True

    def folds(self) -> list[Fold]:
        """A fan gets none where a chain holds all of its members, as a chat holds the turns behind a summary."""
        folds = [fold for series in self._series.values() for fold in self._folds_of(series)]
        turns = {member.id for fold in folds if fold.series.holds_fans for member in fold.members}
        return [f for f in folds if f.series.holds_fans or not turns.issuperset(member.id for member in f.members)]

    def _folds_of(self, series: Series) -> Iterator[Fold]:
        if series.source or series.target:
            if rest := [member for member in series.members if member.id not in self.drawn]:
                yield Fold(series.name, series, rest, series.source, series.target)
            return
        runs = [list(run) for _, run in groupby(series.members, lambda member: member.id in self.drawn)]
        for at, run in enumerate(runs):
            if run[0].id not in self.drawn:
                source = runs[at - 1][-1].id if at else None
                target = runs[at + 1][0].id if at + 1 < len(runs) else None
                # A run is named for the end that opening leaves alone, so that its key stays the same.
                members = run[::-1] if target else run
                yield Fold(f"{series.name}:{members[-1].id if target else 'last'}", series, members, source, target)
