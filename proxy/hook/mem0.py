"""mem0ai, at three layers.

library   `add` and `search` of `Memory` and `AsyncMemory`, reported as the self-hosted server's routes
store     the one interface behind which Mem0 keeps every vector store, so FAISS and pgvector too
hosted    the HTTP calls of `MemoryClient` and `AsyncMemoryClient`, which still go straight to their host
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from . import patching
from .imports import Adapter
from .observing import Call, Describe, Report, Response, after, directory, observe, observe_all, segment, tell

_LIBRARY = "embedded://mem0"
_OWNERS = ("user_id", "agent_id", "run_id")
_HOSTED_SEARCH = re.compile(r"/v[123]/memories/search/?$")

_stores: WeakKeyDictionary[Any, tuple[str, str]] = WeakKeyDictionary()
"""The address and the collection of each store that Mem0 has made."""


# The library


def _add(call: Call) -> Report | None:
    if call["infer"] is False:
        return None  # Each message is written as it stands, and the store's calls say so.
    messages = (
        [{"role": "user", "content": call["messages"]}] if isinstance(call["messages"], str) else call["messages"]
    )
    return Report(_LIBRARY, "POST", "/v1/memories", {"messages": messages, **call.pick("metadata", *_OWNERS)})


def _search(call: Call) -> Report:
    request = call.pick("query", "filters", _hits(call), "threshold", *_OWNERS)
    return Report(_LIBRARY, "POST", "/v1/memories/search", request, alter=_altered)


def _hits(call: Call) -> str:
    """2.x renamed this argument, and ignores the old name."""
    return "top_k" if call.takes("top_k") else "limit"


def _altered(call: Call) -> dict[str, object]:
    threshold = ("threshold", call["threshold"]) if call.takes("threshold") else None
    return patching.settings("mem0", (_hits(call), call[_hits(call)]), threshold)


def _patch_library(memory: type) -> None:
    observe_all(memory, "mem0", {"add": _add, "search": _search})


# Its stores


def _address(provider: str, setting: Callable[[str], Any]) -> str:
    """The same from run to run, and with no password in it."""
    from urllib.parse import urlsplit

    urls = (str(setting(name)) for name in ("connection_string", "url", "mongo_uri", "redis_url", "valkey_url"))
    if url := next((urlsplit(url) for url in urls if "://" in url), None):
        parts = [url.netloc.rpartition("@")[2], *url.path.split("/")]
    elif setting("host"):
        parts = [f"{setting('host')}:{setting('port') or ''}".removesuffix(":"), setting("dbname")]
    else:
        return f"embedded://mem0-{segment(provider)}{directory(setting('path')) if setting('path') else ''}"
    return "/".join([f"embedded://mem0-{segment(provider)}", *(segment(part) for part in parts if part)])


def _made_store(call: Call) -> None:
    store = call.result
    settings: dict[str, Any] = dict(call["config"])
    address = _address(call["provider_name"], lambda name: settings.get(name) or getattr(store, name, None))
    collection = f"/stores/{segment(settings.get('collection_name') or 'mem0')}"
    _stores[store] = address, collection
    observe_all(type(store), "mem0 store", _STORE_METHODS, optional=["reset"])
    if getattr(store, "docstore", None) == {}:  # FAISS keeps its records there.
        tell(Report(address, "POST", f"{collection}/empty"))


def _store_call(action: str, request: Callable[[Call], object], respond: Callable[[Any], object]) -> Describe:
    def describe(call: Call) -> Report | None:
        if call["self"] not in _stores:
            return None
        address, collection = _stores[call["self"]]
        return Report(address, "POST", f"{collection}/{action}", request(call), respond, unless_seen_inside=True)

    return describe


def _store_change(action: str, *names: str) -> Describe:
    return _store_call(action, lambda call: call.pick(*names), lambda result: {})


def _store_read(action: str) -> Describe:
    def request(call: Call) -> object:
        return {**call.pick("query", "vectors", "vector_id", "filters"), "limit": call["top_k"] or call["limit"]}

    return _store_call(action, request, _rows)


def _rows(result: Any) -> list[object]:
    """Stores give one row, a list of rows, or such a list inside a list or beside a cursor."""
    if hasattr(result, "payload"):
        return [{"id": result.id, "score": getattr(result, "score", None), "payload": result.payload}]
    parts: Any = result if type(result) in (list, tuple) else ()
    return [row for part in parts for row in _rows(part)]


_STORE_METHODS = {
    "insert": _store_change("insert", "ids", "vectors", "payloads"),
    "update": _store_change("update", "vector_id", "vector", "payload"),
    "delete": _store_change("delete", "vector_id"),
    **dict.fromkeys(("delete_col", "reset"), _store_change("drop")),
    **{name: _store_read(name) for name in ("search", "get", "list")},
}


def _patch_factory(factory: type) -> None:
    after(factory, "create", _made_store)


# The hosted client


def _made_client(call: Call) -> None:
    client = call["self"]
    http: Any = getattr(client, "async_client", None) or client.client

    def describe(sending: Call) -> Report | None:
        request = sending["request"]
        if request.url.netloc != http.base_url.netloc or sending["stream"]:
            return None  # The agent gave Mem0 an HTTP client that it uses for other things too.
        upstream = f"{request.url.scheme}://{request.url.netloc.decode()}"
        # The headers hold the key. The recorder needs it, to remove it wherever it is echoed.
        headers = request.headers.multi_items()
        target = request.url.raw_path.decode()
        return Report(upstream, request.method, target, request.content, _response, headers, alter=_altered_request)

    observe(http, "send", "mem0 client", describe)


def _altered_request(sending: Call) -> dict[str, object]:
    asked: Any = sending["request"]
    if asked.method != "POST" or not _HOSTED_SEARCH.search(asked.url.path):
        return {}
    body: dict[str, object] = json.loads(asked.content)
    if not (settings := _hosted_settings(body)):
        return {}
    body.update(settings)
    headers = [(name, value) for name, value in asked.headers.raw if name.lower() != b"content-length"]
    if _hosted_settings(body):  # The relay may carry this call too, and another change would match it there.
        headers.append((patching.DONE_HEADER.encode(), b"1"))
    request = asked.__class__("POST", asked.url, headers=headers, content=json.dumps(body), extensions=asked.extensions)
    return {"request": request}


def _hosted_settings(body: dict[str, object]) -> dict[str, object]:
    name = "limit" if body.get("top_k") is None and body.get("limit") is not None else "top_k"
    hits = patching.DEFAULT_HITS if body.get(name) is None else body[name]
    return patching.settings("mem0", (name, hits), ("threshold", body.get("threshold")))


def _response(response: Any) -> Response:
    headers = [(name, value) for name, value in response.headers.multi_items() if name != "content-encoding"]
    return Response(response.status_code, headers, response.content)


def _patch_client(client: type) -> None:
    after(client, "__init__", _made_client)


ADAPTERS = [
    Adapter("mem0ai", "mem0.memory.main", ["Memory", "AsyncMemory"], _patch_library),
    Adapter("mem0ai", "mem0.utils.factory", ["VectorStoreFactory"], _patch_factory),
    Adapter("mem0ai", "mem0.client.main", ["MemoryClient", "AsyncMemoryClient"], _patch_client),
]
