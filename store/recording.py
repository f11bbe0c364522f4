"""A journal and its graph, opened together."""

from __future__ import annotations

from typing import Self

from ..address import Address, beside
from ..model import END_OF_TIME, Micros, Value, now
from .grants import Grant
from .graph import Graph
from .journal import Journal
from .scope import Confinement, MaskMaker


class _Removals(Value, frozen=True, kw_only=True):
    """By keyword, so that a subclass of `Status` can add fields that go by position."""

    removed: int = 0
    """Calls that retention, sampling or `forget` took out of the journal."""


class Status(_Removals, frozen=True):
    exchanges: int
    operations: int
    pending: int
    """Exchanges in the journal, or waiting for their place in it, that the graph does not reflect yet."""
    dropped: int
    """Exchanges known to have been relayed and not recorded."""
    unrecognised: int
    gaps: int


class Recording:
    def __init__(self, journal: Journal, graph: Graph) -> None:
        self.journal = journal
        self.graph = graph
        self.confinement: Confinement | None = None

    @classmethod
    def open(cls, path: Address | str, *, create: bool = False) -> Self:
        journal = Journal.open(path, create=create)
        try:
            return cls(journal, Graph(beside(journal.path, "graph"), journal))
        except BaseException:
            journal.close()
            raise

    def confine(self, grant: Grant, make_mask: MaskMaker) -> None:
        """From now on it shows only what is within the grant, and takes nothing but feedback. There is no way back."""
        if grant.is_limited:
            graph, journal = self.graph, self.journal
            self.confinement = confined = Confinement(graph._db, journal._db, grant, make_mask)  # pyright: ignore[reportPrivateUsage]
            graph.operations, graph.memories, graph.census = confined.operations, confined.memories, confined.census
            graph.statements, journal.feedback = confined.statements, confined.feedback
            graph.hidden_spans = confined.hidden_spans
            graph.omissions = journal.omissions = confined.omissions

    def close(self) -> None:
        self.graph.close()
        self.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_held(self, seconds: float) -> bool:
        """Nothing could be written to one of its files for this long, as during an erasure or a VACUUM."""
        return any(part._db.is_held(seconds) for part in (self.journal, self.graph))  # pyright: ignore[reportPrivateUsage]

    def pending(self) -> int:
        # Arrivals first: one that is admitted between the two counts is then counted twice, and not missed.
        arrived = fleet.arrivals.count() if (fleet := self.journal.fleet) else 0
        return arrived + self.journal.count(after=self.graph.derived_up_to)

    def size(self) -> int:
        return self.journal.size() + self.graph.size()

    def complete_until(self) -> Micros:
        """Calls that ended later may be missing from the graph."""
        shipped = fleet.complete_until() if (fleet := self.journal.fleet) else END_OF_TIME
        if self.pending():
            return min(shipped, next((operation.started_at for operation in self.graph.operations.newest()), 0))
        return min(shipped, now() if self.journal.is_being_recorded() else END_OF_TIME)

    def status(self) -> Status:
        gaps = self.journal.gaps()
        with self.graph.snapshot():
            pending = self.pending()
            return Status(
                pending=pending,
                exchanges=self.graph.count_derived() + pending,
                operations=self.graph.operations.count(),
                dropped=sum(gap.dropped for gap in gaps),
                unrecognised=self.graph.count_unread(),
                gaps=len(gaps),
                removed=self.journal.omissions.count(),
            )
