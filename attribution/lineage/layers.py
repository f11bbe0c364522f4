"""One call, seen at two layers, is one operation.

The hook reports a library's call when it returns, so the calls made inside it are already in the graph. The innermost
keeps the credit, and the outer one adds only what the inner could not show.

    Mem0's store interface, or its hosted client   nothing, if the store's or the API's own call is recorded
    Memory.search                                  the query, and which hits the agent was given
    Memory.add                                     the messages, if the extraction is out of sight

An outer call with nothing recorded inside it is an operation in its own right.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...interceptors.mem0_library import MEM0_LIBRARY
from ...model import HOOK_ROUTE, Change, Delivery, Kind, Operation, Search
from ...store import Graph
from ...text import plain
from . import clues
from .matching import Matcher, is_firm
from .rules import find_sources
from .statements import record_statements

_CHANGES: tuple[Kind, ...] = ("write", "update", "delete")
_LOOKED_AT = 256
"""Operations of one kind inside one call, other threads' included."""


def unseen(graph: Graph, operations: Sequence[Operation]) -> Sequence[Operation]:
    """Those of one exchange's operations that are not in the graph already. The others are merged into it."""
    if not operations or operations[0].route != HOOK_ROUTE:
        return operations
    operations = [_as_raised(operation) for operation in operations]
    first = operations[0]
    match first.detail:
        case Search() as search if search.place.store == MEM0_LIBRARY:
            return () if _merge_search(graph, first, search) else operations
        case Change() as change if change.place.store == MEM0_LIBRARY:
            return _merge_add(graph, operations, change)
        case _ if first.backend in ("mem0", "mem0_library"):
            twin = _twin(graph, first) or _twin(graph, operations[-1])
            if twin:
                _pass_on_mark(graph, first, twin)
            return () if twin else operations
        case _:
            return operations


def _as_raised(operation: Operation) -> Operation:
    """An exception travels as a status of 500, but no HTTP took place."""
    place = getattr(operation.detail, "place", None)
    if operation.error and place and place.store.startswith("embedded://"):
        return replace(operation, error=operation.error.removeprefix("HTTP 500: "))
    return operation


def _inside(graph: Graph, outer: Operation, *kinds: Kind) -> Iterator[Operation]:
    """What ran within the call and is not known to be another user's, oldest first."""
    for kind in kinds:
        for head in reversed(graph.operations.recent(kind, outer.started_at, outer.ended_at, _LOOKED_AT)):
            if not is_firm(head) or outer.scope.user in (None, head.scope.user):
                yield graph.operations[head.id]


def _twin(graph: Graph, outer: Operation) -> Operation | None:
    kinds: Sequence[Kind] = _CHANGES if outer.kind in _CHANGES else ("retrieve", "read")
    others = (one for one in _inside(graph, outer, *kinds) if (one.route, one.backend) != (outer.route, outer.backend))
    return next((inner for inner in others if _gist(inner) == _gist(outer)), None)


def _pass_on_mark(graph: Graph, outer: Operation, inner: Operation) -> None:
    """A patch changed the outer call, and the inner one is all that the graph keeps of it."""
    if outer.patch:
        both = dict.fromkeys([*outer.patch.alterations, *(inner.patch.alterations if inner.patch else ())])
        graph.operations.set_patch(inner.id, replace(outer.patch, alterations=tuple(both)))


def _gist(operation: Operation) -> object:
    """What two layers say alike about one call."""
    match operation.detail:
        case Search() as search:
            return search.vector or search.query, [hit.id for hit in search.hits]
        case Change() as change:
            return operation.kind == "delete", change.memory, change.event
        case _:
            return operation.id


def _merge_search(graph: Graph, outer: Operation, library: Search) -> bool:
    """False if no search of a store accounts for the outcome."""
    ids = tuple(hit.id for hit in library.hits)
    unclaimed = [
        (inner, search)
        for inner in _inside(graph, outer, "retrieve")
        if isinstance(search := inner.detail, Search) and search.place.collection and search.delivery is None
    ]
    fitting = [
        (inner, search)
        for inner, search in unclaimed
        if inner.ok == outer.ok
        and set(ids) <= {hit.id for hit in search.hits}
        and (plain(search.query) == plain(library.query or "") if search.query else search.vector)
    ]
    if not fitting:
        return False
    main, found = min(fitting, key=lambda pair: pair[1].query is None)
    # A keyword search that follows only helps to rank the same hits.
    keywords = [
        (inner, search)
        for inner, search in unclaimed
        if (search.vector, search.query, search.place, search.filter) == (None, None, found.place, found.filter)
        and inner.started_at >= main.ended_at
    ]
    delivery = Delivery(ids, library.limit, library.threshold) if outer.ok else None
    for inner, search in [(main, found), *keywords[:1]]:
        search = replace(search, query=search.query or library.query, delivery=delivery, while_adding=False)
        graph.operations.set_detail(inner.id, search)
        graph.operations.add_clues(inner, clues.left_by(replace(inner, detail=search)))
        _pass_on_mark(graph, outer, inner)
    return True


def _merge_add(graph: Graph, operations: Sequence[Operation], add: Change) -> Sequence[Operation]:
    """An add comes as one operation for each memory that it returned, or as a `submit` if there was none."""
    outer = operations[0]
    returned = {_memory(operation) for operation in operations} - {None}
    changes = [inner for inner in _inside(graph, outer, *_CHANGES) if _memory(inner) in returned]
    extracted = any(_inside(graph, outer, "extract"))
    if not extracted:
        for position, inner in enumerate(sorted(changes, key=lambda inner: inner.started_at)):
            assert isinstance(inner.detail, Change)
            change = replace(inner.detail, messages=add.messages)
            graph.operations.set_detail(inner.id, change)
            Matcher(graph, find_sources).link(inner.id)
            if position == 0:
                record_statements(graph, replace(inner, detail=change))
    if not returned:
        return () if extracted else operations
    return () if changes else operations


def _memory(operation: Operation) -> str | None:
    return operation.detail.memory if isinstance(operation.detail, Change) else None
