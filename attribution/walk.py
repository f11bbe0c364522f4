"""All that flowed into an operation, and all that flowed out of it.

A search returns many hits and a prompt takes few, so a walk through a search follows only the hits
that reached the answer on its path. An extractor is shown existing memories as well, but a walk
ends there: were it to go on, every memory would seem to flow into all later ones. Where an
extractor does rewrite a memory, the update has an edge by id.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..model import Edge, Operation, Value, Version
from ..store import Graph


class Lineage(Value, frozen=True):
    operations: list[Operation]
    """Oldest first."""
    edges: list[Edge]
    prompts: list[str] = []
    """In an impact: the answers whose prompt held the memory itself."""


def trace(graph: Graph, operation: Operation) -> Lineage:
    edges: list[Edge] = []
    seen, queue = {operation.id}, deque([operation.id])
    while queue:
        current = queue.popleft()
        for edge in _edges_into(graph, current, is_root=current == operation.id):
            edges.append(edge)
            if edge.source not in seen:
                seen.add(edge.source)
                queue.append(edge.source)
    return _lineage(graph, seen, edges)


def _edges_into(graph: Graph, operation: str, *, is_root: bool) -> Iterator[Edge]:
    links = graph.links.into(operation)
    yield from (link.edge for link in links)
    if is_root:
        for search in (operation, *(link.other.id for link in links if _is_extraction(graph, operation))):
            yield from _hit_edges(graph.memories.returned_by(search), search)
    for use in graph.links.uses_in(operation):
        if use.written_by is not None:
            yield from _hit_edges(graph.memories.returned_by(use.source, use.rank), use.source)


def _is_extraction(graph: Graph, operation: str) -> bool:
    return graph.operations.head(operation).kind == "extract"


def _hit_edges(versions: Iterable[Version], search: str) -> Iterator[Edge]:
    return (hit_edge(v.written_by, search, v.confidence) for v in versions if v.written_by is not None)


def hit_edge(writer: str, search: str, confidence: float) -> Edge:
    """The hit is known by its id, so the edge is as sure as the version's writer is."""
    return Edge(writer, search, "id" if confidence == 1 else "similar", confidence)


def has_resurfaced(graph: Graph, version: Version) -> bool:
    """A search showed an older text again. The version names that text's writer, which did not bring it back."""
    if version.seen_by is None or version.written_by is None:
        return False
    return version.since > graph.operations.head(version.written_by).ended_at


def impact(graph: Graph, operation: Operation) -> Lineage:
    return _forward(graph, [operation.id], graph.memories.written_by(operation.id))


def impact_of_memory(graph: Graph, history: list[Version]) -> Lineage:
    """Of this memory alone, although the call that wrote it may have written others."""
    return _forward(graph, [], history)


def _forward(graph: Graph, operations: list[str], history: list[Version]) -> Lineage:
    writers = {version.written_by for version in history if version.written_by}
    edges = [link.edge for writer in writers for link in graph.links.out_of(writer) if link.other.id in writers]
    reached = {*operations, *writers}

    def through_searches(versions: list[Version]) -> Iterator[str]:
        """Adds the searches that returned these, and the calls that were given them. Yields the answers."""
        for version in versions:
            for search, rank in graph.memories.searches_returning(version):
                reached.add(search)
                edges.extend(_hit_edges([version], search))
                prompts = {use.prompt for use in graph.links.uses_of(search) if use.rank == rank}
                links = graph.links.out_of(search)
                edges.extend(link.edge for link in links if link.other.id in prompts or link.other.kind == "extract")
                yield from prompts

    prompts = sorted(set(through_searches(history)))
    followed = {*operations, *prompts}
    queue = deque(followed)
    while queue:
        current = queue.popleft()
        onward = graph.links.out_of(current)
        edges.extend(link.edge for link in onward)
        written = [] if current in operations else graph.memories.written_by(current)
        for target in {*(link.other.id for link in onward), *through_searches(written)} - followed:
            followed.add(target)
            queue.append(target)
    return replace(_lineage(graph, reached | {edge.target for edge in edges}, edges), prompts=prompts)


def _lineage(graph: Graph, ids: Iterable[str], edges: Iterable[Edge]) -> Lineage:
    operations = sorted((graph.operations[id] for id in ids), key=lambda o: (o.started_at, len(o.id), o.id))
    order = {operation.id: position for position, operation in enumerate(operations)}
    unique = {(edge.source, edge.target): edge for edge in edges}
    return Lineage(operations, sorted(unique.values(), key=lambda edge: (order[edge.target], order[edge.source])))
