"""Qdrant's REST API.

A query does not say whether its scores are distances or similarities. The collection's metric does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal

from msgspec.structs import replace

from ..filters import Filter
from ..model import Change, CollectionSeen, Hit, Place, Reading, Search, Vector
from .call import Act, Call, Protocol, changed, housekeeping, searched
from .conditions import EVERYTHING, all_of, any_of
from .payload import NULL, Json
from .qdrant_filters import read_filter, split_ids
from .records import is_bookkeeping_collection, is_bookkeeping_row, record
from .vectors import vector

_DEFAULT_LIMIT = 10
_METRICS: dict[str | None, Literal["distance", "similarity"]] = {
    "Cosine": "similarity",
    "Dot": "similarity",
    "Euclid": "distance",
    "Manhattan": "distance",
}
_UPDATE_MODES: dict[str | None, Literal["insert", "upsert", "patch"]] = {
    "insert_only": "insert",
    "update_only": "patch",
}
_NARROWING = ("offset", "prefetch", "using", "order_by", "group_by", "shard_key")
"""With any of these, a point may pass the filter and still be left out."""


def _place(call: Call) -> Place:
    return Place(call.base, call.path["collection"])


def _result(call: Call) -> Json:
    return call.response["result"] if call.accepted else NULL


def _reading(call: Call, acts: Iterable[Act]) -> Reading:
    return call.reading([] if is_bookkeeping_collection(call.path["collection"]) else acts)


# Collections


def _is_qdrant(call: Call) -> bool:
    """Many APIs have a path `/collections/{name}`; Qdrant's envelope tells it from them."""
    return "result" in call.response or "error" in call.response["status"] or call.exchange.status is None


def _seen(call: Call, vectors: Json, *, empty: bool) -> Reading:
    configs = [vectors] if vectors["size"].integer else [config for _, config in vectors.items()]
    widths = {config["size"].integer for config in configs}
    place = _place(call)
    width = widths.pop() if len(widths) == 1 else None
    distances = [config["distance"].text for config in configs]
    agreed = len(set(map(_METRICS.get, distances))) == 1
    seen = CollectionSeen(place, place.collection, empty, width, _METRICS.get(distances[0]) if agreed else None)
    return call.reading(collections=[seen] if _result(call) else [])


def _created(call: Call) -> Reading | None:
    return _seen(call, call.request["vectors"], empty=not call.request["init_from"]) if _is_qdrant(call) else None


def _described(call: Call) -> Reading | None:
    info = _result(call)
    empty = info["points_count"].integer == 0
    return _seen(call, info["config"]["params"]["vectors"], empty=empty) if _is_qdrant(call) else None


def _counted(call: Call) -> Reading:
    of_all = not call.request.first("filter", "shard_key") and call.request["exact"].raw is not False
    return _seen(call, NULL, empty=True) if of_all and _result(call)["count"].integer == 0 else call.reading()


def _dropped(call: Call) -> Reading | None:
    return _reading(call, [changed(Change(_place(call), "drop"))]) if _is_qdrant(call) else None


def _managed(call: Call) -> Reading | None:
    return housekeeping(call) if _is_qdrant(call) else None


def _greeted(call: Call) -> Reading | None:
    return housekeeping(call) if "qdrant" in (call.response["title"].text or "") else None


# Changes


def _upserts(place: Place, body: Json) -> Iterator[Change]:
    points = [(point["id"], point["payload"], _dense(point["vector"])) for point in body["points"]]
    batch = body["batch"]
    for row, id in enumerate(batch["ids"]):
        named = Json({name: column[row].raw for name, column in batch["vectors"].items()})
        points.append((id, batch["payloads"][row], _dense(named or batch["vectors"][row])))
    mode, filter = _UPDATE_MODES.get(body["update_mode"].text, "upsert"), read_filter(body["update_filter"])
    for id, payload, dense in points:
        if id.name and not is_bookkeeping_row(payload):
            yield Change(place, mode, _id(id), *record(payload), dense, filter=filter)


def _deletes(place: Place, body: Json) -> Iterator[Change]:
    return (Change(place, "delete", id, filter=filter) for id, filter in _selected(body))


def _payload_patches(place: Place, body: Json) -> Iterator[Change]:
    key = body["key"].text
    patch = record(Json({key: body["payload"].raw}) if key else body["payload"], partial=True)
    if not is_bookkeeping_row(body["payload"]):
        yield from (Change(place, "patch", id, *patch, filter=filter) for id, filter in _selected(body))


def _vector_patches(place: Place, body: Json) -> Iterator[Change]:
    for point in body["points"]:
        if point["id"].name:
            yield Change(place, "patch", _id(point["id"]), vector=_dense(point["vector"]))


_Changes = Callable[[Place, Json], Iterator[Change]]
_BATCHED: dict[str, _Changes] = {
    "upsert": _upserts,
    "delete": _deletes,
    "set_payload": _payload_patches,
    "overwrite_payload": _payload_patches,
    "update_vectors": _vector_patches,
}


def _batched(place: Place, body: Json) -> Iterator[Change]:
    for step in body["operations"]:
        for name, changes in _BATCHED.items():
            yield from changes(place, step[name])


def _changing(changes: _Changes, call: Call) -> Reading | None:
    if not call.request.is_object:
        return None
    statuses = {result["status"].text for result in _result(call).each()} - {None}
    wait = (call.query["wait"].text or "").lower()
    applied = wait != "false" and (statuses == {"completed"} if statuses else wait == "true")
    deferred = call.accepted and not applied
    return _reading(call, (changed(replace(one, deferred=deferred)) for one in changes(_place(call), call.request)))


