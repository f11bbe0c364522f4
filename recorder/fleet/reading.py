"""Reading exchanges ahead. It needs nothing of the graph, so every worker can do it while one links."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import msgpack

from ... import __version__
from ...model import Exchange, Micros, Reading, Value
from ...store import Journal, Recording
from ...store.graph_schema import GRAPH_VERSION
from ...text import key
from .. import budget


class Prepared(Value, frozen=True):
    """All that linking needs of an exchange that was read without trouble."""

    id: str
    ended_at: Micros
    reading: Reading


_decode = msgpack.Decoder(Prepared).decode


def read_ahead(recording: Recording) -> int:
    """One batch. Returns its size."""
    from ..extensions import reader_with

    journal, graph = recording.journal, recording.graph
    assert journal.fleet
    mappings = graph.extensions.of("mapping")
    reader = _fingerprint(journal, mappings)
    if claimed := journal.fleet.readings.claim(reader, graph.derived_up_to):
        read = reader_with(mappings)
        with budget.enforced():
            made = {seq: packed for seq in claimed if (found := journal.at(seq)) and (packed := _prepared(read, found))}
        journal.fleet.readings.save(reader, made)
    return len(claimed)


def _prepared(read: Callable[[Exchange], Reading | None], exchange: Exchange) -> bytes | None:
    """Whatever is out of the ordinary is left to the linking, which knows what to say of it."""
    with suppress(Exception, budget.Overrun), budget.one_exchange():
        if (reading := read(exchange)) is not None and not exchange.flaws:
            packed = msgpack.encode(prepared := Prepared(exchange.id, exchange.ended_at, reading))
            return packed if _decode(packed) == prepared else None
    return None


def to_link(recording: Recording) -> Iterator[tuple[int, Exchange | Prepared]]:
    """What the graph lacks, in order. Under its write lock."""
    journal, graph = recording.journal, recording.graph
    assert journal.fleet
    reader, seq = _fingerprint(journal, graph.extensions.of("mapping")), graph.derived_up_to
    journal.fleet.readings.discard(through=seq)
    while page := journal.fleet.readings.after(reader, seq):
        for seq, packed in page:
            if found := _decode(packed) if packed else journal.at(seq):
                yield seq, found


def _fingerprint(journal: Journal, mappings: dict[str, str]) -> int:
    from ..extensions import plugins

    loaded = [(plugin.name, plugin.source) for plugin in plugins() if plugin.protocol]
    return key(repr((__version__, GRAPH_VERSION, journal.edition, mappings, loaded)))
