"""One search for a patch, with or without attribution, and the agent's own run under that patch."""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

from memtap.attribution.fix import Attributed, Endpoints, Labelled, Repair, Rules
from memtap.attribution.fix.shapes import outcome_shape
from memtap.attribution.judges import LocalJudge
from memtap.attribution.replay.endpoint import Endpoint
from memtap.cli.repairs import attempt_line
from memtap.cli.session import open_recording
from memtap.cli.verdicts import Batch, explain_cases, gather_cases
from memtap.patches import write_patch
from memtap.store import Recording
from memtap.text import terms

from .blind import blind_leads

_TIMEOUT = 600


def search(db: Path, endpoint: str, extractor: str, rules: Rules, patch: Path, blind: int | None) -> dict[str, Any]:
    """As `memtap fix` does it. `blind` is the seed of the baseline."""
    with open_recording(db) as recording, ExitStack() as stack:
        judge, graph = LocalJudge(), recording.graph
        batch = _explained(recording, db)
        repair = Repair(recording, [Labelled(v, c.expected or "", c.user) for c, v in batch.explained], judge)
        urls = (endpoint, extractor, endpoint)
        scratch = repair.scratch(Endpoints(*(stack.enter_context(Endpoint(u, timeout=_TIMEOUT, jobs=2)) for u in urls)))
        unguided = [] if blind is None else blind_leads(graph, scratch, repair.tuning, blind)
        leads = Attributed(graph, repair.tuning) if blind is None else lambda _: unguided
        outcome = repair.search(scratch, leads, rules, lambda attempt: print(attempt_line(attempt), flush=True))
        if outcome.patch.prompts or outcome.patch.searches:
            write_patch(outcome.patch, patch)
        stages = Counter(verdict.stage for verdict in batch.verdicts)
        return outcome_shape(outcome, unguided or repair.leads) | {"stages": stages}


def right(db: Path) -> int:
    with open_recording(db) as recording:
        return sum(verdict.stage == "none" for verdict in _explained(recording, db).verdicts)


def _explained(recording: Recording, db: Path) -> Batch:
    return explain_cases(recording.graph, gather_cases(recording, str(db.with_suffix(".jsonl"))), LocalJudge())


def word_f1(answers: list[dict[str, Any]], side: str) -> float:
    """LoCoMo's own measure, in points: the overlap of stems with the expected answer. It owes nothing to a judge."""

    def f1(expected: str, reply: str) -> float:
        wanted, given = Counter(terms(expected)), Counter(terms(reply))
        return 2 * (wanted & given).total() / max(1, wanted.total() + given.total())

    return round(100 * fmean(f1(answer["expected"], answer[side]["reply"]) for answer in answers), 1)
