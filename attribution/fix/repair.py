"""From verdicts to a patch that is verified, unverified or rejected."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Literal, NamedTuple

from ...model import Verdict
from ...patches import Patch, Trial
from ...store import Recording
from ...text import counted
from ..judges import Judge
from ..replay.cost import Cost, cost_of
from .calls import Endpoints, patched
from .leads import Attributed, Lead, Leads
from .limits import OutOfReach
from .remembering import Variant
from .rerun import Rerun, recorded_request
from .rounds import Attempt, Search, with_edit
from .scratch import Scratch
from .trials import Comparison, split
from .vectors import Vectors

Status = Literal["verified", "unverified", "rejected"]

_BY_CHANCE = 0.05
_UNREACHED = 0.1
"""The share of the held-out answers that may be out of reach of a verified patch's trial."""
_RUNS_A_ROUND = 3
"""The default budget, in runs of every tuning case for each round."""


class Labelled(NamedTuple):
    verdict: Verdict
    expected: str
    user: str | None = None


class Outcome(NamedTuple):
    status: Status
    reason: str
    patch: Patch
    """Also when it was rejected. It is empty if no change helped."""
    held_out: Comparison | None = None
    attempts: Sequence[Attempt] = ()
    caveats: Sequence[str] = ()


class Repair:
    def __init__(self, recording: Recording, cases: Iterable[Labelled], judge: Judge, *, seed: int = 0) -> None:
        self._recording, self._vectors = recording, Vectors(recording)
        distinct = {(case.verdict.answer.id, case.expected): case for case in cases}.values()
        self.reruns = [Rerun(recording, self._vectors, c.verdict, c.expected, judge, c.user) for c in distinct]
        self.tuning, self.held_out = split(self.reruns, seed)
        self.leads: Sequence[Lead] = Attributed(recording.graph, self.tuning)(Patch())

    def scratch(self, endpoints: Endpoints, samples: int | None = None) -> Scratch:
        return Scratch(self._recording, self._vectors, endpoints, samples)

    def suggest(self) -> Outcome:
        """The likeliest change for each lead, with no model call."""
        patch = reduce(with_edit, (lead.edits[0] for lead in self.leads if lead.edits), Patch())
        return _outcome("unverified", "It was not tried, because no endpoint was named.", patch)

    def search(
        self,
        scratch: Scratch,
        leads: Leads,
        *,
        rounds: int,
        budget: int,
        tolerance: float,
        tell: Callable[[Attempt], None] = lambda _: None,
    ) -> Outcome:
        """The held-out cases are run once, with the finished patch, so their figures owe nothing to selection."""
        search = Search(scratch, self.tuning, tolerance, tell)
        search.run(leads, rounds, budget)
        if search.patch != Patch():
            return self.verify(scratch, search.patch, tolerance, self.held_out)._replace(attempts=search.attempts)
        if untried := next((attempt for attempt in search.attempts if attempt.fate == "out_of_reach"), None):
            why = _commonest(untried.comparison.unreached) if untried.comparison else ""
            outcome = _outcome("unverified", f"It could not be tried: {why}.", with_edit(Patch(), untried.edit))
        else:
            outcome = _outcome("rejected", "No change made the wrong answers right and kept the right ones.", Patch())
        return outcome._replace(attempts=search.attempts)

    def verify(self, scratch: Scratch, patch: Patch, tolerance: float, reruns: Sequence[Rerun]) -> Outcome:
        variant = Variant.of(patch)
        trial = Comparison.of(scratch.run(reruns, variant.control), scratch.run(reruns, variant))
        status, reason = _decide(trial, tolerance)
        return _outcome(status, reason, patch, trial)._replace(caveats=list(_caveats(trial)))

    def default_budget(self, scratch: Scratch, rounds: int) -> int:
        answers = sum(map(scratch.samples, self.tuning))
        return rounds * (_RUNS_A_ROUND * answers + self._memory_cost(scratch, self._likely()).calls)

    def cost(self, scratch: Scratch, budget: int, patch: Patch | None = None) -> Cost:
        """At the recorded prompts' sizes. With a patch: of verifying it on every case."""
        tried_twice = self.held_out if patch is None else self.reruns
        answers = _total(
            cost for rerun in (*self.reruns, *tried_twice) for cost in _costs(rerun) * scratch.samples(rerun)
        )
        memory = self._memory_cost(scratch, patch or self._likely())
        fixed = _total([answers, memory, memory])
        scale = 1 + budget / max(fixed.calls, 1)
        tokens = (round(scale * fixed.prompt_tokens), round(scale * fixed.completion_tokens))
        return Cost(fixed.calls + budget, *tokens, at_most=True)

    def _likely(self) -> Patch:
        return reduce(with_edit, (edit for lead in self.leads if lead.calls for edit in lead.edits), Patch())

    def _memory_cost(self, scratch: Scratch, patch: Patch) -> Cost:
        """Of every memory call once, if the patch touches any: one call's new output may change the next."""
        writers = {w.id: w for rerun in self.reruns if patch.prompts for w in scratch.writers(rerun)}.values()
        requests = [recorded_request(self._recording, writer) for writer in writers]
        return _total(map(cost_of, requests)) if any(patched(r, patch) != r for r in requests) else Cost()


