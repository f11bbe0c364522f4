"""Mem0's memory API: the hosted platform (v1 to v3), and the self-hosted server, whose paths have no version.

The server extracts, stores and ranks out of sight. An add therefore shows at most the memories that came of it, and
a search's hits are final but never known to be all.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from ..filters import Filter
from ..model import Change, EventSeen, Hit, Place, Reading, Scope, Search
from .call import Act, Call, Protocol, changed, error_message, housekeeping, searched
from .conditions import EVERYTHING, all_of, mongo_style, one_of
from .messages import message
from .payload import NULL, Json
from .records import Record, fields_scope, filter_scope, flatten

_OWNERS = ("user_id", "agent_id", "app_id", "run_id")
_SERVER_FIELDS = frozenset({"created_at", "updated_at", "timestamp", "categories", "keywords", "memory_ids", "id"})
"""Filters may use these, but only the server knows their values."""
_NARROWING = ("categories", "keywords", "start_date", "end_date", "metadata", "latest_only")
_SMALLEST_DEFAULT_PAGE = 20
"""A listing that states neither a limit nor a total may have been cut here, the self-hosted server's default."""

_MODES: dict[str, Literal["insert", "upsert", "delete"]] = {"ADD": "insert", "UPDATE": "upsert", "DELETE": "delete"}
_STATUSES: dict[str, Literal["pending", "succeeded", "failed"]] = {"SUCCEEDED": "succeeded", "FAILED": "failed"}


def _results(call: Call) -> Json:
    body = call.response if call.accepted else NULL
    return body if body.is_list else body.first("results", "memories")


def _is_mem0(call: Call, *, shown: bool) -> bool:
    """Many APIs have the self-hosted server's paths, so there a response must have `shown` Mem0's shape."""
    return "version" in call.path or shown or not call.answered


def _lists_memories(call: Call) -> bool:
    results = _results(call)
    return results.is_list and all("memory" in result for result in results)


def _record(sent: Json) -> Record:
    """Metadata lies flat beside the owners, as in the store behind the API."""
    members = {name: value.raw for name, value in sent["metadata"].items()}
    members |= {name: sent[name].raw for name in (*_OWNERS, "created_at") if sent[name]}
    text = sent.first("memory", "text").text or sent["data"].text or sent["data"].first("memory", "new_memory").text
    fields = flatten(Json(members))
    return Record(text, fields_scope(fields), fields)


def _hits(results: list[Json]) -> tuple[Hit, ...]:
    return tuple(_record(result).hit(id, result["score"].number) for result in results if (id := result["id"].name))


def _filter(sent: Json) -> Filter | None:
    owners = (one_of(name, sent[name]) for name in _OWNERS if sent[name])
    others = (Filter("opaque", name) for name in _NARROWING if sent[name] and sent[name].text != "false")
    found = all_of([*owners, mongo_style(sent["filters"]), *others])
    return found and with_unknowns(found)


def with_unknowns(filter: Filter) -> Filter:
    if filter.field in _SERVER_FIELDS or filter.field.startswith("metadata.") or "*" in filter.values:
        return Filter("opaque", filter.field)
    return replace(filter, parts=tuple(map(with_unknowns, filter.parts)))


def _changes(place: Place, results: Json, request: Json) -> Iterator[Change]:
    """The memories that came of an add. Each is filed as the request said, unless it says otherwise."""
    asked = _record(request)
    for result in results:
        id = result.first("id", "memory_id").name
        text, scope, fields = _record(result)
        mode = _MODES.get((result["event"].text or ("ADD" if text else "")).upper())
        if id and mode:
            yield Change(place, mode, id, text, asked.scope if scope == Scope() else scope, asked.fields | fields)


def _added(call: Call) -> Reading | None:
    request, results, place = call.request, _results(call), Place(call.base)
    if request["messages"].is_null or not _is_mem0(call, shown=results.is_list):
        return None
    messages = tuple(message(sent) for sent in request["messages"].each())
    if changes := [replace(change, messages=messages) for change in _changes(place, results, request)]:
        return call.reading(Act("update", one, one.scope) if one.mode == "upsert" else changed(one) for one in changes)
    receipt = results[0] if "event_id" in results[0] else call.response
    status = (receipt["status"].text or "").upper()
    event = receipt["event_id"].name
    finished = results.is_list and (status == "SUCCEEDED" or not (status or event))
    _, scope, fields = _record(request)
    submit = Change(place, "submit", None, None, scope, fields, messages=messages, event=event)
    return call.reading([changed(replace(submit, deferred=call.accepted and not finished))])


def _event(call: Call) -> Reading:
    body, place = call.response, Place(call.base)
    if not call.accepted or not body["status"].text:
        return call.reading()
    status = _STATUSES.get((body["status"].text or "").upper(), "pending")
    changes = tuple(_changes(place, body["results"], body["payload"]))
    error = error_message(body) or error_message(body["metadata"]) if status == "failed" else None
    return call.reading(events=[EventSeen(place, call.path["event"], status, changes, error)])


