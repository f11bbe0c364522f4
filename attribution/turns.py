"""An answer as a person sees it: what was asked, and what came back."""

from __future__ import annotations

from typing import TypedDict

from ..model import Operation
from ..store import Graph
from .judges import LocalJudge
from .shapes import OperationShape, operation_shape
from .verdicts.case import Case


class TurnShape(TypedDict):
    """An answer. `question` is the user's own words, without the memories or the template around them."""

    operation: OperationShape
    question: str
    reply: str


def turn_shape(graph: Graph, answer: Operation) -> TurnShape:
    case = Case(graph, answer, LocalJudge(), None, None)
    return {"operation": operation_shape(answer), "question": case.question, "reply": case.reply}
