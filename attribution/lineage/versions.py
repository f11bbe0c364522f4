"""Each memory's history: what calls did to it, and what searches show it to be.

A store's success does not prove a change, so a call counts only where the store's own rules let it
take effect. A search outranks this bookkeeping: when it shows a memory that should not be there, or
a listing lacks one that should, that becomes a version with no known writer.
"""

from __future__ import annotations

from msgspec.structs import replace

from ...filters import Fields
from ...model import (
    SECOND,
    Change,
    CollectionSeen,
    Edge,
    EventSeen,
    Hit,
    Micros,
    Operation,
    Place,
    Scope,
    Search,
    Statement,
    Version,
)
from ...store import Graph
from ...text import key
from ..walk import hit_edge
from . import clues
from .hosted import infer_submit
from .rereading import is_reread

_PUT_BACK = 5 * SECOND
"""The longest wait between the two halves of an update that is sent as a delete and an add. A library may embed the
new text in between."""


def history_of(graph: Graph, place: Place, memory: str, *, last: int = -1) -> list[Version]:
    """A memory API and the vector store behind it know one memory by one id."""
    return graph.memories.history(memory, place if place.collection else None, last=last)


def first_written(graph: Graph, version: Version) -> Version:
    """Where this text began. A library that relabels a memory writes it again, which does not make it any newer."""
    history = graph.memories.history(version.memory, version.place)
    first = version
    for earlier in reversed(history[: [v.number for v in history].index(version.number)]):
        if not earlier.live or (earlier.text, earlier.scope) != (version.text, version.scope):
            break
        first = earlier
    return first


def fields_of(version: Version) -> Fields:
    """What a filter sees. A memory API keeps the scope beside the metadata, not in it."""
    if version.place.collection and version.fields:
        return version.fields
    scope = version.scope
    stated = {"user_id": scope.user, "agent_id": scope.agent, "run_id": scope.session}
    return {name: value for name, value in stated.items() if value is not None} | version.fields


def watched_clue(user: str | None) -> int:
    """Left by a search that returned all of a user's memories, each of them from a recorded write."""
    return key("watched", user or "")


def classify(graph: Graph, operation: Operation, change: Change) -> Operation:
    """Settle what the call amounts to, given the memory's state before it."""
    before = _version_before(graph, operation, change.place, change.memory) if change.memory else None
    current = before if before and before.live else None
    collection = graph.memories.collection(change.place)
    absent = current is None and bool(before or collection.empty_at is not None)
    ignored = None
    if change.deferred and change.vector and collection.width not in (None, change.vector.width):
        ignored = f"its vector has {change.vector.width} dimensions and the collection takes {collection.width}"
    elif change.mode == "insert" and current and change.place.collection:
        ignored = "a record with this id already existed, and the store keeps the old one"
    elif change.mode in ("patch", "delete") and change.memory and change.place.collection and absent:
        ignored = "no record has this id"
    elif current and change.filter and change.filter.admits(fields_of(current)) is False:
        ignored = f"the record does not pass the call's filter ({change.filter})"
    if current and operation.scope.user is None and current.scope.user is not None:
        operation = replace(operation, scope=current.scope, basis="linked")
    replaces = (change.mode == "upsert" and current) or (before and _puts_back(graph, operation, change, before))
    kind = "update" if replaces else operation.kind
    return replace(operation, kind=kind, detail=replace(change, ignored=ignored if operation.ok else None))


def _version_before(graph: Graph, operation: Operation, place: Place, memory: str) -> Version | None:
    """It is nearly always the newest, and a profile that is rewritten at every turn has thousands."""
    for last in (1, -1):
        history = history_of(graph, place, memory, last=last)
        earlier = (version for version in reversed(history) if not _happened_during(graph, version, operation))
        if (found := next(earlier, None)) or not history:
            return found
    return None


def _puts_back(graph: Graph, operation: Operation, change: Change, last: Version) -> bool:
    """The write completes an update: a call has just deleted this id, and no other, for the same user."""
    if last.live or last.written_by is None or change.mode not in ("insert", "upsert") or not change.place.collection:
        return False
    if not 0 <= operation.started_at - last.since <= _PUT_BACK or change.scope.user != last.scope.user:
        return False
    delete = graph.operations[last.written_by].detail
    by_id = isinstance(delete, Change) and delete.memory is not None
    return by_id and len(graph.operations.of_exchange(last.written_by)) == 1


