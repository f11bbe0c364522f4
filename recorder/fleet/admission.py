"""From what sidecars have shipped to the journal, in the order in which one proxy would have recorded it."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...errors import StoreBusyError, StoreError
from ...model import Exchange, Gap, Micros
from ...store import Journal

if TYPE_CHECKING:
    from ...store.outbox import Parcel

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5.0
_POLL_SECONDS = 0.05


def admit(journal: Journal) -> int:
    """One batch, in one transaction. Returns its size: 0 when none is due, or another process is at it."""
    if not (fleet := journal.fleet) or not fleet.arrivals.exist():
        return 0
    try:
        with journal.writing(wait=0):
            parcels = fleet.arrivals.take(fleet.horizon())
            if parcels and not _is_entered(journal, parcels):
                for parcel in parcels:
                    if not _is_entered(journal, [parcel]):
                        log.warning("A sidecar shipped something that the journal refuses. It counts as a gap.")
                        journal.append([Gap(parcel.at, parcel.at, "write_failed", int(parcel.is_call))])
    except StoreBusyError:
        return 0
    if parcels:
        fleet.call_workers()
    return len(parcels)


def _is_entered(journal: Journal, parcels: Sequence[Parcel]) -> bool:
    assert journal.fleet
    placed: list[tuple[Micros, Exchange | Gap]] = []
    try:
        with journal.writing():
            for parcel in parcels:
                if isinstance(record := parcel.opened(), Exchange | Gap):
                    placed.append((parcel.at, record))
                else:
                    journal.fleet.arrivals.note_run(record)
            enter(journal, placed)
    except StoreError:
        raise
    except Exception:
        return False
    return True


def enter(journal: Journal, placed: Sequence[tuple[Micros, Exchange | Gap]]) -> int:
    """Each record has its place in time. Under the write lock. Returns how many calls were new.

    A call can come twice, when the relay hands it to a recorder again after one has died.
    """
    assert journal.fleet
    known = journal.known(record.id for _, record in placed if isinstance(record, Exchange))
    new = [(at, record) for at, record in placed if isinstance(record, Gap) or record.id not in known]
    journal.append([record for _, record in new])
    if calls := [(record.started_at, at) for at, record in new if isinstance(record, Exchange)]:
        journal.fleet.arrivals.note_order(calls)
    return len(calls)


def admit_all(journal: Journal) -> None:
    """Those that are here by now and due, unless another process is at it."""
    assert journal.fleet
    moment = journal.fleet.now()
    while journal.fleet.arrivals.exist(until=moment) and admit(journal):
        pass


def settle(journal: Journal, *, helping: bool = True) -> bool:
    """Wait until the calls that have ended by now are in the journal, as far as their sidecars are being heard.

    It gives up after some seconds, and returns False. `helping` admits what no worker has.
    """
    if not (fleet := journal.fleet):
        return True
    moment, deadline = fleet.now(), time.monotonic() + _PATIENCE_SECONDS
    while True:
        is_shipped = all(each.until >= moment for each in fleet.sidecars() if each.state == "running")
        if is_shipped and not fleet.arrivals.exist(until=moment):
            return True
        if helping and fleet.arrivals.exist(until=moment) and admit(journal):
            continue
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
