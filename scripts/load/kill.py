"""SIGKILL at random moments under load, and then SIGTERM with streams open."""

from __future__ import annotations

import asyncio
import itertools
import random
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import uvloop

from scripts.bench.tables import table

from . import audit, processes, traffic
from .client import Load, Run, drive
from .subject import ROLES, Files, Memtap, running_memtap
from .upstream import following, running_upstream
from .wire import Prepared, prepared

VICTIMS = (*ROLES, "all")

_ROUNDS_PER_RECORDING = 10
"""So that most kills hit files that have survived others, and the checks stay quick."""
_CONNECTIONS = 16
_MOMENT = (0.1, 2.0)
"""Seconds after the first answer. It reaches well past the second that may be lost, or that check could not fail."""
_LOAD_AFTER_KILL = 0.3
_SETTLING_SECONDS = 15
_STREAM_PACE = (10, 2)
_OPEN_STREAMS = 32
_SLOW_PACE = (60, 30)


@dataclass
class Round:
    victim: str
    completed: int
    missing: int
    window_seconds: float
    """From the oldest missing call to the kill."""
    faults: list[str]


@dataclass
class Kills:
    calls_per_second: float
    rounds: list[Round]
    sigterm: Round

    @property
    def faults(self) -> list[str]:
        named = [
            *((f"Round {n}, {one.victim}", one) for n, one in enumerate(self.rounds, 1)),
            ("SIGTERM", self.sigterm),
        ]
        return [f"{name}: {fault}." for name, one in named for fault in one.faults]

    def markdown(self) -> str:
        groups = {f"SIGKILL, {victim}": [one for one in self.rounds if one.victim == victim] for victim in VICTIMS}
        groups[f"SIGTERM, {_OPEN_STREAMS} streams open"] = [self.sigterm]
        lines = (
            [
                name,
                len(rounds),
                f"{sum(one.completed for one in rounds):,}",
                f"{sum(one.missing for one in rounds):,}",
                f"{1000 * max(one.window_seconds for one in rounds):,.0f}",
                sum(bool(one.faults) for one in rounds),
            ]
            for name, rounds in groups.items()
            if rounds
        )
        columns = ["Signal", "Rounds", "Calls completed", "Missing", "Oldest missing, ms", "Rounds with a fault"]
        summary = f"Under an offered load of {self.calls_per_second:g} calls a second."
        return "\n\n".join([summary, table(columns, lines), *(f"- {fault}" for fault in self.faults)])


def kill(rounds: int, rate: float, seed: int, progress: Callable[[str], None]) -> Kills:
    rng = random.Random(seed)
    victims = itertools.chain.from_iterable(rng.sample(VICTIMS, len(VICTIMS)) for _ in itertools.count())
    results: list[Round] = []
    while len(results) < rounds:
        traffic_seed = rng.getrandbits(32)
        with (
            tempfile.TemporaryDirectory() as folder,
            running_upstream(following(_mixed(traffic_seed))) as (upstream, _),
            _Siege(Files(Path(folder)), upstream, _mixed(traffic_seed), rate) as siege,
        ):
            for victim in itertools.islice(victims, min(_ROUNDS_PER_RECORDING, rounds - len(results))):
                results.append(siege.strike(victim, rng.uniform(*_MOMENT)))
                progress(f"{len(results)}: {results[-1]}")
            results[-1].faults += siege.lift()
    return Kills(rate, results, _terminate_with_streams_open(seed))


def _mixed(seed: int) -> Iterator[list[Prepared]]:
    kinds = [traffic.episodes(workload, seed) for workload in ("mem0", "chat", "stream")]
    return prepared(next(kind) for kind in itertools.cycle(kinds))


