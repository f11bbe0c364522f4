"""How one version of a memory differs from the one before."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from ...filters import Scalar
from ...model import Version, iso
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


def revision(before: Version | None, after: Version) -> Revision:
    kind = _kind(before, after)
    old, new = (version.text or "" if version and version.live else "" for version in (before, after))
    if before and kind == "restored":
        old = before.text or ""
    fields = _field_changes(before, after) if before and after.live else []
    at = iso(after.since) if after.since else None
    return Revision(kind, at, after.written_by, after.confidence, after.seen_by, diff(old, new), fields)


def _kind(before: Version | None, after: Version) -> ChangeKind:
    if not after.live:
        return "deleted"
    if before is None:
        return "added"
    if not before.live:
        return "restored"
    if before.scope.user != after.scope.user:
        return "moved"
    return "relabelled" if before.text == after.text else "rewritten"


def _field_changes(before: Version, after: Version) -> list[FieldChange]:
    owners = [FieldChange(name, getattr(before.scope, name), getattr(after.scope, name)) for name in _SCOPE_FIELDS]
    told = {_SCOPE_FIELDS[owner.name] for owner in owners if owner.before != owner.after}
    # A search shows a memory's text and owner. What it leaves out of the metadata is unknown, not gone.
    revealed = before.seen_by is not None or after.seen_by is not None
    names = [] if revealed else [name for name in before.fields | after.fields if name not in told]
    metadata = [FieldChange(name, before.fields.get(name), after.fields.get(name)) for name in names]
    return [change for change in (*owners, *metadata) if change.before != change.after]
