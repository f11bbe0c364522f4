"""Applying search changes to the searches of Chroma, Qdrant and Mem0."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ..model import Alteration
from .changes import SearchChange
from .document import Document, Path

_DEFAULT_HITS = 10
"""Of Chroma, Qdrant and hosted Mem0 alike. That of a self-hosted Mem0 depends on its version."""
_OWNER = re.compile(r'"(?:user|agent|run)_id"')


class _Search(NamedTuple):
    hits: list[Path]
    default_hits: int | None
    threshold: Path | None
    place: int | None = None


class SearchApi(NamedTuple):
    backend: str
    path: re.Pattern[str]
    searches: Callable[[Document], list[_Search]]


def _chroma(body: Document) -> list[_Search]:
    return [_Search([("n_results",)], _DEFAULT_HITS, None)] if body.each("query_embeddings") else []


def _qdrant(body: Document, at: Path = (), place: int | None = None) -> list[_Search]:
    """A query with nothing to compare with, or one that orders or samples, is a listing."""
    query = (*at, body.spelling(at, "query", "vector"))
    if body.get(*query) is None or body.get(*query, "order_by") or body.get(*query, "sample"):
        return []
    return [_Search([(*at, "limit")], _DEFAULT_HITS, (*at, "score_threshold"), place)]


def _qdrant_batch(body: Document) -> list[_Search]:
    return [search for place, at in enumerate(body.each("searches")) for search in _qdrant(body, at, place)]


def _mem0(body: Document, default_hits: int | None = _DEFAULT_HITS) -> list[_Search]:
    hits: list[Path] = [(name,) for name in ("top_k", "limit") if body.get(name) is not None]
    return [_Search(hits or [("top_k",)], default_hits, ("threshold",))] if isinstance(body.get("query"), str) else []


def _self_hosted_mem0(body: Document) -> list[_Search]:
    """Many APIs have a path `/search`. Mem0's needs to be told whose memories to search."""
    owned = any(map(body.get, ("user_id", "agent_id", "run_id"))) or _OWNER.search(json.dumps(body.get("filters")))
    return _mem0(body, None) if owned else []


_POINTS = "/collections/[^/]+/points/(?:query|search)"
_APIS = [
    SearchApi(backend, re.compile(f"{path}/?$"), searches)
    for backend, path, searches in (
        ("chroma", "/api/(?:v1|v2/tenants/[^/]+/databases/[^/]+)/collections/[^/]+/query", _chroma),
        ("qdrant", f"{_POINTS}(?:/groups)?", _qdrant),
        ("qdrant", f"{_POINTS}/batch", _qdrant_batch),
        ("mem0", "/v[123]/memories/search", _mem0),
        ("mem0", "/search", _self_hosted_mem0),
    )
]


def search_api(path: str) -> SearchApi | None:
    return next((api for api in _APIS if api.path.search(path)), None)


def change_searches(body: Document, api: SearchApi, changes: Mapping[str, SearchChange]) -> Iterator[Alteration]:
    for search in api.searches(body):
        asked = body.get(*search.hits[0])
        asked = search.default_hits if asked is None else asked
        picked = {
            label: change
            for label, change in changes.items()
            if change.backend == api.backend and change.when_hits in (None, asked)
        }
        # Where several changes set one number, the last has its way.
        counting = [label for label, change in picked.items() if change.hits is not None][-1:]
        cutting = [label for label, change in picked.items() if change.threshold is not None][-1:]
        for label, change in picked.items():
            notes: list[str] = []
            for hits in search.hits if label in counting else ():
                notes += body.set_number(hits, change.hits, search.default_hits)
            if search.threshold and label in cutting:
                notes += body.set_number(search.threshold, change.threshold)
            if notes:
                yield Alteration(label, ", ".join(notes), search=search.place)
