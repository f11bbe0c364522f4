"""The evolution graph."""

from __future__ import annotations

from typing import Annotated

import msgspec

from ...attribution.evolution import Evolution, evolution
from ...attribution.lookup import find_operation
from ...attribution.turns import TurnShape, turn_shape
from ...errors import InputError, NotFoundError
from ...model import ModelCall, Operation
from ...store import Graph
from ..endpoint import doc, endpoint
from ..site import Site

_MOST_OPENED = 100


class EvolutionGraph(Evolution, kw_only=True):
    """The operations around an answer or a memory. `turn` is null unless the centre is an answer."""

    turn: TurnShape | None


@endpoint("/graph", page="graph.html")
def graph(
    site: Site,
    *,
    operation: Annotated[
        str | None, doc("The operation at the centre. The newest answer, if nothing is named.")
    ] = None,
    memory: Annotated[str | None, doc("The id of the memory at the centre, in place of an operation.")] = None,
    show: Annotated[tuple[str, ...], doc("An operation to draw even if no edge leads to it. Repeatable.")] = (),
    cause: Annotated[str | None, doc("An operation to draw, and to mark as the cause.")] = None,
    open: Annotated[tuple[str, ...], doc("A fold's key. Each repeat draws more of it.", max_length=_MOST_OPENED)] = (),
    plumbing: Annotated[bool, doc("Draw embeddings and searches made while adding, even if they succeeded.")] = False,
) -> EvolutionGraph:
    """What was said, extracted, stored, retrieved and answered around one operation or memory.

    It has a few dozen nodes at most, until folds are opened. There are none while the recording holds no answer.
    """
    if operation is not None and memory is not None:
        raise InputError("A graph has one centre. Give `operation` or `memory`, not both.")
    around = memory or (find_operation(site.graph, operation) if operation else _newest_answer(site.graph))
    if around is None:
        picture = Evolution(plumbing=plumbing)
    else:
        picture = evolution(
            site.graph,
            around,
            show=[find_operation(site.graph, name) for name in dict.fromkeys(show)],
            cause=find_operation(site.graph, cause) if cause else None,
            opened=open,
            plumbing=plumbing,
        )
    return EvolutionGraph(**msgspec.structs.asdict(picture), turn=_turn(site.graph, around))


def _newest_answer(graph: Graph) -> Operation | None:
    try:
        return find_operation(graph, "last")
    except NotFoundError:
        return None


def _turn(graph: Graph, around: Operation | str | None) -> TurnShape | None:
    match around:
        case Operation(kind="generate", detail=ModelCall(reply=reply)) if reply and not reply.tool_calls:
            return turn_shape(graph, around)
        case _:
            return None
