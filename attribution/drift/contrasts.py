"""Whether a measure differs between the calls before a moment and those after it.

One user's calls are alike, so they are never taken for independent evidence. Each design is a t-test over larger units.

    same users    each user's own change. Neither a burst nor a new mix of users moves it
    few users     the same, for too few users to be the units: runs of a user's calls stand in
    other users   the mean of the users before against that of the users after
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

Reading = tuple[Hashable, float]
"""Whose call it was, and what it measured."""

LEAST_CALLS = 20
"""On each side."""
_LEAST_OWN_CALLS = 4
"""Of one user on each side, for a comparison with themselves."""
LEAST_USERS = 5
_ENOUGH_USERS = 16
_RUN = 5
_TREND = 1 / 3
"""Of the change from the first quarter of the calls to the last, a steady trend has this much between the middle
quarters. One that levels off, as duplicates do while a store fills, has no more. A step has all of it there."""
_STEP_ERROR = 1.5
"""The standard error of that excess, in standard errors of the difference between the halves."""


class Contrast(NamedTuple):
    design: Literal["same users", "few users", "other users"]
    users: int
    before: float
    after: float
    """Means in which each user counts once."""
    least: float
    """The difference without the user who adds most to it."""
    p: float
    suddenness: float
    """By how many standard errors the change at the moment itself exceeds that of a trend. 0 if it does not last."""


def contrast(before: Sequence[Reading], after: Sequence[Reading], *, at_switch: bool) -> Contrast | None:
    """None where there is too little to compare.

    A change in a few users, or from some users to others, may be the users' own. It counts only at a switch.
    """
    old, new = _by_user(before), _by_user(after)
    pairs = [(its, new[user]) for user, its in old.items() if min(len(its), len(new.get(user, ()))) >= _LEAST_OWN_CALLS]
    paired = min(sum(len(its) for its, _ in pairs), sum(len(its) for _, its in pairs))
    if at_switch and min(len(old), len(new)) >= LEAST_USERS and 2 * len(pairs) < min(len(old), len(new)):
        return _of_other_users(before, after) if min(len(before), len(after)) >= LEAST_CALLS else None
    are_most = 2 * len(pairs) > max(len(old), len(new))
    if paired < LEAST_CALLS or not (len(pairs) >= LEAST_USERS or (at_switch and are_most)):
        return None
    return _of_same_users(pairs)


def _of_same_users(pairs: list[tuple[list[float], list[float]]]) -> Contrast:
    changes = [fmean(new) - fmean(old) for old, new in pairs]
    sides, users, change = [side for pair in pairs for side in pair], len(pairs), fmean(changes)
    runs = [_runs(side) for side in sides] if users < _ENOUGH_USERS else []
    spreads = [_pooled([side]) for side in runs if len(side) > 1]
    if by_runs := len(spreads) >= users:
        # Each side's spread counts once, however long it is. The degrees of freedom are Satterthwaite's.
        variance = fmean(spread for spread, _ in spreads) * sum(1 / len(side) for side in runs) / users**2
        freedom = round(len(spreads) ** 2 / sum(1 / its for _, its in spreads))
    else:
        spread, freedom = _pooled([changes])
        variance = spread / users
    floor = _pooled([old + new for old, new in pairs])[0] * sum(1 / len(side) for side in sides) / users**2
    before = fmean(fmean(old) for old, _ in pairs)
    quarters = [
        fmean(map(fmean, quarter)) for quarter in zip(*(_halves(a) + _halves(b) for a, b in pairs), strict=True)
    ]
    return Contrast(
        *("few users" if by_runs else "same users", users, before, before + change),
        least=fmean(_without_extreme(changes, change)),
        p=_chance(change, variance, freedom, floor),
        suddenness=_suddenness(quarters, max(variance, floor)),
    )


def _of_other_users(before: Sequence[Reading], after: Sequence[Reading]) -> Contrast:
    old, new = _means(before), _means(after)
    change = fmean(new) - fmean(old)
    # Welch's variance, with the cautious count of degrees of freedom.
    variance = sum(_pooled([side])[0] / len(side) for side in (old, new))
    floor = _pooled([[value for _, value in (*before, *after)]])[0] * (1 / len(before) + 1 / len(after))
    quarters = [
        fmean(_means(half)) for side in (before, after) for half in (side[: len(side) // 2], side[len(side) // 2 :])
    ]
    return Contrast(
        *("other users", len({user for user, _ in (*before, *after)}), fmean(old), fmean(new)),
        least=fmean(_without_extreme(new, change)) - fmean(_without_extreme(old, -change)),
        p=_chance(change, variance, min(len(old), len(new)) - 1, floor),
        suddenness=_suddenness(quarters, max(variance, floor)),
    )


def _by_user(readings: Sequence[Reading]) -> dict[Hashable, list[float]]:
    values: defaultdict[Hashable, list[float]] = defaultdict(list)
    for user, value in readings:
        values[user].append(value)
    return values


def _means(readings: Sequence[Reading]) -> list[float]:
    return [fmean(values) for values in _by_user(readings).values()]


def _halves(values: list[float]) -> tuple[list[float], list[float]]:
    return values[: len(values) // 2], values[len(values) // 2 :]


def _runs(values: list[float]) -> list[float]:
    """The means of runs that grow with their number, so that a long spell of one mood falls into few of them."""
    count = max(1, min(len(values) // _RUN, math.isqrt(len(values))))
    return [fmean(values[i * len(values) // count : (i + 1) * len(values) // count]) for i in range(count)]


def _without_extreme(values: list[float], direction: float) -> list[float]:
    return sorted(values, reverse=direction < 0)[:-1] or values


def _suddenness(quarters: list[float], variance: float) -> float:
    first, last_before, first_after, last = quarters
    sign = math.copysign(1, first_after + last - first - last_before)
    step, whole = sign * (first_after - last_before), sign * (last - first)
    lasts = whole >= step / 3 and variance > 0  # A passing bump is all step and no whole.
    return (step - _TREND * whole) / (_STEP_ERROR * math.sqrt(variance)) if lasts else 0.0


def _pooled(groups: Sequence[Sequence[float]]) -> tuple[float, int]:
    """The variance within groups, and its degrees of freedom."""
    freedom = sum(len(group) - 1 for group in groups)
    squares = sum((value - mean) ** 2 for group in groups for mean in [fmean(group)] for value in group)
    return squares / max(1, freedom), freedom


def _chance(difference: float, variance: float, freedom: int, floor: float) -> float:
    """A few units can agree by luck, so the difference must also stand out from `floor`, the variance that
    independent calls would give it."""
    if floor <= 0 or freedom <= 0:
        return 1.0
    among_units = student_p(difference / math.sqrt(variance), freedom) if variance > 0 else 0.0
    return max(among_units, math.erfc(abs(difference) / math.sqrt(2 * floor)))


def student_p(t: float, freedom: int) -> float:
    """The chance that Student's t lies further from zero, by the finite series for whole degrees of freedom."""
    angle = math.atan(abs(t) / math.sqrt(freedom))
    odd, cosine = freedom % 2, math.cos(angle)
    total, term = 0.0, cosine if odd else 1.0
    for k in range(1 + odd, freedom, 2):
        total += term
        term *= cosine**2 * k / (k + 1)
    inside = math.sin(angle) * total
    return max(0.0, 1 - ((angle + inside) * 2 / math.pi if odd else inside))
