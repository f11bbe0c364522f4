"""The execution graph of smartcomment, which MemTrace reads: the argument of `ExecNetwork.import_graph`.

Its nodes are values, and its operations label the edges between them. So each operation gets the nodes `input:ID`
and `output:ID`, and whatever flowed into it has an edge to the output. A memory is a variable with versions.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import BinaryIO, Literal

from ..attribution.shapes import Json, operation_shape, preview
from ..model import Kind, Micros, ModelCall, Operation, Search, to_datetime
from ..store import Head
from .contents import input_of, output_of, transcript
from .escaping import as_json, memory_name, version_id, visible
from .excerpt import Excerpt, State
from .groups import Groups
from .shapes import version_shape

Table = Literal["nodes", "edges", "operations", "sessions"]
Records = Iterator[tuple[Table, Json]]

_CATEGORIES: dict[Kind, tuple[str, str]] = {
    "generate": ("prompt", "reply"),
    "extract": ("prompt", "candidates"),
    "summarize": ("prompt", "summary"),
    "embed": ("text", "vector"),
    "write": ("change", "outcome"),
    "update": ("change", "outcome"),
    "delete": ("change", "outcome"),
    "read": ("query", "hits"),
    "retrieve": ("query", "hits"),
}
"""Of an operation's input and output."""
_OUTSIDE = "outside"
"""The session of the versions that no exported operation wrote."""


def write(excerpt: Excerpt, out: BinaryIO) -> None:
    """The nodes go straight out, and the other tables wait in unnamed files, so that one walk serves all four."""
    builder = _Builder(excerpt)
    header = {"graph_id": builder.graph_id, "user_id": excerpt.selection.scope.user, "created_at": builder.began}
    out.write(as_json(header).removesuffix(b"}") + b',"data":{"nodes":[')
    with ExitStack() as stack:
        waiting = {table: stack.enter_context(TemporaryFile()) for table in ("edges", "operations", "sessions")}
        begun: set[Table] = set()
        for table, record in builder.records():
            waiting.get(table, out).write((b",\n" if table in begun else b"\n") + as_json(record))
            begun.add(table)
        for table, file in waiting.items():
            out.write(f'\n],"{table}":['.encode())
            file.seek(0)
            shutil.copyfileobj(file, out)
    out.write(b"\n]}}\n")


class _Builder:
    def __init__(self, excerpt: Excerpt) -> None:
        self._excerpt, self._groups = excerpt, Groups(excerpt.graph, excerpt.selection)
        self._start = next((head.started_at for head in excerpt.heads()), 0)
        self.graph_id, self.began = f"memtap-{excerpt.recording.journal.id}", _timestamp(self._start)

    def records(self) -> Records:
        for head, operation in self._excerpt.operations():
            yield from self._session(head, operation)
            yield from self._operation(head, operation)
        outside = False
        for state in self._excerpt.states():
            yield from self._version(state)
            outside |= state.writer is None
        if outside:
            comment = "Memory versions that no operation of this graph wrote"
            yield "sessions", self._common(None, self._start) | {"category": _OUTSIDE, "comment": comment}

    def _session(self, head: Head, operation: Operation) -> Records:
        if group := self._groups.led_by(head):
            about = {"session_name": group.name, "category": group.name, "comment": visible(preview(operation))}
            yield "sessions", self._common(head, group.members[0].started_at) | about

    def _operation(self, head: Head, operation: Operation) -> Records:
        detail, (takes, gives) = operation.detail, _CATEGORIES[operation.kind]
        began, ended = self._common(head, head.started_at), self._common(head, head.ended_at)
        about = {"op_id": head.id, "op_name": head.kind, "category": head.kind, "comment": visible(preview(operation))}
        yield "operations", began | about | {"metadata": operation_shape(operation)}

        given = transcript(detail.messages) if isinstance(detail, ModelCall) else input_of(operation)
        yield "nodes", began | _variable(f"input:{head.id}", takes, given)
        yield "nodes", ended | _variable(f"output:{head.id}", gives, output_of(operation))

        output = _output(head)
        yield "edges", ended | _edge(head, f"input:{head.id}@1", output)
        for source, edge in self._excerpt.linked(head):
            yield (
                "edges",
                ended | _edge(head, _output(source), output, evidence=edge.evidence, confidence=edge.confidence),
            )
        if isinstance(detail, Search):
            for rank, version in self._excerpt.graph.sweep.returned(head.id).items():
                hit = detail.hits[rank - 1]
                record = _edge(head, version_id(version), output, evidence="id", rank=rank, score=hit.score)
                # A store may return one memory twice.
                yield "edges", ended | record | {"edge_id": f"{head.id}#{rank}", "comment": f"hit {rank}"}

    def _version(self, state: State) -> Records:
        version, node = state.version, version_id(state.name)
        common = self._common(state.writer, version.since or self._start)
        variable = _variable(memory_name(state.name), "memory", (version.text or "") if version.live else "(deleted)")
        yield "nodes", common | variable | {"version": state.name.ordinal, "metadata": version_shape(state)}
        if state.writer:
            yield "edges", common | _edge(state.writer, _output(state.writer), node, confidence=version.confidence)
        if state.previous and (cause := state.writer or self._excerpt.selected(version.seen_by)):
            yield "edges", common | _edge(cause, version_id(state.previous), node)

    def _common(self, head: Head | None, moment: Micros) -> Json:
        """There is no source line to name, so the operation stands in for one."""
        return {
            "graph_id": self.graph_id,
            "session_id": self._groups.anchor(head).id if head else _OUTSIDE,
            "created_at": _timestamp(moment),
            "filename": head.id if head else "memtap",
            "lineno": 0,
        }


def _output(head: Head) -> str:
    return f"output:{head.id}@1"


def _variable(name: str, category: str, value: str) -> Json:
    return {"name": name, "version": 1, "category": category, "value": visible(value)}


def _edge(operation: Head, source: str, target: str, **metadata: object) -> Json:
    return {
        "edge_id": f"{source}->{target}",
        "op_id": operation.id,
        "category": operation.kind,
        "source_full_node_id": source,
        "target_full_node_id": target,
        "metadata": metadata,
    }


def _timestamp(moment: Micros) -> str:
    """In UTC. smartcomment sorts by this text, and its own milliseconds would tie."""
    return to_datetime(moment).strftime("%Y-%m-%d %H:%M:%S.%f")
