"""Putting one exchange's operations into the graph."""

from __future__ import annotations

from msgspec.structs import replace

from ...interceptors import is_bookkeeping_collection, is_transcript_query
from ...model import Change, Embedding, Micros, Operation, Reading, Search, Vector
from ...store import Graph
from ...text import key
from . import clues, episodes, layers, versions
from .matching import Matcher
from .rules import find_sources
from .statements import record_statements


def add_reading(graph: Graph, reading: Reading, at: Micros) -> None:
    for collection in reading.collections:
        graph.memories.describe(collection, at)
    for operation in layers.unseen(graph, reading.operations):
        place = getattr(operation.detail, "place", None)
        if place is None or not is_bookkeeping_collection(graph.memories.collection(place).name):
            _add_operation(graph, _completed(graph, operation))
    for event in reading.events:
        versions.apply_event(graph, event, at)


def _add_operation(graph: Graph, operation: Operation) -> None:
    graph.operations.add(operation)
    episodes.link(graph, operation)
    if isinstance(operation.detail, Search):
        versions.record_hits(graph, operation, operation.detail)
    elif isinstance(operation.detail, Change):
        versions.apply(graph, operation, operation.detail)
    # Over a third of all operations are embeddings that succeeded, which have no source and state nothing.
    if not (isinstance(operation.detail, Embedding) and operation.ok):
        Matcher(graph, find_sources).link(operation.id)
        record_statements(graph, operation)
    graph.operations.add_clues(operation, clues.left_by(operation))


def _completed(graph: Graph, operation: Operation) -> Operation:
    """Fill in what the payload leaves out and earlier operations tell."""
    match operation.detail:
        case Search() as search:
            return _completed_search(graph, operation, search)
        case Change() as change:
            if embedding := _embedding_of(graph, operation, change.vector):
                # A store may hold only the vector, with the text kept elsewhere.
                text = embedding.text if change.text is None and change.mode != "patch" else change.text
                change = replace(change, text=text, embedding_model=embedding.model)
            return versions.classify(graph, operation, change)
        case _:
            return episodes.completed(graph, operation)


def _completed_search(graph: Graph, operation: Operation, search: Search) -> Operation:
    if embedding := _embedding_of(graph, operation, search.vector):
        search = replace(search, query=search.query or embedding.text, embedding_model=embedding.model)
    if search.query and search.place.collection:
        start = operation.started_at
        proposed = graph.operations.with_clue(clues.of_text("fact", search.query), start - clues.STEP, start, 1)
        search = replace(search, while_adding=bool(proposed) or is_transcript_query(search.query))
    if search.scores_are is None and operation.kind == "retrieve":
        search = replace(search, scores_are=graph.memories.collection(search.place).metric)
    if any(hit.text is None for hit in search.hits):
        known = graph.memories.newest_versions(search.place, [hit.id for hit in search.hits])
        hits = (replace(h, text=known[h.id][2]) if h.text is None and h.id in known else h for h in search.hits)
        search = replace(search, hits=tuple(hits))
    owners = {hit.scope.user for hit in search.hits}
    if search.ids and operation.scope.user is None and len(owners) == 1 and None not in owners:
        operation = replace(operation, scope=search.hits[0].scope, basis="linked")
    return replace(operation, detail=search)


def _embedding_of(graph: Graph, operation: Operation, vector: Vector | None) -> Embedding | None:
    """However long ago it was made: an agent may cache its embeddings."""
    for head in graph.operations.with_clue(key("vector", vector.digest), 0, operation.started_at, 1) if vector else []:
        if isinstance(embedding := graph.operations[head.id].detail, Embedding):
            return embedding
    return None
