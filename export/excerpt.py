"""The part of a recording that is exported. An edge is in it only if both of its ends are."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ..attribution import walk
from ..model import Edge, Micros, Operation, Value, Version
from ..store import Head, Recording
from ..store.sweep import Selection, VersionName

_PROGRESS_STEP = 100


class State(Value, frozen=True):
    """A memory's version, in its place in the memory's history."""

    name: VersionName
    version: Version
    until: Micros | None
    """None for the newest."""
    previous: VersionName | None
    """The version before it, if that is in the excerpt."""
    writer: Head | None
    """The call that wrote it, if that is in the excerpt."""


class Excerpt:
    """Reads as it is iterated, so it belongs inside one snapshot of the graph."""

    def __init__(self, recording: Recording, selection: Selection, root: Operation | None = None) -> None:
        """With a `root`, the selection is narrowed to that operation's trace."""
        self.recording, self.graph = recording, recording.graph
        self.selection, self.root = selection, root
        self.progress: Callable[[int], None] = lambda _: None
        """Told how many more operations have been read."""
        self._traced: dict[tuple[str, str], Edge] = {}
        if root:
            lineage = walk.trace(self.graph, root)
            self.selection = replace(selection, ids=frozenset(operation.id for operation in lineage.operations))
            self._traced = {(edge.source, edge.target): edge for edge in lineage.edges}

    def count(self) -> int:
        return self.graph.sweep.count(self.selection)

    def heads(self) -> Iterator[Head]:
        """In the order in which the calls were recorded."""
        return self.graph.sweep.heads(self.selection)

    def operations(self) -> Iterator[tuple[Head, Operation]]:
        for done, head in enumerate(self.heads(), 1):
            yield head, self.graph.operations[head.id]
            if done % _PROGRESS_STEP == 0:
                self.progress(_PROGRESS_STEP)

    def edges(self) -> Iterator[Edge]:
        return (edge for head in self.heads() for _, edge in self.sources(head))

    def sources(self, target: Head) -> list[tuple[Head, Edge]]:
        """One edge for each operation that flowed into this one, be it through a memory that a search returned."""
        found = {source.id: (source, edge) for source, edge in (*self._writers(target), *self.linked(target))}
        return list(found.values())

    def linked(self, target: Head) -> list[tuple[Head, Edge]]:
        """`sources` without the edges through a memory, for a format that draws the memory itself."""
        return [(link.other, link.edge) for link in self.graph.links.into(target.id) if self._holds(link.other, target)]

    def _writers(self, search: Head) -> Iterator[tuple[Head, Edge]]:
        for writer, confidence in self.graph.sweep.writers(search.id) if search.kind in ("read", "retrieve") else ():
            if self._holds(writer, search):
                # A trace follows only some of a writer's hits, which may not be the surest.
                yield writer, self._traced.get((writer.id, search.id), walk.hit_edge(writer.id, search.id, confidence))

    def _holds(self, source: Head, target: Head) -> bool:
        return self.selection.admits(source) and (self.root is None or (source.id, target.id) in self._traced)

    def states(self) -> Iterator[State]:
        """The versions that the operations wrote, revealed or returned: memory by memory, oldest first."""
        for place, memory, numbers in self.graph.sweep.memories(self.selection):
            history, previous = self.graph.memories.history(memory, place), None
            for ordinal, version in enumerate(history, 1):
                name = VersionName(place, memory, ordinal) if version.number in numbers else None
                if name:
                    until = history[ordinal].since if ordinal < len(history) else None
                    yield State(name, version, until, previous, self.selected(version.written_by))
                previous = name

    def selected(self, operation: str | None) -> Head | None:
        head = self.graph.operations.head(operation) if operation else None
        return head if head and self.selection.admits(head) else None
