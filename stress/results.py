"""Every answer graded, every wrong one traced, and all of them counted."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct, structs

from .. import __version__
from ..attribution.judges import Fact, Judge, LocalJudge, Passage
from ..errors import MemtapError
from ..model import Stage
from ..store import Graph
from ..text import counted
from .grading import Grade, Texts, grade
from .ledger import Ledger, Tokens, Traced
from .plan import STAND_IN, Plan
from .systems import Choice
from .tasks import Task
from .tracing import FAILURES, Failure, case_of, find_call, trace

PLUMBING = "A scripted stand-in played a model in this run, so these figures test the plumbing and measure no system."

_Z = 1.96
_CASE_COLUMNS = ("operation", "user", "question", "expected", "evidence", "system", "task", "k", "outcome")


class Answer(Struct):
    system: str
    task: Task
    k: int | None
    question: str
    expected: str
    evidence: str | None
    reply: str
    outcome: Literal["right", "wrong", "ungraded", "refused"]
    """`refused`: the endpoint would not take so long a prompt."""
    why: str
    operation: str | None
    user: str | None
    tokens: int
    failure: Failure | None = None
    stage: Stage | None = None
    cause: str | None = None
    confidence: float | None = None
    basis: str | None = None
    summary: str | None = None


class Score(Struct):
    system: str
    task: Task | Literal["all"]
    k: int | None
    """None for a system that ignores it."""
    questions: int
    right: int
    wrong: int
    ungraded: int
    refused: int
    not_run: int
    accuracy: float | None
    """Among the right and the wrong."""
    interval: tuple[float, float] | None
    """Wilson's, at 95%."""
    signature: dict[Failure, int]
    stages: dict[Stage, int]
    tokens_per_question: float | None
    """Of the answering model, and of the system's own while it searched."""
    storing_tokens: int
    """Of the system's own model."""

    @property
    def label(self) -> str:
        return self.system if self.k is None else f"{self.system}, k={self.k}"


class Threshold(Struct):
    least: float
    missed: list[str]


class Results(Struct):
    db: str
    complete: bool
    stand_in: bool
    models: dict[str, str]
    judge: str
    ks: tuple[int, ...]
    scores: list[Score]
    totals: list[Score]
    threshold: Threshold | None
    notes: list[str]
    problems: list[str]
    answers: list[Answer]


def wilson(right: int, count: int) -> tuple[float, float]:
    middle = (right + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4) / (count + _Z**2)
    return round(max(0.0, middle - half), 4), round(min(1.0, middle + half), 4)


def results(
    plan: Plan,
    ledger: Ledger,
    graph: Graph,
    judge: Judge,
    *,
    judge_model: str | None = None,
    least: float | None = None,
    problems: Sequence[str] = (),
    advance: Callable[[int], None] = lambda _: None,
) -> Results:
    """A judge that fails leaves the answers before it counted, and the rest as not run."""
    answers, problems = list[Answer](), list(problems)
    try:
        for answer in _answers(plan, ledger, graph, judge, judge_model):
            answers.append(answer)
            advance(1)
    except MemtapError as error:
        problems.append(str(error))
    cells = [(system, k) for system in plan.systems for k in plan.ks_of(system)]
    scores = [_score(plan, ledger, answers, system, k, task) for task in plan.tasks for system, k in cells]
    totals = [_score(plan, ledger, answers, system, k, None) for system, k in cells]
    scripted = any(model.endpoint == STAND_IN for model in plan.models.values())
    return Results(
        str(ledger.db),
        not any(total.not_run for total in totals),
        scripted,
        {part: str(model) for part, model in plan.models.items()},
        judge.name,
        plan.ks,
        scores,
        totals,
        None if least is None else Threshold(least, list(_misses(scores, least))),
        [*[PLUMBING] * scripted, *_notes(plan, ledger, answers)],
        problems,
        answers,
    )


def _answers(plan: Plan, ledger: Ledger, graph: Graph, judge: Judge, judge_model: str | None) -> Iterator[Answer]:
    for system, group in plan.stores():
        told = Texts(group.told)
        for (number, k), (answered, listing) in ledger.progress(system, group).answers.items():
            if k not in plan.ks_of(system):
                continue
            question, call = group.questions[number], find_call(graph, answered)
            graded = (
                Grade("ungraded", answered.refusal)
                if answered.refusal
                else grade(question, answered.reply, judge, told)
            )
            key = f"{answered.started_at} {graded.missing} {judge.name} {judge_model} {__version__}"
            found = ledger.traces.get(key) if graded.outcome == "wrong" else None
            if graded.outcome == "wrong" and found is None:
                found = trace(graph, question, graded, answered, group.told, listing, judge)
                if call:  # A graph that lags behind its journal may have the answer next time.
                    ledger.add(Traced(key, found))
            yield Answer(
                system.name,
                group.task,
                k,
                question.text,
                *case_of(question, graded),
                answered.reply,
                "refused" if answered.refusal else graded.outcome,
                graded.why,
                call and call.id,
                answered.user,
                answered.tokens.chat,
                **(structs.asdict(found) if found else {}),
            )


