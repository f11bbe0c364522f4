"""A recording held against what the client knows that it sent and received."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import orjson
from memtap.errors import MemtapError
from memtap.model import Exchange
from memtap.store import Journal

from .client import Done
from .subject import Files, rows
from .wire import NUMBER_HEADER, Prepared

MAY_LOSE_SECONDS = 1.0

Span = tuple[float, float]


def damage(files: Files) -> list[str]:
    faults = []
    for path in (files.journal, files.graph):
        try:
            found = [text for (text,) in rows(path, "PRAGMA integrity_check")]
        except sqlite3.Error as error:
            found = [repr(error)]
        if found != ["ok"]:
            faults.append(f"{path.name} fails its integrity check: {found[0]}")
    return faults


def gaps(files: Files) -> list[Span]:
    return rows(files.journal, "SELECT started_at / 1e6, ended_at / 1e6 FROM gaps")


def loss_faults(missing: Sequence[Done], recorded: Iterable[Span], killed_at: float) -> list[str]:
    """The relay finished a call between the client's sending and receiving it, so a gap must touch that span."""
    spans, faults = list(recorded), []
    if (window := loss_window(missing, killed_at)) > MAY_LOSE_SECONDS:
        faults.append(f"a missing call ended {window:.2f} seconds from the kill")
    if outside := [c.number for c in missing if not any(start <= c.ended and c.sent <= end for start, end in spans)]:
        faults.append(f"{len(outside)} missing calls lie in no gap, such as call {outside[0]}")
    return faults


def loss_window(missing: Iterable[Done], killed_at: float) -> float:
    return max((abs(killed_at - call.ended) for call in missing), default=0.0)


class Ledger:
    """Reads each exchange of one recording back once."""

    def __init__(self, files: Files, sent: Mapping[int, Prepared]) -> None:
        self._files, self._sent = files, sent
        self._seq = 0
        self._copies = Counter[int]()
        self._whole = set[int]()
        self._faults: list[str] = []

    def missing(self, done: Iterable[Done]) -> list[Done]:
        """A call that the client got whole, and that is recorded as cut, is missing too."""
        try:
            with Journal.open(self._files.journal) as journal:
                while found := journal.after(self._seq):
                    self._seq, exchange = found
                    self._enter(exchange)
        except MemtapError as error:
            self._faults.append(f"the journal cannot be read after row {self._seq}: {error}")
        return [call for call in done if call.number not in self._whole]

    def faults(self) -> list[str]:
        """Those found since it was last asked."""
        faults, self._faults = self._faults, []
        if (present := self._files.counts()[0]) < self._copies.total():
            faults.append(f"the journal had {self._copies.total()} calls, and now has {present}")
        return faults

    def _enter(self, exchange: Exchange) -> None:
        call = self._sent[int(exchange.request_headers[NUMBER_HEADER])]
        self._copies[call.number] += 1
        if self._copies[call.number] > 1:
            self._faults.append(f"call {call.number} is in the journal twice")
        if exchange.outcome == "complete":
            self._whole.add(call.number)
            if not (
                _same(exchange.request_body, call.request_body) and _same(exchange.response_body, call.response_body)
            ):
                self._faults.append(f"call {call.number} reads back with another body")


def _same(stored: bytes, sent: bytes) -> bool:
    """The journal promises the bytes, except that it may respell a vector at float32 precision."""
    try:
        return stored == sent or _narrowed(orjson.loads(stored)) == _narrowed(orjson.loads(sent))
    except ValueError:
        return False


def _narrowed(value: object) -> object:
    match value:
        case [float(), *_] if len(value) >= 128:
            return np.array(value, np.float32).tobytes()
        case list():
            return [_narrowed(item) for item in value]
        case dict():
            return {key: _narrowed(item) for key, item in value.items()}
    return value
