"""Rounds in which each contender in turn relays the same calls."""

from __future__ import annotations

import gc
import itertools
import math
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import processes, rivals, traffic
from .client import Load, Run, Target, run_load
from .subject import Files, Memtap, running_memtap
from .upstream import running_upstream
from .wire import BenchError, Prepared, prepared, take

CONTENDERS = ("direct", "nginx", "mitmdump", "litellm", "memtap")

_WARMING_CALLS = 128
_SINGLE_CALLS_PER_SECOND = 500
"""Sets how many calls the latency comes from. It is no limit on their rate."""
_PACE = (3, 5)
_PREPARED_PER_SECOND = {"chat": 10_000, "stream": 2000}
_PREPARED_OTHERWISE = 4000
"""For the throughput run. memtap never gets a call twice, so above this rate its run is shorter."""
_DERIVING_SECONDS = 1.0
_BISECTIONS = 4

Episodes = list[list[Prepared]]


@dataclass(frozen=True)
class Plan:
    programs: Mapping[str, str]
    """By contender, in order. Those that need no program have an empty one."""
    rounds: int
    seconds: float
    connections: int
    seed: int


@dataclass
class Result:
    """One contender's round. Times are in seconds."""

    latencies: list[float]
    first_tokens: list[float]
    throughput: float = 0.0
    cpu_per_call: dict[str, float] = field(default_factory=dict)
    """By process."""
    answered_per_second: float = 0.0
    """As the client saw it. For memtap this can exceed the throughput, which waits for the journal."""
    dropped: int = 0
    offered: float | None = None
    """After drops at saturation, the highest rate found at which there were none. The throughput is from that run."""
    derived_per_cpu_second: float | None = None