def _searched(call: Call) -> Reading | None:
    request, filter = call.request, _filter(call.request)
    if request["query"].text is None or not _is_mem0(call, shown=_lists_memories(call)):
        return None
    if "version" not in call.path and not _results(call) and filter_scope(filter) == Scope():
        return None  # With no hit and no owner, this could be any search API.
    search = Search(
        Place(call.base),
        _hits(list(_results(call))),
        query=request["query"].text,
        filter=filter,
        limit=request.first("top_k", "limit").integer,
        threshold=request["threshold"].number,
        scores_are="similarity",
        final=True,
    )
    return call.reading([searched("retrieve", search)])


def _listed(call: Call) -> Reading | None:
    is_post = call.exchange.method == "POST"
    if is_post and ("version" not in call.path or not call.request.is_object or "messages" in call.request):
        return None
    if not _is_mem0(call, shown=_lists_memories(call)):
        return None
    asked = call.parameters
    results, limit = _results(call), asked.first("page_size", "top_k", "limit").integer
    total = call.response["count"].integer
    whole = len(results) < (limit or _SMALLEST_DEFAULT_PAGE) if total is None else len(results) == total
    first_and_last = (asked["page"].integer or 1) == 1 and not call.response["next"]
    search = Search(
        Place(call.base),
        _hits(list(results)),
        filter=_filter(asked),
        limit=limit,
        exhaustive=results.is_list and whole and first_and_last,
        final=True,
    )
    return call.reading([searched("read", search)])


def _got(call: Call) -> Reading | None:
    if not _is_mem0(call, shown="memory" in call.response or call.response.is_null):
        return None
    hits = _hits([call.response] if call.accepted else [])
    return call.reading([searched("read", Search(Place(call.base), hits, ids=(call.path["memory"],), final=True))])


def _confirmed(call: Call) -> bool:
    return _is_mem0(call, shown="memor" in (call.response["message"].text or "").lower() or "memory" in call.response)


def _updated(call: Call) -> Reading | None:
    if not call.request.is_object or not _confirmed(call):
        return None
    return call.reading([changed(Change(Place(call.base), "patch", call.path["memory"], *_record(call.request)))])


def _deleted(call: Call) -> Reading | None:
    change = Change(Place(call.base), "delete", call.path["memory"])
    return call.reading([changed(change)]) if _confirmed(call) else None


def _deleted_all(call: Call) -> Reading | None:
    filter = _filter(call.query) or EVERYTHING
    change = Change(Place(call.base), "delete", filter=filter, deferred="event_id" in call.response)
    return call.reading([changed(change)]) if _confirmed(call) else None


def _deleted_owner(call: Call) -> Reading:
    filter = one_of(f"{call.path['kind']}_id", Json(call.path["owner"]))
    return call.reading([changed(Change(Place(call.base), "delete", filter=filter))])


def _batched(call: Call) -> Reading | None:
    listed, place = call.request.first("memories", "memory_ids"), Place(call.base)
    if not listed.is_list:
        return None
    mode = "patch" if call.exchange.method == "PUT" else "delete"
    named = ((sent.name or sent.first("memory_id", "id").name, sent) for sent in listed)
    return call.reading(changed(Change(place, mode, id, *_record(sent))) for id, sent in named if id)


def _reset(call: Call) -> Reading | None:
    return call.reading([changed(Change(Place(call.base), "drop"))]) if call.answered and _confirmed(call) else None


_VERSION = "(?:/(?P<version>v[123]))?"
_MEMORIES = f"{_VERSION}/memories"
_MEMORY = f"{_MEMORIES}/(?!(?:search|add)/?$)(?P<memory>[^/]+)"

PROTOCOL = Protocol(
    "mem0",
    ("POST", f"{_MEMORIES}/search", _searched),
    ("POST", "/search", _searched),
    ("POST", f"{_MEMORIES}(?:/add)?", _added),
    ("GET POST", _MEMORIES, _listed),
    ("GET", _MEMORY, _got),
    ("PUT", _MEMORY, _updated),
    ("DELETE", _MEMORY, _deleted),
    ("DELETE", _MEMORIES, _deleted_all),
    ("DELETE", "/v[12]/entities/(?P<kind>user|agent|app|run)/(?P<owner>[^/]+)", _deleted_owner),
    ("PUT DELETE", "/v1/batch", _batched),
    ("POST", "/reset", _reset),
    ("GET", "/v1/event/(?P<event>[^/]+)", _event),
    ("GET", f"{_MEMORY}/history|/v1/(?:ping|entities|events)", housekeeping),
    ("POST", "/v1/feedback", housekeeping),
)
