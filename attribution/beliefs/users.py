"""Everyone in the recording, with how much is remembered of each."""

from __future__ import annotations

from msgspec import Struct

from ...model import iso
from ...store import Graph
from ...text import fold
from .paging import Paging, paged


class User(Struct):
    user: str | None
    """Null for what belongs to no known user."""
    memories: int
    """Live now."""
    gone: int
    """Deleted, or moved to another user."""
    extraction_calls: int
    changed_at: str | None
    """When the memories last changed."""


class Users(Struct, tag_field="view", tag="users"):
    users: list[User]
    """By name."""
    paging: Paging


def users(graph: Graph, *, text: str = "", page: int = 1, size: int = 50) -> Users:
    """Those whose id holds the text, in any case."""
    sought = fold(text.strip())
    names, paging = paged([name for name in graph.timelines.users() if sought in fold(name or "")], page, size)
    return Users([_counted(graph, name) for name in names], paging)


def _counted(graph: Graph, user: str | None) -> User:
    held = graph.timelines.holdings(user)
    changed_at = iso(held.changed_at) if held.changed_at else None
    return User(user, held.live, held.ever - held.live, graph.timelines.count_extractions(user), changed_at)
