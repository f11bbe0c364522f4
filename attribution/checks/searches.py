"""Searches that could not have worked."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from ...filters import Filter
from ...interceptors.records import UNKEPT_KEYS
from ...model import Change, Operation, Place, Search, Value, Version
from ...store.survey import Life
from ..lineage.versions import fields_of
from .audit import Audit, Fault, quoted

_USER_FIELD = re.compile(r"(?:.*\.)?user(?:_?id)?", re.IGNORECASE)
_MODEL_DECORATION = re.compile(r"^.*/|:latest$|[-_](?:query|doc|document|passage)\b")
"""A gateway's prefix, a default tag, or the side of a pair of models that share one space."""


class _Contents(Value, frozen=True):
    """What a collection has ever held."""

    fields: frozenset[str]
    by_value: dict[str, list[Life]]
    complete: bool
    """It was watched since it was empty, and every record came from a recorded write."""


def _contents(audit: Audit, place: Place) -> _Contents:
    lives = audit.lives_in(place)
    by_value: defaultdict[str, list[Life]] = defaultdict(list)
    for life in lives:
        for value in life.version.fields.values():
            by_value[str(value)].append(life)
    watched = audit.graph.memories.collection(place).empty_at is not None
    fields = frozenset(field for life in lives for field in life.version.fields)
    return _Contents(fields, dict(by_value), watched and all(life.version.written_by for life in lives))


def misnamed(condition: Filter, version: Version) -> str | None:
    """How the record holds the value that the condition wants: under another name, or as another type."""
    wanted, fields = {str(value) for value in condition.values}, version.fields
    if condition.op != "in" or condition.admits(fields):
        return None
    if condition.field in fields:
        held = fields[condition.field]
        return f"{condition.field} = {held!r}, of another type" if str(held) in wanted else None
    if version.memory in wanted:
        return "that value as their id"
    return next(
        (f"{name} = {held!r}" for name, held in fields.items() if isinstance(held, str) and held in wanted), None
    )


def unmatchable(audit: Audit, operation: Operation, search: Search) -> Iterator[Fault]:
    if search.hits or not (operation.ok and search.filter):
        return
    if not search.place.collection:
        yield from _never_added(audit, operation, search, search.filter)
        return
    contents, start, where = audit.once(_contents, search.place), operation.started_at, audit.name(search.place)
    for condition in _necessary(search.filter):
        field, cause = condition.field, f"{where}: {condition.field}"
        opening = f"A search of {where} with the filter {condition} can never match"
        if near_miss := _near_miss(condition, contents, operation):
            version, held = near_miss
            yield Fault(operation, cause, f"{opening}: the records have {held}.", (version.written_by,))
            return
        if field in contents.fields or not contents.complete or audit.is_blind(0, start):
            continue
        on_user = _USER_FIELD.fullmatch(field)
        lives = audit.lives_of(operation.scope.user) if operation.scope.user and not on_user else None
        for life in audit.lives_in(search.place) if lives is None else lives:
            if life.version.place == search.place and life.covers(start):
                # A library's first add to a collection of shared documents looks the same.
                weight = 0.0 if on_user and search.while_adding else 1.0
                message = f"{opening}: no record has the field {field}."
                yield Fault(operation, cause, message, (life.version.written_by,), weight=weight)
                return


def _never_added(audit: Audit, operation: Operation, search: Search, filter: Filter) -> Iterator[Fault]:
    """A memory API's older contents are unknown, so one empty search is not enough."""
    used, where = audit.once(_fields_in_use, search.place), audit.name(search.place)
    lives = audit.lives_of(operation.scope.user) if operation.scope.user else []
    own = next((life for life in lives if life.version.written_by and life.covers(operation.started_at)), None)
    for condition in _necessary(filter):
        if own and condition.field not in used and not audit.is_blind(own.version.since, operation.started_at):
            message = f"Searches of {where} with the filter {condition} find nothing: no add has set {condition.field}."
            yield Fault(operation, f"{where}: {condition.field}", message, (own.version.written_by,), weight=0.5)


def _fields_in_use(audit: Audit, place: Place) -> set[str]:
    used = {field for life in audit.lives_in(place) for field in fields_of(life.version)}
    for operation in audit.graph.operations.newest(kinds=("write", "update", "retrieve")):
        detail = operation.detail
        if isinstance(detail, Change) and detail.place == place:
            used.update(detail.fields)
        elif isinstance(detail, Search) and detail.place == place and detail.hits and detail.filter:
            used.update(condition.field for condition in _necessary(detail.filter))
    return used


def _near_miss(condition: Filter, contents: _Contents, search: Operation) -> tuple[Version, str] | None:
    lives = [life for value in condition.values for life in contents.by_value.get(str(value), ())]
    if any(condition.admits(life.version.fields) for life in lives):
        return None
    for life in lives:
        version = life.version
        # Where other records do have the field, the same value under another name may be chance.
        telling = condition.field not in contents.fields or condition.field in version.fields
        own = _USER_FIELD.fullmatch(condition.field) and version.scope.user == search.scope.user
        if life.covers(search.started_at) and (telling or own) and (held := misnamed(condition, version)):
            return version, held
    return None


def _necessary(filter: Filter) -> Iterator[Filter]:
    """The conditions on a field that every hit must meet."""
    if filter.op == "and":
        for part in filter.parts:
            yield from _necessary(part)
    elif filter.op not in ("or", "not", "opaque") and filter.field not in UNKEPT_KEYS:
        yield filter


def other_model(audit: Audit, operation: Operation, search: Search) -> Iterator[Fault]:
    if not (search.embedding_model and search.vector):
        return
    returned = {hit.id for hit in search.hits}
    for (model, width), lives in audit.once(_by_model, (search.place, _confined_to(search))).items():
        # A search that works with another width used another of the collection's named vectors.
        if _space(model) == _space(search.embedding_model) or (operation.ok and width != search.vector.width):
            continue
        for life in lives:
            version = life.version
            admitted = search.filter is None or search.filter.admits(version.fields)
            if life.covers(operation.started_at) and (version.memory in returned if returned else admitted):
                where = audit.name(search.place)
                message = (
                    f"A search of {where} used a vector from {quoted(search.embedding_model)}, "
                    f"but memories there were embedded by {quoted(model)}."
                )
                yield Fault(operation, f"{where}: {model}, {search.embedding_model}", message, (version.written_by,))
                return


def _confined_to(search: Search) -> str | None:
    """The one user whose memories the filter lets through."""
    user = search.filter and search.filter.required("user_id")
    return user if isinstance(user, str) else None


def _by_model(audit: Audit, part: tuple[Place, str | None]) -> dict[tuple[str, int], list[Life]]:
    """The collection's memories, or one user's there, by the model and the width of their vectors."""
    place, user = part
    found: defaultdict[tuple[str, int], list[Life]] = defaultdict(list)
    latest: dict[str, tuple[str, int] | None] = {}
    lives = [life for life in audit.lives_of(user) if life.version.place == place] if user else audit.lives_in(place)
    for life in lives:
        version = life.version
        change = audit.operation(version.written_by).detail if version.written_by else None
        if not isinstance(change, Change):
            latest[version.memory] = None
        elif change.vector or change.mode != "patch":
            model = change.embedding_model
            latest[version.memory] = (model, change.vector.width) if model and change.vector else None
        if (made := latest.get(version.memory)) and not audit.has_gap(version.since, life.until):
            found[made].append(life)
    return found


def _space(model: str) -> str:
    return _MODEL_DECORATION.sub("", model.lower())
