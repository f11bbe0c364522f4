"""Taking calls out of the journal, and putting the graph of what is left in place of the old one.

    with erasing(recording):
        erasure = ...  # planned from recording.graph, which stands still
        with rehearsed(recording, erasure) as graph:
            carry_out(recording, erasure, graph)
    scrub(recording)

The slow part is the rehearsal, and it locks nothing: recording, deriving and queries go on. The journal changes in
one transaction, which starts a new edition of it. If the process dies after that, the old graph is of the wrong
edition, and the next to open it derives it again.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager

from ...address import beside
from ...errors import StoreBusyError
from ...model import Exchange, Omission, Value
from ...store import Graph, Recording
from ..derive import Progress, catch_up, derive_aside
from ..turns import Turns

_PATIENCE_SECONDS = 600.0
"""A rebuild holds the graph without seeming to advance it."""


class Erasure(Value, frozen=True):
    gone: frozenset[str]
    """Exchanges, by id."""
    changed: frozenset[str] = frozenset()
    rewrite: Callable[[Exchange], Exchange] = lambda exchange: exchange
    """Makes each of the changed ones what it is to be. It is called more than once for each."""
    omissions: tuple[Omission, ...] = ()
    moved: Mapping[int, str] = {}
    """Exchanges by their new sequence numbers, for late calls."""


@contextmanager
def erasing(recording: Recording, progress: Progress | None = None) -> Generator[None]:
    with recording.journal.erasing.lock():
        recording.graph.renew_if_outdated()
        if not catch_up(recording, patience=_PATIENCE_SECONDS, progress=progress):
            raise StoreBusyError("Another process holds the graph, and does not advance it. Try again later.")
        with recording.graph.snapshot():
            yield


@contextmanager
def rehearsed(recording: Recording, erasure: Erasure, progress: Progress | None = None) -> Generator[Graph]:
    """The graph as it would be, derived as far as `recording.graph` is."""
    journal = recording.journal
    try:
        with closing(Graph(beside(journal.path, "graph.next"), journal)) as graph:
            derive_aside(recording, graph, _left(recording, erasure, 0, recording.graph.derived_up_to), progress)
            yield graph
    finally:
        journal.erasing.remove_next_graph()


def carry_out(recording: Recording, erasure: Erasure, graph: Graph, *, flags_seen: int | None = None) -> None:
    """With `flags_seen`, a later flag on a call that would go stops the erasure, with a StoreBusyError."""
    journal = recording.journal
    derive_aside(recording, graph, _left(recording, erasure, graph.derived_up_to, journal.last_seq()))
    changed = (erasure.rewrite(found) for id in sorted(erasure.changed - erasure.gone) if (found := journal.get(id)))
    journal.erase(erasure.gone, changed, erasure.omissions, flags_seen=flags_seen, moved=erasure.moved)
    with Turns(journal) as turns:
        turns.ask_for_turn()
        recording.graph.replace_with(graph)


def scrub(recording: Recording) -> list[str]:
    """Leave nothing of what was erased in free space, a log or a stray copy. Returns what could not be done.

    It waits for any other erasure, whose snapshot would keep the graph's log from being emptied.
    """
    journal = recording.journal
    with journal.erasing.lock(), Turns(journal) as turns:
        turns.ask_for_turn()
        recording.graph.renew_if_outdated()
        problems = [problem for each in (journal, recording.graph) if (problem := each.scrub())]
        problems += journal.erasing.remove_drafts()
        if not problems:
            journal.erasing.note_scrubbed(_edition(recording))
        return problems


def needs_scrubbing(recording: Recording) -> bool:
    """Also after an erasure that was killed, or whose scrub a reader held up."""
    return recording.journal.edition > 0 and recording.journal.erasing.last_scrubbed() != _edition(recording)


def _edition(recording: Recording) -> str:
    return f"{recording.journal.id} {recording.journal.edition}"


def _left(recording: Recording, erasure: Erasure, after: int, through: int) -> Iterator[tuple[int, Exchange]]:
    for entry in recording.journal.entries(after, through):
        id = erasure.moved.get(entry.seq, entry.id)
        if id not in erasure.gone and (exchange := recording.journal.get(id)):
            yield entry.seq, erasure.rewrite(exchange) if id in erasure.changed else exchange
