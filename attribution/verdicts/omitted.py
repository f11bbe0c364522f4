"""Verdicts on a recording that leaves calls out on purpose: by retention, sampling, `forget`, or chosen kinds.

Retention keeps every live memory, and an extraction only together with all that came of it. A finding that rests
on those stands. One that rests on the absence of anything else needs the user's record to be whole.
"""

from __future__ import annotations

from typing import get_args

from msgspec.structs import replace

from ...model import FLAGGED, Kind, Micros, Stage, Statement, Version
from .case import Case, Returned
from .finding import CONFIDENT, DOUBTFUL, ON_TOPIC, Finding, clock
from .journey import Journey

_WHY = {
    "pruned": "Retention removed calls of {} from before {}.",
    "sampled": "Calls of {} from before {} were removed, as that user is not in the sample.",
    "forgotten": "Calls of {} from before {} were erased with `memtap forget`.",
}
_CHANGES: tuple[Kind, ...] = ("write", "update", "delete")
_NEEDS: dict[Stage, tuple[Kind, ...]] = {
    "update": _CHANGES,
    "deletion": _CHANGES,
    "stale": (*_CHANGES, "retrieve"),
    "scope": (*_CHANGES, "retrieve", "read"),
    "retrieval": (*_CHANGES, "retrieve"),
    "context": (*_CHANGES, "retrieve", "read", "summarize"),
    "extraction": (*_CHANGES, "extract", "summarize"),
    "storage": (*_CHANGES, "extract", "embed"),
    "not_saved": get_args(Kind),
    "not_seen": get_args(Kind),
}
"""The kinds of operation that must have been recorded for a stage to be named."""
_SUGGESTION = "Flag a wrong answer soon after it is given, keep calls for longer, or record every kind."


def heeding_omissions(journey: Journey, finding: Finding) -> Finding:
    case = journey.case
    blind_spots = _narrowed(case, finding.stage)
    if (removal := removed_before(case)) and not _stands(journey, finding, removal[0]):
        blind_spots.append(removal[1])
    elif finding.stage == "not_seen":
        blind_spots += [why for _, why in _removals(case, None)]
    if finding.stage == "undetermined":
        return replace(finding, blind_spots=(*finding.blind_spots, *blind_spots))
    if blind_spots:
        return replace(finding.unless_hidden(blind_spots), suggestion=_SUGGESTION)
    source = journey.source
    if removal and (source is None or finding.stage == "response"):
        return finding.at_most(DOUBTFUL, f"{removal[1]} An earlier fault may have been among them.")
    if removal and source and source.ruling.confidence < CONFIDENT and not _is_about_a_memory(finding):
        return finding.at_most(DOUBTFUL, f"{removal[1]} A better source may have been among them.")
    return finding


def removed_before(case: Case) -> tuple[Micros, str] | None:
    """The moment from which the user's record is whole up to the answer, and why it is not before."""
    removals = _removals(case, case.user)
    if not removals:
        return None
    since, why = max(removals)
    for hold in case.graph.holds.on(case.answer.id):
        if hold.reason == FLAGGED and hold.since < since:
            return (hold.since, why.replace(clock(since), clock(hold.since))) if hold.since else None
    return since, why


def _removals(case: Case, user: str | None) -> list[tuple[Micros, str]]:
    whom = "no known user" if user is None else repr(user)
    return [(each.until, _WHY[each.reason].format(whom, clock(each.until))) for each in case.graph.omissions.of(user)]


def _narrowed(case: Case, stage: Stage) -> list[str]:
    spans = [span for span in case.graph.narrowings() if span.since <= case.answer.started_at]
    missing = {kind for span in spans for kind in _NEEDS.get(stage, ()) if kind not in span.kinds}
    return [f"The proxy was told not to record these kinds: {', '.join(sorted(missing))}."] if missing else []


def _stands(journey: Journey, finding: Finding, whole_since: Micros) -> bool:
    case, source = journey.case, journey.source
    holds = {hold.reason for hold in case.graph.holds.on(case.answer.id)}
    if finding.stage != "response" and case.answer.ended_at <= whole_since and holds <= {FLAGGED}:
        return False  # The answer is only what is left of its turn.
    if source and (not source.carries or case.graph.operations.head(source.item.operation).kind == "summarize"):
        return False  # It may only stand in for a message that is gone.
    if finding.stage == "response" or _is_about_a_memory(finding):
        is_clear = source is not None or _is_clear_without_a_source(case, finding)
        return is_clear and not _may_end_a_chain(journey, finding)
    if source is None or _is_carried_over(case, source.item):
        return False
    if finding.stage in ("extraction", "storage") and any(call.kind == "extract" for call in journey.handovers):
        return True
    # A flag keeps the recent past of its own user, and where none is known only that of its chat.
    is_kept = source.item.user is not None or not holds or journey.in_this_chat(source.item.operation)
    return source.item.at > whole_since and is_kept


def _may_end_a_chain(journey: Journey, finding: Finding) -> bool:
    """The fact does not name what was asked about, and only the user's messages would show what leads up to it."""
    case, copy = journey.case, finding.copy
    if journey.fact.evidence or copy is None:
        return False
    # The model is at fault only if it had every link, and a question's options make any of them seem on topic.
    is_thin = finding.stage == "response" and len(case.asked & case.content(copy.text)) < ON_TOPIC * len(case.asked)
    return is_thin or copy.ruling.topic < ON_TOPIC


def _is_clear_without_a_source(case: Case, finding: Finding) -> bool:
    """Without the user's own words, another user's memory in the prompt is hard to tell from theirs."""
    has_leak = any(item.use and not case.is_mine(item.version) for item in case.returned)
    return finding.confidence >= CONFIDENT and not (has_leak and finding.stage == "response")


def _is_about_a_memory(finding: Finding) -> bool:
    """The fact was found stored, or in a summary."""
    item = finding.copy.item if finding.copy else None
    is_summary = isinstance(item, Statement) and item.role == "summary"
    return finding.stage in ("stale", "scope") or isinstance(item, Version | Returned) or is_summary


def _is_carried_over(case: Case, said: Statement) -> bool:
    """It is a part of a chat's history, and only seems new because the turn in which it was said is gone."""
    call = case.graph.operations.head(said.operation)
    if call.kind != "generate" or said.at != call.started_at:
        return False
    sent = [each for each in case.graph.statements.of(said.operation) if each.at == said.at]
    return said in sent and any(each.role == "assistant" for each in sent[sent.index(said) :])
