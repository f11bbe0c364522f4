"""Which calls are one extractor's, and when its model or its instructions changed.

A setup is a model with its instructions. Setups that follow one another are one extractor, which was changed. Setups
that run side by side are different extractors, so that a change in their mix is no change in either.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ...model import Micros, Value
from .calls import Call, Job
from .instructions import Phrases, standing

_EDGE = 0.25
"""The share of a setup's calls, at either end, that may overlap with another's, as in a rolling deployment."""
_SETTLED = 10
"""Calls in a row after which a setup that was in use before counts as back."""
_COMPARED = 50
"""A new setup is weighed against this many extractors at most, and against as many setups of each."""


class Setup(NamedTuple):
    model: str | None
    instructions: Phrases


class Switch(Value, frozen=True):
    at: Micros
    operation: str
    """The first call with the new setup."""
    old: Setup
    new: Setup

    @property
    def added(self) -> list[str]:
        """Phrases of the instructions, longest first."""
        return _longest_first(self.new.instructions - self.old.instructions)

    @property
    def removed(self) -> list[str]:
        return _longest_first(self.old.instructions - self.new.instructions)


class Extractor(Value, frozen=True):
    job: Job
    calls: list[Call]
    """In order of time."""
    switches: list[Switch]


def extractors(calls: Sequence[Call]) -> list[Extractor]:
    """The busiest first. The calls are in order of time."""
    by_job: defaultdict[Job, list[Call]] = defaultdict(list)
    for call in calls:
        by_job[call.job].append(call)
    found = [extractor for job, its in by_job.items() for extractor in _doing(job, its)]
    return sorted(found, key=lambda extractor: -len(extractor.calls))


def _doing(job: Job, calls: list[Call]) -> Iterator[Extractor]:
    setups = _setups(job, calls)
    places: defaultdict[Setup, list[int]] = defaultdict(list)
    for place, setup in enumerate(setups):
        places[setup].append(place)
    agents = {setup: {calls[place].agent for place in its} for setup, its in places.items()}
    lines: list[list[Setup]] = []
    for setup, its in places.items():
        free = [
            line
            for line in lines[-_COMPARED:]
            if agents[setup] & agents[line[-1]]
            and not any(_among(its, places[other]) and _among(places[other], its) for other in line[-_COMPARED:])
            and not any(_within(its, places[other]) or _within(places[other], its) for other in line[-_COMPARED:])
        ]
        if free:
            max(free, key=lambda line: _likeness(line[-1], setup)).append(setup)
        else:
            lines.append([setup])
    for line in lines:
        own = sorted(place for setup in line for place in places[setup])
        yield Extractor(job, [calls[i] for i in own], list(_switches([(calls[i], setups[i]) for i in own])))


def _setups(job: Job, calls: list[Call]) -> list[Setup]:
    instructions = standing([call.prompt for call in calls], [call.user for call in calls], homemade=job.homemade)
    # Some prompts say nothing of the instructions: a `decide` call is worded differently while the store is empty,
    # and a new wording takes a few calls to be known as standing. They take those of a neighbour.
    uses = Counter(instructions)
    telling = [
        uses[phrases] > 2 and (call.prompt.shows_memories or job.step != "decide")
        for call, phrases in zip(calls, instructions, strict=True)
    ]
    latest = instructions[telling.index(True)] if any(telling) else frozenset[str]()
    setups: list[Setup] = []
    for call, phrases, tells in zip(calls, instructions, telling, strict=True):
        latest = phrases if tells else latest
        setups.append(Setup(call.model, latest))
    return setups


def _between(places: list[int], first: int, last: int) -> int:
    return bisect_right(places, last) - bisect_left(places, first)


def _among(one: list[int], other: list[int]) -> bool:
    """More than the edge of one setup's calls lie between the other's first and last."""
    return _between(one, other[0], other[-1]) > _EDGE * len(one)


def _within(one: list[int], other: list[int]) -> bool:
    """One setup came and went while the other carried on."""
    edge = int(_EDGE * len(one))
    return other[0] < one[0] and one[-1] < other[-1] and _between(other, one[edge], one[-1 - edge]) > 0


def _likeness(one: Setup, other: Setup) -> tuple[float, bool]:
    either = one.instructions | other.instructions
    return len(one.instructions & other.instructions) / max(1, len(either)), one.model == other.model


def _switches(calls: list[tuple[Call, Setup]]) -> Iterator[Switch]:
    current = calls[0][1]
    used = {current}
    for setup, run in groupby(calls, key=lambda pair: pair[1]):
        first, *rest = (call for call, _ in run)
        if setup != current and (setup not in used or len(rest) + 1 >= _SETTLED):
            yield Switch(first.at, first.id, current, setup)
            used.add(current := setup)


def _longest_first(phrases: Phrases) -> list[str]:
    return sorted(phrases, key=lambda phrase: (-len(phrase), phrase))
