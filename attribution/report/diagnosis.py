"""Verdicts counted and ranked. Only an attributed verdict counts towards a stage's, a culprit's or a system's blame."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from ...model import Stage, Verdict
from ...store import Graph
from ..shapes import operation_shape, verdict_shape
from ..turns import turn_shape
from .advice import commands, gist, remarks, rescues_at_most
from .culprits import Culprit, culprits, standing
from .shapes import (
    BlamedShape,
    CountsShape,
    CulpritShape,
    ReportShape,
    RowShape,
    StageShape,
    SystemShape,
    TypicalShape,
)
from .systems import System, system_of

_STAGES: tuple[Stage, ...] = get_args(Stage)


class Row(NamedTuple):
    line: int
    expected: str | None
    verdict: Verdict


class Source(NamedTuple):
    """One recording's verdicts. `db`, `cases` and `flags` go into the commands that the report suggests."""

    db: str
    graph: Graph
    rows: Sequence[Row]
    cases: str | None = None
    flags: tuple[str, ...] = ()

    @property
    def verdicts(self) -> list[Verdict]:
        return [row.verdict for row in self.rows]


class _Ranked(NamedTuple):
    rescues: int
    source: Source
    culprit: Culprit


def diagnose(sources: Sequence[Source]) -> ReportShape:
    verdicts = [verdict for source in sources for verdict in source.verdicts]
    ranked = [_Ranked(rescues_at_most(s.graph, c), s, c) for s in sources for c in culprits(s.graph, s.verdicts)]
    ranked.sort(key=lambda each: (-each.rescues, -len(each.culprit.verdicts)))
    unsure = [verdict for verdict in verdicts if standing(verdict) in ("doubtful", "undetermined")]
    return {
        "recordings": [source.db for source in sources],
        **_counts(verdicts),
        "stages": list(_stages(verdicts)),
        "culprits": [_culprit(rank, each) for rank, each in enumerate(ranked, 1)],
        "repeated": sorted((each for s in sources for each in _repeated(s)), key=lambda each: -each["failures"]),
        "systems": [system for source in sources for system in _systems(source)],
        "typical": list(_typical(sources)),
        "doubts": remarks(map(_doubt, unsure)),
        "verdicts": list(_rows(sources, ranked)),
    }


def _attributed(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return [verdict for verdict in verdicts if standing(verdict) == "attributed"]


def _by_stage(verdicts: Iterable[Verdict]) -> dict[Stage, int]:
    """In the order of a fact's journey."""
    counts = Counter(verdict.stage for verdict in verdicts)
    return {stage: counts[stage] for stage in _STAGES if counts[stage]}


def _counts(verdicts: Sequence[Verdict]) -> CountsShape:
    counts = Counter(map(standing, verdicts))
    return {
        "cases": len(verdicts),
        "right": counts["right"],
        "failures": len(verdicts) - counts["right"],
        "attributed": counts["attributed"],
        "doubtful": counts["doubtful"],
        "undetermined": counts["undetermined"],
    }


def _doubt(verdict: Verdict) -> str:
    if verdict.blind_spots:
        return verdict.blind_spots[0]
    if verdict.stage == "not_seen":
        return "No message seems to hold the fact, but one in other words would look the same."
    if verdict.origin:
        return "With no expected answer, the reply could only be traced back to where it came from."
    return "The judge is not sure enough which texts carry the fact."


def _stages(verdicts: Sequence[Verdict]) -> Iterator[StageShape]:
    sure = _by_stage(_attributed(verdicts))
    for stage, count in _by_stage(v for v in verdicts if standing(v) in ("attributed", "doubtful")).items():
        yield {"stage": stage, "attributed": sure.get(stage, 0), "doubtful": count - sure.get(stage, 0)}


def _culprit(rank: int, ranked: _Ranked) -> CulpritShape:
    rescues, source, culprit = ranked
    family = culprit.family
    return {
        "rank": rank,
        "label": family.label,
        "recording": source.db,
        "part": family.part,
        "kind": family.kind,
        "agent": family.agent,
        "model": family.model,
        "opening": culprit.opening,
        "failures": len(culprit.verdicts),
        "rescues_at_most": rescues,
        "stages": culprit.stages,
        "operations": [cause.id for cause, _ in culprit.causes],
        "advice": remarks(verdict.suggestion for verdict in culprit.verdicts if verdict.suggestion),
        "commands": commands(culprit, source.db, source.cases, source.flags),
    }


def _repeated(source: Source) -> Iterator[BlamedShape]:
    """Operations that spoiled several answers. Two cases about one answer are no repetition."""
    by_cause: defaultdict[str, list[Verdict]] = defaultdict(list)
    for verdict in _attributed(source.verdicts):
        if verdict.cause:
            by_cause[verdict.cause.id].append(verdict)
    for its in by_cause.values():
        if (cause := its[0].cause) and len({verdict.answer.id for verdict in its}) > 1:
            operation = operation_shape(cause)
            yield {"recording": source.db, "operation": operation, "failures": len(its), "stages": _by_stage(its)}


def _systems(source: Source) -> Iterator[SystemShape]:
    by_system: defaultdict[System, list[Verdict]] = defaultdict(list)
    for verdict in source.verdicts:
        by_system[system_of(source.graph, verdict.answer)].append(verdict)
    for system, its in sorted(by_system.items(), key=lambda item: -len(item[1])):
        yield {
            "recording": source.db,
            "agent": system.agent,
            "library": system.library,
            "store": system.store,
            "model": system.model,
            **_counts(its),
            "stages": _by_stage(_attributed(its)),
        }


def _typical(sources: Sequence[Source]) -> Iterator[TypicalShape]:
    """For each stage, the commonest first: the surest of the cases that broke in the stage's commonest way."""
    by_stage: defaultdict[Stage, list[tuple[Source, Row]]] = defaultdict(list)
    for source in sources:
        for row in source.rows:
            if standing(row.verdict) == "attributed":
                by_stage[row.verdict.stage].append((source, row))
    for its in sorted(by_stage.values(), key=lambda its: -len(its)):
        ways = Counter(gist(row.verdict.summary) for _, row in its)
        _, _, _, place = min(
            (-ways[gist(row.verdict.summary)], len(row.verdict.facts), -row.verdict.confidence, place)
            for place, (_, row) in enumerate(its)
        )
        source, row = its[place]
        turn = turn_shape(source.graph, row.verdict.answer)
        yield {
            "recording": source.db,
            "line": row.line,
            "question": turn["question"],
            "reply": turn["reply"],
            "expected": row.expected,
            "verdict": verdict_shape(row.verdict),
        }


def _rows(sources: Sequence[Source], ranked: Sequence[_Ranked]) -> Iterator[RowShape]:
    ranks = {id(verdict): rank for rank, each in enumerate(ranked, 1) for verdict in each.culprit.verdicts}
    for source in sources:
        for line, _, verdict in source.rows:
            yield {
                "recording": source.db,
                "line": line,
                "answer": verdict.answer.id,
                "stage": verdict.stage,
                "cause": verdict.cause and verdict.cause.id,
                "confidence": verdict.confidence,
                "standing": standing(verdict),
                "culprit": ranks.get(id(verdict)),
            }
