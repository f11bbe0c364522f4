"""The changes worth trying on a guilty operation, each with the symptom that calls for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from ...model import ModelCall, Operation
from ...patches import PromptChange, SearchChange
from ...text import counted
from ..judges.answers import refuses
from .limits import OutOfReach
from .rerun import Rerun
from .shelf import Shelf

Job = Literal["answer", "extraction", "update", "summary"]

HITS = (2, 3, 5, 8, 10, 15, 20, 30, 50)
"""Round numbers. One that just fits the cases at hand would miss the next."""
_NEAR = 20
"""A fact that ranks lower is worth reaching only if no other is nearer: each hit is paid for in every answer."""
_ROOM, _LEAST_CAP = 4, 1024
_ASKS_WHEN = re.compile(r"(?i)^\W*(?:when|how long)\b|\b(?:what|which) (?:date|day|month|year)\b")


@dataclass(frozen=True)
class Remedy:
    job: Job
    symptom: str
    shows: Callable[[Rerun, ModelCall], bool]
    """Given a failed answer and its guilty call."""
    instruction: str


def _always(_rerun: Rerun, _call: ModelCall) -> bool:
    return True


def _is_unusable(_: Rerun, call: ModelCall) -> bool:
    return call.extraction is not None and call.extraction.flaw in ("blank", "in_reasoning", "wrapped", "unparsable")


def _lost_a_detail(rerun: Rerun, _: ModelCall) -> bool:
    return any(step.status == "broken" and step.quote for step in rerun.verdict.steps)


REMEDIES = (
    Remedy(
        "answer",
        "the model said that it did not know",
        lambda rerun, _: refuses(rerun.case.reply),
        "What you are given about the user is true. If it holds the answer, use it; do not say that you do not know.",
    ),
    Remedy(
        "answer",
        "the question asked for a time",
        lambda rerun, _: _ASKS_WHEN.search(rerun.case.question) is not None,
        'If the question asks when, answer with a date. Count "yesterday" or "last week" from the day it was said.',
    ),
    Remedy(
        "answer",
        "the answer needed several facts",
        lambda rerun, _: len(rerun.verdict.facts) > 1,
        "If several of the facts bear on the question, give all of them.",
    ),
    Remedy(
        "answer",
        "the prompt held the fact",
        _always,
        "Read all of the above, find the part that answers the question, and answer from it.",
    ),
    Remedy(
        "answer",
        "the prompt held the fact",
        _always,
        "Answer the question directly, with the specific name, place, date or number that it asks for.",
    ),
    Remedy(
        "extraction",
        "the reply could not be read",
        _is_unusable,
        "Reply in the required format and with nothing else: no reasoning, no prose, no code fence.",
    ),
    Remedy(
        "extraction",
        "a memory lost a detail",
        _lost_a_detail,
        "Keep every detail of a fact: names, numbers, dates, negations, and any condition or exception.",
    ),
    Remedy(
        "extraction",
        "a fact was left out",
        _always,
        "Record every fact that is stated, each in full and on its own, even if it seems minor.",
    ),
    Remedy(
        "update",
        "an older memory was left beside its successor",
        lambda rerun, _: rerun.verdict.stage == "stale",
        "When a new fact replaces an older one, update or delete the older memory. Do not keep both.",
    ),
    Remedy(
        "update",
        "a memory that still held was rewritten or deleted",
        lambda rerun, _: rerun.verdict.stage != "stale",
        "Rewrite or delete a memory only if the new fact contradicts it. If both can be true, keep both, in full.",
    ),
    Remedy(
        "summary",
        "the summary lost a fact",
        _always,
        "Keep every fact of the summary so far, and add every new one, with its names, numbers, dates and conditions.",
    ),
)


def job_of(operation: Operation) -> Job:
    if operation.kind != "extract":
        return "summary" if operation.kind == "summarize" else "answer"
    extraction = operation.detail.extraction if isinstance(operation.detail, ModelCall) else None
    return "update" if extraction and extraction.step == "decide" else "extraction"


def for_a_prompt(when: str, job: Job, failures: Sequence[tuple[Rerun, ModelCall]]) -> list[PromptChange]:
    """A token cap that was hit comes first, then the commonest symptom."""
    cut = [call for _, call in failures if call.finish_reason == "length" and call.max_tokens]
    cap = max(_LEAST_CAP, *(_ROOM * (call.max_tokens or 0) for call in cut), 0)
    caps = [PromptChange(when, max_tokens=cap, why=_why(len(cut), "the reply was cut off"))] if cut else []
    counts = {remedy: sum(remedy.shows(*failure) for failure in failures) for remedy in REMEDIES if remedy.job == job}
    return caps + [
        PromptChange(when, append=remedy.instruction, why=_why(count, remedy.symptom))
        for remedy, count in sorted(counts.items(), key=lambda pair: -pair[1])
        if count
    ]


def for_a_search(failures: Sequence[tuple[Rerun, Shelf]]) -> Iterator[SearchChange]:
    """From where the missing facts rank, which costs no model call to find out."""
    shelf = failures[0][1]
    backend, limit = shelf.backend, shelf.limit
    if backend is None:
        return
    ranks: list[int] = []
    scores: list[float] = []
    for rerun, its in failures:
        with suppress(OutOfReach):
            ranking = its.ranking({}, HITS[-1])
            missing = [
                (rank, score)
                for rank, (memory, score) in enumerate(ranking, 1)
                if memory.text in rerun.needed and memory.text not in [given.text for given in its.given]
            ]
            if missing and its.had_room:
                scores.append(min(score or 0 for _, score in missing))
            ranks += [max(rank for rank, _ in missing)] if missing else []
    lower = None
    if backend != "chroma" and not shelf.cuts_by_distance and any(its.had_room for _, its in failures):
        lower = max(0, int(10 * min(scores, default=0)) / 10)
        why = _why(sum(its.had_room for _, its in failures), "the search had room for the fact, and left it out")
        yield SearchChange(backend, limit, threshold=lower, why=why)
    asked = limit or len(shelf.given)
    beyond = sorted(rank for rank in ranks if rank > asked)
    near = [rank for rank in beyond if rank <= _NEAR] or beyond
    # Where the ranks are out of sight, as behind a hosted API, twice as many is a guess.
    wanted = [near[(len(near) - 1) // 2], near[-1]] if near else [] if ranks else [2 * asked]
    for hits in dict.fromkeys(next((hits for hits in HITS if hits >= rank), rank) for rank in wanted):
        reached = sum(rank <= hits for rank in beyond)
        why = _why(reached, f"the fact ranked from {asked + 1} to {hits}") if reached else "The fact was not a hit."
        yield SearchChange(backend, limit, hits, lower, why)


def _why(count: int, symptom: str) -> str:
    return f"In {counted(count, 'wrong answer')}, {symptom}."
