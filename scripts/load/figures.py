"""From rounds to figures. Every difference and ratio is taken within one round."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from scripts.bench.tables import table

from .compare import Result

Figures = dict[str, Any]

_COLUMNS = {
    "added_median_ms": "Added median, ms",
    "added_p99_ms": "Added p99, ms",
    "added_first_token_ms": "Added to first token, ms",
    "calls_per_second": "Calls a second",
    "cpu_ms_per_call": "CPU a call, ms",
}


def figures(results: Mapping[str, Sequence[Result]]) -> dict[str, list[Figures]]:
    """For each contender, those of each round."""
    return {
        name: [_of_round(result, direct) for result, direct in zip(rounds, results["direct"], strict=True)]
        for name, rounds in results.items()
    }


def _of_round(result: Result, direct: Result) -> Figures:
    return {
        "median_ms": 1000 * statistics.median(result.latencies),
        "p99_ms": 1000 * _p99(result.latencies),
        "added_median_ms": _added(statistics.median, result.latencies, direct.latencies),
        "added_p99_ms": _added(_p99, result.latencies, direct.latencies),
        "added_first_token_ms": _added(statistics.median, result.first_tokens, direct.first_tokens),
        "latency_samples": len(result.latencies),
        "calls_per_second": result.throughput,
        "answered_per_second": result.answered_per_second,
        "cpu_ms_per_call": 1000 * sum(result.cpu_per_call.values()) or None,
        "cpu_ms_by_process": {name: 1000 * seconds for name, seconds in result.cpu_per_call.items()},
        "dropped_at_saturation": result.dropped,
        "offered_without_drops": result.offered,
        "derived_per_cpu_second": result.derived_per_cpu_second,
    }


def _added(statistic: Callable[[list[float]], float], own: list[float], direct: list[float]) -> float | None:
    """Over the same calls, since a slow contender gets through fewer."""
    shared = min(len(own), len(direct))
    return 1000 * (statistic(own[:shared]) - statistic(direct[:shared])) if shared else None


def _p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def ratios(rounds: Mapping[str, list[Figures]]) -> dict[str, list[Figures]]:
    """memtap's figures divided by each other proxy's."""
    return {
        name: [
            {key: own[key] / other[key] if (other[key] or 0) > 0 else None for key in _COLUMNS}
            for own, other in zip(rounds["memtap"], rounds[name], strict=True)
        ]
        for name in ("mitmdump", "nginx", "litellm")
        if name in rounds and "memtap" in rounds
    }


def markdown(workload: str, rounds: Mapping[str, list[Figures]]) -> str:
    keys = [key for key in _COLUMNS if key != "added_first_token_ms" or rounds["direct"][0][key] is not None]
    lines = {**rounds, **{f"memtap ÷ {name}": divided for name, divided in ratios(rounds).items()}}
    body = [[name, *(_spread(one[key] for one in own) for key in keys)] for name, own in lines.items()]
    direct = rounds["direct"]
    notes = [
        f"Direct: median {_spread(one['median_ms'] for one in direct)} ms, "
        f"p99 {_spread(one['p99_ms'] for one in direct)} ms.",
        *_memtap_notes(rounds.get("memtap", [])),
    ]
    return "\n\n".join([f"### {workload}", table(["", *(_COLUMNS[key] for key in keys)], body), "\n".join(notes)])


def _memtap_notes(rounds: list[Figures]) -> Iterable[str]:
    if not rounds:
        return
    shares = (
        f"{role} {_spread(one['cpu_ms_by_process'][role] for one in rounds)}" for role in rounds[0]["cpu_ms_by_process"]
    )
    yield f"memtap's CPU a call, in ms: {', '.join(shares)}."
    yield f"It answered {_spread(one['answered_per_second'] for one in rounds)} calls a second, journalled or not."
    yield f"It derives {_spread(one['derived_per_cpu_second'] for one in rounds)} calls in a second of CPU time."
    if dropping := [one for one in rounds if one["dropped_at_saturation"]]:
        yield (
            f"**At saturation it dropped calls in {len(dropping)} of {len(rounds)} rounds**, "
            f"{sum(one['dropped_at_saturation'] for one in dropping):,} in all. For those rounds the table has its "
            "throughput at the highest offered rate that dropped none, "
            f"{_spread(one['offered_without_drops'] for one in dropping)} calls a second."
        )
    else:
        yield "It dropped nothing."


def _spread(values: Iterable[float | None]) -> str:
    """The median of the rounds, with the lowest and the highest."""
    known = [value for value in values if value is not None]
    if not any(known):
        return "–"
    middle = _number(statistics.median(known))
    return f"{middle} ({_number(min(known))} to {_number(max(known))})" if len(known) > 1 else middle


def _number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 1 else 3}f}"
