"""Where a wrong answer's fact was lost.

The recording decides, through `explain`. Two things that only the suite knows can add to that:

prompt    nothing was ever said of a stranger, so a model that answers without a memory naming one is at fault
listing   where no search of the system's crossed the wire, what it returned and what it lists place the loss
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from ..attribution import explain
from ..attribution.judges import Fact, Judge, Passage, Ruling
from ..attribution.judges.splitting import without_options
from ..model import Operation, Stage, Value
from ..store import Graph
from ..text import plain, shorten
from .grading import Grade, Texts
from .ledger import Answered
from .tasks import Question, content

Failure = Literal["summary", "storage", "retrieval", "reasoning", "undetermined"]
FAILURES: tuple[Failure, ...] = get_args(Failure)

IN_MEMFAIL: dict[Stage, Failure] = {
    "extraction": "summary",
    **dict.fromkeys(("not_saved", "storage", "update", "deletion", "stale"), "storage"),
    **dict.fromkeys(("scope", "retrieval", "context"), "retrieval"),
    "response": "reasoning",
}

_INFERRED = 0.6
"""The confidence in what rests on a listing: the system's word, read by the judge. It was not tuned."""
_KEPT = 0.8
"""A memory that has this share of a sentence's content words holds it."""
_REMAINS = 0.4
"""A memory with this share of them, and little else, is what became of the sentence."""


class Trace(Value, frozen=True):
    failure: Failure
    stage: Stage
    summary: str
    cause: str | None = None
    confidence: float = 0.0
    basis: Literal["recording", "prompt", "listing"] = "recording"


class Case(NamedTuple):
    """What `explain` is given, and what a cases file says."""

    expected: str
    evidence: str | None


def case_of(question: Question, grade: Grade) -> Case:
    return Case(question.expected, "\n".join(_needed(question, grade)) or None)


def _needed(question: Question, grade: Grade) -> Sequence[str]:
    return [question.evidence[place] for place in grade.missing] or question.evidence


def find_call(graph: Graph, answered: Answered) -> Operation | None:
    heads = graph.operations.recent("generate", answered.started_at, answered.ended_at, 1, user=answered.user)
    return graph.operations[heads[0].id] if heads else None


def trace(
    graph: Graph, question: Question, grade: Grade, answered: Answered, listing: Sequence[str], judge: Judge
) -> Trace:
    if (answer := find_call(graph, answered)) is None:
        return Trace("undetermined", "undetermined", "The answer is missing from the recording.")
    if question.stranger:
        return _misled(question.stranger, answer, answered)
    case = case_of(question, grade)
    verdict = explain(graph, answer, expected=case.expected, evidence=case.evidence, judge=judge, user=answered.user)
    failure = IN_MEMFAIL.get(verdict.stage, "undetermined")
    found = Trace(failure, verdict.stage, verdict.summary, verdict.cause and verdict.cause.id, verdict.confidence)
    if verdict.stage != "undetermined" or any(link.other.kind == "retrieve" for link in graph.links.into(answer.id)):
        return found
    return _by_listing(question, _needed(question, grade), answered.memories, listing, judge) or found


def _misled(stranger: str, answer: Operation, answered: Answered) -> Trace:
    if named := next((text for text in answered.memories if f" {plain(stranger)} " in f" {plain(text)} "), None):
        summary = f"Nothing was to be known of {stranger}, yet the prompt held “{shorten(named, 120)}”."
        return Trace("undetermined", "undetermined", summary, basis="prompt")
    summary = f"No memory in the prompt names {stranger}, and the model answered all the same."
    return Trace("reasoning", "response", summary, answer.id, 0.9, "prompt")


def _by_listing(
    question: Question, needed: Sequence[str], returned: Sequence[str], listing: Sequence[str], judge: Judge
) -> Trace | None:
    """The earliest loss of any needed sentence. None if there is one that the judge cannot place."""
    corpus = Texts(listing)

    def holds(sentence: str, memories: Sequence[str]) -> bool | None:
        words = content(sentence)
        if any(len(words & content(memory)) >= _KEPT * len(words) for memory in memories):
            return True
        near = [Passage(memory, "memory") for memory in memories if words & content(memory)]
        fact = Fact(sentence, without_options(question.text), sentence)
        rulings: list[Ruling] = judge.rule(fact, near, corpus) if near else []
        outcomes = {ruling.outcome for ruling in rulings}
        return True if "carries" in outcomes else None if "unsure" in outcomes else False

    def loss(sentence: str) -> tuple[Failure, str]:
        quoted = f"“{shorten(sentence, 120)}”"
        if given := holds(sentence, returned):
            return "reasoning", "The system returned all that was needed, and the model still answered otherwise."
        if (listed := holds(sentence, listing)) and given is False:
            return "retrieval", f"The system lists {quoted}, and did not return it."
        words = content(sentence)
        for memory in () if listed else listing:
            if content(memory) <= words | content(question.text) and len(content(memory) & words) >= _REMAINS * len(
                words
            ):
                return "summary", f"Of {quoted}, the system lists only “{shorten(memory, 120)}”."
        if listed is False:
            return "storage", f"The system lists nothing that holds {quoted}."
        return "undetermined", ""

    order = ("summary", "storage", "retrieval", "undetermined", "reasoning")
    failure, summary = min(map(loss, needed), key=lambda found: order.index(found[0]), default=("undetermined", ""))
    return None if failure == "undetermined" else Trace(failure, "undetermined", summary, None, _INFERRED, "listing")
