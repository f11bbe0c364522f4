"""The geometry of charts. static/charts.css colours them.

templates/charts.html draws those over time, and templates/comparisons.html those that compare things.

Every position is a percentage of the plot, so a chart fits any width while its text keeps its size.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

_STEPS = (1, 2, 2.5, 5, 10)
_MOST_INTERVALS = 4
_MOST_LABELS = 4
_MINUTE, _DAY = 60, 86_400
_LETTER, _LINE = 0.022, 0.07
"""The width of a letter and the height of a line, as shares of a scatter plot on a phone."""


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

    def share_of(self, value: float) -> float:
        """0 at the low end, and 1 at the high end."""
        return (value / self.step - self.low) / (self.high - self.low)

    def height(self, amount: float) -> str:
        return _percent(amount / self.step / (self.high - self.low))

    def label(self, value: float | None) -> str:
        return figure(value, self.share)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.y(n * self.step), self.label(n * self.step)) for n in range(self.low, self.high + 1)]


# Comparisons


class Bar(NamedTuple):
    label: str
    parts: Mapping[str, float]
    """From left to right. A part's name picks its colour: a stage, one of MemFail's kinds, or "" for a plain bar."""
    figure: str | None = None
    """What stands at the bar's end, if not the sum of the parts."""
    note: str = ""
    """Under the label."""

    @property
    def total(self) -> float:
        return sum(self.parts.values())


class Piece(NamedTuple):
    name: str
    value: float
    x: str
    width: str


def pieces(bar: Bar, full: float) -> list[Piece]:
    """The bar's parts end to end, where `full` would take the whole width."""
    placed, done = list[Piece](), 0.0
    for name, value in bar.parts.items():
        if value > 0:
            placed.append(Piece(name, value, _percent(done / full), _percent(value / full)))
            done += value
    return placed


def columns(count: int) -> list[str]:
    """The middles of so many equal columns."""
    return [_percent((column + 0.5) / count) for column in range(count)]


class Point(NamedTuple):
    label: str
    x: float
    y: float


class Dot(NamedTuple):
    point: Point
    x: str
    y: str
    label_y: str
    label_is_left: bool


@dataclass(frozen=True)
class Scatter:
    points: Sequence[Point]
    y: Scale
    log: bool = False
    """Powers of ten along x, for costs that differ by orders of magnitude. What is under 1 stands at 1."""

    @property
    def _x(self) -> Scale:
        if not self.log:
            return Scale.over(point.x for point in self.points)
        powers = [self._along(point.x) for point in self.points]
        low = math.floor(min(powers, default=0))
        return Scale(low, max(math.ceil(max(powers, default=0)), low + 1), 1)

    def _along(self, x: float) -> float:
        return math.log10(max(x, 1)) if self.log else x

    @property
    def ticks(self) -> list[Tick]:
        scale = self._x
        values = [n * scale.step for n in range(scale.low, scale.high + 1)]
        return [Tick(_percent(scale.share_of(value)), figure(10**value if self.log else value)) for value in values]

    @property
    def dots(self) -> list[Dot]:
        """A label goes beside its point, or on the nearest line above or below that no label or point takes."""
        scale = self._x
        places = [(scale.share_of(self._along(point.x)), 1 - self.y.share_of(point.y)) for point in self.points]
        taken = [(x, x, y) for x, y in places]
        dots: list[Dot] = []
        for point, (x, y) in zip(self.points, places, strict=True):
            is_left, length = x > 0.5, _LETTER * (len(point.label) + 1)
            start, end = (x - length, x - _LETTER) if is_left else (x + _LETTER, x + length)
            lines = (y + side * step * _LINE for step in range(len(places) + 1) for side in (1, -1))
            line = next((line for line in lines if 0 <= line <= 1 and _is_free(start, end, line, taken)), y)
            taken.append((start, end, line))
            dots.append(Dot(point, _percent(x), _percent(y), _percent(line), is_left))
        return dots


def _is_free(start: float, end: float, line: float, taken: Iterable[tuple[float, float, float]]) -> bool:
    return not any(left <= end and start <= right and abs(line - y) < 0.9 * _LINE for left, right, y in taken)


def _percent(share: float) -> str:
    return f"{100 * share:.2f}%"
