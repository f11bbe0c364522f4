"""Where a wrong answer's fact was lost.

The recording decides, through `explain`. Two things that only the suite knows can add to that:

prompt    nothing was ever said of a stranger, so a model that answers without a memory naming one is at fault
listing   where no search of the system's crossed the wire, what it returned and what it lists place the loss
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from ..attribution import explain
from ..attribution.judges import Fact, Judge, Passage
from ..attribution.judges.splitting import without_options
from ..model import Operation, Stage, Value
from ..store import Graph
from ..text import plain, sentences, shorten
from .grading import Grade, Texts
from .tasks import Question, content

if TYPE_CHECKING:
    from .ledger import Answered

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
_KEPT = 0.9
"""A memory with this share of a conversation's content words holds it, whatever else it holds."""
_DRAWN = 0.5
"""The least share of a memory's own content words that it has from the conversation that it was made from."""
_PRECEDENCE: tuple[Failure, ...] = ("summary", "storage", "retrieval", "undetermined", "reasoning")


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
    graph: Graph,
    question: Question,
    grade: Grade,
    answered: Answered,
    told: Sequence[str],
    listing: Sequence[str],
    judge: Judge,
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
    return _Listing(told, listing, answered.memories, judge).trace(question, _needed(question, grade)) or found


def _misled(stranger: str, answer: Operation, answered: Answered) -> Trace:
    if named := next((text for text in answered.memories if f" {plain(stranger)} " in f" {plain(text)} "), None):
        summary = f"Nothing was to be known of {stranger}, yet the prompt held “{shorten(named, 120)}”."
        return Trace("undetermined", "undetermined", summary, basis="prompt")
    summary = f"No memory in the prompt names {stranger}, and the model answered all the same."
    return Trace("reasoning", "response", summary, answer.id, 0.9, "prompt")


@dataclass
class _Listing:
    """One store as the system reports it, beside what it was told."""

    told: Sequence[str]
    memories: Sequence[str]
    returned: Sequence[str]
    judge: Judge

    def trace(self, question: Question, needed: Sequence[str]) -> Trace | None:
        """The earliest loss of any needed sentence. The model is at fault only if it surely had them all."""
        losses = [self._loss(question, sentence) for sentence in needed]
        failure, summary = min(losses, key=lambda loss: _PRECEDENCE.index(loss[0]), default=("undetermined", ""))
        return (
            None if failure == "undetermined" else Trace(failure, "undetermined", summary, None, _INFERRED, "listing")
        )

    def _loss(self, question: Question, sentence: str) -> tuple[Failure, str]:
        asked = content(question.text)
        source = max((text for text in self.told if sentence in text), key=lambda text: len(content(text) & asked))
        fact, quoted = Fact(sentence, without_options(question.text), sentence), f"“{shorten(sentence, 120)}”"
        if given := self._holds(fact, self._made_from(source, self.returned)):
            # The judge may pass a sentence that lacks only its last word, and there a chain has its answer.
            option = content(question.expected) & content(sentence) if question.choices else frozenset[str]()
            if option.difference(*map(content, self.returned)):
                return "undetermined", ""
            return "reasoning", "The system returned all that was needed, and the model still answered otherwise."
        if self.returned and not self.memories:  # It holds more than it lists, so the listing proves nothing.
            return "undetermined", ""
        listed = self._holds(fact, kept := self._made_from(source, self.memories))
        if listed and given is False:
            return "retrieval", f"The system lists {quoted}, and did not return it."
        if listed is False and kept:
            pieces = (piece for memory in kept for piece in sentences(memory))
            nearest = max(pieces, key=lambda piece: len(content(piece) & content(sentence)))
            return (
                "summary",
                f"The system kept a part of the conversation, “{shorten(nearest, 120)}”, but not {quoted}.",
            )
        return ("storage", f"The system lists nothing of {quoted}.") if listed is False else ("undetermined", "")

    def _made_from(self, source: str, memories: Sequence[str]) -> list[str]:
        """Those that hold most of the conversation, or are nearer to it than to any other that was told."""
        own, others = content(source), [content(text) for text in self.told if text != source]

        def is_from(words: frozenset[str]) -> bool:
            shared = len(words & own)
            is_nearest = shared >= _DRAWN * len(words) and all(len(words & other) <= shared for other in others)
            return shared > 0 and (is_nearest or shared >= _KEPT * len(own))

        return [memory for memory in memories if is_from(content(memory))]

    def _holds(self, fact: Fact, memories: Sequence[str]) -> bool | None:
        """None if the judge is unsure."""
        words = content(fact.text)
        if any(words <= content(memory) for memory in memories):
            return True
        passages = [Passage(memory, "memory") for memory in memories]
        outcomes = {ruling.outcome for ruling in self.judge.rule(fact, passages, Texts(self.told))} if passages else ()
        return True if "carries" in outcomes else None if "unsure" in outcomes else False
