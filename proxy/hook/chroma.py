"""Chroma's persistent and ephemeral clients, reported as its HTTP API, v2."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import patching
from .imports import Adapter
from .observing import Alter, Call, Describe, Report, directory, observe_all, segment

_RECORDS = ("ids", "embeddings", "metadatas", "documents")
_SELECTION = ("ids", "where", "where_document", "limit", "offset")


def _address(call: Call) -> str:
    """A collection's id is unique, so the stores that live in memory can share an address."""
    settings = call["self"].get_settings()
    return f"embedded://chroma{directory(settings.persist_directory) if settings.is_persistent else '/:memory:'}"


def _twin(
    method: str,
    path: Callable[[Call], str],
    request: Callable[[Call], object] = lambda call: None,
    respond: Callable[[Any], object] = lambda result: result,
    alter: Alter | None = None,
) -> Describe:
    def describe(call: Call) -> Report:
        tenant, database = segment(call["tenant"] or "default_tenant"), segment(call["database"] or "default_database")
        target = f"/api/v2/tenants/{tenant}/databases/{database}/collections{path(call)}"
        return Report(_address(call), method, target, request(call), respond, alter=alter)

    return describe


def _named(call: Call) -> str:
    return f"/{segment(call['name'] or call['id'])}"


def _action(call: Call) -> str:
    return f"/{segment(call['collection_id'])}/{call.name.removeprefix('_')}"


def _collection(model: Any) -> object:
    """Its metadata and configuration are left out: an embedding function's may hold a key."""
    return {name: getattr(model, name) for name in ("id", "name", "dimension") if hasattr(model, name)}


def _found(result: Any) -> object:
    return {name: result.get(name) for name in ("ids", "documents", "metadatas", "distances")}


def _altered(call: Call) -> dict[str, object]:
    return patching.settings("chroma", ("n_results", call["n_results"]))


_METHODS: dict[str, Describe] = {
    "create_collection": _twin("POST", lambda call: "", lambda call: call.pick("name", "get_or_create"), _collection),
    "get_collection": _twin("GET", _named, respond=_collection),
    "delete_collection": _twin("DELETE", _named),
    "_modify": _twin("PUT", _named, lambda call: call.pick("new_name")),
    "_count": _twin("GET", _action),
    **dict.fromkeys(("_add", "_upsert", "_update"), _twin("POST", _action, lambda call: call.pick(*_RECORDS))),
    "_delete": _twin("POST", _action, lambda call: call.pick(*_SELECTION)),
    "_get": _twin("POST", _action, lambda call: call.pick(*_SELECTION), _found),
    "_query": _twin(
        "POST", _action, lambda call: call.pick("query_embeddings", "n_results", *_SELECTION), _found, _altered
    ),
    "reset": lambda call: Report(_address(call), "POST", "/api/v2/reset"),
}


def _patch(api: type) -> None:
    observe_all(api, "chroma", _METHODS)


ADAPTERS = [
    Adapter("chromadb", "chromadb.api.rust", ["RustBindingsAPI"], _patch),
    Adapter("chromadb", "chromadb.api.segment", ["SegmentAPI"], _patch),
]
