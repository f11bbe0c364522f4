"""A scratch copy of what one search could find, and that search made again on it. No store is contacted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ...filters import Fields
from ...model import Operation, Version
from ...patches import SearchChange
from ...store import Graph
from ..lineage.versions import fields_of
from ..verdicts.case import search_of
from .layout import Item
from .limits import OutOfReach
from .vectors import Floats, Vectors, cosine, lengths

_AGREEMENT = 0.8
"""The share of the recorded hits that the copy must find too. A real index is approximate, and the copy is exact."""
_UNLIMITED = 2**31
_MEM0_THRESHOLD = 0.1
"""What Mem0 applies when it is given none."""


def _nearness(rows: Floats, query: Floats) -> Floats:
    return -lengths((rows - query).astype(np.float32))


_METRICS: tuple[Callable[[Floats, Floats], Floats], ...] = (cosine, _nearness, lambda rows, query: rows @ query)


@dataclass(frozen=True, eq=False)
class Memory:
    id: str
    text: str
    fields: Fields
    since: int
    vector: Callable[[], Floats | None]

    @property
    def item(self) -> Item:
        return Item(self.text, {"#id": self.id, **{name: str(value) for name, value in self.fields.items()}})


Revision = Mapping[str, Memory | None]
"""How a store differs from the recorded one: a new state for some ids, or None where a memory is gone."""

Ranking = list[tuple[Memory, float | None]]
"""Best first, each with its similarity where that is known."""


class Shelf:
    def __init__(self, graph: Graph, vectors: Vectors, operation: Operation) -> None:
        self._graph, self._vectors = graph, vectors
        self.operation, self.search = operation, search_of(operation)
        versions = graph.memories.returned_by(operation.id)
        scored = self.search.scores_are != "distance"
        self._recorded: Ranking = [
            (self.memory(version), hit.score if scored else None)
            for hit, version in zip(self.search.hits, versions, strict=True)
        ]
        by_id = {memory.id: (memory, score) for memory, score in self._recorded}
        delivery = self.search.delivery
        self._given = [by_id[id] for id in delivery.ids if id in by_id] if delivery else self._recorded
        self.given = [memory for memory, _ in self._given]
        """What the agent got."""
        self.limit = (delivery or self.search).limit
        self.threshold = (delivery or self.search).threshold

    @property
    def backend(self) -> Literal["chroma", "qdrant", "mem0"] | None:
        """The layer at which a patch would change this search."""
        backend = "mem0" if self.search.delivery else self.operation.backend
        return backend if backend in ("chroma", "qdrant", "mem0") and self.operation.kind == "retrieve" else None

    @property
    def had_room(self) -> bool:
        return self.limit is not None and len(self.given) < self.limit

    def memory(self, version: Version) -> Memory:
        text = version.text or ""
        return Memory(version.memory, text, fields_of(version), version.since, lambda: self._vectors.of(version))

    def picked_by(self, changes: Sequence[SearchChange]) -> list[SearchChange]:
        return [each for each in changes if each.backend == self.backend and each.when_hits in (None, self.limit)]

    @cached_property
    def cuts_by_distance(self) -> bool:
        """Its threshold is the most that a hit may score, so a lower one finds less. Mem0's never is."""
        if self.backend != "qdrant":
            return False
        with suppress(OutOfReach):
            return self.search.scores_are == "distance" or (not self.search.scores_are and self._metric is _nearness)
        return False

    def find(self, changes: Sequence[SearchChange], revision: Revision) -> list[Memory]:
        """What the agent would get. Where several changes set one number, the last has its way."""
        mine = self.picked_by(changes)
        limit = [self.limit or _UNLIMITED, *(change.hits for change in mine if change.hits)][-1]
        threshold = [self.threshold, *(change.threshold for change in mine if change.threshold is not None)][-1]
        lifted = threshold != self.threshold
        if lifted and self.cuts_by_distance:
            raise OutOfReach("its search's threshold is a distance")
        if not revision and not lifted and (limit <= (self.limit or _UNLIMITED) or self.had_room):
            return self.given[:limit]
        if threshold is None and self.search.delivery and self.search.scores_are == "similarity":
            threshold = _MEM0_THRESHOLD
        ranking = self.ranking(revision, limit)
        if threshold and any(score is None for _, score in ranking) and (lifted or self.had_room):
            raise OutOfReach("its search has a threshold, on scores that memtap cannot work out")
        return [memory for memory, score in ranking if not threshold or score is None or score >= threshold]

    def ranking(self, revision: Revision, depth: int) -> Ranking:
        """Where the store is as it was recorded, the recorded order stands, and the copy only carries it on."""
        if revision:
            kept = [memory for memory in self.live() if memory.id not in revision]
            held = [*kept, *filter(self._admits, filter(None, revision.values()))]
            if self.operation.kind == "read":
                return [(memory, None) for memory in held[:depth]]
            return self._ranked(held)[:depth]
        known = {memory.id: (memory, score) for memory, score in (*self._given, *self._recorded)}
        if len(known) < depth and (self.search.threshold or len(self._recorded) >= (self.search.limit or 0)):
            known |= {found[0].id: found for found in self._ranked(self.live()) if found[0].id not in known}
        return list(known.values())[:depth]

    def live(self) -> list[Memory]:
        search, at = self.search, self.operation.started_at
        owner = search.filter and search.filter.required("user_id")
        versions = self._graph.memories.live(at, user=owner if isinstance(owner, str) else None, place=search.place)
        return list(filter(self._admits, map(self.memory, versions)))

    def _admits(self, memory: Memory) -> bool:
        admitted = self.search.filter is None or self.search.filter.admits(memory.fields)
        if admitted is None:
            raise OutOfReach("its search has a filter that memtap cannot evaluate")
        return admitted

    def _ranked(self, memories: Sequence[Memory]) -> Ranking:
        metric = self._metric
        scored = self.search.scores_are != "distance" and metric is not _nearness
        return [(memory, score if scored else None) for memory, score in self._by(metric, memories)]

    def _by(self, metric: Callable[[Floats, Floats], Floats], memories: Sequence[Memory]) -> list[tuple[Memory, float]]:
        query = self._vectors.sent_by(self.operation)
        rows = [memory.vector() for memory in memories]
        if query is None or any(row is None or row.shape != query.shape for row in rows):
            if self._graph.redactions():
                raise OutOfReach("the recording is redacted, so it has only hashes of the vectors that a search needs")
            raise OutOfReach("the vectors of its search, or of some of the memories, are not in the recording")
        scores: list[float] = metric(np.array(rows, np.float32), query).tolist() if rows else []
        return sorted(zip(memories, scores, strict=True), key=lambda pair: -pair[1])

    @cached_property
    def _metric(self) -> Callable[[Floats, Floats], Floats]:
        """The one that comes closest to the recorded hits. Equal texts tie, so texts are compared and not ids."""
        live, recorded = self.live(), [memory.text for memory, _ in self._recorded]

        def agreement(metric: Callable[[Floats, Floats], Floats]) -> tuple[int, int]:
            found = [memory.text for memory, _ in self._by(metric, live)[: len(recorded)]]
            return sum(text in found for text in recorded), sum(map(str.__eq__, found, recorded))

        (shared, _), best = max(((agreement(metric), metric) for metric in _METRICS), key=lambda pair: pair[0])
        if shared < _AGREEMENT * len(recorded):
            raise OutOfReach("a search of the recorded memories does not give the recorded hits")
        return best
