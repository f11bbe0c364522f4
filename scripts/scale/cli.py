"""The command line, and one table for each thing that grows."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import click
from memtap.store import Recording

from ..bench.tables import table
from . import measures, queries, recordings
from .measures import Pair
from .plants import History
from .queries import Query

Sizes = tuple[int, int]


@dataclass(frozen=True)
class Bench:
    folder: Path
    seed: int
    rounds: int
    commands: bool
    users: int
    operations: Sizes
    memories: Sizes
    turns: Sizes
    wrong: list[str] = field(default_factory=list[str])

    def path(self, name: str, size: int) -> Path:
        return self.folder / f"{name}-{size}-seed{self.seed}.db"


def operations(bench: Bench) -> str:
    small, large = paths = [bench.path("operations", size) for size in bench.operations]
    oldest = History(f"first-{bench.seed}", recordings.START)
    recordings.record(small, oldest.turns())
    _grow(bench, small, bench.operations[0])
    if not large.exists():
        for suffix in (".graph", ""):
            shutil.copy(f"{small}{suffix}", f"{large}{suffix}")
    _grow(bench, large, bench.operations[1])
    sizes = [f"{_count_operations(path):,} operations" for path in paths]

    deriving = measures.deriving(bench.rounds, small, large, bench.users)
    newest = recordings.add_planted_user(paths)
    asked = [queries.everything(oldest.plants, history.plants, oldest.live) for history in newest]
    first = ["Deriving one more exchange", *deriving.cells(2), *[""] * 3 * bench.commands]
    return table(_time_header(bench, sizes), [first, *_timed(bench, paths, asked)])


def memories(bench: Bench) -> str:
    paths = [bench.path("memories", size) for size in bench.memories]
    histories = [History(f"keeper-{bench.seed}", recordings.START, size) for size in bench.memories]
    for path, history in zip(paths, histories, strict=True):
        recordings.record(path, history.turns())
    header = _time_header(bench, [f"{history.live:,} memories" for history in histories])
    return table(header, _timed(bench, paths, [queries.explaining(history.plants) for history in histories]))


def chat(bench: Bench) -> str:
    kilobytes: list[list[float]] = []
    for turns in bench.turns:
        sizes = measures.stored(bench.path("chat", turns), recordings.long_chat(bench.seed, turns))
        kilobytes.append([size / turns / 1000 for size in sizes])
    rows = zip(("Relayed", "Journal", "Graph"), *kilobytes, strict=True)
    header = ["kB for each turn", *(f"{turns:,} turns" for turns in bench.turns), "Ratio"]
    return table(header, [[name, *Pair(small, large).cells()] for name, small, large in rows])


def storage(bench: Bench) -> str:
    path = bench.path("storage", bench.users)
    exchanges = recordings.cohort(f"wide-{bench.seed}", recordings.START, users=bench.users, width=recordings.WIDE)
    relayed, journal, graph = measures.stored(path, [exchanges])
    rows = {"Relayed": relayed, "Journal": journal, "Graph": graph, "Both": journal + graph}
    header = [f"{len(exchanges):,} exchanges, vectors of {recordings.WIDE:,}", "MB", "Share"]
    return table(header, [[name, f"{size / 1e6:.1f}", f"{size / relayed:.1%}"] for name, size in rows.items()])


PARTS: dict[str, Callable[[Bench], str]] = {part.__name__: part for part in (storage, chat, memories, operations)}


def _grow(bench: Bench, path: Path, size: int) -> None:
    for reached in recordings.grow(path, bench.seed, size, users=bench.users):
        click.echo(f"{path.name}: {reached:,} operations", err=True)


def _count_operations(path: Path) -> int:
    with Recording.open(path) as recording:
        return recording.status().operations


def _time_header(bench: Bench, sizes: list[str]) -> list[str]:
    return ["ms of CPU", *sizes, "Ratio", *["Whole command, small", "Large", "Ratio"] * bench.commands]


def _timed(bench: Bench, paths: list[Path], asked: Iterable[Iterable[Query]]) -> Iterator[list[str]]:
    for pair in zip(*asked, strict=True):
        row = [pair[0].name]
        for measure in (measures.in_process, *[measures.whole_command] * bench.commands):
            sides = (partial(measure, path, query) for path, query in zip(paths, pair, strict=True))
            try:
                row += measures.in_turns(bench.rounds, *sides).cells()
            except measures.WrongResultError as error:
                row += ["wrong"] * 3
                bench.wrong.append(str(error))
        yield row


def _sizes(flag: str, default: Sizes, meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    kind = click.IntRange(1)
    return click.option(flag, type=(kind, kind), default=default, metavar="SMALL LARGE", help=meaning)


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, help="Only this table.")
@_sizes("--operations", (100_000, 1_000_000), "Of a recording of many users.")
@_sizes("--memories", (1_000, 10_000), "Of one user.")
@_sizes("--turns", (100, 1_000), "Of a chat that sends its history again.")
@click.option("--users", type=click.IntRange(1), default=25, help="How many talk at the same time.")
@click.option("--rounds", type=click.IntRange(1), default=5)
@click.option("--commands/--no-commands", default=True, help="Also time each query as a process of its own.")
@click.option("--seed", default=1)
def cli(folder: Path, parts: tuple[str, ...], **settings: object) -> None:
    """Measure memtap at two sizes. Recordings are kept in FOLDER, and a later run goes on from what is there."""
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(folder, **settings)  # pyright: ignore[reportArgumentType]
    for part in parts or PARTS:
        click.echo(PARTS[part](bench) + "\n")
    if bench.wrong:
        raise RuntimeError("\n".join(dict.fromkeys(bench.wrong)))


def main() -> None:
    try:
        cli()
    except (OSError, RuntimeError) as error:
        raise SystemExit(f"Error: {error}") from error
