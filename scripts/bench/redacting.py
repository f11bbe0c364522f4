"""Passes recordings through memtap's own redactor, call by call and in order, as a recorder would."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from memtap.cli.redaction import read_detectors
from memtap.model import Capture, Exchange
from memtap.recorder.journalling import Scribe
from memtap.recorder.policy import Redaction
from memtap.recorder.redaction.found import Found
from memtap.recorder.redaction.pseudonyms import Key
from memtap.recorder.redaction.redactor import Redactor
from memtap.recorder.redaction.schemes import declare
from memtap.store import Journal
from msgspec import msgpack
from msgspec.structs import asdict

from .command import REDACTION_KEY
from .tables import table

_WARM_UP = 30


class _Counting(Redactor):
    """Notes each distinct value."""

    def __init__(self, redaction: Redaction, values: set[tuple[str, str]]) -> None:
        super().__init__(redaction, Key.required())
        self._values = values

    def find(self, text: str, field: str = "") -> list[Found]:
        found = super().find(text, field)
        self._values.update((each.kind, each.value) for each in found)
        return found


def redact_all(folder: Path, target: Path, detectors: str, *, values: bool) -> str:
    os.environ.pop("MEMTAP_REDACTION_KEY_FILE", None)
    os.environ["MEMTAP_REDACTION_KEY"] = REDACTION_KEY
    redaction, replaced = Redaction(read_detectors(detectors)), set[tuple[str, str]]()
    target.mkdir(parents=True)
    for file in folder.glob("*.jsonl"):
        shutil.copy(file, target)
    rows = [[db.stem, _copy(db, target / db.name, redaction, replaced)] for db in sorted(folder.glob("*.db"))]
    kinds = sorted(Counter(kind for kind, _ in replaced).items())
    listed = [f"{kind}: {value}" for kind, value in sorted(replaced) if values and kind not in ("hash", "data")]
    return "\n".join([table(["Recording", "Calls"], rows), "", table(["Kind", "Values"], kinds), *listed])


def _copy(source: Path, target: Path, redaction: Redaction, replaced: set[tuple[str, str]]) -> int:
    redactor = _Counting(redaction, replaced)
    with Journal.open(source) as old, Journal.open(target, create=True) as new:
        declare(new, redaction)
        new.append(old.gaps())
        for exchange in _exchanges(old):
            new.append([redactor.exchange(exchange)])
        return new.count()


def costs(folder: Path, detectors: str, calls: int) -> str:
    rows: list[list[object]] = []
    for db in sorted(folder.glob("*.db")):
        with Journal.open(db) as journal:
            frames = list(map(_frame, islice(_exchanges(journal, journal.last_seq() // 2), _WARM_UP + calls)))
        redactor = Redactor(Redaction(read_detectors(detectors)), Key(REDACTION_KEY))
        plain, redacted = _milliseconds(frames, None), _milliseconds(frames, redactor)
        rows.append([db.stem, sum(map(len, frames)) // len(frames), plain, redacted, redacted / plain])
    return table(["Recording", "Bytes a call", "CPU ms, plain", "CPU ms, redacted", "Ratio"], rows)


def _milliseconds(frames: list[bytes], redactor: Redactor | None) -> float:
    """For one call, from the relay's frame to its commit."""
    with tempfile.TemporaryDirectory() as scratch, Journal.open(Path(scratch, "db"), create=True) as journal:
        scribe = Scribe(journal, redactor and redactor.exchange)
        scribe.write(frames[:_WARM_UP])
        began = time.process_time()
        for frame in frames[_WARM_UP:]:
            scribe.write([frame])
        return 1000 * (time.process_time() - began) / (len(frames) - _WARM_UP)


def _frame(exchange: Exchange) -> bytes:
    fields = asdict(exchange)
    for side in ("request_headers", "response_headers"):
        kept = ((name, value) for name, value in fields[side].items() if name != "content-encoding")
        fields[side] = tuple((name.encode(), value.encode()) for name, value in kept if value != "[redacted]")
    return msgpack.encode(Capture(**fields))


def _exchanges(journal: Journal, seq: int = 0) -> Iterator[Exchange]:
    while entry := journal.after(seq):
        seq, exchange = entry
        yield exchange
