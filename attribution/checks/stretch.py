"""`check` over a bounded stretch of the recording, with an account of what it covered."""

from __future__ import annotations

from msgspec import Struct

from ...model import END_OF_TIME, Micros, iso
from ...store import Recording
from .rules import RULES, check, has_memory_traffic
from .shapes import FindingShape, finding_shape


class Checked(Struct):
    """Findings among the operations that were judged, which are all users' from `since` to `before`."""

    findings: list[FindingShape]
    memory_traffic: bool
    """If false there was nothing to judge, and an empty list of findings says nothing."""
    rules: int
    operations: int
    since: str | None
    """When the first of them began. Give it as `before` to go further back."""
    before: str | None
    """Null if they include the newest."""
    earlier: int
    """Operations of the span that were left out for the limit."""
    gaps: int
    """Faults that a gap could explain are not reported."""
    unfinished: int
    """Adds that are still running, and were not judged."""


def check_stretch(
    recording: Recording, *, since: Micros = 0, before: Micros = END_OF_TIME, user: str | None = None, limit: int = 0
) -> Checked:
    """Of the newest `limit` operations in the span, or of all. For a user, the limit counts back from their last."""
    graph, survey, unfinished = recording.graph, recording.graph.survey, set[str]()
    total = survey.count(since, before)
    if user is not None and 0 < limit < total and (last := survey.last_start(user, since, before)) is not None:
        total = survey.count(since, before := last + 1)
    start = survey.start_of_newest(min(limit or total, total), since, before)
    since = since if start is None else start
    findings = []
    if has_memory_traffic(graph, since=since, before=before):
        until = recording.complete_until()
        findings = check(graph, since=since, before=before, user=user, complete_until=until, unfinished=unfinished)
    judged = survey.count(since, before)
    return Checked(
        findings=[finding_shape(finding) for finding in findings],
        memory_traffic=bool(findings) or has_memory_traffic(graph, since=since, before=before, user=user),
        rules=len(RULES),
        operations=judged,
        since=None if start is None else iso(start),
        before=iso(before) if survey.count(before, END_OF_TIME) else None,
        earlier=total - judged,
        gaps=sum(gap.ended_at >= since and gap.started_at < before for gap in graph.gaps()),
        unfinished=len(unfinished),
    )
