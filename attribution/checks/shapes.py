"""A finding as JSON, for `check --json` and the API. A field may be added here, but never renamed or removed."""

from __future__ import annotations

from typing import TypedDict

from ...model import iso
from .rules import Finding


class FindingShape(TypedDict):
    """All faults of one rule that have one cause. The first `count` of `operations` are at fault, oldest first, and
    the rest show the first fault."""

    rule: str
    name: str
    message: str
    operations: list[str]
    count: int
    first_seen: str
    users: list[str]
    suggestion: str


def finding_shape(finding: Finding) -> FindingShape:
    return FindingShape(
        rule=finding.rule,
        name=finding.name,
        message=finding.message,
        operations=[*finding.guilty, *finding.related],
        count=len(finding.guilty),
        first_seen=iso(finding.first_seen),
        users=list(finding.users),
        suggestion=finding.suggestion,
    )