def apply(graph: Graph, operation: Operation, change: Change) -> None:
    if not operation.ok or change.ignored:
        return
    if change.vector and not change.deferred:
        graph.memories.describe(CollectionSeen(change.place, "", width=change.vector.width), operation.ended_at)
    if change.memory is not None:
        _change_memory(graph, operation, change, change.place, change.memory)
    elif change.mode != "submit":
        for version in _selected(graph, operation, change):
            _change_memory(graph, operation, change, version.place, version.memory)


def apply_event(graph: Graph, event: EventSeen, at: Micros) -> None:
    """The outcome of an asynchronous add names the memories, so a guess at their writer can be replaced."""
    for head in graph.operations.with_clue(clues.of_memory("event", event.place, event.event), 0, at, 1):
        known = graph.memories.event(head.id)
        graph.memories.set_event(head.id, event, at)
        if known is None or known.status == "pending":
            for change in event.changes:
                if change.memory is not None:
                    _change_memory(graph, graph.operations[head.id], change, event.place, change.memory)


def _selected(graph: Graph, operation: Operation, change: Change) -> list[Version]:
    at = operation.ended_at
    if change.mode == "drop":
        collections = graph.memories.collections_named(change.place)
        return [version for found in collections for version in graph.memories.live(at, place=found.place)]
    live = graph.memories.live(at, place=change.place, user=_pinned_user(change))
    return [version for version in live if change.filter and change.filter.admits(fields_of(version))]


def _pinned_user(detail: Change | Search) -> str | None:
    user = detail.filter.required("user_id") if detail.filter else None
    return None if user is None else str(user)


def _change_memory(graph: Graph, operation: Operation, change: Change, place: Place, memory: str) -> None:
    history = history_of(graph, place, memory, last=2)
    last = history[-1] if history else None
    version = _next_version(operation, change, last, last.place if last else place, memory)
    if version is None:
        return
    if last and (last.live, last.text) == (version.live, version.text) and _happened_during(graph, last, operation):
        if last.seen_by is None and last.written_by not in (None, operation.id):
            # One change seen at two layers: the inner call keeps the credit.
            graph.links.add(Edge(last.written_by, operation.id, "id"))
        else:
            graph.memories.revise(replace(version, number=last.number, seen_by=last.seen_by))
            _state(graph, operation.id, version)
        return
    if last and last.written_by and _puts_back(graph, operation, change, last):
        # The memory was rewritten and never gone, so this version takes the place of the deletion.
        graph.memories.revise(replace(version, number=last.number))
        graph.links.add(Edge(last.written_by, operation.id, "id"))
        last = history[-2]
    else:
        graph.memories.add(version)
    if last and last.live and last.written_by not in (None, operation.id):
        # The id is certain, but who wrote the version before may only have been inferred.
        graph.links.add(hit_edge(last.written_by, operation.id, last.confidence))
    if version.live and not (last and last.live and (last.text, last.scope) == (version.text, version.scope)):
        _state(graph, operation.id, version)


def _next_version(
    operation: Operation, change: Change, last: Version | None, place: Place, memory: str
) -> Version | None:
    blank = Version(place, memory, operation.ended_at, None, written_by=operation.id)
    if change.mode in ("delete", "drop"):
        if last is None or (not last.live and last.seen_by is None and last.since < operation.started_at):
            return None
        return replace(blank, text=last.text, live=False, scope=last.scope, fields=last.fields)
    if change.mode == "patch" and last is None and change.text is None:
        return None
    kept = last if last and (change.mode == "patch" or not change.place.collection) else blank
    scope = _merged(change.scope, kept.scope, operation.scope if operation.basis == "stated" else Scope())
    text = kept.text if change.text is None else change.text
    return replace(blank, text=text, scope=scope, fields=kept.fields | change.fields)


def _merged(*scopes: Scope) -> Scope:
    """Each part from the first scope that has it."""
    parts = ([getattr(scope, name) for scope in scopes] for name in Scope.__struct_fields__)
    return Scope(*(next((value for value in values if value is not None), None) for values in parts))


