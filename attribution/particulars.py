"""What a person wants to know of one operation, for the terminal and for the UI."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..model import Change, Embedding, ModelCall, Operation, Place, Search, Version
from ..store import Graph


def particulars(graph: Graph, operation: Operation) -> dict[str, str]:
    """By label, those that it has."""
    sent = {"backend": f"{operation.backend}, on the route {operation.route}", "request id": operation.request_id}
    return {
        name: str(value) for name, value in (sent | _parameters(graph, operation)).items() if value not in (None, "")
    }


def _parameters(graph: Graph, operation: Operation) -> dict[str, object]:
    match operation.detail:
        case ModelCall() as call:
            tokens = (
                f"{call.prompt_tokens} in, {call.completion_tokens} out" if call.prompt_tokens is not None else None
            )
            return {
                "model": call.model,
                "temperature": call.temperature,
                "seed": call.seed,
                "max tokens": call.max_tokens,
                "tokens": tokens,
                "finish": call.finish_reason,
            }
        case Embedding() as embedding:
            width = embedding.vector and embedding.vector.width
            return {"model": embedding.model, "dimensions": width, "tokens": embedding.tokens}
        case Search() as search:
            return {
                "collection": _collection(graph, search.place),
                "query": search.query,
                "filter": search.filter,
                "limit": search.limit,
                "threshold": search.threshold,
                "purpose": "to find related memories while adding" if search.while_adding else None,
            }
        case Change() as change:
            return {
                "collection": _collection(graph, change.place),
                "memory": change.memory,
                "filter": change.filter,
                "event": change.event,
                "no effect": change.ignored,
            }


def _collection(graph: Graph, place: Place) -> str:
    return graph.memories.collection(place).name or place.collection


def rewrites(graph: Graph, versions: Iterable[Version]) -> Iterator[tuple[str, str | None, str | None]]:
    """Each memory's id, its text before the version and its text with it. None stands for no live memory."""
    for version in versions:
        earlier = graph.memories.state_at(version.memory, version.place, version.since - 1)
        before = (earlier.text or "") if earlier and earlier.live else None
        if version.live:
            yield version.memory, before, version.text or ""
        else:
            yield version.memory, version.text or before, None