def _costs(rerun: Rerun) -> list[Cost]:
    try:
        return [cost_of(rerun.request)]
    except OutOfReach:
        return []


def _total(costs: Iterable[Cost]) -> Cost:
    return reduce(Cost.plus, costs, Cost())


def _commonest(reasons: Counter[str]) -> str:
    return reasons.most_common(1)[0][0]


def _decide(trial: Comparison, tolerance: float) -> tuple[Status, str]:
    """The first rule that applies."""
    cases, unreached = len(trial.pairs), trial.unreached.total()
    tally = f"Of {counted(cases, 'held-out answer')}, it fixed {trial.fixed} and broke {trial.broken}"
    if trial.broken and trial.net <= 0:
        return "rejected", f"{tally}."
    if trial.regresses(tolerance):
        share = -(-100 * trial.broken // trial.passed_before)
        return "rejected", f"{tally}, which is {share}% of those that passed. To accept that, give --tolerate {share}."
    if unreached > _UNREACHED * (cases + unreached):
        why = _commonest(trial.unreached)
        return "unverified", f"{counted(unreached, 'held-out answer')} could not be run again: {why}."
    if cases == trial.passed_before:
        return "unverified", "No held-out answer was wrong, so none could improve. Give more cases."
    if not trial.fixed:
        return "rejected", f"{tally}."
    if trial.broken and trial.by_chance > _BY_CHANCE:
        return "unverified", f"{tally}, which could be chance (p = {trial.by_chance:.2f}). Give more cases."
    return "verified", f"{tally}."


def _caveats(trial: Comparison) -> Iterable[str]:
    if trial.pairs and not trial.passed_before:
        yield "No held-out answer was right before, so nothing shows whether the patch spoils right ones."
    for reason, count in trial.unreached.most_common():
        yield f"{counted(count, 'held-out answer')} could not be run again: {reason}."
    if guessed := sum(pair.rerun.guessed for pair in trial.pairs):
        yield f"{counted(guessed, 'prompt')} held fewer than two hits, so how the agent lists more is a guess."
    if differ := sum(pair.before.passed != (pair.rerun.verdict.stage == "none") for pair in trial.pairs):
        yield f"With no patch, {counted(differ, 'held-out answer')} did not pass or fail as recorded."


def _outcome(status: Status, reason: str, patch: Patch, trial: Comparison | None = None) -> Outcome:
    figures = None
    if trial and trial.pairs:
        model = trial.pairs[0].before.model
        figures = Trial(len(trial.pairs), trial.passed_before, trial.fixed, trial.broken, trial.added_tokens, model)
    return Outcome(status, reason, Patch(patch.prompts, patch.searches, status == "verified", reason, figures), trial)
