"""`check` over a bounded stretch of the recording, with an account of what it covered."""

from __future__ import annotations

from collections.abc import Collection

from msgspec import Struct

from ...model import END_OF_TIME, Micros, iso
from ...store import Graph, Recording
from .rules import RULES, Finding, check, has_memory_traffic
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


def find_faults(
    recording: Recording, since: Micros, before: Micros, user: str | None, rules: Collection[str] = ()
) -> tuple[list[Finding], set[str]]:
    """The findings, and the adds that it is too early to judge."""
    graph, unfinished = recording.graph, set[str]()
    if not has_memory_traffic(graph, since=since, before=before):
        return [], unfinished
    until = recording.complete_until()
    found = check(
        graph, rules=rules, since=since, before=before, user=user, complete_until=until, unfinished=unfinished
    )
    return found, unfinished


def coverage(
    graph: Graph, findings: list[Finding], since: Micros, before: Micros, user: str | None
) -> tuple[bool, int]:
    """Whether there was anything to judge, and the number of gaps."""
    judged = bool(findings) or has_memory_traffic(graph, since=since, before=before, user=user)
    return judged, sum(gap.ended_at >= since and gap.started_at < before for gap in graph.gaps())


def check_stretch(
    recording: Recording, *, since: Micros = 0, before: Micros = END_OF_TIME, user: str | None = None, limit: int = 0
) -> Checked:
    """Of the newest `limit` operations in the span, or of all. For a user, the limit counts back from their last."""
    survey = recording.graph.survey
    total = survey.count(since, before)
    if user is not None and 0 < limit < total and (last := survey.last_start(user, since, before)) is not None:
        total = survey.count(since, before := last + 1)
    start = survey.start_of_newest(min(limit or total, total), since, before)
    since = since if start is None else start
    findings, unfinished = find_faults(recording, since, before, user)
    memory_traffic, gaps = coverage(recording.graph, findings, since, before, user)
    judged = survey.count(since, before)
    return Checked(
        findings=[finding_shape(finding) for finding in findings],
        memory_traffic=memory_traffic,
        rules=len(RULES),
        operations=judged,
        since=None if start is None else iso(start),
        before=iso(before) if survey.count(before, END_OF_TIME) else None,
        earlier=total - judged,
        gaps=gaps,
        unfinished=len(unfinished),
    )
