"""From the journal to the graph.

Exchanges are derived one by one in the journal's order, and nothing else goes in: no clock, and no
state outside the graph. Live derivation and `rebuild` therefore agree, and any process may do the
work. The graph's write lock decides whose turn it is.

No exchange may stop those behind it. One that raises, overruns its `budget` or keeps ending the
process is listed as unread. The budget is the one place where the machine's speed can tell.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import StoreBusyError, StoreError
from ..model import Exchange
from ..store import Graph, Recording
from . import budget
from .turns import FATAL_DEATHS, Onlooker, Turns

if TYPE_CHECKING:
    from .fleet.reading import Prepared

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.25
"""How long one transaction may run, and so how stale a reader's view gets under load."""
_POLL_SECONDS = 0.02

Progress = Callable[[int], None]
"""Told how many more exchanges are done."""


def derive_pending(recording: Recording, *, give_way: bool = False) -> int:
    """Derive one batch. Returns its size: 0 when caught up, or when another process is at it.

    With `give_way`, the work is left to any query that waits for it.
    """
    graph, journal = recording.graph, recording.journal
    if graph.derived_up_to >= journal.last_seq():
        return 0
    _load_readers()
    with Turns(journal) as turns:
        if give_way and turns.is_query_waiting():
            return 0
        try:
            return _derive_batch(graph, turns, _to_link(recording))
        except StoreBusyError:
            return 0


def _to_link(recording: Recording) -> Iterator[tuple[int, Exchange | Prepared]]:
    """It looks at the graph only when the first is asked for, which is under the write lock."""
    if recording.journal.fleet:
        from .fleet.reading import to_link

        yield from to_link(recording)
        return
    seq = recording.graph.derived_up_to
    while entry := recording.journal.after(seq):
        yield entry
        seq = entry[0]


def derive_aside(
    recording: Recording, graph: Graph, entries: Iterator[tuple[int, Exchange]], progress: Progress | None = None
) -> None:
    """Derive these into a graph that no other process has."""
    _load_readers()
    with Onlooker(recording.journal) as turns:
        while done := _derive_batch(graph, turns, entries):
            if progress:
                progress(done)


def _load_readers() -> None:
    """Late, since a query on a graph that is up to date needs none; but before the lock and the budget."""
    import_module("..attribution.lineage.ingest", __package__)
    from .extensions import plugins

    plugins()


def _derive_batch(graph: Graph, turns: Turns, entries: Iterator[tuple[int, Exchange | Prepared]]) -> int:
    from ..attribution.lineage.ingest import add_reading
    from .extensions import reader_for

    def add(exchange: Exchange | Prepared) -> None:
        if not isinstance(exchange, Exchange):
            add_reading(graph, exchange.reading, exchange.ended_at)
            return
        reading = read(exchange)
        if reading is not None:
            add_reading(graph, reading, exchange.ended_at)
        if reading is None or (exchange.flaws and not reading.operations):
            graph.add_unread(exchange, exchange.flaws[0] if exchange.flaws else "unrecognised")

    done = 0
    with budget.enforced(), graph.writing(wait=0):
        turns.count_deaths()
        read, deadline = reader_for(graph), time.monotonic() + _BATCH_SECONDS
        reached = None
        for done, (seq, exchange) in enumerate(entries, 1):  # noqa: B007
            if problem := _attempt(graph, turns, exchange, add):
                graph.add_unread(exchange if isinstance(exchange, Exchange) else exchange.id, problem)
            reached = seq, exchange.id
            # One that was given up on is committed at once, so that the next death does not undo this step.
            if time.monotonic() >= deadline or turns.is_fatal(exchange.id):
                break
        if reached:
            graph.advance(*reached, done)
    return done


def catch_up(recording: Recording, *, patience: float | None = None, progress: Progress | None = None) -> bool:
    """Bring the graph up to what the journal holds now, or watch another process do it.

    Gives up, and returns False, after `patience` seconds in which the graph did not move.
    """
    if recording.journal.fleet:
        from .fleet.admission import admit_all

        admit_all(recording.journal)
    graph, deaths = recording.graph, 0
    while not budget.is_enforceable() and (before := graph.derived_up_to) < recording.journal.last_seq():
        from .apart import derive_apart

        caught_up = derive_apart(recording.journal.path, patience)
        if progress:
            progress(graph.derived_up_to - before)
        if caught_up is not None:
            return caught_up
        deaths = 1 if graph.derived_up_to != before else deaths + 1
        if deaths > FATAL_DEATHS:
            break  # No exchange is to blame, so this Python cannot start another.
    return catch_up_here(recording, patience, progress)


def catch_up_here(recording: Recording, patience: float | None, progress: Progress | None) -> bool:
    target, reached, moved_at = recording.journal.last_seq(), recording.graph.derived_up_to, time.monotonic()
    if reached >= target:
        return True
    with Turns(recording.journal) as turns:
        # An erasure may take away the very exchange that is waited for.
        while reached < min(target, recording.journal.last_seq()):
            turns.ask_for_turn()
            if not derive_pending(recording):
                time.sleep(_POLL_SECONDS)
            before, reached = reached, recording.graph.derived_up_to
            if reached != before:
                moved_at = time.monotonic()
                if progress:
                    progress(reached - before)
            elif patience is not None and time.monotonic() - moved_at > patience:
                return False
    return True


def rebuild(recording: Recording, *, progress: Progress | None = None) -> None:
    """Readers keep the old graph until the new one is whole."""
    if recording.journal.fleet:
        from .fleet.mending import derive_in_order

        derive_in_order(recording, progress)
        return
    with recording.graph.writing(wait=60):
        recording.graph.clear()
        catch_up_here(recording, None, progress)


def _attempt(
    graph: Graph, turns: Turns, exchange: Exchange | Prepared, add: Callable[[Exchange | Prepared], None]
) -> str | None:
    """Why the exchange could not be added, if so. The journal keeps it for a memtap that can read it."""
    from .extensions import ExtensionError

    if turns.is_fatal(exchange.id):
        problem = f"the process died {FATAL_DEATHS} times while reading it"
        log.warning(
            "Exchange %s is left out: %s. To try again, %s and rebuild.", exchange.id, problem, turns.how_to_wipe
        )
        return problem
    try:
        with turns.attempt(exchange.id), graph.writing(), budget.one_exchange():
            add(exchange)
    except StoreError:
        raise
    except ExtensionError as error:
        return str(error)
    except (Exception, budget.Overrun) as error:
        problem = str(error) if isinstance(error, budget.Overrun) else type(error).__name__
        log.warning("Exchange %s is in the journal, but could not be read (%s).", exchange.id, problem)
        log.debug("The cause:", exc_info=True)
        return problem
    return None
