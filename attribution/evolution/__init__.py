"""The story of an answer or a memory, in a few dozen nodes however long the recording is.

story      chooses what to draw: said, extracted, written or changed, retrieved, answered
sketch     what has been chosen, and the folds that hold the rest of each chain and fan
cards      what each node says
evidence   the edges between the nodes, and what each rests on
picture    the result, as the JSON that the page and users' scripts read

Invariants:

1. An edge between two nodes is one of the recording's. An edge at a fold is marked `folded`, and claims no evidence.
2. Nothing is dropped in silence: each node counts its neighbours that are not drawn.
3. Opening a fold only adds to the picture.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import InputError, NotFoundError
from ...model import SECOND, Operation
from ...store import Graph
from .cards import Card, cards_of
from .evidence import arrows_of
from .picture import LANES, Arrow, Evolution, Node
from .sketch import MOST_NODES, ROOM, Sketch
from .story import Story

__all__ = ["Evolution", "evolution"]

_MOST_SHOWN = 40
_PAUSE = 60 * SECOND
"""Steps further apart than this are not one moment, although one led to the other."""


def evolution(
    graph: Graph,
    around: Operation | str,
    *,
    show: Sequence[Operation] = (),
    cause: Operation | None = None,
    opened: Sequence[str] = (),
    plumbing: bool = False,
) -> Evolution:
    """Around an operation, or the memory with this id. `show` and `cause` are drawn whether linked to it or not.

    Each key in `opened` draws one more page of that fold.
    """
    named = list({operation.id: operation for operation in (*show, *filter(None, [cause]))}.values())
    if len(named) > _MOST_SHOWN:
        raise InputError(f"A graph can be asked to show {_MOST_SHOWN} operations, and {len(named)} were named.")
    sketch = Sketch(graph, 2 * ROOM if plumbing else ROOM)
    story = Story(sketch, plumbing=plumbing)
    if isinstance(around, Operation):
        story.around_operation(around, named)
    elif history := graph.memories.history(around):
        story.around_memory(history, named)
    else:
        raise NotFoundError(f"No memory has the id {around!r}. `memtap beliefs --user USER` lists the ids.")
    took_effect = [key for key in opened if sketch.open(key)]

    folds = sketch.folds()
    arrows = arrows_of(sketch, folds, cause=cause and cause.id)
    cards = cards_of(sketch, folds, arrows, cause=cause and cause.id)
    order = {card.node.id: position for position, card in enumerate(cards)}
    return Evolution(
        operation=around.id if isinstance(around, Operation) else None,
        memory=None if isinstance(around, Operation) else around,
        show=list(dict.fromkeys(operation.id for operation in show)),
        cause=cause and cause.id,
        open=took_effect,
        plumbing=plumbing,
        full=len(sketch.drawn) >= MOST_NODES,
        notes=story.notes,
        nodes=_in_moments(cards, arrows),
        edges=sorted(arrows, key=lambda arrow: (order[arrow.target], order[arrow.source])),
    )


def _in_moments(cards: list[Card], arrows: list[Arrow]) -> list[Node]:
    """Numbers the moments: runs of nodes, such as one add, that follow each other from lane to lane."""
    joined = {(arrow.source, arrow.target) for arrow in arrows}
    moment: list[Card] = []
    for card in cards:
        goes_on = bool(moment) and _continues(moment, card, joined)
        card.node.moment = moment[-1].node.moment + (not goes_on) if moment else 0
        moment = [*moment, card] if goes_on else [card]
    return [card.node for card in cards]


def _continues(moment: list[Card], card: Card, joined: set[tuple[str, str]]) -> bool:
    last, node = moment[-1], card.node
    if LANES.index(node.lane) < LANES.index(last.node.lane) or card.at - last.at > _PAUSE:
        return False
    if last.node.lane == "memory" and node.lane != "memory":
        return False
    if node.plumbing or last.node.plumbing or (card.at == last.at and node.lane == last.node.lane):
        return True
    # The two calls of one extraction are one moment. Two versions of a memory, or two turns, are not.
    return any(
        (earlier.node.id, node.id) in joined and (earlier.node.lane != node.lane or node.lane == "extracted")
        for earlier in moment
    )
