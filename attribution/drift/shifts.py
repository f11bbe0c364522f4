"""Steps in an extractor's behaviour that are large, sudden, lasting, and explained neither by chance nor by its input.

Each switch is tested, and so is a grid of other moments, since a provider can change a model and keep its name.
docs/check.md gives the method, and docs/benchmark.md the rates that were measured for these thresholds.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...model import Fate, Value
from .calls import Call
from .contrasts import LEAST_CALLS, LEAST_USERS, Contrast, Reading, contrast
from .extractors import Extractor, Switch

MeasureName = Literal["yield", "empty", "rejected", "duplicate", "superseding"]

_FALSE_ALARMS = 0.005
"""For one extractor: shared among all tests at its switches, and again among all those at other moments."""
_LEAST_SHARE = 0.15
_LEAST_FACTOR, _LEAST_YIELD = 1.4, 0.2
_SUDDEN, _VERY_SUDDEN = 1.65, 2.75
"""Standard errors. The second is for where many moments are tried, or a trend is to be expected."""
_INPUT_CHANGED, _INPUT_UNLIKE = 1.25, 3
"""Factors in how much users tell: from which it may explain a move, and from which the two sides do not compare."""
_SWITCH_WINDOW = 1000
"""Calls on each side, at most."""
_SCAN_PARTS = (2, 4, 8, 16)
"""Other moments are tested with windows of these fractions of the calls between two switches."""
_STEPS_A_WINDOW = 4
_MOST_UNOWNED = 0.1
"""The share of calls of no known user up to which users are told apart."""


@dataclass(frozen=True, eq=False)
class _Measure:
    name: MeasureName
    of: Callable[[Call], float | None]
    rises_by_itself: bool = False
    """It does so while a store fills, so a rise counts only at a switch."""


def _share(fate: Fate) -> Callable[[Call], float | None]:
    def of(call: Call) -> float | None:
        # Failures have rules of their own, and an unknown fate says nothing of the extractor.
        decided = [each for each in call.fates if each not in ("failed", "unknown")]
        return decided.count(fate) / len(decided) if decided else None

    return of


def _yield(call: Call) -> int:
    return len(call.fates)


_OF_OUTPUT = (_Measure("yield", _yield), _Measure("empty", of=lambda call: not call.fates))
_OF_FATES = (
    _Measure("rejected", _share("rejected")),
    _Measure("duplicate", _share("duplicate"), rises_by_itself=True),
    _Measure("superseding", _share("superseding"), rises_by_itself=True),
)


class Shift(Value, frozen=True):
    extractor: Extractor
    switch: Switch | None
    """The one that coincides."""
    moved: dict[MeasureName, Contrast]
    before: list[Call]
    after: list[Call]
    examples: list[Call]
    """Those of `after` that show the first measure's move."""


class _Step(NamedTuple):
    measure: _Measure
    contrast: Contrast
    start: int
    at: int
    end: int


def shifts(extractors: Sequence[Extractor]) -> list[Shift]:
    found: list[Shift] = []
    for extractor in extractors:
        switches = list(extractor.switches)
        if extractor.job.step == "facts":  # The fate of its facts is in the hands of the second call.
            switches += [switch for other in extractors if other.job.step == "decide" for switch in other.switches]
        found += _shifts_of(extractor, switches)
    return sorted(found, key=lambda shift: shift.after[0].at)


def _shifts_of(extractor: Extractor, switches: list[Switch]) -> Iterator[Shift]:
    calls = _unbiased([call for call in extractor.calls if call.usable])
    measures = _OF_OUTPUT if extractor.job.step == "decide" else _OF_OUTPUT + _OF_FATES
    tests, times = _Tests(calls, measures), [call.at for call in calls]
    switched: dict[int, Switch] = {}
    for switch in switches:
        at = bisect_left(times, switch.at)
        # Switches with too few calls between them cannot be told apart, and the first stands for all.
        if 0 < at < len(calls) and all(abs(at - other) >= LEAST_CALLS for other in switched):
            switched[at] = switch
    steps = tests.scan(sorted({0, *switched, len(calls)}))
    # A window ends at the next step, or a harmless switch would be blamed for a later shift.
    bounds = sorted({0, *switched, *steps, len(calls)})
    for start, at, end in zip(bounds, bounds[1:], bounds[2:], strict=False):
        if moved := steps.get(at) or tests.at_switch(start, at, end, switches=len(switched)):
            first = moved[0]
            before, after, level = calls[first.start : at], calls[at : first.end], first.contrast.before
            values = ((call, first.measure.of(call)) for call in after)
            examples = [
                call for call, value in values if value is not None and (value - level) * first.contrast.least > 0
            ]
            contrasts: dict[MeasureName, Contrast] = {step.measure.name: step.contrast for step in moved}
            yield Shift(extractor, switched.get(at), contrasts, before, after, examples)


def _unbiased(calls: list[Call]) -> list[Call]:
    """An extraction may learn its user from its writes alone. Then each user's own calls are the fruitful ones."""
    if sum(call.user is None for call in calls) > _MOST_UNOWNED * len(calls):
        return [replace(call, user=None, agent=None) for call in calls]
    return calls


