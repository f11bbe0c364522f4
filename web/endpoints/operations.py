"""One operation, and what it is linked to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

from ...attribution import walk
from ...attribution.beliefs.diffs import Piece, diff
from ...attribution.composition import MessageShape, composition
from ...attribution.fates import FLAWS, extraction_of
from ...attribution.lookup import find_operation
from ...attribution.particulars import particulars, rewrites
from ...attribution.shapes import EdgeShape, LineageShape, OperationShape, edge_shape, full_shape, lineage_shape
from ...attribution.shapes import operation_shape as shape_of
from ...model import ModelCall
from ...store import Graph, Link
from ..endpoint import endpoint
from ..site import Site
from .parameters import Named, Whole

_NEIGHBOURS = 30
_REWRITES = 50


class Neighbour(TypedDict):
    operation: OperationShape
    edge: EdgeShape


class Rewrite(TypedDict):
    """What an operation did to one memory. `before` is null for a new one, and `after` for one that it deleted."""

    memory: str
    before: str | None
    after: str | None
    diff: list[Piece]


class Inspection(TypedDict):
    """`shown` is what `memtap show --json` gives, and has every edge and version. The rest is arranged for reading."""

    operation: OperationShape
    shown: dict[str, Any]
    particulars: dict[str, str]
    flaw: str | None
    prompt: list[MessageShape]
    rewrites: list[Rewrite]
    came_from: list[Neighbour]
    went_into: list[Neighbour]


@endpoint("/operations/{operation}", page="operation.html")
def operation(site: Site, *, operation: Named, whole: Whole = False) -> Inspection:
    """One operation with its inputs, outputs and decisions."""
    graph = site.graph
    found = find_operation(graph, operation)
    extraction, neighbours = extraction_of(found), None if whole else _NEIGHBOURS
    versions = graph.memories.written_by(found.id)[: None if whole else _REWRITES]
    return {
        "operation": shape_of(found),
        "shown": full_shape(graph, found),
        "particulars": particulars(graph, found),
        "flaw": FLAWS[extraction.flaw] if extraction and extraction.flaw else None,
        "prompt": composition(graph, found, whole=whole)["messages"] if isinstance(found.detail, ModelCall) else [],
        "rewrites": [_rewrite(*each) for each in rewrites(graph, versions)],
        "came_from": _neighbours(graph, graph.links.into(found.id)[:neighbours]),
        "went_into": _neighbours(graph, graph.links.out_of(found.id)[:neighbours]),
    }


def _rewrite(memory: str, before: str | None, after: str | None) -> Rewrite:
    return {"memory": memory, "before": before, "after": after, "diff": diff(before or "", after or "")}


def _neighbours(graph: Graph, links: Sequence[Link]) -> list[Neighbour]:
    return [{"operation": shape_of(graph.operations[link.other.id]), "edge": edge_shape(link.edge)} for link in links]


@endpoint("/operations/{operation}/trace")
def trace(site: Site, *, operation: Named) -> LineageShape:
    """All that flowed into an operation, as `memtap trace --json` gives it."""
    return lineage_shape(walk.trace(site.graph, find_operation(site.graph, operation)))


@endpoint("/operations/{operation}/impact")
def impact(site: Site, *, operation: Named) -> LineageShape:
    """All that an operation flowed into."""
    return lineage_shape(walk.impact(site.graph, find_operation(site.graph, operation)))
