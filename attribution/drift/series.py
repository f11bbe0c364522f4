"""Extractions and the scores of searches, period by period. These types are the API's JSON."""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import quantiles
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from ...model import END_OF_TIME, SECOND, Fate, Micros, Place, Search, iso
from ...store import Graph, Recording
from .calls import Call, read_calls
from .extractors import Extractor, Switch, extractors

SAMPLE = 600
_MOST_PERIODS = 30
_FEW_PERIODS, _CALLS_A_PERIOD = 8, 15
_HOUR, _DAY = 3600, 86_400
_WIDTHS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, _HOUR, 2 * _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY)
_MOST_SERIES = 6
_MOST_CHANGES, _MOST_PHRASES = 20, 5

Metric = Literal["distance", "similarity"]


class Spread(Struct):
    """A distribution, by its percentiles."""

    count: int
    p10: float
    p25: float
    median: float
    p75: float
    p90: float


class Period(Struct):
    """One extractor's calls in one period. A figure is null where no call gives it."""

    start: str
    extractions: int
    """An estimate, if the extractions were sampled."""
    read: int
    """The calls that the other figures rest on."""
    unusable: int
    """Calls that failed, or whose reply could not be read. They count neither as empty nor towards the yield."""
    candidates: int
    candidates_per_extraction: float | None
    empty_share: float | None
    fates: dict[Fate, float] | None
    """Shares of all candidates. `unknown` is where the recording cannot tell."""
    importance: Spread | None


class SetupChange(Struct):
    """A change of an extractor's model, of its standing instructions, or of both."""

    at: str
    operation: str
    """The first call that was read after the change."""
    old_model: str | None
    new_model: str | None
    instructions_changed: bool
    added: list[str]
    """The longest phrases that the instructions gained."""
    removed: list[str]


class ExtractorSeries(Struct):
    step: Literal["add", "facts", "decide"]
    models: list[str]
    example: str
    """Its newest call that was read."""
    extractions: int
    periods: list[Period]
    changes: list[SetupChange]
    """The newest, in order of time."""
    changes_left_out: int


class ScorePeriod(Struct):
    start: str
    searches: int
    """Those that were read."""
    best: Spread | None
    """Of the first hit of each search."""
    all: Spread | None


class ScoreSeries(Struct):
    """Searches of one collection with one metric, but for those that a library made while adding."""

    store: str
    collection: str
    metric: Metric | None
    periods: list[ScorePeriod]


class Sampled(Struct):
    total: int
    read: int
    """If fewer than `total`, a random sample that is spread evenly over the periods."""


class Drift(Struct):
    period_seconds: int
    extractions: Sampled
    searches: Sampled
    extractors: list[ExtractorSeries]
    """The busiest first."""
    scores: list[ScoreSeries]
    series_left_out: int


class _Periods(NamedTuple):
    """They begin at round times."""

    width: Micros
    starts: range

    def of(self, moment: Micros) -> Micros:
        return moment - moment % self.width


def drift(
    recording: Recording,
    *,
    since: Micros = 0,
    before: Micros = END_OF_TIME,
    user: str | None = None,
    sample: int = SAMPLE,
) -> Drift:
    """Reads at most about `sample` extractions and as many searches; all of them if it is 0."""
    graph = recording.graph
    if horizon := graph.omissions.horizon():
        since = max(since, horizon + 1)  # What retention kept of the time before is no fair sample of it.
    extractions = graph.survey.moments("extract", since, before, user=user)
    searches = graph.survey.moments("retrieve", since, before, user=user)
    periods = _periods([at for _, at in (*extractions, *searches)], len(extractions) or len(searches))
    calls = read_calls(graph, (graph.operations[id] for id in _sample(extractions, periods, sample)))
    totals, read = Counter(periods.of(at) for _, at in extractions), Counter(periods.of(call.at) for call in calls)
    weights = {start: totals[start] / count for start, count in read.items()}
    found, chosen = extractors(calls), _sample(searches, periods, sample)
    scores = _scores(graph, chosen, periods)
    return Drift(
        period_seconds=periods.width // SECOND,
        extractions=Sampled(len(extractions), len(calls)),
        searches=Sampled(len(searches), len(chosen)),
        extractors=[_series(extractor, periods, weights) for extractor in found[:_MOST_SERIES]],
        scores=scores[:_MOST_SERIES],
        series_left_out=len(found[_MOST_SERIES:]) + len(scores[_MOST_SERIES:]),
    )


