"""The rules in order, and one verdict out of several facts."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import get_args

from msgspec.structs import replace

from ...errors import InputError
from ...model import Operation, Stage, Step, Suspect, Verdict
from ...store import Graph
from ..judges import Fact, Judge, LocalJudge, Passage, Ruling
from . import keeping, reading, sight, telling, writing
from .backward import explain_claim
from .case import Case
from .finding import CONFIDENT, DOUBTFUL, GUESSED, ON_TOPIC, Finding, quoted
from .journey import Journey
from .needs import needed_facts
from .omitted import heeding_omissions
from .rivals import overrule
from .steps import steps

RULES: tuple[Callable[[Journey], Finding | None], ...] = (
    reading.in_prompt,
    reading.returned,
    reading.live,
    keeping.lost_from_store,
    keeping.lost_from_summary,
    writing.never_landed,
    writing.never_embedded,
    writing.split_by_chunking,
    writing.not_extracted,
    telling.never_handed_over,
    telling.filed_under_nobody,
)
"""From the furthest that a copy of the fact can get to the least; if none applies, it was never said."""

_STAGES: tuple[Stage, ...] = get_args(Stage)
_DAY_NUMBER = re.compile(r"[2-5]\d{4}")
_ASKS_WHEN = re.compile(r"(?i)^\W*when\b|\b(?:what|which) (?:date|day)\b")


def explain(
    graph: Graph,
    answer: Operation,
    *,
    expected: str | None = None,
    evidence: str | None = None,
    claim: str | None = None,
    judge: Judge | None = None,
    user: str | None = None,
) -> Verdict:
    """Follow what was expected forward from the user, or else the answer's claim backward.

    `user` says whose answer it is, where the recording does not.
    """
    for name, text in (("expected answer", expected), ("evidence", evidence), ("claim", claim)):
        if text is not None and not text.strip():
            raise InputError(f"The {name} is blank. Give some text, or leave it out.")
    wanted = expected or evidence
    case = Case(graph, answer, judge or LocalJudge(), user, claim, wanted or "")
    if not answer.ok and not case.reply:
        raise InputError(f"The call {answer.id} failed ({answer.error}), so there is no answer to explain.")
    if wanted is None:
        return explain_claim(case)
    if _DAY_NUMBER.fullmatch(wanted.strip()) and _ASKS_WHEN.search(case.question):
        raise InputError(
            f"The expected answer {wanted} looks like a spreadsheet's number for a date. Write the date out."
        )
    whole = Fact(wanted, case.question, evidence)
    agreement = _agreement(case, whole)
    if agreement.outcome == "carries":
        return _agrees(case, whole, agreement)
    journeys = needed_facts(case, whole)
    verdicts = [_verdict(journey, several=len(journeys) > 1) for journey in journeys]
    verdict = verdicts[0] if len(verdicts) == 1 else replace(_decisive(verdicts), facts=tuple(verdicts))
    if agreement.outcome == "unsure" and verdict.stage == "response":
        doubt = "The answer may agree with what was expected, in other words."
        return replace(verdict, confidence=min(verdict.confidence, DOUBTFUL), blind_spots=(*verdict.blind_spots, doubt))
    return verdict


def _agreement(case: Case, fact: Fact) -> Ruling:
    return case.rule(replace(fact, evidence=None), [Passage(case.reply, "answer")])[0]


def _agrees(case: Case, fact: Fact, ruling: Ruling) -> Verdict:
    step = Step("used", "ok", "the answer says it", case.answer, case.reply)
    summary = f"The answer agrees with {quoted(fact.text)}."
    return Verdict(case.answer, "none", None, round(ruling.confidence, 2), summary, (step,), fact=fact.text)


def _verdict(journey: Journey, *, several: bool) -> Verdict:
    case = journey.case
    if several and journey.is_stated and (agreement := _agreement(case, journey.fact)).outcome == "carries":
        return _agrees(case, journey.fact, agreement)
    finding = next(filter(None, (rule(journey) for rule in RULES)), None) or telling.never_said(journey)
    finding = heeding_omissions(journey, _weighed(journey, overrule(journey, finding)))
    confidence = round(finding.confidence, 2)
    first = (Suspect(finding.cause, confidence, finding.step.note),) if finding.cause else ()
    others = [s for s in finding.suspects if s.operation != finding.cause]
    return Verdict(
        case.answer,
        finding.stage,
        finding.cause,
        confidence,
        finding.summary,
        steps(journey, finding),
        (*first, *(replace(s, score=min(s.score, confidence)) if first else s for s in others)),
        tuple(dict.fromkeys(finding.blind_spots)),
        finding.suggestion,
        journey.fact.text,
    )


def _weighed(journey: Journey, finding: Finding) -> Finding:
    """Doubts that bear on any verdict: is it the right message, and the right user?"""
    case, source = journey.case, journey.source
    if finding.stage != "response":  # The fact may have stood in a part of the prompt that only the provider has.
        finding = finding.unless_hidden(case.unseen_history)
    if source and not source.carries:
        finding = finding.at_most(
            GUESSED, f"{quoted(source.text)} is only the likeliest source. Pass --evidence to say."
        )
    elif source and finding.copy is source:
        finding = finding.at_most(source.ruling.confidence)
    loosely_sourced = source is None or source.ruling.confidence < CONFIDENT
    if source and loosely_sourced and finding.stage == "response" and source.ruling.topic < ON_TOPIC:
        finding = finding.at_most(DOUBTFUL, "The fact does not name what was asked about, so it may need another fact.")
    if loosely_sourced and (unseen := sight.interruption(case)):
        finding = finding.at_most(DOUBTFUL, unseen)  # A better source, or a link to this one, may have been said then.
    if case.user_is_guessed:
        doubt = f"Several users made this very call at once; it is taken to be {case.user!r}'s. Pass --user to say."
        return finding.at_most(DOUBTFUL, doubt)
    if finding.stage != "response" and len(case.graph.operations.users(2)) > 1:
        if case.user is None and len(case.users) > 2:
            return finding.at_most(DOUBTFUL, "Nothing shows whose answer this is. Pass --user to say.")
        if case.user is not None and source and finding.copy is source and source.item.user is None:
            return finding.at_most(DOUBTFUL, "Nothing shows who sent the message that holds the fact.")
    return finding


def _decisive(verdicts: list[Verdict]) -> Verdict:
    """A fault with a culprit comes before one without, and an earlier loss before a later one."""

    def precedence(verdict: Verdict) -> tuple[int, bool, int]:
        group = {"response": 2, "none": 3}.get(verdict.stage, 0 if verdict.cause else 1)
        return group, verdict.confidence <= DOUBTFUL, _STAGES.index(verdict.stage)

    first = min(verdicts, key=precedence)
    if first.stage == "response":  # The model is at fault only if it had every fact.
        return min((verdict for verdict in verdicts if verdict.stage == "response"), key=lambda v: v.confidence)
    return first
