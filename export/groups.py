"""Which calls make up one turn or one add.

Each call follows at most one other, and the calls whose paths end at the same *anchor* are a group.

    embed             the call that used its vector; if it failed, the one that produced its text
    retrieve, read    the extraction or tool call that asked for it, or else the call that it fed
    a change          the extraction, summary or tool call that asked for it
    extract           the extraction that it decides on
    generate          the tool call that it continues, or the answer whose search it plans
    a retried call    the attempt that failed
    any other         the first operation of its own exchange

The rules look only at a call's neighbours, so a group is the same whatever is selected, and after a rebuild.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from ..attribution.lineage.clues import STEP
from ..attribution.lineage.libraries import PLANS
from ..model import Kind, Micros, Value
from ..store import Graph, Head, Link
from ..store.sweep import Selection

_NAMES: dict[Kind, str] = {"generate": "turn", "extract": "add", "write": "add", "retrieve": "search"}
_RECENT = 2048
"""Calls whose neighbours are kept at hand. A group's calls lie close together."""
_ANCHORS = 32_768
"""More, since each hit of a search asks for the anchor of an old write."""


class Group(Value, frozen=True):
    name: str
    anchor: Head
    members: tuple[Head, ...]
    """By start."""

    @property
    def ended_at(self) -> Micros:
        return max(member.ended_at for member in self.members)


class Groups:
    """For one snapshot of the graph."""

    def __init__(self, graph: Graph, selection: Selection) -> None:
        self._graph, self._selection = graph, selection
        self._into = lru_cache(_RECENT)(graph.links.into)
        self._out_of = lru_cache(_RECENT)(graph.links.out_of)
        self._leader = lru_cache(_RECENT)(self._find_leader)
        self._around = lru_cache(_RECENT)(self._gather)
        self._selected = lru_cache(_RECENT)(self._select)
        self.anchor = lru_cache(_ANCHORS)(self._find_anchor)

    def of(self, head: Head) -> Group:
        return self._around(self.anchor(head))

    def led_by(self, head: Head) -> Group | None:
        """The selected part of a call's group. Only one of its calls gets it, so that each group comes up once."""
        group = self._selected(self.anchor(head))
        return group if group.anchor == head else None

    def is_unfinished(self, group: Group) -> bool:
        """It has fed nothing yet, or waits for a tool."""
        calls = [member for member in group.members if member.kind == "generate"]
        if calls:
            return self._graph.sweep.awaits_tool(calls[-1].id)
        return group.anchor.kind in ("embed", "retrieve", "read")

    def _find_anchor(self, head: Head) -> Head:
        path = {head.id: head}
        while leader := self._leader(head):
            if leader.id in path:
                circle = list(path)[list(path).index(leader.id) :]
                return path[min(circle)]
            path[leader.id] = head = leader
        return head

    def _select(self, anchor: Head) -> Group:
        """The first selected call stands in for an anchor that is left out."""
        group = self._around(anchor)
        members = tuple(filter(self._selection.admits, group.members))
        return Group(group.name, anchor if self._selection.admits(anchor) else members[0], members)

    def _gather(self, anchor: Head) -> Group:
        members, queue = {anchor.id: anchor}, [anchor]
        while queue:
            current = queue.pop()
            for other in self._neighbours(current):
                if other.id not in members and self._leader(other) == current:
                    members[other.id] = other
                    queue.append(other)
        ordered = sorted(members.values(), key=lambda member: (member.started_at, len(member.id), member.id))
        return Group(_NAMES.get(anchor.kind, anchor.kind), anchor, tuple(ordered))

    def _neighbours(self, head: Head) -> Iterator[Head]:
        """All that might follow this call."""
        yield from (link.other for link in (*self._into(head.id), *self._out_of(head.id)))
        if not head.ok:
            yield from self._fed_alike(head)
        if head.id.endswith(".0"):
            yield from self._graph.sweep.of_call(head.id)

    def _find_leader(self, head: Head) -> Head | None:
        return next(self._candidates(head), None)

    def _candidates(self, head: Head) -> Iterator[Head]:
        sweep = self._graph.sweep
        sources = [link.other for link in reversed(self._into(head.id)) if _is_step(link.other, head, link)]
        takers = [link for link in self._out_of(head.id) if _is_step(head, link.other, link)]
        tool_calls = (source for source in sources if source.kind == "generate" and sweep.awaits_tool(source.id))
        match head.kind:
            case "embed":
                yield from (*(link.other for link in takers), *sources)
            case "retrieve" | "read":
                yield from (source for source in sources if source.kind == "extract")
                yield from tool_calls
                yield from (link.other for link in takers)
            case "write" | "update" | "delete":
                yield from (source for source in sources if source.kind in ("extract", "summarize"))
                yield from tool_calls
            case "extract":
                yield from (source for source in sources if source.kind == "extract")
                yield from self._failed_attempts(head)
            case "generate":
                yield from (link.other for link in takers if link.claim == PLANS)
                yield from tool_calls
                yield from self._failed_attempts(head)
            case "summarize":
                pass
        if not head.id.endswith(".0"):
            yield from (first for first in sweep.of_call(head.id, 1) if first.id.endswith(".0"))

    def _failed_attempts(self, head: Head) -> Iterator[Head]:
        alike = self._fed_alike(head)
        return (other for other in alike if not other.ok and 0 <= head.started_at - other.ended_at <= STEP)

    def _fed_alike(self, head: Head) -> Iterator[Head]:
        """The other calls of this kind that took one of its searches."""
        for search in self._into(head.id):
            if search.other.kind in ("retrieve", "read"):
                others = (link.other for link in self._out_of(search.other.id))
                yield from (other for other in others if other.kind == head.kind and other.id != head.id)


def _is_step(source: Head, target: Head, link: Link) -> bool:
    """An edge by id, or over a long time, is to something that was remembered or cached."""
    soon = source.ended_at <= target.ended_at and target.started_at - source.ended_at <= STEP
    return soon and link.edge.evidence != "id"
