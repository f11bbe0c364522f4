"""An evolution graph as JSON. A field may be added here, but never renamed or removed."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, field

from ...model import Evidence, Kind

Lane = Literal["said", "extracted", "memory", "retrieved", "answered"]
LANES: tuple[Lane, ...] = ("said", "extracted", "memory", "retrieved", "answered")

Role = Literal[
    "said", "extracted", "summarized", "written", "updated", "deleted", "retrieved", "answered", "embedded", "fold"
]


class Fact(Struct):
    """One line of a node's detail."""

    label: str
    text: str


class Folded(Struct):
    """What a fold holds. The node's `at` is the time of the newest of these."""

    key: str
    """Give it as `open` to draw some of them, and again for more."""
    count: int
    at_least: bool
    """There were too many to count them all."""
    since: str | None
    next: str | None
    """The operation that opening would draw first."""


class Node(Struct, kw_only=True):
    """An operation, a message or a memory whose own call was not recorded, or a fold."""

    id: str
    role: Role
    lane: Lane
    moment: int = 0
    """Equal for the steps of one add or one answer. It never falls as time goes on."""
    at: str | None
    """Null for a memory that is older than the recording."""
    title: str
    text: str
    was: str | None = None
    """The text that an update replaced."""
    note: str | None = None
    facts: list[Fact] = []
    operation: str | None = None
    kind: Kind | None = None
    memory: str | None = None
    user: str | None = None
    is_answer: bool = False
    """A model call with a reply, and no tool call pending."""
    focus: bool = False
    shown: bool = False
    """It was asked for, by `show` or `cause`."""
    cause: bool = False
    failed: bool = False
    quiet: bool = False
    """It was returned, and left out of the prompt."""
    plumbing: bool = False
    fold: Folded | None = None
    hidden_sources: dict[Kind, int] = {}
    """The operations that flowed straight into this one and have no node of their own, by kind."""
    hidden_targets: dict[Kind, int] = {}


class Arrow(Struct, kw_only=True):
    """An Edge between two nodes, with what it rests on."""

    source: str = field(name="from")
    target: str = field(name="to")
    evidence: Evidence | None
    """Null only at a fold."""
    confidence: float | None
    inferred: bool = False
    folded: bool = False
    """It stands for the edges of what the fold holds."""
    quiet: bool = False
    """A hit that was left out of the prompt."""
    to_cause: bool = False
    """It is on a path to the cause from another operation that was asked for."""
    rank: int | None = None
    """Of the hit, for an edge into a search."""
    reason: str
    quotes: list[str] = []


class Evolution(Struct, kw_only=True):
    """The operations around an answer or a memory. The first six fields repeat what was asked for."""

    operation: str | None = None
    memory: str | None = None
    show: list[str] = []
    cause: str | None = None
    open: list[str] = []
    plumbing: bool = False
    full: bool = False
    """The picture is as large as it may get, so no further fold opens."""
    notes: list[str] = []
    """What holds for the whole picture, in sentences."""
    nodes: list[Node] = []
    """Oldest first."""
    edges: list[Arrow] = []
