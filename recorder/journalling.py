"""Writing to the journal. Each record gets there, or is counted in a gap that does.

Only memtap's own errors are quoted in the log. Any other could hold a piece of a payload.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from msgspec import DecodeError, Struct, json, msgpack

from ..errors import MemtapError, StoreBusyError, StoreError
from ..model import HOOK_UPSTREAM, Capture, Exchange, Gap, Micros, now
from .exchanges import to_exchange
from .secrets import Keyring

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_RETRY_SECONDS = 0.05
_TRANSACTION_BYTES = 4 * 1024 * 1024
"""Decoded bodies are written once they reach this, so a batch of decompression bombs is held one at a time."""
_GAP_INTERVAL_SECONDS = 1.0
"""A nearly full disk may take a gap and no call. Gaps alone are then written this far apart."""
_decode: Callable[[bytes], Capture | Gap] = msgpack.Decoder(Capture | Gap).decode


def when_unlocked(action: Callable[[], Result]) -> Result:
    """Wait out another program's lock, however long it is held. Meanwhile the relay's queue fills."""
    warned = False
    while True:
        try:
            return action()
        except StoreBusyError:
            if not warned:
                log.warning("Another program has locked the database. Calls are relayed, and recorded when it lets go.")
            warned = True
            time.sleep(_RETRY_SECONDS)


class _Problem(Struct):
    message: str
    in_store: bool


def _size(record: Exchange | Gap) -> int:
    return 0 if isinstance(record, Gap) else len(record.request_body) + len(record.response_body)


class _Loss(Struct):
    reports: int
    reason: str


def _lost_by_hook(record: Exchange | Gap) -> Gap | None:
    """The hook says when it could not report a call. For a verdict, that is a gap like any other."""
    if isinstance(record, Gap) or (record.upstream, record.target) != (HOOK_UPSTREAM, "/lost"):
        return None
    try:
        loss = json.decode(record.request_body, type=_Loss)
    except DecodeError:
        loss = _Loss(0, "")
    reason = "overflow" if loss.reason == "overflow" else "write_failed"
    return Gap(record.started_at, record.ended_at, reason, loss.reports)


class Appender(Protocol):
    """A journal, or what stands in its place."""

    def append(self, records: Sequence[Exchange | Gap]) -> None: ...


class Scribe:
    def __init__(self, journal: Appender, redact: Callable[[Exchange], Exchange] | None = None) -> None:
        self.journal = journal
        self.narrowed: Callable[[Exchange], Exchange | None] = lambda exchange: exchange
        self._redact = redact
        self._keyring = Keyring()
        self.unwritten: Gap | None = None
        """What was lost, while even that cannot be written. Each `write` tries again."""
        self._lost = 0
        self._store_is_failing = False
        self._next_lone_gap = 0.0

    def write(self, frames: Sequence[bytes]) -> None:
        records: list[Exchange | Gap] = []
        held = 0
        for frame in frames:
            records.append(self._record(frame))
            held += _size(records[-1])
            if held >= _TRANSACTION_BYTES:
                self._settle(records)
                records, held = [], 0
        if records:
            self._settle(records)
        if self.unwritten and not (frames and self._store_is_failing and time.monotonic() < self._next_lone_gap):
            self._next_lone_gap = time.monotonic() + _GAP_INTERVAL_SECONDS
            if not self._append([self.unwritten]):
                self.unwritten = None

    def take_lost(self) -> int:
        """How many calls have become a gap here since this was last asked."""
        lost, self._lost = self._lost, 0
        return lost

    def _settle(self, records: list[Exchange | Gap]) -> None:
        records = [kept for each in records if (kept := each if isinstance(each, Gap) else self.narrowed(each))]
        records += [gap for record in records if (gap := _lost_by_hook(record))]
        problem = self._append(records)
        if problem is None:
            self._store_is_failing = False
        elif problem.in_store or len(records) == 1:
            # No record is to blame for a full disk, and trying each alone would only put the recorder behind.
            self._lose(records, problem)
        else:
            for record in records:
                if problem := self._append([record]):
                    self._lose([record], problem)

    def _record(self, frame: bytes) -> Exchange | Gap:
        try:
            record = _decode(frame)
        except DecodeError:
            return self._gap_for_call(now(), now())
        if isinstance(record, Gap):
            return record
        try:
            exchange = to_exchange(record, self._keyring)
        except Exception as error:
            log.warning("A call could not be cleared of secrets (%s), so it is not recorded.", type(error).__name__)
            return self._gap_for_call(record.started_at, record.ended_at)
        try:
            return self._redact(exchange) if self._redact else exchange
        except Exception as error:
            advice = f" {error}" if isinstance(error, MemtapError) else ""
            log.warning("A call could not be redacted (%s), so it is not recorded.%s", type(error).__name__, advice)
            return self._gap_for_call(record.started_at, record.ended_at)

    def _gap_for_call(self, started_at: Micros, ended_at: Micros) -> Gap:
        self._lost += 1
        return Gap(started_at, ended_at, "write_failed", 1)

    def _append(self, records: Sequence[Exchange | Gap]) -> _Problem | None:
        try:
            when_unlocked(lambda: self.journal.append(records))
        except StoreError as error:
            return _Problem(str(error), in_store=True)
        except Exception as error:
            return _Problem(f"The journal refused a record ({type(error).__name__}).", in_store=False)
        return None

    def _lose(self, records: Sequence[Exchange | Gap], problem: _Problem) -> None:
        if not self.unwritten and not self._store_is_failing:
            log.warning("%s Calls are still relayed, and counted as dropped in `status`.", problem.message)
        self._store_is_failing = problem.in_store
        for record in records:
            gap = record if isinstance(record, Gap) else self._gap_for_call(record.started_at, record.ended_at)
            self.unwritten = self.unwritten.joined(gap) if self.unwritten else gap
