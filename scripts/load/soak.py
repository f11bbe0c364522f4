"""Steady traffic for a long time: what memtap holds in memory, and what it leaves on disk."""

from __future__ import annotations

import asyncio
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import uvloop

from scripts.bench.tables import table

from . import processes, traffic
from .client import Load, Run, drive
from .subject import Files, Memtap, running_memtap
from .upstream import following, running_upstream
from .wire import prepared

_CONNECTIONS = 16
_SAMPLES = 600
_WARM_UP = 0.2
"""The share of the samples that the slope leaves out."""
_CATCH_UP_SECONDS = 3600
_MB = 1e6
_GROUPS = {
    "relay": ("relay",),
    "recorder": ("recorder",),
    "relay and recorder": ("relay", "recorder"),
    "deriver": ("deriver",),
    "all three": ("relay", "recorder", "deriver"),
}


class _Sample(NamedTuple):
    minute: float
    resident: dict[str, int]
    peak: dict[str, int]
    """The kernel's high-water mark, which misses nothing between samples."""


@dataclass
class Memory:
    peak_mb: float
    after_warm_up_mb: float
    at_end_mb: float
    slope_mb_per_minute: float


@dataclass
class Soak:
    workload: str
    seconds: float
    offered_per_second: float
    calls: int
    journalled: int
    dropped: int
    unrecognised: int
    pending_when_traffic_ended: int
    catch_up_seconds: float
    memory: dict[str, Memory]
    relayed_bytes: int
    """Of bodies alone."""
    head_bytes: int
    journal_bytes: int
    graph_bytes: int

    def markdown(self) -> str:
        memory = (
            [
                name,
                *(f"{mb:.0f}" for mb in (m.peak_mb, m.after_warm_up_mb, m.at_end_mb)),
                f"{m.slope_mb_per_minute:+.2f}",
            ]
            for name, m in self.memory.items()
        )
        sizes = {
            "bodies relayed": self.relayed_bytes,
            "journal": self.journal_bytes,
            "graph": self.graph_bytes,
            "all files": self.journal_bytes + self.graph_bytes,
        }
        wholes = self.relayed_bytes, self.relayed_bytes + self.head_bytes
        disk = ([name, f"{size / _MB:,.1f}", *(f"{size / of:.1%}" for of in wholes)] for name, size in sizes.items())
        shares = ["Bytes", "MB", "Share of the bodies", "Of bodies and headers"]
        summary = (
            f"{self.calls:,} calls of `{self.workload}` in {self.seconds:.0f} seconds "
            f"({self.calls / self.seconds:.0f} a second, of {self.offered_per_second:g} offered): "
            f"{self.journalled:,} journalled, {self.dropped:,} dropped, {self.unrecognised:,} unrecognised.\n"
            f"Derivation was {self.pending_when_traffic_ended:,} calls behind at the end, "
            f"and caught up in {self.catch_up_seconds:.0f} seconds."
        )
        columns = ["Resident memory", "Peak, MB", "After warm-up, MB", "At the end, MB", "Slope, MB a minute"]
        return "\n\n".join([summary, table(columns, memory), table(shares, disk)])


def soak(folder: Path, workload: str, rate: float, seconds: float, seed: int, progress: Callable[[str], None]) -> Soak:
    files = Files(folder)
    with (
        running_upstream(following(prepared(traffic.episodes(workload, seed)))) as (upstream, _),
        running_memtap(files, upstream) as memtap,
    ):
        run, samples = uvloop.run(_sampled_load(memtap, workload, seed, Load(_CONNECTIONS, seconds, rate)))
        calls = len(run.faultless().done)
        journalled = calls - files.await_journal(calls)
        pending = journalled - files.derived()
        progress(f"Traffic has ended, with {pending:,} calls to derive.")
        processes.wait_for(lambda: files.derived() >= journalled, "derivation to catch up", _CATCH_UP_SECONDS)
        caught_up, last = time.time(), _sample(memtap, run)
        memtap.stop()
    journal_bytes, graph_bytes = files.sizes()
    status = files.status()
    return Soak(
        workload=workload,
        seconds=run.ended - run.started,
        offered_per_second=rate,
        calls=calls,
        journalled=status["exchanges"],
        dropped=status["dropped"],
        unrecognised=status["unrecognised"],
        pending_when_traffic_ended=pending,
        catch_up_seconds=caught_up - run.ended,
        memory={name: _memory(roles, samples, last) for name, roles in _GROUPS.items()},
        relayed_bytes=run.body_bytes,
        head_bytes=run.head_bytes,
        journal_bytes=journal_bytes,
        graph_bytes=graph_bytes,
    )


async def _sampled_load(memtap: Memtap, workload: str, seed: int, load: Load) -> tuple[Run, list[_Sample]]:
    run, samples = Run(), list[_Sample]()
    driving = asyncio.create_task(drive(memtap.target, prepared(traffic.episodes(workload, seed)), load, run))
    while not driving.done():
        samples.append(_sample(memtap, run))
        await asyncio.wait([driving], timeout=max(load.seconds / _SAMPLES, 0.05))
    return driving.result(), [*samples, _sample(memtap, run)]


def _sample(memtap: Memtap, run: Run) -> _Sample:
    pids = memtap.pids()
    resident, peak = (
        {role: sum(processes.resident_bytes(pid, field) for pid in own) for role, own in pids.items()}
        for field in ("VmRSS", "VmHWM")
    )
    return _Sample((time.time() - run.started) / 60, resident, peak)


def _memory(roles: tuple[str, ...], samples: list[_Sample], after_catching_up: _Sample) -> Memory:
    steady = samples[int(len(samples) * _WARM_UP) :]
    resident = [sum(sample.resident[role] for role in roles) / _MB for sample in steady]
    return Memory(
        peak_mb=sum(max(sample.peak[role] for sample in (*samples, after_catching_up)) for role in roles) / _MB,
        after_warm_up_mb=resident[0],
        at_end_mb=resident[-1],
        slope_mb_per_minute=statistics.linear_regression([sample.minute for sample in steady], resident).slope,
    )
