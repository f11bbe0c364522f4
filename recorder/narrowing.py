"""Recording only some kinds of operation. The other calls never reach the journal."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from ..model import HOOK_UPSTREAM, Exchange, Kind
from .extensions import reader_with

_CHANGES: frozenset[Kind] = frozenset({"write", "update"})
"""Whether an upsert is one or the other shows only in the graph."""


class Narrower:
    def __init__(self, mappings: Mapping[str, str], kinds: Collection[Kind]) -> None:
        self._kinds = frozenset(kinds) if _CHANGES.isdisjoint(kinds) else _CHANGES.union(kinds)
        self._read = reader_with(mappings)

    def narrowed(self, exchange: Exchange) -> Exchange | None:
        """A call that cannot be read could be of any kind. It stays as a blind spot, without its payloads."""
        if exchange.upstream == HOOK_UPSTREAM:
            return exchange
        try:
            reading = self._read(exchange)
        except Exception:
            reading = None
        if reading is None or (exchange.flaws and not reading.operations):
            path = exchange.target.partition("?")[0]
            return replace(exchange, target=path, request_body=b"", response_body=b"", patch=None)
        if reading.operations:
            wanted = all(operation.kind in self._kinds for operation in reading.operations)
        else:
            wanted = bool(reading.collections) or (bool(reading.events) and "write" in self._kinds)
        return exchange if wanted else None
