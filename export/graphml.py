"""GraphML, in the dialect of Neo4j's APOC, which other readers take as well.

APOC reads in one pass, so a node comes before its edges. It takes a node's labels and an edge's type from XML
attributes that other readers ignore, so both are repeated as data. It takes a key `for="all"` to be the edges' alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from ..attribution.shapes import operation_shape
from ..model import Operation, Search
from .contents import input_of, output_of
from .escaping import as_json, as_xml, version_id
from .excerpt import Excerpt, State
from .shapes import version_shape

_NODE_KEYS = {
    **dict.fromkeys(("labels", "id", "kind", "user", "probable_user", "agent", "session"), "string"),
    **dict.fromkeys(("backend", "route", "request_id", "model", "started_at", "ended_at", "error"), "string"),
    **dict.fromkeys(("preview", "input", "output", "patch"), "string"),
    **dict.fromkeys(("memory", "text", "store", "collection", "since", "until", "written_by", "fields"), "string"),
    "ok": "boolean",
    "latency_ms": "double",
    "live": "boolean",
    "version": "long",
}
_EDGE_KEYS = {"label": "string", "evidence": "string", "confidence": "double", "rank": "long", "score": "double"}


def write(excerpt: Excerpt, out: BinaryIO) -> None:
    for line in _lines(excerpt):
        out.write(f"{line}\n".encode())


def _lines(excerpt: Excerpt) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for owner, keys in (("node", _NODE_KEYS), ("edge", _EDGE_KEYS)):
        for name, holds in keys.items():
            yield f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{holds}"/>'
    yield '<graph id="memtap" edgedefault="directed">'
    yield from (_operation(operation) for _, operation in excerpt.operations())
    for state in excerpt.states():
        yield from _version(state)
    for head in excerpt.heads():
        for _, edge in excerpt.sources(head):
            yield _edge(edge.source, "FLOWED_INTO", edge.target, evidence=edge.evidence, confidence=edge.confidence)
        if head.kind in ("read", "retrieve"):
            yield from _hits(excerpt, head.id)
    yield "</graph>"
    yield "</graphml>"


def _operation(operation: Operation) -> str:
    model: str | None = getattr(operation.detail, "model", None)
    shape = operation_shape(operation)
    values = {
        **shape,
        "patch": shape["patch"] and as_json(shape["patch"]).decode(),
        "model": model,
        "input": input_of(operation),
        "output": output_of(operation),
    }
    return _node(operation.id, f":Operation:{operation.kind.title()}", values)


def _version(state: State) -> Iterator[str]:
    node, version = version_id(state.name), state.version
    fields = as_json(version.fields).decode() if version.fields else None
    yield _node(node, ":Memory", {**version_shape(state), "id": node, "kind": "memory", "fields": fields})
    if state.writer:
        yield _edge(state.writer.id, "WROTE", node, confidence=version.confidence)
    if state.previous:
        yield _edge(version_id(state.previous), "BECAME", node)


def _hits(excerpt: Excerpt, operation: str) -> Iterator[str]:
    search = excerpt.graph.operations[operation].detail
    assert isinstance(search, Search)
    for rank, version in excerpt.graph.sweep.returned(operation).items():
        yield _edge(version_id(version), "RETURNED_BY", operation, rank=rank, score=search.hits[rank - 1].score)


def _node(node: str, labels: str, values: Mapping[str, object]) -> str:
    return f'<node id="{node}" labels="{labels}">{_data(_NODE_KEYS, {"labels": labels, **values})}</node>'


def _edge(source: str, label: str, target: str, **values: object) -> str:
    data = _data(_EDGE_KEYS, {"label": label, **values})
    return f'<edge source="{source}" target="{target}" label="{label}">{data}</edge>'


def _data(keys: Mapping[str, str], values: Mapping[str, object]) -> str:
    texts = ((name, _spelled(value)) for name, value in values.items() if name in keys)
    return "".join(f'<data key="{name}">{text}</data>' for name, text in texts if text)


def _spelled(value: object) -> str:
    """Empty for a value that is left out."""
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | float():
            return repr(value) if math.isfinite(value) else ""
        case _:
            return as_xml(str(value))
