"""Emptying outboxes into the shared store. A parcel leaves its outbox only once the store is known to have it."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...errors import InputError, StoreDownError, StoreError
from ...model import Gap, Micros, now
from ...store import Journal
from ...store.outbox import Claim, Outbox, Stopped, left_behind
from ...store.postgres.fleet import Shipment
from ..redaction.schemes import accept

_DAMAGED = "The outbox is damaged. Delete it to give up the calls that are left in it."


class Shipper:
    """For one outbox, and one thread."""

    def __init__(self, claim: Claim, *, is_left_behind: bool) -> None:
        self._claim = claim
        with ExitStack() as undo:
            undo.callback(claim.release)
            self.outbox = Outbox(claim.path)
            undo.callback(self.outbox.close)
            self.broke_off_at = 0 if self.outbox.is_stopped else self.outbox.last_promise()
            """Its last promise, if its recorder died and that is known."""
            undo.pop_all()
        self._found_at = now() if is_left_behind else None
        self._after = self._redactions = 0
        self._told: Micros | None = None
        self.calls = 0
        """That it has shipped."""
        self.is_done, self._is_open, self._is_damaged = False, True, False

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.outbox.close()
            self._claim.release(delete=self.is_done)

    @contextmanager
    def _unless_damaged(self) -> Generator[None]:
        """Other trouble may pass. Trying a damaged outbox again and again would hold up those beside it."""
        if self._is_damaged:
            raise InputError(_DAMAGED)
        try:
            yield
        except StoreError as error:
            if isinstance(error, StoreDownError) or self.outbox.is_sound():
                raise
            self._is_damaged = True
            raise InputError(_DAMAGED) from None

    def enlist(self, journal: Journal, shift: Micros, promised: Micros) -> None:
        """On each new connection. Raises InputError if the store may not have these calls, or they cannot be read."""
        with self._unless_damaged():
            self._enlist(journal, shift, promised)

    def _enlist(self, journal: Journal, shift: Micros, promised: Micros) -> None:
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
            # One that was retired, and has seen nothing since, keeps the end that its gap had.
            last = max(since, outbox.last_place())
            is_bounded = known.state == "retired" and last < known.heard_at - shift
            gap = Gap(since, known.heard_at - shift if is_bounded else self._found_at, "unclean_stop")
            outbox.append([(since, gap), (last, Stopped(label.sidecar, last))], since, shift, 0)

    def ship(self, journal: Journal, shift: Micros, promised: Micros) -> bool:
        """One batch, or only the promise. Returns whether more is waiting.

        `promised` must have been given before this was called. While it stands still, nothing is sent: a recorder
        that hangs then falls silent, and does not hold up the fleet.
        """
        with self._unless_damaged():
            return self._ship(journal, shift, promised)

    def _ship(self, journal: Journal, shift: Micros, promised: Micros) -> bool:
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
            self._enlist(journal, shift, promised)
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
