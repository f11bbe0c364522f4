"""The geometry of charts over time. templates/charts.html draws them, and static/charts.css colours them.

Every position is a percentage of the plot, so a chart fits any width while its text keeps its size.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

_STEPS = (1, 2, 2.5, 5, 10)
_MOST_INTERVALS = 4
_MOST_LABELS = 4
_MINUTE, _DAY = 60, 86_400


class Tick(NamedTuple):
    at: str
    label: str


def figure(value: float | None, share: bool = False) -> str:
    """For a label or a table."""
    if value is None:
        return "–"
    if share:
        return "<1%" if 0 < value < 0.005 else f"{value:.0%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


@dataclass(frozen=True)
class Timeline:
    """Periods of one length, side by side."""

    starts: Sequence[str]
    """ISO 8601 times."""
    seconds: int

    def x(self, period: float) -> str:
        """Period 0 runs from x(0) to x(1). As a length, this is the width of so many periods."""
        return _percent(period / len(self.starts))

    def at(self, moment: str) -> str:
        elapsed = datetime.fromisoformat(moment) - datetime.fromisoformat(self.starts[0])
        return self.x(elapsed.total_seconds() / self.seconds)

    def label(self, period: int) -> str:
        """As short as still tells the periods apart."""
        start = datetime.fromisoformat(self.starts[period])
        day, time = f"{start.day} {start:%b}", f"{start:%H:%M:%S}" if self.seconds < _MINUTE else f"{start:%H:%M}"
        if self.seconds >= _DAY:
            return f"{start:%Y-%m-%d}" if self.seconds * len(self.starts) > 360 * _DAY else day
        return f"{day} {time}" if self.seconds * len(self.starts) > _DAY else time

    @property
    def ticks(self) -> list[Tick]:
        count = len(self.starts)
        every = math.ceil(count / (_MOST_LABELS - (len(self.label(0)) > 8)))
        # A label close to the right edge would run past it.
        return [Tick(self.x(period), self.label(period)) for period in range(0, math.ceil(0.9 * count), every)]

    @property
    def period(self) -> str:
        """Such as `hour` or `5 minutes`."""
        units = (("day", _DAY), ("hour", 3600), ("minute", _MINUTE), ("second", 1))
        unit, count = next((unit, self.seconds // size) for unit, size in units if self.seconds % size == 0)
        return unit if count == 1 else f"{count} {unit}s"


@dataclass(frozen=True)
class Scale:
    """From `low` steps at the bottom to `high` steps at the top."""

    low: int
    high: int
    step: float
    share: bool = False

    @classmethod
    def over(cls, values: Iterable[float | None], *, zero: bool = True, share: bool = False) -> Scale:
        """With round ticks. Shares always go from 0 to 100%."""
        if share:
            return cls(0, _MOST_INTERVALS, 1 / _MOST_INTERVALS, share)
        known = [value for value in values if value is not None] + [0.0] * zero
        least, most = min(known, default=0), max(known, default=0)
        # Labels have three digits, so a narrower range would repeat them.
        span = max(most - least, abs(most) / 25, abs(least) / 25)
        rough = (span if span > 1e-100 else 1) / _MOST_INTERVALS
        unit = 10 ** math.floor(math.log10(rough))
        step = unit * next((step for step in _STEPS if step * unit >= rough), _STEPS[-1])
        low = math.floor(least / step)
        return cls(low, max(math.ceil(most / step), low + 1), step)

    def y(self, value: float) -> str:
        return _percent((self.high - value / self.step) / (self.high - self.low))

    def height(self, amount: float) -> str:
        return _percent(amount / self.step / (self.high - self.low))

    def label(self, value: float | None) -> str:
        return figure(value, self.share)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.y(n * self.step), self.label(n * self.step)) for n in range(self.low, self.high + 1)]


def _percent(share: float) -> str:
    return f"{100 * share:.2f}%"
