"""EverMemOS: the v2 API of the everos server and its cloud, and the older v0 API of the evermemos client.

An add only buffers messages, and no response or task names the memories that came of them. Every add therefore stays
deferred, whatever its status: a finished add with no known memories would read as one that kept nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..filters import Filter
from ..model import Change, EventSeen, Hit, Message, Place, Reading, Scope, Search
from ..text import key
from .call import Call, Protocol, changed, error_message, housekeeping, searched
from .conditions import all_of, one_of
from .everos_prompts import profile_text
from .messages import message
from .payload import NULL, Json

_TEXT_KEYS = ("episode", "atomic_fact", "foresight", "content", "approach", "summary")
_V2_KINDS = ("episodes", "profiles", "agent_cases", "agent_skills")
_OWNERS = {"user_id": "user_id", "agent_id": "agent_id", "session_id": "run_id", "group_id": "run_id"}
"""Each key of a request, and the field under which a memory's scope answers to it."""
_NARROWING = ("filters", "group_ids", "start_time", "end_time")
_EVERYONE = "__all__"


def _place(call: Call) -> Place:
    """Each app and project is a store of its own."""
    parts = [call.request[name].name or "default" for name in ("app_id", "project_id")]
    return Place(call.base if parts == ["default", "default"] else "/".join([call.base, *parts]))


def _filter(asked: Json) -> Filter | None:
    owners = (
        one_of(field, asked[name]) for name, field in _OWNERS.items() if asked[name].name not in (None, _EVERYONE)
    )
    return all_of([*owners, *(Filter("opaque", name) for name in _NARROWING if asked[name])])


def _hits(memories: Iterable[Json], owner: str | None) -> Iterator[Hit]:
    """An agent may prompt with an episode, its facts or a profile's items, so each is a hit."""
    for memory in memories:
        id, score = memory["id"].name, memory["score"].number
        scope = Scope(
            memory["user_id"].name or owner, memory["agent_id"].name, memory.first("session_id", "group_id").name
        )
        body = memory.first(*_TEXT_KEYS)
        if id and body.text:
            yield Hit(id, body.text, score, scope)
        else:
            yield from (Hit(_id_of(text, scope), text, score, scope) for part in body.each() if (text := part.text))
        for fact in memory["atomic_facts"]:
            if fact_id := fact["id"].name:
                yield Hit(fact_id, fact["content"].text, fact["score"].number, scope)
        profile = memory["profile_data"]
        for item in (memory, *profile["explicit_info"], *profile["implicit_traits"]):
            if body.is_null and (text := profile_text(item)):
                yield Hit(_id_of(text, scope), text, score, Scope(scope.user))


def _id_of(text: str, scope: Scope) -> str:
    """For an item that has no id of its own."""
    return f"item_{key(scope.user or '', text) & 0xFFFFFFFFFFFF:012x}"


def _search(call: Call, asked: Json, memories: Iterable[Json]) -> Reading:
    limit = asked["top_k"].integer
    search = Search(
        _place(call),
        tuple(_hits(memories, asked["user_id"].name)),
        query=asked["query"].text,
        filter=_filter(asked),
        limit=limit if limit and limit > 0 else None,
        threshold=asked.first("min_score", "radius").number,
        scores_are="similarity",
        final=True,
    )
    return call.reading([searched("retrieve", search)])


def _listing(call: Call, asked: Json, memories: list[Json], total: int | None) -> Reading:
    """A listing holds one type of memory. Only that of episodes shows all that the adds left."""
    kind = asked["memory_type"].text or "episodic_memory"
    search = Search(
        _place(call),
        tuple(_hits(memories, asked["user_id"].name)),
        filter=all_of([_filter(asked), Filter("opaque", "memory_type")]),
        limit=asked.first("page_size", "limit").integer,
        exhaustive=kind.startswith("episod") and total == len(memories) and not any(asked[n] for n in _NARROWING),
        final=True,
    )
    return call.reading([searched("read", search)])


