"""qdrant-client's local mode, reported as Qdrant's REST API."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from . import patching
from .imports import Adapter
from .observing import Alter, Call, Describe, Report, directory, observe, observe_all, segment

_LAYER = "qdrant"
_UPLOADS = ("_upload_points", "upload_collection")
_QUERY = ("query", "using", "prefetch", "limit", "offset", "with_payload", "score_threshold", "order_by", "group_by")

_addresses: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def _address(client: Any) -> str:
    """Each store in memory is a store of its own."""
    if client not in _addresses:
        path = directory(client.location) if client.persistent else f"/:memory:/{os.urandom(4).hex()}"
        _addresses[client] = f"embedded://qdrant{path}"
    return _addresses[client]


def _twin(
    method: str,
    path: str,
    request: Callable[[Call], object] = lambda call: None,
    result: Callable[[Any], object] = lambda result: result,
    alter: Alter | None = None,
) -> Callable[[Call], Report]:
    def respond(found: object) -> object:
        return {"result": result(found)}

    def describe(call: Call) -> Report:
        target = f"/collections/{segment(call['collection_name'])}{path}"
        return Report(_address(call["self"]), method, target, request(call), respond, alter=alter)

    return describe


def _change(method: str, path: str, request: Callable[[Call], object]) -> Callable[[Call], Report]:
    return _twin(method, f"/points{path}?wait=true", request)


def _points(call: Call) -> object:
    points = call["points"]
    return {"batch" if hasattr(points, "ids") else "points": points, **call.pick("update_filter", "update_mode")}


def _selected(selector: Any) -> dict[str, object]:
    """A selector is a list of ids, a filter, or an object that holds either."""
    if hasattr(selector, "must"):
        return {"filter": selector}
    if hasattr(selector, "filter"):
        return {"filter": selector.filter}
    return {"points": getattr(selector, "points", selector)}


def _payload(call: Call) -> object:
    return {**call.pick("payload", "key"), **_selected(call["points"])}


def _query(call: Call) -> object:
    return {**call.pick(*_QUERY), "filter": call["query_filter"] or call["scroll_filter"]}


def _search(call: Call) -> object:
    is_named = isinstance(call["query_vector"], tuple)
    vector = dict(zip(("name", "vector"), call["query_vector"])) if is_named else call["query_vector"]
    return {**call.pick(*_QUERY), "vector": vector, "filter": call["query_filter"]}


def _settings(query: object, limit: object, threshold: object) -> dict[str, object]:
    if query is None or hasattr(query, "order_by") or hasattr(query, "sample"):
        return {}  # A listing.
    return patching.settings("qdrant", ("limit", limit or patching.DEFAULT_HITS), ("score_threshold", threshold))


def _altered(call: Call) -> dict[str, object]:
    return _settings(call["query" if call.takes("query") else "query_vector"], call["limit"], call["score_threshold"])


def _altered_batch(call: Call) -> dict[str, object]:
    """The requests are the agent's own objects, so those that change are copied."""
    requests: Any = call["requests"]
    if type(requests) not in (list, tuple):
        return {}  # Reading an iterator would use it up.
    settings = [
        _settings(one.query if hasattr(one, "query") else one.vector, one.limit, one.score_threshold)
        for one in requests
    ]
    copies = [(getattr(one, "model_copy", None) or one.copy)(update=new) for one, new in zip(requests, settings)]
    return {"requests": copies} if any(settings) else {}


def _batch(call: Call) -> object:
    return {"searches": call["requests"]}


def _uploaded(call: Call) -> Report | None:
    """An upload may be given generators, so its points are read where the collection receives them."""
    if call.outer is None or call.outer.name not in _UPLOADS:
        return None
    return _change("PUT", "", lambda upload: _points(call))(call.outer)


_METHODS: dict[str, Describe] = {
    "create_collection": _twin("PUT", "", lambda call: {"vectors": call["vectors_config"], **call.pick("init_from")}),
    "get_collection": _twin("GET", ""),
    "delete_collection": _twin("DELETE", ""),
    "upsert": _change("PUT", "", _points),
    "update_vectors": _change("PUT", "/vectors", _points),
    "set_payload": _change("POST", "/payload", _payload),
    "overwrite_payload": _change("PUT", "/payload", _payload),
    "delete": _change("POST", "/delete", lambda call: _selected(call["points_selector"])),
    "batch_update_points": _change("POST", "/batch", lambda call: {"operations": call["update_operations"]}),
    "retrieve": _twin("POST", "/points", lambda call: call.pick("ids", "with_payload")),
    "count": _twin("POST", "/points/count", lambda call: {"filter": call["count_filter"]}),
    "scroll": _twin("POST", "/points/scroll", _query, lambda page: {"points": page[0], "next_page_offset": page[1]}),
    "query_points": _twin("POST", "/points/query", _query, alter=_altered),
    "query_points_groups": _twin("POST", "/points/query/groups", _query, alter=_altered),
    "query_batch_points": _twin("POST", "/points/query/batch", _batch, alter=_altered_batch),
    "search": _twin("POST", "/points/search", _search, alter=_altered),
    "search_batch": _twin("POST", "/points/search/batch", _batch, alter=_altered_batch),
    **dict.fromkeys(_UPLOADS, lambda call: None),
}


def _patch(client: type) -> None:
    observe_all(client, _LAYER, _METHODS, optional=[name for name in _METHODS if name.startswith(("query", "search"))])


def _patch_collection(collection: type) -> None:
    observe(collection, "upsert", _LAYER, _uploaded)


ADAPTERS = [
    Adapter("qdrant-client", "qdrant_client.local.qdrant_local", ["QdrantLocal"], _patch),
    Adapter("qdrant-client", "qdrant_client.local.async_qdrant_local", ["AsyncQdrantLocal"], _patch),
    Adapter("qdrant-client", "qdrant_client.local.local_collection", ["LocalCollection"], _patch_collection),
]
