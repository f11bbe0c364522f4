"""The figures for `/metrics` that have to be read from the recording. Nothing here derives or writes."""

from __future__ import annotations

import json
import os
import threading
from collections import Counter
from collections.abc import Callable

from ..address import Address
from ..model import SECOND, now
from ..store import Recording
from .processes import leave_with_parent

FINDINGS_WINDOW = 24 * 3600 * SECOND

_NICENESS = 10


def backlog(recording: Recording) -> dict[str, int]:
    return {"graph": recording.pending()}


def findings(recording: Recording) -> dict[str, int]:
    from ..attribution import checks

    until = min(recording.complete_until(), now())  # The relay runs, even while its recorder is being restarted.
    found = checks.check(recording.graph, since=now() - FINDINGS_WINDOW, complete_until=until)
    counts = Counter(finding.rule for finding in found)
    return {rule: counts[rule] for rule in checks.RULES}


def print_gauge(read: Callable[[Recording], dict[str, int]], db: Address) -> None:
    os.nice(_NICENESS)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    with Recording.open(db) as recording, recording.graph.snapshot():
        print(json.dumps(read(recording)), flush=True)
