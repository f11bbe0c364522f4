"""The numbers of a recorded vector. The graph has only its hash, and the journal has the rest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...interceptors.payload import NULL, Json, parse
from ...interceptors.vectors import is_stand_in, vector
from ...model import Change, Operation, Search, Version, exchange_of
from ...store import Recording
from ..replay.embeddings import unpacked
from ..replay.requests import Request

Floats = NDArray[np.float32]

_NARROWEST = 2


class Vectors:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._by_digest: dict[str, Floats] = {}
        self._by_version: dict[int, Floats | None] = {}

    def sent_by(self, operation: Operation) -> Floats | None:
        """What a write stored, or what a search looked for."""
        sent = operation.detail.vector if isinstance(operation.detail, Change | Search) else None
        if sent is None:
            return None
        if sent.digest not in self._by_digest and (request := Request.of(self._recording, operation)):
            self._by_digest.update(_vectors_in(parse(request.body) or NULL))
        return self._by_digest.get(sent.digest)

    def of(self, version: Version) -> Floats | None:
        """An update that sends no vector leaves the one before it in place. One whose vector is gone does not."""
        if version.number not in self._by_version:
            graph = self._recording.graph
            history = [v for v in graph.memories.history(version.memory, version.place) if v.since <= version.since]
            writes = (graph.operations[v.written_by] for v in reversed(history) if v.written_by)
            last = next((write for write in writes if isinstance(write.detail, Change) and write.detail.vector), None)
            self._by_version[version.number] = last and self.sent_by(last)
        return self._by_version[version.number]


def lengths(rows: Floats) -> Floats:
    return np.sqrt((rows * rows).sum(axis=-1))


def cosine(rows: Floats, query: Floats) -> Floats:
    return (rows @ query / np.maximum(lengths(rows) * lengths(query), 1e-12)).astype(np.float32)


def exchange_id(operation: Operation) -> str:
    return exchange_of(operation.id)


def _vectors_in(value: Json) -> Iterator[tuple[str, Floats]]:
    if is_stand_in(value):
        return
    if (found := vector(value)) and found.width >= _NARROWEST:
        raw = value.raw
        yield found.digest, np.array(unpacked(raw) if isinstance(raw, str) else raw, np.float32)
    else:
        for part in (*value, *(member for _, member in value.items())):
            yield from _vectors_in(part)
