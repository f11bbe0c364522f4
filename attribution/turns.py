"""An answer as a person sees it: what was asked, and what came back."""

from __future__ import annotations

from typing import TypedDict

from ..model import Operation
from ..store import Graph
from ..text import words
from .judges import LocalJudge
from .shapes import OperationShape, operation_shape
from .verdicts.case import Case

_LEAST_WORDS = 3


class TurnShape(TypedDict):
    """An answer. `question` is the user's own words, without the memories or the template around them."""

    operation: OperationShape
    question: str
    reply: str


def turn_shape(graph: Graph, answer: Operation) -> TurnShape:
    case = Case(graph, answer, LocalJudge(), None, None)
    question = case.question
    # A verdict may take a search's query for the question, and an agent may search by a keyword.
    if question and not case.recall and len(words(question)) < _LEAST_WORDS and "?" not in question:
        question = case.asking
    return {"operation": operation_shape(answer), "question": question, "reply": case.reply}
