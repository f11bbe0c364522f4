"""Deletes that took too much, or too little."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...filters import Filter
from ...model import END_OF_TIME, SECOND, Change, Message, Micros, ModelCall, Operation, Place, Search, Version
from ...text import counted
from ..fates import extraction_of
from ..lineage import clues
from ..lineage.versions import fields_of, history_of
from .audit import IN_FLIGHT, Audit, Fault, due, quoted
from .searches import misnamed

_ASKS_TO_FORGET = re.compile(
    r"(?:^|[.!?,;:]|\b(?:please|you|you to|just|now|and|so|actually|also))\W*"
    r"(?:forget|delete|erase|remove|drop|clear|wipe|scratch that|disregard|ignore)\b|"
    r"\b(?:do not|don't|stop) (?:remember|keep|stor)",
    re.IGNORECASE,
)
_JUST_BEFORE = 5 * SECOND
_UNIQUE_ID = 16
_FULL_PAGE = 20
"""Hits. An agent that deletes a smaller page may mean only those."""


def unreplaced(audit: Audit, operation: Operation, detail: ModelCall | Change) -> Iterator[Fault]:
    graph = audit.graph
    if isinstance(detail, ModelCall):
        extraction = detail.extraction
        actions = {candidate.action for candidate in extraction.candidates} if extraction else set[str]()
        if extraction is None or actions - {"none"} != {"delete"}:
            return
        if extraction.facts and all(audit.holds(operation.scope.user, f, operation.ended_at) for f in extraction.facts):
            return
        proposers = (extraction_of(audit.operation(head.id)) for head in audit.sources(operation.id, "extract"))
        said = [*extraction.new, *(message for first in proposers if first for message in first.new)]
        deletes = [d.operation for d in audit.decisions(operation.id) if d.operation and d.fate == "superseding"]
    elif detail.messages and not audit.sources(operation.id, "extract"):
        calls = graph.operations.of_exchange(operation.id)
        if any(version.live for call in calls for version in graph.memories.written_by(call)):
            return
        said, deletes = detail.messages, [operation.id]
    else:
        return
    yield from _uncalled_for(audit, operation, deletes, said)


def _uncalled_for(audit: Audit, add: Operation, deletes: list[str], said: Sequence[Message]) -> Iterator[Fault]:
    own = [message.text for message in said if message.role == "user"]
    if any(map(_ASKS_TO_FORGET.search, own)) or audit.may_hide_sequel(add):
        return
    for delete in map(audit.operation, deletes):
        for gone in audit.graph.memories.written_by(delete.id):
            if not audit.holds(gone.scope.user, gone.text or "", gone.since):
                prompted = f" of {quoted(own[-1])}" if own else ""
                message = f"An add{prompted} deleted {quoted(gone.text)} and stored nothing in its place."
                yield Fault(delete, audit.name(gone.place), message, (add.id,))


def dropped(audit: Audit, operation: Operation, change: Change) -> Iterator[Fault]:
    if not (change.mode == "drop" or (change.filter and not change.memory and not any(change.filter.conditions()))):
        return
    taken = [
        version
        for version in audit.graph.memories.written_by(operation.id)
        if version.scope.user and not audit.holds(version.scope.user, version.text or "", operation.ended_at)
    ]
    if not taken or audit.may_hide_sequel(operation):
        return
    erased = operation.scope.user or _being_erased(audit, operation, taken[0])
    # A call for someone who still has memories does not show whom the drop was for.
    if operation.scope.user is None and any(version.scope.user == erased for version in taken):
        erased = None
    lost = [version for version in taken if version.scope.user != erased]
    owners = tuple(dict.fromkeys(version.scope.user for version in lost))
    if len(owners) > (erased is None):
        where = audit.name(lost[0].place)
        purpose = f", just after a call to list or erase the memories of {quoted(erased)}" if erased else ""
        message = (
            f"{'Dropping' if change.mode == 'drop' else 'Emptying'} {where}{purpose}{',' * bool(erased)} took "
            f"{counted(len(lost), 'live memory', 'live memories')} "
            f"of {counted(len(owners), 'other user' if erased else 'user')}."
        )
        yield Fault(operation, where, message, users=owners)


def _being_erased(audit: Audit, drop: Operation, victim: Version) -> str | None:
    since, until = drop.started_at - _JUST_BEFORE, drop.started_at
    for kind in ("delete", "read"):
        for head in audit.graph.operations.recent(kind, since, until, 1):
            detail = audit.operation(head.id).detail
            if head.scope.user and isinstance(detail, Change | Search) and detail.place == victim.place:
                return head.scope.user
    return None


def undeleted(audit: Audit, operation: Operation, detail: Change | Search) -> Iterator[Fault]:
    if operation.outcome_unknown:
        return
    if isinstance(detail, Search):
        survivors = _beyond_the_page(audit, operation, detail)
    elif gone := audit.graph.memories.written_by(operation.id):
        survivors = _come_back(audit, operation, gone)
    else:
        survivors = _missed(audit, operation, detail)
    after = due(operation, detail) if isinstance(detail, Change) else operation.ended_at
    for version, why in survivors:
        search = _first_return(audit, version, after)
        if search and not audit.is_blind(operation.started_at, search.started_at):
            where = audit.name(version.place)
            message = f"{quoted(version.text or version.memory)} came back from {where} after a delete that {why}."
            yield Fault(operation, f"{where}: {why}", message, (search.id,), (version.scope.user,))


def _come_back(audit: Audit, delete: Operation, gone: list[Version]) -> Iterator[tuple[Version, str]]:
    """The next that is known of the memory is a search that returned it, with no write in between."""
    for dead in gone:
        history = history_of(audit.graph, dead.place, dead.memory)
        after = next((version for version in history if version.since > dead.since), None)
        if after and after.live and after.seen_by and after.text == dead.text:
            rewritten = clues.of_memory("failed", dead.place, dead.memory)
            if not audit.graph.operations.with_clue(rewritten, delete.started_at, after.since, 1):
                yield after, "was acknowledged"


def _missed(audit: Audit, delete: Operation, change: Change) -> Iterator[tuple[Version, str]]:
    """The delete took nothing, and here is what it was meant for."""
    if change.memory is None:
        if delete.ok and change.filter:
            yield from _missed_by_filter(audit, delete, change, change.filter)
            yield from _passed_over(audit, delete, change, change.filter)
        return
    history = [v for v in audit.graph.memories.history(change.memory) if v.since <= delete.started_at]
    here = [version for version in history if version.place == change.place]
    if delete.ok and not history and not change.memory.isdigit():
        for version in _live_in(audit, change.place, delete):
            for field, value in version.fields.items():
                if value == change.memory and field.lower().endswith("id"):
                    yield version, f"gave its {field} in place of its id"
    for version in (here or history)[-1:]:
        if version.live and here and not delete.ok:
            yield version, "failed"
        elif version.live and not here and _is_unique(change.memory, history):
            deletes = audit.graph.memories.history(version.memory, version.place)
            if all(later.live for later in deletes if later.since > version.since):
                yield version, "went to another collection"


def _is_unique(memory: str, history: list[Version]) -> bool:
    """A counter may well name different memories in two collections."""
    return len(memory) >= _UNIQUE_ID or (not memory.isdigit() and len({version.place for version in history}) == 1)


def _live_in(audit: Audit, place: Place, at: Operation) -> list[Version]:
    return [life.version for life in audit.lives_in(place) if life.covers(at.started_at)]


def _passed_over(audit: Audit, delete: Operation, change: Change, filter: Filter) -> Iterator[tuple[Version, str]]:
    """Memories that pass the filter, and that the delete was not known to take."""
    if not change.place.collection:  # An asynchronous add's memories may first show after the delete.
        for version in _live_in(audit, change.place, delete):
            if version.written_by and filter.admits(fields_of(version)) and _was_settled(audit, version, delete):
                yield version, "was acknowledged"
        return
    # Erasing a user from one collection says nothing of another, but a document's id belongs to one.
    fields = {condition.field for condition in filter.conditions()}
    if delete.scope.user or not fields or not all(field.lower().endswith("id") for field in fields):
        return
    if not any(filter.admits(life.version.fields) for life in audit.lives_in(change.place)):
        for place in audit.graph.survey.places():
            for life in audit.lives_in(place) if place.store == change.place.store else ():
                kept = life.covers(delete.started_at) and life.until == END_OF_TIME
                if kept and filter.admits(life.version.fields):
                    yield life.version, "went to another collection"


def _was_settled(audit: Audit, version: Version, delete: Operation) -> bool:
    """The memory says that it was made before the delete, so it did not come of an add that was still running."""
    first = _first_return(audit, version, 0)
    search = first.detail if first else None
    hits = search.hits if isinstance(search, Search) else ()
    return any(hit.id == version.memory and (hit.created_at or END_OF_TIME) < delete.started_at for hit in hits)


def _missed_by_filter(audit: Audit, delete: Operation, change: Change, filter: Filter) -> Iterator[tuple[Version, str]]:
    live = _live_in(audit, change.place, delete)
    conditions = list(filter.conditions())
    for condition in conditions:
        if condition.op != "in" or filter.required(condition.field) is None:
            continue
        others = [other for other in conditions if other is not condition]
        for version in live:
            if misnamed(condition, version) and all(other.admits(version.fields) for other in others):
                yield version, f"filtered on {condition.field}, which matches no record"


def _beyond_the_page(audit: Audit, listing: Operation, search: Search) -> Iterator[tuple[Version, str]]:
    """To erase a user, libraries list the memories and delete each. A listing has a limit."""
    user = listing.scope.user
    if user is None or len(search.hits) != search.limit or len(search.hits) < _FULL_PAGE or search.filter is None:
        return
    listed, end = {hit.id for hit in search.hits}, listing.ended_at + IN_FLIGHT
    lives = [life for life in audit.lives_of(user) if life.covers(listing.started_at)]
    lives = [life for life in lives if life.version.place == search.place and search.filter.admits(life.version.fields)]
    if sum(life.version.memory in listed and life.until <= end for life in lives) == len(listed):
        why = f"took only the first {len(listed)} memories that a listing returned"
        yield from ((life.version, why) for life in lives if life.until == END_OF_TIME)


def _first_return(audit: Audit, version: Version, after: Micros) -> Operation | None:
    for search, _ in audit.graph.memories.searches_returning(version):
        if audit.graph.operations.head(search).started_at >= after:
            found = audit.operation(search)
            # A library reads a memory before each try at deleting it.
            retrying = found.kind == "read" and audit.graph.operations.following(
                "delete", found.ended_at, found.ended_at + _JUST_BEFORE, 1, user=version.scope.user
            )
            if not retrying:
                return found
    return None
