"""A report's JSON. A field may be added here, but never renamed or removed."""

from __future__ import annotations

from typing import TypedDict

from ...model import Kind, Stage
from ..shapes import OperationShape, VerdictShape
from .culprits import Part, Standing


class CountsShape(TypedDict):
    """`cases` is `right` + `failures`, and `failures` is `attributed` + `doubtful` + `undetermined`."""

    cases: int
    right: int
    failures: int
    attributed: int
    doubtful: int
    undetermined: int


class StageShape(TypedDict):
    """`doubtful` verdicts lean to this stage, and are not among `attributed`."""

    stage: Stage
    attributed: int
    doubtful: int


class RemarkShape(TypedDict):
    """A sentence that so many verdicts share, but for its quotations and numbers."""

    text: str
    failures: int


class BlamedShape(TypedDict):
    recording: str
    operation: OperationShape
    failures: int
    stages: dict[Stage, int]


class CulpritShape(TypedDict):
    """`rescues_at_most` leaves out the failures that also lost another fact elsewhere."""

    rank: int
    label: str
    recording: str
    part: Part
    kind: Kind
    agent: str | None
    model: str | None
    opening: str
    failures: int
    rescues_at_most: int
    stages: dict[Stage, int]
    operations: list[str]
    advice: list[RemarkShape]
    commands: list[str]


class SystemShape(CountsShape):
    """`stages` counts the attributed failures."""

    recording: str
    agent: str | None
    library: str | None
    store: str | None
    model: str | None
    stages: dict[Stage, int]


class TypicalShape(TypedDict):
    recording: str
    line: int
    question: str
    reply: str
    expected: str | None
    verdict: VerdictShape


class RowShape(TypedDict):
    """`culprit` is a rank."""

    recording: str
    line: int
    answer: str
    stage: Stage
    cause: str | None
    confidence: float
    standing: Standing
    culprit: int | None


class ReportShape(CountsShape):
    recordings: list[str]
    stages: list[StageShape]
    culprits: list[CulpritShape]
    repeated: list[BlamedShape]
    systems: list[SystemShape]
    typical: list[TypicalShape]
    doubts: list[RemarkShape]
    verdicts: list[RowShape]