def _score(
    plan: Plan, ledger: Ledger, answers: Sequence[Answer], system: Choice, k: int | None, task: Task | None
) -> Score:
    groups = [group for group in plan.groups if task in (None, group.task)]
    own = [
        answer for answer in answers if (answer.system, answer.k) == (system.name, k) and task in (None, answer.task)
    ]
    questions, outcomes = sum(len(group.questions) for group in groups), Counter(answer.outcome for answer in own)
    right, graded = outcomes["right"], outcomes["right"] + outcomes["wrong"]
    paid = [answer.tokens for answer in own if answer.outcome != "refused"]
    return Score(
        system.name,
        task or "all",
        k,
        questions,
        right,
        outcomes["wrong"],
        outcomes["ungraded"],
        outcomes["refused"],
        questions - len(own),
        round(right / graded, 4) if graded else None,
        wilson(right, graded) if graded else None,
        {failure: sum(answer.failure == failure for answer in own) for failure in FAILURES},
        dict(Counter[Stage](answer.stage for answer in own if answer.stage).most_common()),
        round(sum(paid) / len(paid), 1) if paid else None,
        sum(ledger.progress(system, group).tokens.chat for group in groups),
    )


def _misses(scores: Sequence[Score], least: float) -> Iterator[str]:
    """A score over a few of the answers says little of the rest, so it cannot pass. One that is cut short waits."""
    for score in (score for score in scores if not score.not_run):
        graded = score.right + score.wrong
        if 2 * graded < score.questions:
            yield f"{score.label}, {score.task}: only {graded} of {score.questions} answers could be graded"
        elif score.right / graded < least:
            yield f"{score.label}, {score.task}: {score.right / graded:.1%}"


def _notes(plan: Plan, ledger: Ledger, answers: Sequence[Answer]) -> Iterator[str]:
    for system in plan.systems:
        stores = [ledger.progress(system, group) for group in plan.groups]
        asked = [answered for store in stores for answered, _ in store.answers.values()]
        tokens = sum((each.tokens for each in (*stores, *asked)), Tokens())
        own = [answer for answer in answers if answer.system == system.name]
        if found := max((store.opened.found for store in stores if store.opened), default=0):
            yield (
                f"{system.name} began a store with {counted(found, 'memory', 'memories')} already in it, which may "
                "answer a question or contradict it. Take `setup` in its constructor, and keep its data by setup.user."
            )
        if asked and not any(answered.memories for answered in asked):
            yield f"{system.name} gave no memory for any question. Check what its retrieve_memories returns."
        if tokens.unreadable:
            yield (
                f"{system.name} asked its model for JSON, and {counted(tokens.unreadable, 'reply', 'replies')} held "
                "none. What was lost that way counts against it. Try a more capable --memory-model."
            )
        if tokens.estimated:
            yield f"An endpoint gave no token counts for {system.name}, so they are estimated from the text's length."
        if refused := [answer for answer in own if answer.outcome == "refused"]:
            yield f"{counted(len(refused), 'prompt')} of {system.name} could not be scored. {refused[0].why}"
        if listed := sum(answer.basis == "listing" for answer in own):
            yield (
                f"No search of {system.name} was recorded for {counted(listed, 'failure')}. Those are placed by what "
                "it returned and what it lists, and name no operation."
            )


def examples(answers: Sequence[Answer]) -> list[Answer]:
    """The surest case of each kind of failure of each system, the commonest kind first."""
    kinds: dict[object, list[Answer]] = {}
    for answer in answers:
        if answer.failure:
            kinds.setdefault((answer.system, answer.failure), []).append(answer)
    commonest = sorted(kinds.values(), key=len, reverse=True)
    return [max(alike, key=lambda answer: answer.confidence or 0) for alike in commonest]


def cases_of(answers: Sequence[Answer]) -> tuple[list[dict[str, object]], int]:
    """Rows for a cases file, and how many right answers are left out because other commands would call them wrong."""
    judge, corpus = LocalJudge(), Texts({answer.evidence or "" for answer in answers})

    def agrees(answer: Answer) -> bool:
        fact = Fact(answer.expected, answer.question)
        return judge.rule(fact, [Passage(answer.reply, "answer")], corpus)[0].outcome == "carries"

    graded = [answer for answer in answers if answer.operation and answer.outcome in ("right", "wrong")]
    kept = [answer for answer in graded if answer.outcome == "wrong" or agrees(answer)]
    return [{name: getattr(answer, name) for name in _CASE_COLUMNS} for answer in kept], len(graded) - len(kept)