def _selected(body: Json) -> list[tuple[str | None, Filter | None]]:
    """The points that a change is for: each id with any further condition, or else one filter."""
    ids = (list(body["points"]), None) if body["points"].is_list else split_ids(body["filter"])
    if ids is not None:
        return [(_id(id), ids[1]) for id in ids[0] if id.name]
    return [(None, read_filter(body["filter"]) or EVERYTHING)] if body["filter"].is_object else []


def _id(sent: Json) -> str:
    """The server takes a UUID in several spellings, and returns it in one."""
    name = sent.name or ""
    digits = name.lower().removeprefix("urn:uuid:").replace("-", "")
    if len(digits) != 32 or digits.strip("0123456789abcdef"):
        return name
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def _dense(sent: Json) -> Vector | None:
    """A bare vector, or the first dense one among named vectors. A string here is a point's id, not base64."""
    options = [sent, *(named for _, named in sent.items())] if "indices" not in sent else []
    return next(filter(None, (vector(option) for option in options if option.is_list)), None)


# Searches


def _hits(points: Iterable[Json], request: Json) -> tuple[Hit, ...]:
    selected = request["with_payload"].is_list or request["with_payload"].is_object
    return tuple(
        record(point["payload"], partial=selected).hit(_id(point["id"]), point["score"].number)
        for point in points
        if point["id"].name
    )


def _search(place: Place, request: Json, result: Json) -> Iterator[Act]:
    """One query, legacy search or scroll."""
    found = result if result.is_list else result["points"]
    points = [*found, *(point for group in result["groups"] for point in group["hits"])]
    if any(is_bookkeeping_row(point["payload"]) for point in points):
        return
    asked = [_asked(stage) for stage in (request, *request["prefetch"].each())]
    limit = request["limit"].integer or _DEFAULT_LIMIT
    last_page = found.is_list and len(found) < limit and result["next_page_offset"].is_null
    search = Search(
        place,
        _hits(points, request),
        query=next(filter(None, (query["text"].text for query in asked)), None),
        vector=next(filter(None, (_dense(query) for query in asked if query.is_list)), None),
        filter=_search_filter(request),
        limit=limit,
        threshold=request["score_threshold"].number,
        exhaustive=last_page and _considers_all(request),
    )
    by_similarity = any(not query.is_null and "order_by" not in query and "sample" not in query for query in asked)
    yield searched("retrieve" if by_similarity else "read", search)


def _asked(stage: Json) -> Json:
    """What a stage ranks by: a vector, a point's id, a text for the server to embed, or a rule such as a fusion."""
    query = stage.first("query", "vector")
    return query.first("nearest", "vector") or query


def _search_filter(request: Json) -> Filter | None:
    """A hit passed the query's own filter, and that of at least one prefetch."""
    prefetched = dict.fromkeys(read_filter(stage["filter"]) for stage in request["prefetch"].each())
    return all_of([read_filter(request["filter"]), None if None in prefetched else any_of(prefetched)])


def _considers_all(request: Json) -> bool:
    query = request.first("query", "vector")
    plain = query.is_null or query.is_list or query["nearest"].is_list
    return plain and request["score_threshold"].is_null and not any(request[name] for name in _NARROWING)


def _searched(call: Call) -> Reading | None:
    return _reading(call, _search(_place(call), call.request, _result(call))) if call.request.is_object else None


def _batch_searched(call: Call) -> Reading | None:
    searches, place, results = call.request["searches"], _place(call), _result(call)
    if not searches.is_list:
        return None
    return _reading(call, (act for n, request in enumerate(searches) for act in _search(place, request, results[n])))


def _fetched(call: Call) -> Reading | None:
    ids = Json([call.path["point"]]) if "point" in call.path else call.request["ids"]
    if not ids.is_list:
        return None
    points = _result(call).each()
    if any(is_bookkeeping_row(point["payload"]) for point in points):
        return call.reading()
    search = Search(_place(call), _hits(points, call.request), ids=tuple(_id(id) for id in ids if id.name))
    return _reading(call, [searched("read", search)])


_COLLECTION = "/collections/(?P<collection>[^/]+)"
_POINTS = f"{_COLLECTION}/points"

PROTOCOL = Protocol(
    "qdrant",
    ("POST", f"{_POINTS}/(?:(?:query|search)(?:/groups)?|scroll)", _searched),
    ("POST", f"{_POINTS}/(?:query|search)/batch", _batch_searched),
    ("POST", _POINTS, _fetched),
    ("GET", f"{_POINTS}/(?P<point>[^/]+)", _fetched),
    ("PUT", _POINTS, partial(_changing, _upserts)),
    ("POST", f"{_POINTS}/delete", partial(_changing, _deletes)),
    ("POST PUT", f"{_POINTS}/payload", partial(_changing, _payload_patches)),
    ("PUT", f"{_POINTS}/vectors", partial(_changing, _vector_patches)),
    ("POST", f"{_POINTS}/batch", partial(_changing, _batched)),
    ("POST", f"{_POINTS}/count", _counted),
    ("PUT", _COLLECTION, _created),
    ("GET", _COLLECTION, _described),
    ("DELETE", _COLLECTION, _dropped),
    ("GET", f"/collections|{_COLLECTION}/(?:exists|aliases|cluster)", _managed),
    ("PUT DELETE", f"{_COLLECTION}/index(?:/[^/]+)?", _managed),
    ("PATCH", _COLLECTION, _managed),
    ("GET", "", _greeted),
)
