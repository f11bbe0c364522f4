"""The benchmark's commands."""

from __future__ import annotations

import json
import signal
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from . import figures, rivals
from .compare import CONTENDERS, Plan, compare
from .kill import kill
from .soak import soak
from .traffic import WORKLOADS
from .wire import BenchError

_POSITIVE = click.FloatRange(0, min_open=True)
_seed = click.option("--seed", default=1)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of Markdown.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BenchError as error:
            raise click.ClickException(str(error)) from None


def _some_of(choices: Collection[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    choice = click.Choice(list(choices))
    return lambda context, parameter, value: [choice.convert(name, parameter, context) for name in value.split(",")]


def _note(text: str) -> None:
    click.echo(text, err=True)


@click.group(cls=_Commands, context_settings={"show_default": True})
def cli() -> None:
    """Measures `memtap serve` from outside. docs/performance.md gives the method."""
    # As with Ctrl-C, everything that was started is then ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@cli.command("compare")
@click.option("--contenders", default=",".join(CONTENDERS), callback=_some_of(CONTENDERS), help="Direct always runs.")
@click.option(
    "--workloads", default="chat,stream,mem0", callback=_some_of(WORKLOADS), help=f"Of {', '.join(WORKLOADS)}."
)
@click.option("--rounds", default=3, type=click.IntRange(1))
@click.option("--seconds", default=2.0, type=_POSITIVE, help="Of each measurement.")
@click.option("--connections", default=32, type=click.IntRange(1), help="For throughput.")
@click.option("--nginx", default="nginx", metavar="PROGRAM")
@click.option("--mitmdump", default="mitmdump", metavar="PROGRAM")
@click.option("--litellm", default="litellm", metavar="PROGRAM")
@_seed
@_json
def compare_command(
    contenders: list[str],
    workloads: list[str],
    rounds: int,
    seconds: float,
    connections: int,
    seed: int,
    as_json: bool,
    **wanted: str,
) -> None:
    """Latency and throughput beside other proxies."""
    found = {name: rivals.find(wanted[name]) if name in wanted else "" for name in ("direct", *contenders)}
    skipped = [name for name, program in found.items() if program is None]
    for name in skipped:
        click.echo(f"Skipped {name}: there is no program {wanted[name]}. Give its path with --{name}.\n", err=as_json)
    plan = Plan({name: path for name, path in found.items() if path is not None}, rounds, seconds, connections, seed)
    measured = {}
    for workload in workloads:
        by_round = figures.figures(compare(workload, plan, _note))
        measured[workload] = {"rounds": by_round, "memtap_divided_by": figures.ratios(by_round)}
        if not as_json:
            click.echo(figures.markdown(workload, by_round) + "\n")
    if as_json:
        click.echo(json.dumps({**vars(plan), "skipped": skipped, "workloads": measured}, indent=2))


@cli.command("soak")
@click.option("--workload", default="mem0", type=click.Choice(list(WORKLOADS)))
@click.option("--rate", default=100.0, type=_POSITIVE, help="Calls a second.")
@click.option("--seconds", default=600.0, type=_POSITIVE)
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder in which to leave the recording.")
@_seed
@_json
def soak_command(workload: str, rate: float, seconds: float, keep: Path | None, seed: int, as_json: bool) -> None:
    """Memory and storage under steady traffic."""
    if keep and keep.exists():
        raise click.BadParameter(f"{keep} exists. Name a new folder.", param_hint="--keep")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        result = soak(folder, workload, rate, seconds, seed, _note)
    click.echo(json.dumps(asdict(result), indent=2) if as_json else result.markdown())


@cli.command("kill")
@click.option("--rounds", default=100, type=click.IntRange(0))
@click.option("--rate", default=300.0, type=_POSITIVE, help="Calls a second.")
@_seed
@_json
def kill_command(rounds: int, rate: float, seed: int, as_json: bool) -> None:
    """What SIGKILL and SIGTERM lose. The exit status is 1 if any check fails."""
    result = kill(rounds, rate, seed, _note)
    click.echo(json.dumps(asdict(result), indent=2) if as_json else result.markdown())
    sys.exit(bool(result.faults))
