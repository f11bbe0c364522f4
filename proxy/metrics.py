"""Prometheus metrics. Counting is a few plain additions; the client library only does the writing."""

from __future__ import annotations

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ..model import HOOK_UPSTREAM, Capture
from .gauges import Gauge
from .handover import Handover
from .routes import Route

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"

_DELAY_BOUNDS = (25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1)


class Metrics(Collector):
    def __init__(
        self, routes: Sequence[Route], handover: Handover, open_calls: Callable[[], int], gauges: Mapping[str, Gauge]
    ) -> None:
        self._handover = handover
        self._open_calls = open_calls
        self._gauges = gauges
        self._relayed = Counter[tuple[str, str]]({(route.name, "complete"): 0 for route in routes})
        self._delays = [0] * (len(_DELAY_BOUNDS) + 1)
        self._delay_sum = 0.0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def hand_over(self, capture: Capture) -> None:
        """Count a call on its way to the recorder."""
        if capture.upstream != HOOK_UPSTREAM:
            self._relayed[capture.route, capture.outcome] += 1
        self._handover.put(capture)

    def note_delay(self, seconds: float) -> None:
        self._delays[bisect_left(_DELAY_BOUNDS, seconds)] += 1
        self._delay_sum += seconds

    async def render(self) -> bytes:
        await asyncio.gather(*(gauge.refresh() for gauge in self._gauges.values()))
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        handover, backlog, check = self._handover, self._gauges.get("backlog"), self._gauges.get("findings")
        relayed = CounterMetricFamily("memtap_relayed", "Calls that have ended.", labels=["route", "outcome"])
        for labels, count in self._relayed.items():
            relayed.add_metric(labels, count)
        yield relayed
        yield GaugeMetricFamily("memtap_open_calls", "Calls that are being relayed.", self._open_calls())

        pending = GaugeMetricFamily("memtap_pending", "Calls that wait for the journal or the graph.", labels=["stage"])
        for stage, count in {"journal": handover.pending, **(backlog.values if backlog else {})}.items():
            pending.add_metric([stage], count)
        yield pending
        yield GaugeMetricFamily("memtap_queue_bytes", "Held for calls that wait for the journal.", handover.held_bytes)
        yield CounterMetricFamily("memtap_dropped", "Calls that were relayed and not recorded.", handover.dropped)
        yield CounterMetricFamily("memtap_recorder_restarts", "Deaths of the recorder process.", handover.restarts)

        buckets = list(zip([*(f"{bound:g}" for bound in _DELAY_BOUNDS), "+Inf"], accumulate(self._delays), strict=True))
        about = "How long the relay held a call's request and the start of its response."
        yield HistogramMetricFamily("memtap_added_latency_seconds", about, buckets, self._delay_sum)

        if check and check.read_at:
            findings = GaugeMetricFamily("memtap_findings", "What `check` finds in the last 24 hours.", labels=["rule"])
            for rule, count in check.values.items():
                findings.add_metric([rule], count)
            yield findings
            yield GaugeMetricFamily("memtap_findings_timestamp_seconds", "When that check began.", check.read_at)