def _periods(moments: list[Micros], calls: int) -> _Periods:
    first, last = min(moments, default=0), max(moments, default=-1)
    least = (last - first) / SECOND / min(max(calls // _CALLS_A_PERIOD, _FEW_PERIODS), _MOST_PERIODS)
    width = SECOND * next((width for width in _WIDTHS if width >= least), _DAY * math.ceil(least / _DAY))
    return _Periods(width, range(first - first % width, last + 1, width))


def _sample(moments: list[tuple[str, Micros]], periods: _Periods, size: int) -> list[str]:
    """By chance, since every nth call could always be the same step's. What quiet periods leave goes to busy ones."""
    ids: defaultdict[Micros, list[str]] = defaultdict(list)
    for id, at in moments:
        ids[periods.of(at)].append(id)
    chosen, left = set[str](), size or len(moments)
    for done, (start, its) in enumerate(sorted(ids.items(), key=lambda period: len(period[1]))):
        share = min(len(its), max(1, left // (len(ids) - done)))
        chosen.update(random.Random(start).sample(its, share))
        left -= share
    return [id for id, _ in moments if id in chosen]


def _series(extractor: Extractor, periods: _Periods, weights: dict[Micros, float]) -> ExtractorSeries:
    calls: defaultdict[Micros, list[Call]] = defaultdict(list)
    for call in extractor.calls:
        calls[periods.of(call.at)].append(call)
    each = [_period(start, calls[start], weights.get(start, 1)) for start in periods.starts]
    return ExtractorSeries(
        step=extractor.job.step,
        models=list(dict.fromkeys(call.model for call in extractor.calls if call.model))[-_MOST_CHANGES:],
        example=extractor.calls[-1].id,
        extractions=sum(period.extractions for period in each),
        periods=each,
        changes=[_change(switch) for switch in extractor.switches[-_MOST_CHANGES:]],
        changes_left_out=len(extractor.switches[:-_MOST_CHANGES]),
    )


def _period(start: Micros, calls: list[Call], weight: float) -> Period:
    yields = [len(call.fates) for call in calls if call.usable]
    fates = Counter(fate for call in calls for fate in call.fates)
    return Period(
        start=iso(start),
        extractions=round(len(calls) * weight),
        read=len(calls),
        unusable=len(calls) - len(yields),
        candidates=fates.total(),
        candidates_per_extraction=sum(yields) / len(yields) if yields else None,
        empty_share=yields.count(0) / len(yields) if yields else None,
        fates={fate: fates[fate] / fates.total() for fate in get_args(Fate)} if fates else None,
        importance=_spread([importance for call in calls for importance in call.importances]),
    )


def _change(switch: Switch) -> SetupChange:
    return SetupChange(
        *(iso(switch.at), switch.operation, switch.old.model, switch.new.model),
        instructions_changed=switch.old.instructions != switch.new.instructions,
        added=switch.added[:_MOST_PHRASES],
        removed=switch.removed[:_MOST_PHRASES],
    )


def _scores(graph: Graph, searches: list[str], periods: _Periods) -> list[ScoreSeries]:
    """The busiest first."""
    scored: dict[tuple[Place, Metric | None], defaultdict[Micros, list[list[float]]]] = {}
    for operation in (graph.operations[id] for id in searches):
        search = operation.detail
        if not isinstance(search, Search) or search.while_adding:
            continue
        if scores := [hit.score for hit in search.hits if hit.score is not None]:
            key = search.place, search.scores_are or graph.memories.collection(search.place).metric
            scored.setdefault(key, defaultdict(list))[periods.of(operation.started_at)].append(scores)
    return [
        ScoreSeries(
            *(place.store, graph.memories.collection(place).name or place.collection, metric),
            periods=[_score_period(start, its[start]) for start in periods.starts],
        )
        for (place, metric), its in sorted(scored.items(), key=lambda series: -sum(map(len, series[1].values())))
    ]


def _score_period(start: Micros, searches: list[list[float]]) -> ScorePeriod:
    every = [score for scores in searches for score in scores]
    return ScorePeriod(iso(start), len(searches), _spread([scores[0] for scores in searches]), _spread(every))


def _spread(values: Sequence[float]) -> Spread | None:
    # Larger numbers are no scores, and sums of them would overflow.
    if not (values := [value for value in values if abs(value) < 1e100]):
        return None
    cuts = quantiles(values if len(values) > 1 else values * 2, n=20, method="inclusive")
    return Spread(len(values), *(cuts[percent // 5 - 1] for percent in (10, 25, 50, 75, 90)))