def _submit(call: Call, sent: list[Json], sender: str, session: Json) -> Reading:
    """The memories are filed under each user who speaks, so a group chat's add is no one user's."""
    messages = tuple(_message(one, sender) for one in sent)
    users = {one[sender].name for one, said in zip(sent, messages, strict=True) if said.role == "user"}
    scope = Scope(users.pop() if len(users) == 1 else None, None, session.name)
    event = call.response["request_id"].name
    change = Change(_place(call), "submit", scope=scope, messages=messages, event=event, deferred=call.accepted)
    return call.reading([changed(change)])


def _message(sent: Json, sender: str) -> Message:
    return replace(message(sent), name=sent["sender_name"].name or sent[sender].name)


def _body(call: Call, envelope: str) -> Json:
    return call.response[envelope] if call.accepted else NULL


def _task(call: Call) -> Reading:
    task, event = _body(call, "data"), call.path.get("task") or call.query["request_id"].name
    if event is None or task["status"].text != "failed":
        return call.reading()
    return call.reading(events=[EventSeen(Place(call.base), event, "failed", error=error_message(task))])


# v2


def _added(call: Call) -> Reading | None:
    sent = list(call.request["messages"])
    return _submit(call, sent, "sender_id", call.request["session_id"]) if sent and "sender_id" in sent[0] else None


def _found(call: Call) -> list[Json] | None:
    """None when the response is another API's."""
    data = _body(call, "data")
    if call.answered and not any(kind in data for kind in _V2_KINDS):
        return None
    return [memory for kind in _V2_KINDS for memory in data[kind]]


def _searched(call: Call) -> Reading | None:
    found = _found(call)
    return None if found is None or "query" not in call.request else _search(call, call.request, found)


def _listed(call: Call) -> Reading | None:
    found = _found(call)
    if found is None or "memory_type" not in call.request:
        return None
    return _listing(call, call.request, found, _body(call, "data")["total_count"].integer)


def _updated(call: Call) -> Reading | None:
    memory, patch = call.request["memory_id"].name, call.request["patch"]
    if memory is None or not patch.is_object:
        return None
    return call.reading([changed(Change(_place(call), "patch", memory, patch["episode"].text))])


def _deleted_by_ids(call: Call) -> Reading | None:
    ids = [id for sent in call.request["memory_ids"] if (id := sent.name)]
    return call.reading(changed(Change(_place(call), "delete", id)) for id in ids) if ids else None


def _deleted(call: Call) -> Reading | None:
    asked = call.parameters
    if (memory := asked.first("memory_id", "id", "event_id").name) not in (None, _EVERYONE):
        return call.reading([changed(Change(_place(call), "delete", memory))])
    filter = _filter(asked)
    return filter and call.reading([changed(Change(_place(call), "delete", filter=filter))])


# v0


def _added_one(call: Call) -> Reading | None:
    return _submit(call, [call.request], "sender", call.request["group_id"]) if "sender" in call.request else None


def _searched_v0(call: Call) -> Reading:
    result = _body(call, "result")
    return _search(call, call.parameters, [*result["memories"], *result["profiles"]])


def _listed_v0(call: Call) -> Reading:
    result = _body(call, "result")
    return _listing(call, call.parameters, list(result["memories"]), result["total_count"].integer)


_V2 = "/api/v[12]/memory"
_V0 = "/api/v0/memories"

PROTOCOL = Protocol(
    "evermemos",
    ("POST", f"{_V2}/add", _added),
    ("POST", f"{_V2}/search", _searched),
    ("POST", f"{_V2}/get", _listed),
    ("POST", f"{_V2}/update", _updated),
    ("POST", f"{_V2}/delete_by_ids", _deleted_by_ids),
    ("POST", f"{_V2}/delete", _deleted),
    ("POST", f"{_V2}/(?:flush|feedback|tag/(?:bind|unbind|replace))", housekeeping),
    ("GET", "/api/v2/tasks/(?P<task>[^/]+)|/api/v0/status/request", _task),
    ("POST", _V0, _added_one),
    ("GET", f"{_V0}/search", _searched_v0),
    ("GET", _V0, _listed_v0),
    ("DELETE", _V0, _deleted),
    ("GET POST PATCH", f"{_V0}/conversation-meta", housekeeping),
)
