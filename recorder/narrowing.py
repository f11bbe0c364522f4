"""Recording only some kinds of operation. The other calls never reach the journal."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ..model import HOOK_UPSTREAM, Exchange, Kind
from ..store.extensions import MappingFolder
from .extensions import reader_with

_CHANGES: frozenset[Kind] = frozenset({"write", "update"})
"""Whether an upsert is one or the other shows only in the graph."""


class Narrower:
    def __init__(self, journal: Path, kinds: Collection[Kind]) -> None:
        self._kinds = set(kinds) | (_CHANGES if _CHANGES.intersection(kinds) else set())
        self._read = reader_with(MappingFolder(journal).read())

    def admits(self, exchange: Exchange) -> bool:
        """A call that cannot be read could be of any kind, and is left out."""
        if exchange.upstream == HOOK_UPSTREAM:
            return True
        try:
            reading = self._read(exchange)
        except Exception:
            return False
        if reading is None:
            return False
        if reading.operations:
            return all(operation.kind in self._kinds for operation in reading.operations)
        return bool(reading.collections) or (bool(reading.events) and "write" in self._kinds)