class _Tests:
    """Of one extractor's calls, which are named by their position."""

    def __init__(self, calls: list[Call], measures: Sequence[_Measure]) -> None:
        self._calls = calls
        self._users = [(call.user, call.agent) for call in calls]
        self._values = {measure: [measure.of(call) for call in calls] for measure in measures}
        self._sums = {m: [0, *accumulate(value or 0 for value in its)] for m, its in self._values.items()}
        self._counts = {m: [0, *accumulate(value is not None for value in its)] for m, its in self._values.items()}

    def at_switch(self, start: int, at: int, end: int, *, switches: int) -> list[_Step]:
        start, end = max(start, at - _SWITCH_WINDOW), min(end, at + _SWITCH_WINDOW)
        # Where users take turns, as in an evaluation, the one whose turn it was is the best witness.
        present = set(self._users[start:at]) & set(self._users[at:end])
        theirs = [place for place in range(start, end) if self._users[place] in present]
        if 0 < len(present) < LEAST_USERS and min(at - theirs[0], theirs[-1] + 1 - at) >= LEAST_CALLS:
            start, end = theirs[0], theirs[-1] + 1
        window = start, at, end
        level = _FALSE_ALARMS / (switches * len(self._values))
        return [step for measure in self._values if (step := self._test(measure, *window, level, at_switch=True))]

    def scan(self, bounds: list[int]) -> dict[int, list[_Step]]:
        """Steps between the bounds, by their position."""
        if len(set(self._users)) < LEAST_USERS:
            return {}
        windows = [window for start, end in pairwise(bounds) for window in _grid(start, end)]
        level = _FALSE_ALARMS / max(1, len(windows) * len(self._values))
        tried = (self._test(m, *window, level, at_switch=False) for m in self._values for window in windows)
        left, found = sorted(filter(None, tried), key=lambda step: step.contrast.p), dict[int, list[_Step]]()
        while left:
            at = self._locate(best := left[0])
            same = [step for step in left if step is best or step.start < at < step.end]
            left = [step for step in left if step not in same]
            found[at] = self._clearest([step for step in same if step is best or _is_near(step, at)])
        return found

    def _clearest(self, steps: list[_Step]) -> list[_Step]:
        """One for each measure that moved, in the order of the measures."""
        each = ([step for step in steps if step.measure is measure] for measure in self._values)
        return [min(its, key=lambda step: step.contrast.p) for its in each if its]

    def _test(self, measure: _Measure, start: int, at: int, end: int, level: float, *, at_switch: bool) -> _Step | None:
        old, new = self._mean(measure, start, at), self._mean(measure, at, end)
        # Where users come and go, each may change as their chat goes on while the whole stays as it is.
        if old is None or new is None or not _is_large(measure, old, old + 2 * (new - old)):
            return None
        natural = measure.rises_by_itself and new > old
        if natural and not at_switch:
            return None
        found = contrast(self._readings(measure, start, at), self._readings(measure, at, end), at_switch=at_switch)
        if found is None or found.p > level or found.least * (new - old) <= 0:
            return None
        if found.suddenness < (_SUDDEN if at_switch and not natural else _VERY_SUDDEN):
            return None
        if not _is_large(measure, found.before, found.before + found.least):
            return None
        if measure in _OF_OUTPUT and self._follows_input(start, at, end):
            return None
        return _Step(measure, found, start, at, end)

    def _mean(self, measure: _Measure, start: int, end: int) -> float | None:
        count = self._counts[measure][end] - self._counts[measure][start]
        return (self._sums[measure][end] - self._sums[measure][start]) / count if count else None

    def _readings(self, measure: _Measure, start: int, end: int) -> list[Reading]:
        pairs = zip(self._users[start:end], self._values[measure][start:end], strict=True)
        return [(user, value) for user, value in pairs if value is not None]

    def _follows_input(self, start: int, at: int, end: int) -> bool:
        """Users told less and less was extracted, or more and more, and as factors the input gives half the move."""
        sides = self._calls[start:at], self._calls[at:end]
        told, more_told = (_mean_user(side, lambda call: call.told) for side in sides)
        made, more_made = (_mean_user(side, _yield) for side in sides)
        if more_made < made:
            told, more_told, made, more_made = more_told, told, more_made, made
        explained = more_made * told**2 <= made * more_told**2
        return more_told > (_INPUT_CHANGED if explained else _INPUT_UNLIKE) * told

    def _locate(self, step: _Step) -> int:
        """The position near the tested one at which the sums of the two sides part furthest."""
        users, values = self._users[step.start : step.end], self._values[step.measure][step.start : step.end]
        calls, totals = Counter[object](), dict[object, float]()
        for user, value in self._readings(step.measure, step.start, step.end):
            calls[user] += 1
            totals[user] = totals.get(user, 0) + value
        rests = (0 if v is None else v - totals[user] / calls[user] for user, v in zip(users, values, strict=True))
        sums = [0, *accumulate(rests)]
        near = (at for at in range(step.start + 1, step.end) if _is_near(step, at))
        return max(near, key=lambda at: sums[at - step.start] ** 2 / ((at - step.start) * (step.end - at)))


def _grid(start: int, end: int) -> Iterator[tuple[int, int, int]]:
    for size in {(end - start) // parts for parts in _SCAN_PARTS}:
        if size >= 2 * LEAST_CALLS:
            for at in range(start + size // 2, end - size // 2 + 1, size // _STEPS_A_WINDOW):
                yield max(start, at - size), at, min(end, at + size)


def _is_near(step: _Step, at: int) -> bool:
    return step.start + step.at <= 2 * at <= step.at + step.end


def _is_large(measure: _Measure, before: float, after: float) -> bool:
    low, high = sorted((before, after))
    if measure.name == "yield":
        return high >= _LEAST_FACTOR * low and high - low >= _LEAST_YIELD
    return high - low >= _LEAST_SHARE


def _mean_user(calls: Sequence[Call], amount: Callable[[Call], int]) -> float:
    count = Counter(call.user for call in calls)
    return fmean([amount(call) for call in calls], [1 / count[call.user] for call in calls])
