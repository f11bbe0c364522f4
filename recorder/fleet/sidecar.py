"""A recorder whose journal is an outbox. A thread ships it, so the store's troubles never reach the recording."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from ...address import Server
from ...errors import InputError, StoreError
from ...model import HOOK_ROUTE, SECOND, Exchange, Gap, Micros, now
from ...store import Journal
from ...store.outbox import Began, Claim, Outbox, Record, Stopped, begin, bytes_beside
from ...text import counted
from ..policy import Policy
from ..processes import Complaint
from ..redaction.schemes import scheme_of
from .clock import Clock
from .shipper import Shipper, adopt

log = logging.getLogger(__name__)

MARGIN: Micros = SECOND
"""A call reaches the recorder within this time of its end, unless others queue before it."""
TICK_SECONDS = 0.25
"""Between two shipments, and two promises."""
_RETRY_SECONDS = 1.0
_LAST_SECONDS = 5.0
"""How long a stop waits for the outbox to empty."""


class Sidecar:
    """A `Destination`."""

    idle_seconds = TICK_SECONDS

    def __init__(self, store: Server, policy: Policy) -> None:
        self._store, self._folder, self._cap = store, Path(policy.outbox), policy.outbox_size
        self._clock, self._lost = Clock(), 0
        self._is_full = self._is_failing = False
        self._promised = now() - MARGIN
        claim = begin(self._folder, str(store), scheme_of(policy.redaction))
        self._outbox = Outbox(claim.path)
        self._id = self._outbox.label.sidecar
        self._ending, self._has_adopted = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._ship_all, args=[claim, policy], daemon=True)
        self._thread.start()
        self._has_adopted.wait()

    def append(self, records: Sequence[Exchange | Gap]) -> None:
        self._is_failing = True
        lost = self._add([(self._place_of(record), record) for record in records])
        self._is_failing = False
        if lost and not self._is_full:
            log.warning("The outbox is full. Calls are still relayed, and counted as dropped. See --outbox-size.")
        self._lost, self._is_full = self._lost + lost, bool(lost)

    def _add(self, placed: Sequence[tuple[Micros, Record]]) -> int:
        room = self._cap - bytes_beside(self._outbox.path) if self._cap else 1 << 62
        return self._outbox.append(placed, self._promised, self._clock.shift, room)

    def _place_of(self, record: Exchange | Gap) -> Micros:
        """A call that broke off, or that the hook tells of, may be handed over long after its last byte."""
        if isinstance(record, Gap):
            return record.started_at
        is_prompt = record.outcome == "complete" and record.route != HOOK_ROUTE
        return record.ended_at if is_prompt else max(record.ended_at, self._promised)

    def begin_batch(self) -> None:
        pass

    def end_batch(self, heard_up_to: Micros | None) -> int:
        """A promise is never taken back, unless the clock is set back. None is made while nothing can be written."""
        latest = now() - MARGIN
        if not self._is_failing:
            self._promised = min(max(self._promised, heard_up_to - MARGIN), latest) if heard_up_to else latest
        lost, self._lost = self._lost, 0
        return lost

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """After a failure the outbox is left as a death leaves it, so that its next owner records a gap."""
        with closing(self._outbox) as outbox:
            if failure:
                return
            self._add([(moment := now(), Stopped(self._id, moment))])
            self._ending.set()
            self._thread.join(_LAST_SECONDS)
            if outbox.path.exists() and (calls := outbox.count_calls()):
                message = "%s not shipped yet, and waiting in %s for the next start there, or for `memtap fleet ship`."
                log.warning(message, counted(calls, "call is", "calls are"), self._folder, extra={"waiting": calls})

    # The thread

    def _ship_all(self, claim: Claim, policy: Policy) -> None:
        with ExitStack() as stack:
            try:
                shippers = [stack.enter_context(closing(each)) for each in self._adopted()]
                own = stack.enter_context(closing(Shipper(claim, is_left_behind=False)))
                # The relay hands over again what a recorder that died had not confirmed.
                unfinished = max((each.broke_off_at for each in shippers), default=0)
                self._promised = min(self._promised, unfinished or self._promised)
                own.outbox.append([(moment := now(), Began(self._id, moment, policy.kinds))], self._promised, None, 0)
            finally:
                self._has_adopted.set()
            self._keep_shipping(own, shippers)

    def _adopted(self) -> list[Shipper]:
        adopted: list[Shipper] = []
        for each in adopt(self._folder):
            if isinstance(each, StoreError):
                log.warning("An earlier outbox is not shipped. %s", each)
            elif each.outbox.label.store == str(self._store):
                adopted.append(each)
            else:
                log.warning(
                    "%s holds calls for %s. `memtap fleet ship` sends them.", self._folder, each.outbox.label.store
                )
                each.close()
        return adopted

    def _keep_shipping(self, own: Shipper, adopted: list[Shipper]) -> None:
        trouble = Complaint(f"Calls wait in {self._folder}.", "The store is back, and they are being shipped.")
        while True:
            is_last_try = self._ending.is_set()
            with trouble.noted(), Journal.open(self._store, create=True) as journal:
                self._ship_over(journal, own, adopted, trouble)
                return
            if is_last_try:
                return
            self._ending.wait(_RETRY_SECONDS)

    def _ship_over(self, journal: Journal, own: Shipper, adopted: list[Shipper], trouble: Complaint) -> None:
        """Until all are done."""
        assert journal.fleet
        shift, shippers = self._clock.compare(journal.fleet.now), list[Shipper]()
        for each in (each for each in (own, *adopted) if not each.is_done):
            try:
                each.enlist(journal, shift, self._promised)
                shippers.append(each)
            except InputError as error:
                if each is own:
                    raise
                log.warning("%s is not shipped. %s", each.outbox.path, error)
                each.close()
                adopted.remove(each)
        while shippers := [each for each in shippers if not each.is_done]:
            shift, promised = self._clock.compare(journal.fleet.now), self._promised
            behind = [each for each in shippers if each.ship(journal, shift, promised)]
            trouble.withdraw()
            for each in shippers:
                if each.is_done:
                    each.close()
            if not behind:
                self._ending.wait(TICK_SECONDS)