class _Siege:
    """One recording, and the memtap that is started on it again and again."""

    def __init__(self, files: Files, upstream: int, episodes: Iterator[list[Prepared]], rate: float) -> None:
        self._files, self._upstream, self._rate = files, upstream, rate
        self._sent: dict[int, Prepared] = {}
        self._episodes = map(self._noted, episodes)
        self._ledger = audit.Ledger(files, self._sent)
        self._orphans: list[int] = []
        self._memtap = Memtap(files, upstream)

    def __enter__(self) -> _Siege:
        return self

    def __exit__(self, *_: object) -> None:
        processes.kill([pid for pid in self._orphans if str(self._files.journal) in processes.arguments(pid)])
        processes.end(self._memtap.process)

    def strike(self, victim: str, moment: float) -> Round:
        if not processes.happens(lambda: all(self._memtap.pids().values()), 0.5):
            # memtap waits a while before it replaces a deriver.
            self._memtap.stop()
            self._memtap = Memtap(self._files, self._upstream)
            processes.wait_for(lambda: all(self._memtap.pids().values()), "all three processes")
        pids, known_gaps = self._memtap.pids(), audit.gaps(self._files)
        doomed = list(itertools.chain(*pids.values())) if victim == "all" else pids[victim]
        run, killed_at = uvloop.run(self._load_and_kill(doomed, moment))
        faults = [*run.wrong, *audit.damage(self._files)]

        def has_new_gap() -> bool:
            return any(gap not in known_gaps and gap[1] >= killed_at for gap in audit.gaps(self._files))

        if victim in ("relay", "all"):
            self._memtap.process.wait()
            self._orphans += pids["recorder"] + pids["deriver"]
            self._memtap = Memtap(self._files, self._upstream)
        else:
            faults += [f"a client's connection broke: {error}" for error in run.broken]
        if victim != "deriver" and not processes.happens(has_new_gap, _SETTLING_SECONDS):
            faults.append("no gap was recorded")
        self._settle(run, pids["recorder"])
        missing = self._ledger.missing(run.done)
        faults += self._ledger.faults() + audit.loss_faults(missing, audit.gaps(self._files), killed_at)
        if victim == "deriver" and missing:
            faults.append(f"{len(missing)} calls are missing, though only the deriver died")
        return Round(victim, len(run.done), len(missing), audit.loss_window(missing, killed_at), faults)

    def lift(self) -> list[str]:
        """After all those kills memtap must still stop cleanly, and derive the whole journal."""
        self._memtap.stop()
        pending = self._files.status("--wait")["pending"]
        return audit.damage(self._files) + ([f"{pending} calls cannot be derived"] if pending else [])

    def _noted(self, episode: list[Prepared]) -> list[Prepared]:
        self._sent.update((call.number, call) for call in episode)
        return episode

    async def _load_and_kill(self, doomed: list[int], moment: float) -> tuple[Run, float]:
        run, load = Run(), Load(_CONNECTIONS, 60, self._rate, _STREAM_PACE)
        driving = asyncio.create_task(drive(self._memtap.target, self._episodes, load, run))
        while not (run.done or driving.done()):
            await asyncio.wait([driving], timeout=0.01)
        await asyncio.sleep(moment)
        killed_at = time.time()
        processes.kill(doomed)
        run.stop_at = killed_at + _LOAD_AFTER_KILL
        return await driving, killed_at

    def _settle(self, run: Run, recorders: list[int]) -> None:
        """Until nothing is missing, or no process that could still deliver a call is left."""
        holders = recorders if run.broken else [self._memtap.process.pid]
        processes.happens(
            lambda: not (any(map(processes.is_alive, holders)) and self._ledger.missing(run.done)), _SETTLING_SECONDS
        )


def _terminate_with_streams_open(seed: int) -> Round:
    streams = list(itertools.islice(prepared(traffic.episodes("stream", seed)), _OPEN_STREAMS))
    sent = {call.number: call for [call] in streams}

    async def load_and_terminate(memtap: Memtap) -> tuple[Run, float]:
        run = Run()
        driving = asyncio.create_task(drive(memtap.target, streams, Load(len(streams), 60, pace=_SLOW_PACE), run))
        while run.begun < len(streams) and not driving.done():
            await asyncio.wait([driving], timeout=0.01)
        memtap.process.send_signal(signal.SIGTERM)
        signalled_at = time.time()
        return await driving, signalled_at

    with tempfile.TemporaryDirectory() as folder, running_upstream(sent.__getitem__) as (upstream, _):
        files = Files(Path(folder))
        with running_memtap(files, upstream) as memtap:
            run, signalled_at = uvloop.run(load_and_terminate(memtap))
            status = memtap.process.wait(120)
        ledger = audit.Ledger(files, sent)
        missing = ledger.missing(run.done)
        checks = {
            f"memtap ended with status {status}": status != 0,
            f"only {len(run.done)} streams finished whole": len(run.done) < len(streams),
            "a stream had ended before the signal": any(call.ended < signalled_at for call in run.done),
            f"{len(missing)} streams are not in the journal": bool(missing),
            "a gap was recorded": bool(audit.gaps(files)),
        }
        faults = [fault for fault, found in checks.items() if found] + ledger.faults() + audit.damage(files)
    return Round("relay", len(run.done), len(missing), audit.loss_window(missing, signalled_at), faults)