def _happened_during(graph: Graph, version: Version, operation: Operation) -> bool:
    """The version may be this operation's own doing, seen sooner by an overlapping search or an inner call."""
    if version.seen_by is not None and (version.written_by is None or version.confidence < 1):
        return graph.operations.head(version.seen_by).ended_at >= operation.started_at
    outer = isinstance(operation.detail, Change) and not operation.detail.place.collection
    return outer and bool(version.place.collection) and version.since >= operation.started_at


def _state(graph: Graph, operation: str, version: Version) -> None:
    if version.text and version.live:
        statement = Statement(operation, "memory", version.text, version.since, version.scope.user)
        graph.statements.add(replace(statement, memory=version.memory))


def record_hits(graph: Graph, operation: Operation, search: Search) -> None:
    """Tie each hit to the version that the store returned."""
    newest = graph.memories.newest_versions(search.place, [hit.id for hit in search.hits])
    numbers: list[int] = []
    for hit in search.hits:
        number, since, text = newest.get(hit.id, (0, 0, None))
        if not number or hit.text not in (None, text) or (hit.text is None and since > operation.started_at):
            number = _version_behind(graph, operation, search, hit).number
        numbers.append(number)
    graph.memories.add_hits(operation.id, numbers)
    if operation.ok and search.exhaustive:
        _learn_from_everything(graph, operation, search)


def _version_behind(graph: Graph, operation: Operation, search: Search, hit: Hit) -> Version:
    history = history_of(graph, search.place, hit.id)
    then = [version for version in history if version.since <= operation.started_at]
    possible = [*then[-1:], *history[len(then) :]]
    if fitting := [version for version in possible if version.live and hit.text in (None, version.text)]:
        return fitting[0]
    if reread := [version for version in possible if version.live and is_reread(hit.text, version.text)]:
        return reread[0]
    if history and history[-1].live and history[-1].text is None:
        version = replace(history[-1], text=hit.text)
        graph.memories.revise(version)
    elif again := [version for version in history if version.live and hit.text in (None, version.text)]:
        return graph.memories.add(replace(again[-1], since=operation.started_at, seen_by=operation.id))
    else:
        version = graph.memories.add(_discovered(graph, operation, search, hit, history))
    _state(graph, version.written_by or operation.id, version)
    return version


def _discovered(graph: Graph, operation: Operation, search: Search, hit: Hit, history: list[Version]) -> Version:
    scope = _merged(hit.scope, Scope(_pinned_user(search)))
    if history and scope.user in (None, history[-1].scope.user):
        scope = _merged(scope, history[-1].scope)  # A hit may leave out its owner, who is then the one last known.
    place = history[-1].place if history else search.place
    version = Version(place, hit.id, operation.started_at, hit.text, seen_by=operation.id, scope=scope)
    floor = history[-1].since + 1 if history else 0
    # A write that seemed to fail, or whose reply was lost, may have landed all the same.
    for head in graph.operations.with_clue(clues.of_memory("failed", place, hit.id), floor, operation.ended_at, 1):
        return replace(version, since=head.ended_at, written_by=head.id)
    if not place.collection and (found := infer_submit(graph, operation, hit, scope.user, after=floor)):
        submit, confidence = found
        return replace(version, since=submit.ended_at, written_by=submit.id, confidence=confidence)
    if history or graph.memories.collection(place).empty_at is not None:
        return version
    return replace(version, since=min(hit.created_at or 0, operation.started_at))


def _learn_from_everything(graph: Graph, operation: Operation, search: Search) -> None:
    user = _pinned_user(search)
    if search.filter is None and not search.hits:
        graph.memories.describe(CollectionSeen(search.place, "", empty=True), operation.started_at)
    whole = search.filter is None or (user is not None and len(list(search.filter.conditions())) == 1)
    if whole and graph.memories.all_have_writers(operation.id):
        graph.operations.add_clues(operation, [watched_clue(user)])
    # Only a listing proves absence: an approximate search may overlook a record.
    if operation.kind == "read" and whole:
        listed = {hit.id for hit in search.hits}
        for version in graph.memories.live(operation.started_at, place=search.place, user=user):
            missing = version.memory not in listed and (not search.filter or search.filter.admits(fields_of(version)))
            if missing and graph.memories.history(version.memory, version.place)[-1] == version:
                gone = replace(version, live=False, written_by=None, confidence=1.0)
                graph.memories.add(replace(gone, since=operation.started_at, seen_by=operation.id))
