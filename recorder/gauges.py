"""The figures for `/metrics` that have to be read from the recording. Nothing here derives or writes."""

from __future__ import annotations

import json
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..address import Address, Server
from ..errors import StoreDownError
from ..model import SECOND, now
from ..store import Recording
from ..store.outbox import count_waiting
from .policy import inherited_policy
from .processes import leave_with_parent

FINDINGS_WINDOW = 24 * 3600 * SECOND

_NICENESS = 10
_POLL_SECONDS = 0.5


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
    is_outbox_wanted = read is backlog and isinstance(db, Server)
    figures = {"outbox": count_waiting(Path(inherited_policy().outbox))} if is_outbox_wanted else {}
    # That figure matters most while the store is down.
    with suppress(*[StoreDownError] * is_outbox_wanted), Recording.open(db) as recording:
        while read is findings and (fleet := recording.journal.fleet) and not fleet.holds("gauging"):
            time.sleep(_POLL_SECONDS)  # Many sidecars are scraped, and the server bears one check at a time.
        with recording.graph.snapshot():
            figures |= read(recording)
    print(json.dumps(figures), flush=True)
