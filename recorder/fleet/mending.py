"""Putting right what a sidecar's absence has left."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from ...model import Micros, iso
from ...store import Recording
from ...text import counted
from ..derive import Progress
from ..retention.erasure import Erasure, carry_out, erasing, rehearsed

log = logging.getLogger(__name__)


def derive_in_order(recording: Recording, progress: Progress | None = None, *, only_if_late: bool = False) -> int:
    """A new graph, made beside the one in use, with late calls in their place. Returns how many calls moved.

    The journal takes that order too, so that every later rebuild comes to the same graph.
    """
    journal, graph = recording.journal, recording.graph
    assert journal.fleet
    arrivals = journal.fleet.arrivals
    if only_if_late and arrivals.disordered_since(journal.last_seq()) is None:
        return 0
    with erasing(recording):
        since = arrivals.disordered_since(through := graph.derived_up_to)
        if only_if_late and since is None:
            return 0
        tail = [] if since is None else [entry for entry in journal.entries(0, through) if entry.ended_at >= since]
        by_time = sorted(tail, key=lambda entry: entry.ended_at)
        moved = {old.seq: new.id for old, new in zip(tail, by_time, strict=True) if old != new}
        erasure = Erasure(frozenset(), moved=moved)
        with rehearsed(recording, erasure, progress) as new:
            carry_out(recording, erasure, new)
        arrivals.note_ordered(through)  # Only now that the graph has changed too does their span stop being a gap.
    return len(moved)


@dataclass
class Mender:
    retire_after: Micros
    """Zero for never."""

    def run_if_due(self, recording: Recording, _moment: Micros) -> None:
        fleet = recording.journal.fleet
        assert fleet
        sidecars, present, frontier = fleet.sidecars(), fleet.now(), fleet.arrivals.frontier()
        for each in sidecars if fleet.can_judge_silence(present) else ():
            if each.state == "silent" and 0 < self.retire_after < present - each.heard_at and fleet.retire(each):
                message = "The sidecar on %s is retired. What it saw after %s is a gap, unless its outbox is shipped."
                log.warning(message, each.name, iso(each.until), extra={"sidecar": each.id})
        # While one is still shipping its backlog, more late calls are to come.
        is_catching_up = any(each.state == "running" and each.until < frontier for each in sidecars)
        if not is_catching_up and (moved := derive_in_order(recording, only_if_late=True)):
            log.info(
                "Late calls are in their place, for which %s moved.", counted(moved, "call"), extra={"moved": moved}
            )
