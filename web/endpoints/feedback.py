"""Flagging an answer as wrong."""

from __future__ import annotations

import time
from typing import Annotated, TypedDict

from ...attribution.lookup import find_answer
from ...errors import ForbiddenError, NotFoundError, StoreBusyError
from ...model import Feedback, Operation, iso, now
from ...recorder.fleet.admission import settle
from ...recorder.redaction.queries import Queries
from ...recorder.scrubbing import scrub_shapes
from ...store.database import ERASURE_WAIT_SECONDS
from ..endpoint import doc, endpoint
from ..site import Site
from .parameters import Claim, Evidence, Expected, NamedAnswer, Question, Whose, one_of

_ARRIVAL_SECONDS = 3.0
"""An agent may flag an answer the moment that it has it, before the call is in the graph."""
_POLL_SECONDS = 0.1
_HELD_SECONDS = 0.25
"""Longer than the recorder or the deriver keeps a file locked."""
_BEHIND = "The graph is behind the traffic, and may not have this answer yet. Try again."


class FeedbackShape(TypedDict):
    """Somebody's word on an answer. `operation` is the answer's id."""

    operation: str
    at: str
    wrong: bool
    expected: str | None
    evidence: str | None
    claim: str | None
    note: str | None


def feedback_shape(feedback: Feedback) -> FeedbackShape:
    f = feedback
    return {
        "operation": f.operation,
        "at": iso(f.at),
        "wrong": f.wrong,
        "expected": f.expected,
        "evidence": f.evidence,
        "claim": f.claim,
        "note": f.note,
    }


@endpoint("/feedback")
def flags(site: Site) -> list[FeedbackShape]:
    """The answers that stand flagged as wrong, the latest flagged first."""
    return list(map(feedback_shape, site.recording.journal.feedback.flags().values()))


@endpoint("/feedback", method="POST", role="feedback")
def flag(
    site: Site,
    *,
    operation: NamedAnswer = None,
    question: Question = None,
    user: Whose = None,
    expected: Expected = None,
    evidence: Evidence = None,
    claim: Claim = None,
    note: Annotated[str | None, doc("Any remark, such as a ticket's number.")] = None,
    wrong: Annotated[bool, doc("False takes the flag back.")] = True,
) -> FeedbackShape:
    """Flag an answer as wrong.

    This takes the place of the answer's earlier flag. An answer that is not recorded yet is awaited for three seconds,
    and an erasure that holds the recording for two minutes.
    """
    one_of(operation, question)
    if not site.grant.allows("read") and (operation is None or operation.strip() == "last"):
        # Whether a question finds an answer would tell what users have asked.
        raise ForbiddenError("This token reads nothing, so it must name the answer by its id, or by the provider's.")
    answer = _awaited(site, operation, question, user)
    recorded = Queries(site.graph, answer.scope.user).text
    texts = (text and recorded(text) for text in map(_storable, (expected, evidence, claim, note)))
    feedback = Feedback(answer.id, now(), wrong, *texts)
    site.look_away()
    site.recording.journal.feedback.add_unless_erased(feedback)
    return feedback_shape(feedback)


def _awaited(site: Site, name: str | None, question: str | None, user: str | None) -> Operation:
    """`last` and a question mean the newest such answer. In a graph that is behind, they would name an older one."""
    means_newest = name is None or name.strip() == "last"
    if means_newest and not settle(site.recording.journal, helping=False):
        raise StoreBusyError(_BEHIND)
    deadline = time.monotonic() + _ARRIVAL_SECONDS
    last_chance = deadline + ERASURE_WAIT_SECONDS
    is_recording = site.graph.survey.may_be_recording()
    if means_newest and is_recording:
        time.sleep(_POLL_SECONDS)  # A call that has just ended is on its way to the journal.
    journalled = site.recording.journal.last_seq()
    while True:
        site.look_again()
        is_behind, is_late = site.graph.derived_up_to < journalled, time.monotonic() >= deadline
        try:
            if not (is_behind and means_newest):
                return find_answer(site.graph, name, question=question, user=user)
        except NotFoundError:
            if not is_behind and (is_late or not is_recording):
                raise
        if is_late:
            raise StoreBusyError(_BEHIND)
        site.look_away()
        if site.recording.is_held(_HELD_SECONDS):  # No call can arrive meanwhile, so this time does not count.
            deadline = min(time.monotonic() + _ARRIVAL_SECONDS, last_chance)
        time.sleep(_POLL_SECONDS)


def _storable(text: str | None) -> str | None:
    """A pasted log may hold a key."""
    return scrub_shapes(text.strip().encode()).decode() or None if text else None