class _Script:
    """The calls of a round, the same in each."""

    def __init__(self, workload: str, plan: Plan) -> None:
        # Few users at a time, so that their histories reach full size within a short run.
        episodes = prepared(traffic.episodes(workload, plan.seed, users=plan.connections * 3 // 2 + 1))
        self.plan = plan
        self.warming = take(episodes, _WARMING_CALLS)
        self.paced = take(episodes, 40 * plan.seconds if workload == "stream" else 0)
        self.single = take(episodes, _SINGLE_CALLS_PER_SECOND * plan.seconds)
        self.bulk = take(episodes, _PREPARED_PER_SECOND.get(workload, _PREPARED_OTHERWISE) * plan.seconds)
        self.calls = [call for episode in self.warming + self.paced + self.single + self.bulk for call in episode]

    def warm(self, target: Target) -> int:
        return len(run_load(target, self.warming, Load(self.plan.connections, 30)).done)

    def time_singly(self, target: Target) -> Result:
        paced = run_load(target, self.paced, Load(1, self.plan.seconds / 2, pace=_PACE))
        single = run_load(target, self.single, Load(1, self.plan.seconds))
        return Result([c.ended - c.sent for c in single.done], [c.first_token - c.sent for c in paced.done])

    def saturate(self, target: Target, episodes: Iterable[list[Prepared]], rate: float = math.inf) -> Run:
        return run_load(target, episodes, Load(self.plan.connections, self.plan.seconds, rate))


def compare(workload: str, plan: Plan, progress: Callable[[str], None]) -> dict[str, list[Result]]:
    script = _Script(workload, plan)
    gc.freeze()
    results: dict[str, list[Result]] = {name: [] for name in plan.programs}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        upstream, lenient = stack.enter_context(running_upstream(script.calls.__getitem__))
        # The first use of each call is slow, as the two processes stop sharing its memory. Nobody is charged for that.
        run_load(Target(upstream), ([call] for call in script.calls), Load(plan.connections, 300))
        launchers = {
            "nginx": lambda program: rivals.nginx(program, folder, upstream),
            "mitmdump": lambda program: rivals.mitmdump(program, folder, upstream, workload == "stream"),
            "litellm": lambda program: rivals.litellm(program, folder, lenient),
        }
        running = {name: stack.enter_context(launchers[name](path)) for name, path in plan.programs.items() if path}
        running["direct"] = rivals.Rival(Target(upstream))
        order = list(results)
        for number in range(plan.rounds):
            for name in order:
                progress(f"{workload}, round {number + 1}: {name}")
                try:
                    result = _memtap_round(script, upstream) if name == "memtap" else _round(script, running[name])
                except BenchError as error:
                    raise BenchError(f"{name} on {workload}: {error}") from None
                results[name].append(result)
            order.append(order.pop(0))
    return results


def _round(script: _Script, rival: rivals.Rival) -> Result:
    script.warm(rival.target)
    pids = processes.family(rival.pid) if rival.pid else []
    _await_rest(pids)
    result = script.time_singly(rival.target)
    before = processes.cpu_seconds(pids)
    run = script.saturate(rival.target, itertools.cycle(script.bulk))
    result.throughput = result.answered_per_second = len(run.done) / (run.ended - run.started)
    _await_rest(pids)
    if pids:
        result.cpu_per_call = {"proxy": (processes.cpu_seconds(pids) - before) / len(run.done)}
    return result


def _await_rest(pids: list[int]) -> None:
    """So that work which a contender put off is charged to it, and not to the next one."""

    def rests() -> bool:
        before = processes.cpu_seconds(pids)
        time.sleep(0.1)
        return processes.cpu_seconds(pids) - before < 0.015

    processes.wait_for(rests, "the contender to come to rest")


@contextmanager
def _warm_memtap(script: _Script, upstream: int) -> Generator[tuple[Memtap, int]]:
    """A new recording, and the number of calls in it. Its processes are killed after, so no backlog runs on."""
    with tempfile.TemporaryDirectory() as folder, running_memtap(Files(Path(folder)), upstream) as memtap:
        calls = script.warm(memtap.target)
        processes.wait_for(lambda: memtap.files.derived() >= calls, "the deriver to start")
        _await_rest(processes.family(memtap.process.pid))
        yield memtap, calls


def _memtap_round(script: _Script, upstream: int) -> Result:
    with _warm_memtap(script, upstream) as (memtap, warmed):
        files, pids = memtap.files, memtap.pids()
        deriver_before = processes.cpu_seconds(pids["deriver"])
        result = script.time_singly(memtap.target)
        calls = warmed + len(result.latencies) + len(result.first_tokens)
        if dropped := files.await_journal(calls):
            raise BenchError(f"{dropped} calls were dropped on one connection, so the latency does not count.")

        before = {role: processes.cpu_seconds(pids[role]) for role in ("relay", "recorder")}
        run = script.saturate(memtap.target, script.bulk)
        calls += len(run.done)
        result.dropped = files.await_journal(calls)
        result.throughput = len(run.done) / (time.time() - run.started)
        result.answered_per_second = len(run.done) / (run.ended - run.started)
        handled = {"relay": len(run.done), "recorder": max(1, len(run.done) - result.dropped)}
        result.cpu_per_call = {
            role: (processes.cpu_seconds(pids[role]) - before[role]) / handled[role] for role in before
        }

        derived = _derived_a_little_later(files, calls - result.dropped) - warmed
        result.cpu_per_call["deriver"] = (processes.cpu_seconds(pids["deriver"]) - deriver_before) / derived
        result.derived_per_cpu_second = 1 / max(result.cpu_per_call["deriver"], 1e-9)
        if flawed := files.flawed():
            raise BenchError(f"{flawed} calls are in the journal as cut or unreadable.")
    if result.dropped:
        result.offered, result.throughput = _highest_rate_without_drops(script, upstream, result.answered_per_second)
    return result


def _derived_a_little_later(files: Files, journalled: int) -> int:
    """It returns just after a commit, so that the CPU time used so far belongs to the calls counted."""
    processes.happens(lambda: files.derived() >= journalled, _DERIVING_SECONDS)
    so_far = min(files.derived(), journalled - 1)
    processes.wait_for(lambda: files.derived() > so_far, "derivation to advance")
    return files.derived()


def _highest_rate_without_drops(script: _Script, upstream: int, too_high: float) -> tuple[float, float]:
    """The rate offered, and the throughput into the journal at that rate. Both are 0 if every try dropped calls."""
    good = throughput = 0.0
    for _ in range(_BISECTIONS):
        rate = (good + too_high) / 2
        with _warm_memtap(script, upstream) as (memtap, warmed):
            run = script.saturate(memtap.target, script.single + script.bulk, rate)
            if memtap.files.await_journal(warmed + len(run.done)):
                too_high = rate
            else:
                good, throughput = rate, len(run.done) / (time.time() - run.started)
    return good, throughput
