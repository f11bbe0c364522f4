"""The search for a patch. It sees only the tuning cases.

In each round, each lead's next few changes are tried on top of the patch so far, and the best is kept. A trial stops
at the first hurdle that it fails, the cheapest first:

    the guilty memory calls give something else
    a first few of the lead's wrong answers: one is fixed
    the answers that passed: no more break than is tolerated
    all of the lead's wrong answers: the gain is larger than its own noise
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...patches import Edit, Patch, PromptChange
from .calls import OverBudget
from .leads import Lead, Leads
from .limits import OutOfReach
from .remembering import Variant
from .rerun import Rerun
from .scratch import Result, Scratch
from .trials import Comparison

_A_ROUND = 2
"""Changes for each lead."""
_FIRST_CALLS, _FIRST_ANSWERS = 8, 24

Fate = Literal["kept", "outdone", "no_effect", "no_gain", "regresses", "out_of_reach", "over_budget"]


class Attempt(NamedTuple):
    round: int
    lead: str
    edit: Edit
    fate: Fate
    comparison: Comparison | None = None
    """With the patch so far, on the answers that the trial got to."""


@dataclass
class Search:
    scratch: Scratch
    tuning: Sequence[Rerun]
    tolerance: float
    tell: Callable[[Attempt], None] = lambda _: None
    patch: Patch = field(default_factory=Patch)
    attempts: list[Attempt] = field(default_factory=list[Attempt])
    _gained: list[Rerun] = field(default_factory=list[Rerun])

    def run(self, leads: Leads, rounds: int, budget: int) -> None:
        self._control = self.scratch.run(self.tuning, Variant.of(Patch()))
        self._passing = [rerun for rerun, result in self._control.items() if _passed(result)]
        self.scratch.calls.limit = self.scratch.calls.made + budget
        try:
            for number in range(1, rounds + 1):
                for lead in leads(self.patch):
                    self._follow(number, lead)
        finally:
            self.scratch.calls.limit = None

    def _follow(self, number: int, lead: Lead) -> None:
        tried = [_bare(attempt.edit) for attempt in self.attempts]
        edits = [edit for edit in lead.edits if _bare(edit) not in tried][:_A_ROUND]
        wrong = [rerun for rerun in lead.suspects if rerun not in (*self._passing, *self._gained)]
        attempts = [Attempt(number, lead.label, edit, *self._try(lead, wrong, edit)) for edit in edits if wrong]
        best = max((attempt for attempt in attempts if attempt.fate == "outdone"), key=_merit, default=None)
        for attempt in attempts:
            if attempt is best and attempt.comparison:
                attempt = attempt._replace(fate="kept")
                self.patch = with_edit(self.patch, attempt.edit)
                pairs = best.comparison.pairs if best and best.comparison else ()
                self._gained += [pair.rerun for pair in pairs if pair.after.passed and pair.rerun in wrong]
            self.attempts.append(attempt)
            self.tell(attempt)

    def _try(self, lead: Lead, wrong: Sequence[Rerun], edit: Edit) -> tuple[Fate, Comparison | None]:
        """A change that clears every hurdle comes back as `outdone`, until it turns out to be the best."""
        now, new, run = Variant.of(self.patch), Variant.of(with_edit(self.patch, edit)), self.scratch.run

        def compared(reruns: Sequence[Rerun]) -> Comparison:
            after = run(reruns, new)
            return Comparison.of(run(reruns, now), after)

        try:
            if lead.calls and not self.scratch.remembering(new).changes_any(lead.calls[:_FIRST_CALLS]):
                return "no_effect", None
            first = compared(wrong[:_FIRST_ANSWERS])
            if not first.fixed:
                return "no_gain" if first.pairs else "out_of_reach", first
            if Comparison.of(self._control, run(self._passing, new)).regresses(self.tolerance):
                return "regresses", compared([*wrong[:_FIRST_ANSWERS], *self._passing])
            whole = compared([*wrong, *self._passing, *self._gained])
        except OverBudget:
            return "over_budget", None
        except OutOfReach as reason:
            return "out_of_reach", Comparison([], Counter([str(reason)]))
        return "outdone" if whole.net > 0 and whole.net >= math.sqrt(whole.fixed + whole.broken) else "no_gain", whole


def with_edit(patch: Patch, edit: Edit) -> Patch:
    """Instructions add up. A search has one number of hits and one threshold."""
    if isinstance(edit, PromptChange):
        return replace(patch, prompts=(*patch.prompts, edit))
    others = tuple(old for old in patch.searches if (old.backend, old.when_hits) != (edit.backend, edit.when_hits))
    for old in set(patch.searches).difference(others):
        threshold = old.threshold if edit.threshold is None else edit.threshold
        edit = replace(edit, hits=edit.hits or old.hits, threshold=threshold)
    return replace(patch, searches=(*others, edit))


def _bare(edit: Edit) -> Edit:
    return replace(edit, why="")


def _passed(result: Result | str) -> bool:
    return isinstance(result, Result) and result.passed


def _merit(attempt: Attempt) -> tuple[int, float]:
    """Of two that gain as much, the cheaper."""
    return (attempt.comparison.net, -(attempt.comparison.added_tokens or 0)) if attempt.comparison else (0, 0)
