"""The list of answers, and one answer's verdict and prompt."""

from __future__ import annotations

from typing import Annotated, TypedDict

from ...attribution.composition import CompositionShape, composition
from ...attribution.lookup import find_answer, find_operation, plans_a_search
from ...attribution.shapes import VerdictShape, verdict_shape
from ...attribution.turns import TurnShape, turn_shape
from ...errors import InputError
from ...model import Feedback, Operation, Scope
from ...store.answers import Wanted
from ...text import shorten
from ..endpoint import doc, endpoint
from ..site import Site
from .feedback import FeedbackShape, feedback_shape
from .parameters import (
    SUGGESTED_USERS,
    Backward,
    Claim,
    Evidence,
    Expected,
    Moment,
    Named,
    NamedAnswer,
    Question,
    Whole,
    Whose,
    one_of,
    span,
)

_LISTED_CHARS = 300
_WORDS, _WORD_CHARS = 20, 200


class Listed(TurnShape):
    """An answer, with its question and its reply cut to 300 characters."""

    flag: FeedbackShape | None


class AnswerList(TypedDict):
    """`older` is the `before` of the next page, if there is one. `users` has the first 200, for a form to suggest.

    `pending` counts the recorded calls that are not in the graph yet, and so not in this list.
    """

    answers: list[Listed]
    older: str | None
    users: list[str]
    operations: int
    pending: int


class Asked(TypedDict):
    """What a verdict was asked with."""

    expected: str | None
    evidence: str | None
    claim: str | None
    user: str | None


class Answer(TypedDict):
    """`verdict` is null until something is asked. Where what was asked cannot be used, `problem` says why."""

    turn: TurnShape
    flag: FeedbackShape | None
    asked: Asked
    verdict: VerdictShape | None
    judge: str
    problem: str | None


class Prompt(CompositionShape):
    turn: TurnShape


@endpoint("/answers", page="answers.html")
def answers(
    site: Site,
    *,
    text: Annotated[str | None, doc("Words in the question or the reply, in any letter case; or a call's id.")] = None,
    user: Annotated[str | None, doc("Only this user's.")] = None,
    agent: Annotated[str | None, doc("Only this agent's.")] = None,
    session: Annotated[str | None, doc("Only those of this session.")] = None,
    since: Moment = None,
    until: Moment = None,
    flagged: Annotated[bool, doc("Only those flagged as wrong.")] = False,
    before: Annotated[str | None, doc("Only those older than this operation: the previous page's `older`.")] = None,
    limit: Annotated[int, doc("How many, at most.", ge=1, le=500)] = 30,
) -> AnswerList:
    """The answers, newest first."""
    graph, feedback = site.graph, site.recording.journal.feedback
    words, among = _words(text or ""), list(feedback.flags()) if flagged else None
    if len(words) == 1 and (named := graph.operations.named(words[0])):
        words, among = (), [named.id] if among is None or named.id in among else []
    wanted = Wanted(Scope(user, agent, session), *span(graph, since, until), words, among)
    ids = graph.answers.newest(wanted, limit + 1, before=before and find_operation(graph, before).id)
    flags, found = feedback.flags(ids), (graph.operations[id] for id in ids[:limit])
    return {
        "answers": [_listed(site, answer, flags.get(answer.id)) for answer in found if not plans_a_search(answer)],
        "older": ids[limit - 1] if len(ids) > limit else None,
        "users": graph.operations.users(SUGGESTED_USERS),
        "operations": graph.operations.count(),
        "pending": site.recording.pending(),
    }


def _words(text: str) -> tuple[str, ...]:
    words = tuple(dict.fromkeys(text.replace("\0", " ").split()))
    return tuple(word[:_WORD_CHARS] for word in words[:_WORDS])


def _listed(site: Site, answer: Operation, flag: Feedback | None) -> Listed:
    turn = turn_shape(site.graph, answer)
    question, reply = shorten(turn["question"], _LISTED_CHARS), shorten(turn["reply"], _LISTED_CHARS)
    return {**turn, "question": question, "reply": reply, "flag": flag and feedback_shape(flag)}


@endpoint("/answers/{operation}", page="answer.html")
def answer(
    site: Site,
    *,
    operation: Named,
    expected: Expected = None,
    evidence: Evidence = None,
    claim: Claim = None,
    user: Whose = None,
    backward: Backward = False,
) -> Answer:
    """One answer, with its verdict.

    If nothing is asked and the answer is flagged, the flag's texts are used.
    """
    found = find_answer(site.graph, operation, user=user)
    flag = site.recording.journal.feedback.flags([found.id]).get(found.id)
    asked: Asked = {"expected": expected, "evidence": evidence, "claim": claim, "user": user}
    if backward:
        asked.update(expected=None, evidence=None)
    elif flag and not _is_asked(asked):
        asked.update(expected=flag.expected, evidence=flag.evidence, claim=flag.claim)
    verdict = problem = None
    if backward or _is_asked(asked):
        try:
            verdict = verdict_shape(site.explain(found, **asked))
        except InputError as error:
            problem = str(error)
    return {
        "turn": turn_shape(site.graph, found),
        "flag": flag and feedback_shape(flag),
        "asked": asked,
        "verdict": verdict,
        "judge": site.options.judge,
        "problem": problem,
    }


def _is_asked(asked: Asked) -> bool:
    """An empty text counts, so that it is refused and not passed over."""
    return any(text is not None for text in (asked["expected"], asked["evidence"], asked["claim"]))


@endpoint("/answers/{operation}/prompt", page="prompt.html")
def prompt(site: Site, *, operation: Named, whole: Whole = False) -> Prompt:
    """An answer's prompt, split by origin, and the hits that were considered for it."""
    found = find_answer(site.graph, operation)
    return {"turn": turn_shape(site.graph, found), **composition(site.graph, found, whole=whole)}


@endpoint("/explain", method="POST", role="read")
def explain(
    site: Site,
    *,
    operation: NamedAnswer = None,
    question: Question = None,
    user: Whose = None,
    expected: Expected = None,
    evidence: Evidence = None,
    claim: Claim = None,
) -> VerdictShape:
    """The verdict alone, as `memtap explain --json` gives it."""
    one_of(operation, question)
    found = find_answer(site.graph, operation, question=question, user=user)
    return verdict_shape(site.explain(found, expected=expected, evidence=evidence, claim=claim, user=user))
