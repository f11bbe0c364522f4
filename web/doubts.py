"""A verdict under a limited token, which says so where evidence may be hidden from it.

What is doubted depends on the answer alone. Comparing with the verdict on the whole recording would be more exact,
and would let the token's holder test guesses about hidden text, one `expected` at a time.
"""

from __future__ import annotations

from msgspec.structs import replace

from ..attribution.verdicts.case import Case
from ..attribution.verdicts.finding import DOUBTFUL
from ..model import Origin, Stage, Suspect, Verdict
from ..store.scope import BLOT, Confinement, is_withheld

_IN_THE_TURN = "This answer drew on memories or calls that are outside the token's scope."
_OF_THE_USER = "Some calls or memories that bear on this user are outside the token's scope."
_OF_NOBODY = "Calls of no known user are outside the token's scope, and one of them may be this user's."
_BY_ABSENCE: tuple[Stage, ...] = ("not_seen", "not_saved")
_BY_THE_TURN_ALONE: tuple[Stage, ...] = ("context", "response")


def doubted(verdict: Verdict, case: Case, confinement: Confinement) -> Verdict:
    outside, until = confinement.outside, case.answer.started_at
    if (
        any(is_withheld(hit.version) for hit in case.returned)
        or any(BLOT in message.text for message in case.call.messages)
        or outside.feeds([call.id for call in case.turn])
    ):
        return _weighed(verdict, _IN_THE_TURN)
    user = case.answer.scope.user
    if outside.has_part_of(user, until) or confinement.intruders(user).memories:
        return _weighed(verdict, _OF_THE_USER)
    return _weighed(verdict, _OF_NOBODY) if outside.has_ownerless(until) else verdict


def _weighed(verdict: Verdict, doubt: str) -> Verdict:
    v = replace(verdict, facts=tuple(_weighed(fact, doubt) for fact in verdict.facts))
    if v.stage == "none" or (doubt == _OF_NOBODY and v.stage in _BY_THE_TURN_ALONE):
        return v
    v = replace(v, blind_spots=(doubt, *v.blind_spots))
    if doubt != _IN_THE_TURN and v.stage not in _BY_ABSENCE:
        return replace(v, confidence=min(v.confidence, DOUBTFUL), suspects=_at_most(DOUBTFUL, v.suspects))
    return replace(
        v,
        stage="undetermined",
        cause=None,
        confidence=0.0,
        summary="memtap cannot tell with this token, because it may not see all the evidence.",
        steps=tuple(replace(step, status="unknown") if step.status == "broken" else step for step in v.steps),
        suspects=_at_most(0.5, v.suspects),
        suggestion="Ask again with a token that is not limited.",
        origin=v.origin and Origin("unknown"),
    )


def _at_most(score: float, suspects: tuple[Suspect, ...]) -> tuple[Suspect, ...]:
    return tuple(replace(suspect, score=min(suspect.score, score)) for suspect in suspects)
