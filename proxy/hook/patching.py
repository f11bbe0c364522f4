"""A patch's search changes, for the calls that reach no socket of memtap's.

The rule is that of `patches/searches.py`, which cannot be imported here. The report of a changed call carries the
request as it was asked too, and from that the relay tells which change did what.
"""

from __future__ import annotations

import json
from typing import Any

SEARCHES_VARIABLE = "MEMTAP_HOOK_SEARCHES"
"""The changes as a JSON list."""
DONE_HEADER = "X-Memtap-Patched"
"""Tells the relay to leave a request alone."""
DEFAULT_HITS = 10

changes: list[dict[str, Any]] = []


def load(text: str | None) -> None:
    changes[:] = json.loads(text or "[]")


def settings(backend: str, hits: tuple[str, object], threshold: tuple[str, object] | None = None) -> dict[str, object]:
    """Given the name and the value of a search's two settings, the new values of those that change."""
    wanted: dict[str, object] = {}
    for change in changes:
        if change["backend"] == backend and change.get("when_hits") in (None, hits[1]):
            wanted.update(change)
    now = {"hits": hits, "threshold": threshold}
    return {old[0]: wanted[key] for key, old in now.items() if old and wanted.get(key) not in (None, old[1])}
