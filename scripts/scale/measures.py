"""Measurements at two sizes, taken in turns so that a busy machine slows both alike."""

from __future__ import annotations

import json
import resource
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from os.path import getsize
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.model import Exchange
from memtap.recorder.derive import catch_up
from memtap.store import Journal, Recording

from ..bench.command import memtap
from .queries import Query
from .recordings import cohort, end_of, record

_ROUND_USERS = 5
_COMMANDS = ("explain", "browse", "upkeep")


class WrongResultError(RuntimeError):
    """A command printed something else than it must, so its time does not count."""


class Pair(NamedTuple):
    small: float
    large: float

    def cells(self, decimals: int = 1) -> list[str]:
        ratio = f"{self.large / self.small:.2f}" if self.small else "-"
        return [f"{self.small:,.{decimals}f}", f"{self.large:,.{decimals}f}", ratio]


class Bytes(NamedTuple):
    relayed: int
    journal: int
    graph: int


def in_turns(rounds: int, small: Callable[[], float], large: Callable[[], float]) -> Pair:
    """The median of each."""
    taken = [(small(), large()) if turn % 2 else (large(), small())[::-1] for turn in range(rounds)]
    return Pair(*map(median, zip(*taken, strict=True)))


def in_process(db: Path, query: Query) -> float:
    """Milliseconds of CPU, without start-up and imports, but with nothing left in a cache by an earlier round."""
    for module in _COMMANDS:
        import_module(f"memtap.cli.{module}")
    spent, output = _forked(partial(_invoke, [*query.arguments, "--json", "--db", str(db)]))
    _confirm(db, query, output)
    return spent


def whole_command(db: Path, query: Query) -> float:
    """Milliseconds of CPU."""
    before = _children_seconds()
    _confirm(db, query, memtap(*query.arguments, "--json", db=db).decode())
    return (_children_seconds() - before) * 1000


def deriving(rounds: int, small: Path, large: Path, users: int) -> Pair:
    """Milliseconds of CPU for each exchange, commits included. In each round the same users join both recordings."""
    with Journal.open(large) as journal:
        names = [f"more-{journal.last_seq()}-{turn}" for turn in range(rounds)]

    def measure(db: Path, waiting: list[str]) -> float:
        with Journal.open(db) as journal:
            exchanges = cohort(waiting.pop(), end_of(journal), users=min(users, _ROUND_USERS))
            journal.append(exchanges)
        return _forked(partial(_derive, db))[0] / len(exchanges)

    return in_turns(rounds, partial(measure, small, list(names)), partial(measure, large, list(names)))


def stored(db: Path, batches: Iterable[list[Exchange]]) -> Bytes:
    """Less the size of empty files, which would hide growth. The files are closed, so their logs are folded in."""
    relayed = record(db, batches)
    with TemporaryDirectory() as folder:
        record(empty := Path(folder, "empty.db"), [])
        return Bytes(relayed, *(getsize(f"{db}{file}") - getsize(f"{empty}{file}") for file in ("", ".graph")))


def _forked(work: Callable[[], str]) -> tuple[float, str]:
    with ProcessPoolExecutor(1, get_context("fork")) as child:
        return child.submit(_timed, work).result()


def _timed(work: Callable[[], str]) -> tuple[float, str]:
    began = time.process_time()
    output = work()
    return (time.process_time() - began) * 1000, output


def _invoke(arguments: Sequence[str]) -> str:
    result = CliRunner().invoke(cli, arguments, env={"MEMTAP_JUDGE": None}, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"memtap {' '.join(arguments)} failed: {result.stderr}")
    return result.stdout


def _derive(db: Path) -> str:
    with Recording.open(db) as recording:
        catch_up(recording)
    return ""


def _confirm(db: Path, query: Query, output: str) -> None:
    if not query.is_right(json.loads(output)):
        raise WrongResultError(f"The result is wrong: memtap {shlex.join([*query.arguments, '--db', str(db)])}")


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
