"""How one version of a memory differs from the one before."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from ...filters import Scalar
from ...model import Version, iso
from ...store import Graph
from ..walk import has_resurfaced
from .diffs import Piece, diff

ChangeKind = Literal["added", "restored", "rewritten", "moved", "relabelled", "deleted"]
FieldValue = Scalar | tuple[Scalar, ...] | None

_SCOPE_FIELDS = {"user": "user_id", "agent": "agent_id", "session": "run_id"}


class FieldChange(Struct):
    name: str
    """`user`, `agent`, `session`, or a key of the memory's metadata."""
    before: FieldValue
    after: FieldValue


class Revision(Struct):
    kind: ChangeKind
    """`restored` is added again after a deletion, `moved` is filed under another user, and `relabelled` is written
    again with the same text."""
    at: str | None
    by: str | None
    """The call that made the change. Null when that was not recorded."""
    confidence: float
    """In `by`; below 1 when that was inferred."""
    seen_by: str | None
    """The search that revealed the change, when no recorded call stated it."""
    diff: list[Piece]
    fields: list[FieldChange]


def revision(graph: Graph, before: Version | None, after: Version) -> Revision:
    kind = _kind(before, after)
    old, new = (version.text or "" if version and version.live else "" for version in (before, after))
    if before and kind == "restored":
        old = before.text or ""
    fields = _field_changes(before, after) if before and after.live else []
    at = iso(after.since) if after.since else None
    by = None if has_resurfaced(graph, after) else after.written_by
    return Revision(kind, at, by, after.confidence, after.seen_by, diff(old, new), fields)


def _kind(before: Version | None, after: Version) -> ChangeKind:
    if not after.live:
        return "deleted"
    if before is None:
        return "added"
    if not before.live:
        return "restored"
    if any(owner.name == "user" for owner in _owner_changes(before, after)):
        return "moved"
    return "relabelled" if before.text == after.text else "rewritten"


def _owner_changes(before: Version, after: Version) -> list[FieldChange]:
    """An owner that a search left out is unknown, not gone."""
    return [
        FieldChange(name, old, new)
        for name, old, new in zip(_SCOPE_FIELDS, astuple(before.scope), astuple(after.scope), strict=True)
        if old != new and not (old is None and before.seen_by) and not (new is None and after.seen_by)
    ]


def _field_changes(before: Version, after: Version) -> list[FieldChange]:
    owners = _owner_changes(before, after)
    told = {_SCOPE_FIELDS[owner.name] for owner in owners}
    # A search shows none of the other metadata.
    revealed = before.seen_by is not None or after.seen_by is not None
    names = [] if revealed else [name for name in before.fields | after.fields if name not in told]
    metadata = [FieldChange(name, before.fields.get(name), after.fields.get(name)) for name in names]
    return owners + [change for change in metadata if change.before != change.after]
