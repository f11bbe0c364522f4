"""Each memory's contribution to an answer, measured by sending the prompt without it.

Leaving out one at a time scores two copies of a fact at nothing, since each covers for the other. So the memories
that proved needed are then sent by themselves. If the answer does not survive that, each of the others is added back
singly, and those that bring it back share the credit. For n memories that is at most 2n + 2 prompts.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from ...errors import InputError
from ...text import plain
from ..verdicts.suppliers import support
from .cost import Cost, cost_of, estimate
from .endpoint import Endpoint, Request
from .grading import Goal, Grader, Sample, said
from .plans import MOST, sample, samples_for
from .prompt import Prompt, Slot

MEMORIES = 20
_SAMPLES = 3
_MATTERS = 0.5
"""The least change in how often the answer comes that is not put down to chance."""
_HOLDS = {True: 1.0, None: 0.5, False: 0.0}


class Contribution(NamedTuple):
    slot: Slot
    score: float | None = None
    """How much less often the answer comes without it, from -1 to 1. None if it was not scored."""
    role: Literal["needed", "redundant", "unneeded", "unscored"] = "unscored"
    without: Sequence[Sample] = ()

    @property
    def misleads(self) -> bool:
        """Without it the reply is what was expected."""
        return bool(self.without) and fmean(each.grade == "right" for each in self.without) >= MOST


class Scores(NamedTuple):
    control: list[Sample]
    contributions: list[Contribution]
    """Highest first."""
    note: str | None = None


class Ablation:
    def __init__(self, prompt: Prompt, goal: Goal, samples: int | None = None, limit: int | None = None) -> None:
        name = prompt.operation.id
        if prompt.operation.kind != "generate":
            raise InputError(f"--ablate scores the memories behind an answer, and {name} is no answer.")
        if not prompt.slots:
            raise InputError(f"No memory is known to stand in the prompt of {name}. --remove takes out any text.")
        self.prompt, self.answer = prompt, goal.claim or said(prompt.call)
        if not self.answer.strip():
            raise InputError(f"{name} has no recorded reply, so there is nothing that a memory contributed to.")
        self.samples = samples or samples_for([prompt.as_recorded], _SAMPLES)
        self._grader = Grader(prompt, goal._replace(claim=None))
        # One text that stands twice is one memory. With too many, those that share most with the answer go first.
        self._memories = list({plain(slot.text): slot for slot in reversed(prompt.slots)}.values())[::-1]
        likeness = support(prompt.case, self.answer, [slot.text for slot in self._memories])
        ranked = sorted(zip(likeness, self._memories, strict=True), key=lambda pair: -pair[0])
        self.scored = sorted(slot for _, slot in ranked[: limit or MEMORIES])

    def cost(self, endpoint: Endpoint) -> Cost:
        first = [self.prompt.as_recorded, *(self._without([slot]) for slot in self.scored)]
        total, each = estimate(endpoint, first, self.samples), cost_of(self.prompt.as_recorded)
        for _ in range((len(self.scored) + 1) * self.samples if self.scored[1:] else 0):
            total = total.plus(each)
        return total._replace(at_most=True)

    def run(self, endpoint: Endpoint, progress: Callable[[int], None] = lambda _: None) -> Scores:
        sent: dict[frozenset[Slot], list[Sample]] = {}

        def without(*groups: Collection[Slot]) -> list[list[Sample]]:
            new = [group for group in dict.fromkeys(map(frozenset, groups)) if group not in sent]
            sampled = sample(endpoint, self._grader, list(map(self._without, new)), self.samples, progress)
            sent.update(zip(new, sampled, strict=True))
            return [sent[frozenset(group)] for group in groups]

        [control] = without(())
        if (base := self._holds(control)) <= _MATTERS:
            note = "The call as it was does not give that answer again, so no memory can be scored."
            return Scores(control, [Contribution(slot) for slot in self._memories], note)
        left_out = dict(zip(self.scored, without(*([slot] for slot in self.scored)), strict=True))
        scores = {slot: base - self._holds(samples) for slot, samples in left_out.items()}
        spare = {slot for slot in self.scored if scores[slot] < _MATTERS}
        floor = self._holds(without(spare)[0])
        copies: dict[Slot, float] = {}
        note = None
        if base - floor >= _MATTERS:
            added = without(*(spare - {slot} for slot in sorted(spare)))
            gains = {slot: self._holds(samples) - floor for slot, samples in zip(sorted(spare), added, strict=True)}
            copies = {slot: gain for slot, gain in gains.items() if gain >= _MATTERS}
            note = None if copies else "The answer also rests on the other memories together, and on no one of them."
        elif len(spare) == len(self.scored):
            note = "The model gives this answer without any of the scored memories."
        found = [Contribution(slot) for slot in self._memories if slot not in scores]
        for slot, samples in left_out.items():
            role = "redundant" if slot in copies else "unneeded" if slot in spare else "needed"
            score = copies[slot] / len(copies) if slot in copies else scores[slot]
            found.append(Contribution(slot, round(score, 2), role, samples))
        return Scores(control, sorted(found, key=lambda each: (each.score is None, -(each.score or 0))), note)

    def _without(self, slots: Collection[Slot]) -> Request:
        texts = {plain(slot.text) for slot in slots}
        return self.prompt.edited(self.prompt.removing(slot for slot in self.prompt.slots if plain(slot.text) in texts))

    def _holds(self, samples: Sequence[Sample]) -> float:
        return fmean(_HOLDS[self._grader.says(self.answer, each.call)] for each in samples)
