"""Two runs of the same answers side by side, and what the difference proves."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ...text import key, plain
from .rerun import Rerun
from .scratch import Result, Results

_Z_95 = 1.96


class Pair(NamedTuple):
    rerun: Rerun
    before: Result
    after: Result

    @property
    def is_firmly_fixed(self) -> bool:
        """Wrong in the recording and in every sample without the patch, and right in every sample with it."""
        was_wrong = self.rerun.verdict.stage != "none" and not self.before.passed and self.before.unanimous
        return was_wrong and self.after.passed and self.after.unanimous


class Comparison(NamedTuple):
    pairs: list[Pair]
    unreached: Counter[str]
    """Answers that could not be run again, by the reason. They are in no other figure."""

    @classmethod
    def of(cls, before: Results, after: Results) -> Comparison:
        both = [(rerun, before[rerun], result) for rerun, result in after.items()]
        pairs = [
            Pair(rerun, old, new) for rerun, old, new in both if not isinstance(old, str) and not isinstance(new, str)
        ]
        reasons = (next((r for r in results if isinstance(r, str)), None) for _, *results in both)
        return cls(pairs, Counter(filter(None, reasons)))

    @property
    def passed_before(self) -> int:
        return sum(pair.before.passed for pair in self.pairs)

    @property
    def fixed(self) -> int:
        return sum(pair.after.passed and not pair.before.passed for pair in self.pairs)

    @property
    def broken(self) -> int:
        return sum(pair.before.passed and not pair.after.passed for pair in self.pairs)

    @property
    def net(self) -> int:
        return self.fixed - self.broken

    @property
    def gain(self) -> float:
        """In points of accuracy."""
        return 100 * self.net / len(self.pairs) if self.pairs else 0.0

    @property
    def margin(self) -> float:
        """Half the width of the gain's 95% interval, by Agresti and Min's method for paired proportions."""
        n = len(self.pairs) + 2
        return 100 * _Z_95 * math.sqrt(self.fixed + self.broken + 1 - self.net**2 / n) / n

    @property
    def by_chance(self) -> float:
        """How often a patch that only shuffled right and wrong would do as well: a one-sided sign test."""
        changed = self.fixed + self.broken
        return sum(math.comb(changed, wins) for wins in range(self.fixed, changed + 1)) / 2**changed

    @property
    def added_tokens(self) -> float | None:
        added = [new.tokens - old.tokens for _, old, new in self.pairs if old.tokens and new.tokens]
        return round(fmean(added), 1) if added else None

    def regresses(self, tolerance: float) -> bool:
        return self.broken > tolerance * self.passed_before


def split(reruns: Sequence[Rerun], seed: int = 0) -> tuple[list[Rerun], list[Rerun]]:
    """Half to choose a patch on, and half held out. Each stage is halved, and repeats of a question stay together."""
    repeats: defaultdict[tuple[str, ...], list[Rerun]] = defaultdict(list)
    for rerun in reruns:
        repeats[rerun.case.user or "", plain(rerun.case.question), plain(rerun.expected)].append(rerun)
    stages: defaultdict[str, list[list[Rerun]]] = defaultdict(list)
    for name in sorted(repeats, key=lambda name: key(str(seed), *name)):
        stages[repeats[name][0].verdict.stage].append(repeats[name])
    tuning = [rerun for groups in stages.values() for group in groups[::2] for rerun in group]
    return tuning, [rerun for groups in stages.values() for group in groups[1::2] for rerun in group]
