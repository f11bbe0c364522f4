"""What `forget` reports. A field may be added, but never renamed or removed."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


class Person(Struct):
    user: str
    status: Literal["found", "already_forgotten", "pruned", "unknown"]
    similar: list[str]
    """For an unknown user, the recorded ids that are nearly this one. For a found one, what may be their other id."""


class Removed(Struct):
    exchanges: int
    by_kind: dict[str, int]
    """By the kind of an exchange's operations; `other` for one that gave none."""
    by_ground: dict[str, int]
    """`owner`: credited to the user. `id`, `text`: of no known user, but holding theirs. `unattributed`: as asked."""
    memories: int
    feedback: int


class Rewritten(Struct):
    exchanges: int
    feedback: int


class Unattributed(Struct):
    """Calls that are left, and that may be anybody's."""

    exchanges: int
    """Within the user's time."""
    by_kind: dict[str, int]
    ids: list[str]
    """The first hundred."""
    at_other_times: int


class Outcome(Struct):
    users: list[Person]
    dry_run: bool
    complete: bool
    """It was carried out, and met no problem."""
    removed: Removed
    rewritten: Rewritten
    unattributed: Unattributed
    problems: list[str]
    """Why something of the user may remain in the recording's files. Running it again puts that right."""
    beyond_reach: list[str]
    """Where else the user's words may be."""
