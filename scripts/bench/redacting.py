"""Passes recordings through memtap's own redactor, call by call and in order, as a recorder would."""

from __future__ import annotations

import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from memtap.cli.redaction import read_detectors
from memtap.model import Exchange
from memtap.recorder.policy import Redaction
from memtap.recorder.redaction.found import Found
from memtap.recorder.redaction.pseudonyms import Key
from memtap.recorder.redaction.redactor import Redactor
from memtap.recorder.redaction.schemes import declare
from memtap.store import Journal

from .command import REDACTION_KEY
from .tables import table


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
    rows = [[db.stem, *_copy(db, target / db.name, redaction, replaced)] for db in sorted(folder.glob("*.db"))]
    kinds = sorted(Counter(kind for kind, _ in replaced).items())
    listed = [f"{kind}: {value}" for kind, value in sorted(replaced) if values and kind not in ("hash", "data")]
    return "\n".join(
        [table(["Recording", "Calls", "CPU ms to redact one"], rows), "", table(["Kind", "Values"], kinds), *listed]
    )


def _copy(source: Path, target: Path, redaction: Redaction, replaced: set[tuple[str, str]]) -> tuple[int, float]:
    redactor, seconds = _Counting(redaction, replaced), 0.0
    with Journal.open(source) as old, Journal.open(target, create=True) as new:
        declare(new, redaction)
        new.append(old.gaps())
        for exchange in _exchanges(old):
            began = time.process_time()
            redacted = redactor.exchange(exchange)
            seconds += time.process_time() - began
            new.append([redacted])
        return new.count(), 1000 * seconds / max(1, new.count())


def _exchanges(journal: Journal) -> Iterator[Exchange]:
    seq = 0
    while entry := journal.after(seq):
        seq, exchange = entry
        yield exchange
