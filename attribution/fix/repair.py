"""From verdicts to a patch that is verified, unverified or rejected."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Literal, NamedTuple

from ...model import Verdict
from ...patches import Patch, Trial
from ...store import Recording
from ...text import counted
from ..judges import Judge
from ..replay.cost import Cost, cost_of
from ..replay.endpoint import Request
from .calls import Endpoints, patched
from .leads import Attributed, Lead, Leads
from .limits import OutOfReach
from .remembering import Variant
from .rerun import Rerun, recorded_request
from .rounds import Attempt, Rules, Search, with_edit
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
        self, scratch: Scratch, leads: Leads, rules: Rules, tell: Callable[[Attempt], None] = lambda _: None
    ) -> Outcome:
        """The held-out cases are run once, with the finished patch, so their figures owe nothing to selection."""
        search = Search(scratch, self.tuning, rules, tell)
        search.run(leads)
        if search.patch != Patch():
            outcome = self.verify(scratch, search.patch, rules.tolerance, self.held_out)
        elif untried := next((attempt for attempt in search.attempts if attempt.fate == "out_of_reach"), None):
            why = _commonest(untried.comparison.unreached) if untried.comparison else ""
            outcome = _outcome("unverified", f"It could not be tried: {why}.", with_edit(Patch(), untried.edit))
        else:
            outcome = _outcome("rejected", _why_nothing_was_kept(search.attempts), Patch())
        caveats = outcome.caveats if outcome.held_out else list(scratch.calls.troubles())
        return outcome._replace(attempts=search.attempts, caveats=caveats)

    def verify(self, scratch: Scratch, patch: Patch, tolerance: float, reruns: Sequence[Rerun]) -> Outcome:
        variant = Variant.of(patch)
        trial = Comparison.of(scratch.run(reruns, variant.control), scratch.run(reruns, variant))
        status, reason = _decide(trial, tolerance)
        caveats = [*_caveats(trial), *self._dropped_hits(patch), *scratch.calls.troubles()]
        return _outcome(status, reason, patch, trial)._replace(caveats=caveats)

    def default_budget(self, scratch: Scratch, rounds: int) -> int:
        answers = sum(map(scratch.samples, self.tuning))
        return rounds * (_RUNS_A_ROUND * answers + self._memory_cost(scratch, self._likely()).calls)

    def cost(self, scratch: Scratch, budget: int, patch: Patch | None = None) -> Cost:
        """With a patch: of verifying it on every case. The budget is priced as if it went on the largest changes."""
        memory = self._memory_cost(scratch, patch or self._likely())
        controls = _answer_cost(scratch, self.reruns, Patch())
        if patch:
            return _total([controls, _answer_cost(scratch, self.reruns, patch), memory, memory])._replace(at_most=True)
        largest = reduce(with_edit, (edit for lead in self.leads for edit in lead.edits), Patch())
        answers = _answer_cost(scratch, self.tuning, largest)
        held_out = _scaled(answers, sum(map(scratch.samples, self.held_out)))
        rounds = _scaled(answers.plus(memory), budget)
        return _total([controls, held_out, memory, memory, rounds])._replace(at_most=True)

    def resends_memory_calls(self, scratch: Scratch, patch: Patch | None = None) -> bool:
        return self._memory_cost(scratch, patch or self._likely()).calls > 0

    def _dropped_hits(self, patch: Patch) -> Iterable[str]:
        """Where one answer shows that the agent cuts or filters its hits, the others may only not have shown it."""
        choosy = sum(
            any(shelf.picked_by(patch.searches) and rerun.most_shown(shelf) is not None for shelf in rerun.shelves)
            for rerun in self.reruns
        )
        if choosy:
            yield f"In {counted(choosy, 'answer')} the agent left some hits out, so it may drop the added ones too."

    def _likely(self) -> Patch:
        return reduce(with_edit, (edit for lead in self.leads if lead.calls for edit in lead.edits), Patch())

    def _memory_cost(self, scratch: Scratch, patch: Patch) -> Cost:
        """Of every memory call once, if the patch touches any: one call's new output may change the next."""
        writers = {w.id: w for rerun in self.reruns if patch.prompts for w in scratch.writers(rerun)}.values()
        requests: list[Request] = []
        for writer in writers:
            with suppress(OutOfReach):
                requests.append(recorded_request(self._recording, writer))
        return _total(map(cost_of, requests)) if any(patched(r, patch) != r for r in requests) else Cost()


def _answer_cost(scratch: Scratch, reruns: Sequence[Rerun], patch: Patch) -> Cost:
    """With the memories as they were recorded, which takes no model call to work out."""
    costs: list[Cost] = []
    for rerun in reruns:
        for variant in (Variant(patch, Patch()), Variant.of(Patch())):
            with suppress(OutOfReach):
                costs += [cost_of(scratch.request(rerun, variant))] * scratch.samples(rerun)
                break
    return _total(costs)


def _scaled(cost: Cost, calls: int) -> Cost:
    scale = calls / max(cost.calls, 1)
    return Cost(calls, round(scale * cost.prompt_tokens), round(scale * cost.completion_tokens))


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
    is_noisy = trial.broken or not any(pair.is_firmly_fixed for pair in trial.pairs)
    if is_noisy and trial.by_chance > _BY_CHANCE:
        return "unverified", f"{tally}, which could be chance (p = {trial.by_chance:.2f}). Give more cases."
    return "verified", f"{tally}."


def _why_nothing_was_kept(attempts: Sequence[Attempt]) -> str:
    fates = {attempt.fate for attempt in attempts}
    if not fates:
        return "No wrong answer was traced to a prompt or a search that a patch could change."
    hints = {
        "regresses": " With a model that is easily swayed, some always break: --tolerate PERCENT accepts that.",
        "over_budget": " A larger --budget would try the rest.",
    }
    return "No change fixed wrong answers and kept the right ones." + "".join(hints[f] for f in hints if f in fates)


def _caveats(trial: Comparison) -> Iterable[str]:
    if trial.pairs and not trial.passed_before:
        yield "No held-out answer was right before, so nothing shows whether the patch spoils right ones."
    for reason, count in trial.unreached.most_common():
        yield f"{counted(count, 'held-out answer')} could not be run again: {reason}."
    if guessed := sum(pair.rerun.guessed for pair in trial.pairs):
        yield f"{counted(guessed, 'prompt')} held fewer than two hits, so how the agent lists more is a guess."
    if merged := sum(pair.rerun.merged for pair in trial.pairs):
        yield f"In {counted(merged, 'prompt')} two searches share a hit, and how the agent merges them is a guess."
    if differ := sum(pair.before.passed != (pair.rerun.verdict.stage == "none") for pair in trial.pairs):
        yield f"With no patch, {counted(differ, 'held-out answer')} did not pass or fail as recorded."


def _outcome(status: Status, reason: str, patch: Patch, trial: Comparison | None = None) -> Outcome:
    figures = None
    if trial and trial.pairs:
        model = trial.pairs[0].before.model
        figures = Trial(len(trial.pairs), trial.passed_before, trial.fixed, trial.broken, trial.added_tokens, model)
    return Outcome(status, reason, Patch(patch.prompts, patch.searches, status == "verified", reason, figures), trial)
