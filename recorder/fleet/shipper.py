"""Emptying outboxes into the shared store. A parcel leaves its outbox only once the store is known to have it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ...errors import StoreError
from ...model import Gap, Micros, now
from ...store import Journal
from ...store.outbox import Claim, Outbox, Stopped, left_behind
from ...store.postgres.fleet import Shipment
from ..redaction.schemes import accept


class Shipper:
    """For one outbox, and one thread."""

    def __init__(self, claim: Claim, *, is_left_behind: bool) -> None:
        self._claim = claim
        try:
            self.outbox = Outbox(claim.path)
        except BaseException:
            claim.release()
            raise
        self._found_at = now() if is_left_behind else None
        self._after = self._redactions = 0
        self._told: Micros | None = None
        self.calls = 0
        """That it has shipped."""
        self.is_done, self._is_open = False, True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.outbox.close()
            self._claim.release(delete=self.is_done)

    def enlist(self, journal: Journal, shift: Micros, promised: Micros) -> None:
        """On each new connection. Raises InputError if the store may not have these calls."""
        assert journal.fleet
        outbox, label = self.outbox, self.outbox.label
        self._redactions = accept(journal, label.redaction)
        known = journal.fleet.enlist(label.sidecar, label.name, outbox.promise_after(0, shift) or promised + shift)
        self._after, self._told, heard_up_to = known.shipped, None, known.until - shift
        if known.shipped < outbox.trimmed:
            # The store was restored from a backup, or a standby took over that did not have everything.
            lost = Gap(heard_up_to if known.shipped else label.began_at, now(), "write_failed")
            outbox.append([(lost.started_at, lost)], promised, shift, 0)
        outbox.trim(known.shipped)
        if self._found_at and not outbox.is_stopped:
            since = min(max(heard_up_to, outbox.last_promise()), self._found_at)
            ending = (Gap(since, self._found_at, "unclean_stop"), Stopped(label.sidecar, since))
            outbox.append([(since, record) for record in ending], since, shift, 0)

    def ship(self, journal: Journal, shift: Micros, promised: Micros) -> bool:
        """One batch, or only the promise. Returns whether more is waiting.

        `promised` must have been given before this was called. While it stands still, nothing is sent: a recorder
        that hangs then falls silent, and does not hold up the fleet.
        """
        assert journal.fleet
        outbox = self.outbox
        is_stopped, parcels = outbox.is_stopped, outbox.hand_out(shift)
        if not (parcels or is_stopped or promised != self._told):
            return False
        last = parcels[-1].n if parcels else self._after
        waiting = outbox.count_after(last)
        until = outbox.promise_after(last, shift) or promised + shift
        shipment = Shipment(parcels, until, -shift, waiting, is_last=is_stopped and not waiting)
        if not journal.fleet.ship(outbox.label.sidecar, self._after, self._redactions, shipment):
            self.enlist(journal, shift, promised)
            return True
        self._after, self._told, self.is_done = last, promised, shipment.is_last
        self.calls += sum(parcel.is_call for parcel in parcels)
        if parcels:
            outbox.trim(last)
        return waiting > 0


def adopt(folder: Path) -> Iterator[Shipper | StoreError]:
    """The outboxes there that no recorder has, or why one cannot be opened."""
    for claim in left_behind(folder):
        try:
            yield Shipper(claim, is_left_behind=True)
        except StoreError as error:
            yield error
