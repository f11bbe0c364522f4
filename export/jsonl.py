"""JSON Lines: operations, then edges, memory versions and the recording's gaps. Each line has its `type`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

from ..attribution.shapes import Json, edge_shape, full_shape
from .escaping import as_json
from .excerpt import Excerpt
from .shapes import gap_shape, version_shape


def write(excerpt: Excerpt, out: BinaryIO) -> None:
    for record in _records(excerpt):
        out.write(as_json(record) + b"\n")


def _records(excerpt: Excerpt) -> Iterator[Json]:
    for _, operation in excerpt.operations():
        shape = full_shape(excerpt.graph, operation)
        del shape["edges"]  # They have lines of their own, and these may lead out of the excerpt.
        yield {"type": "operation", **shape}
    for edge in excerpt.edges():
        yield {"type": "edge", **edge_shape(edge)}
    for state in excerpt.states():
        yield {"type": "version", **version_shape(state)}
    for gap in excerpt.graph.gaps():
        if gap.ended_at >= excerpt.selection.since:
            yield {"type": "gap", **gap_shape(gap)}
