"""A worker's loop. Admitting, linking and reading are each done by whoever is free, so all three go on at once."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ...store import Recording
from ..budget import end_process_if_stuck
from ..derive import derive_pending
from .admission import admit
from .reading import read_ahead

_IDLE_SECONDS = 0.5
"""No notice tells of a worker that died with the lock, or of a sidecar that fell silent."""
_RENEWAL_SECONDS = 5.0


def work(recording: Recording) -> Iterator[int]:
    """Without end. After each step it gives how many calls that moved on, and holds no lock."""
    journal, graph = recording.journal, recording.graph
    assert journal.fleet
    journal.fleet.join()
    renewal = 0.0
    while True:
        end_process_if_stuck()
        if time.monotonic() > renewal:
            # An erasure that was killed halfway leaves a graph of the wrong edition.
            graph.renew_if_outdated(unless_erasing=True)
            renewal = time.monotonic() + _RENEWAL_SECONDS
        # Linking is the slowest step, and only one can be at it. So it comes first, and the others do the rest.
        linked = derive_pending(recording, give_way=True)
        is_needed = not linked or journal.fleet.count_workers() == 1
        busy = linked + (admit(journal) or (not linked and read_ahead(recording)) if is_needed else 0)
        yield busy
        journal.fleet.await_work(0 if busy else _IDLE_SECONDS)
