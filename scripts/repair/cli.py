"""The benchmark's commands."""

from __future__ import annotations

import json
import signal
from collections.abc import Callable
from pathlib import Path
from random import Random

import click
from memtap.attribution.fix import Rules
from memtap.demo.loopback import serving

from ..bench.locomo import read_samples
from . import measures
from .runs import Asked, extracting, play, questions, write_cases

_PATH = click.Path(path_type=Path)


def _of_an_agent(command: Callable[..., None]) -> Callable[..., None]:
    for parameter in (
        click.option("--endpoint", default="http://127.0.0.1:8710/v1", help="Where `serve` listens."),
        click.option("--conversation", "names", multiple=True, required=True, help="A sample's id, such as conv-30."),
        click.option("--locomo", type=_PATH, required=True),
        click.argument("folder", type=_PATH),
        click.argument("agent", type=click.Choice(["rag", "mem0"])),
    ):
        command = parameter(command)
    return command


@click.group()
def main() -> None:
    """Measure `memtap fix` with a real model."""


@main.command()
@click.argument("model", type=_PATH)
@click.option("--cache", type=_PATH, required=True, help="A file for replies and vectors.")
@click.option("--port", default=8710)
@click.option("--workers", default=2)
def serve(model: Path, cache: Path, port: int, workers: int) -> None:
    """Serve MODEL, a folder that ct2-transformers-converter made, and MiniLM."""
    from .model import LocalModel

    with serving(LocalModel(model, cache, workers), port) as url:
        click.echo(f"Serving {url}/v1")
        signal.pause()


@main.command()
@_of_an_agent
@click.option("--questions", "count", default=300, help="How many to ask, drawn at random with a fixed seed.")
def record(agent: str, folder: Path, locomo: Path, names: tuple[str, ...], endpoint: str, count: int) -> None:
    """Record AGENT as it is, into FOLDER/AGENT.db, and write its cases."""
    folder.mkdir(parents=True, exist_ok=True)
    samples = read_samples(locomo, names)
    asked = Random(0).sample(list(questions(samples)), count)
    write_cases(folder / f"{agent}.jsonl", asked, play(agent, samples, asked, endpoint, folder / f"{agent}.db"))


@main.command()
@_of_an_agent
@click.option("--budget", default=480, help="Model calls.")
@click.option("--tolerate", default=40.0, help="Percent of the right answers that may break.")
@click.option("--blind", metavar="SEED", type=int, help="Use no verdicts.")
def search(
    agent: str,
    folder: Path,
    locomo: Path,
    names: tuple[str, ...],
    endpoint: str,
    budget: int,
    tolerate: float,
    blind: int | None,
) -> None:
    """Search for a patch, and write it and its figures into FOLDER."""
    name = folder / (agent if blind is None else f"{agent}-blind-{blind}")
    with extracting(read_samples(locomo, names)) as extractor:
        rules, patch = Rules(3, budget, tolerate / 100), name.with_suffix(".toml")
        report = measures.search(folder / f"{agent}.db", endpoint, f"{extractor}/v1", rules, patch, blind)
    name.with_suffix(".json").write_text(json.dumps(report, indent=1))
    click.echo(f"{report['status']}: {report['reason']}")
    if trial := report["held_out"]:
        answers = trial.pop("answers")
        click.echo(json.dumps(trial | {f"f1_{side}": measures.word_f1(answers, side) for side in ("before", "after")}))


@main.command()
@_of_an_agent
def confirm(agent: str, folder: Path, locomo: Path, names: tuple[str, ...], endpoint: str) -> None:
    """Run AGENT from an empty store under its patch, and compare its held-out answers with the scratch copy's."""
    foreseen = json.loads((folder / f"{agent}.json").read_text())["held_out"]["answers"]
    asked = [Asked(answer["user"], answer["question"], answer["expected"]) for answer in foreseen]
    db, patch = folder / f"{agent}-patched.db", f"--patch={folder / agent}.toml"
    answers = play(agent, read_samples(locomo, names), asked, endpoint, db, patch)
    write_cases(db.with_suffix(".jsonl"), asked, answers)
    same = sum(got.reply == answer["after"]["reply"] for got, answer in zip(answers, foreseen, strict=True))
    right = sum(answer["after"]["passed"] for answer in foreseen)
    click.echo(f"{same} of {len(asked)} replies are the same. Right: {measures.right(db)}; foreseen: {right}.")
