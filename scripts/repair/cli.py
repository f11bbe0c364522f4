"""The benchmark's commands."""

from __future__ import annotations

import signal
from pathlib import Path
from random import Random

import click
from memtap.demo.loopback import serving

from ..bench.locomo import read_samples
from .runs import play, questions, write_cases

_PATH = click.Path(path_type=Path)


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
@click.argument("agent", type=click.Choice(["rag", "mem0"]))
@click.argument("folder", type=_PATH)
@click.option("--locomo", type=_PATH, required=True)
@click.option("--conversation", "names", multiple=True, required=True)
@click.option("--questions", "count", default=300, help="How many to ask, drawn at random with a fixed seed.")
@click.option("--endpoint", default="http://127.0.0.1:8710/v1")
def record(agent: str, folder: Path, locomo: Path, names: tuple[str, ...], count: int, endpoint: str) -> None:
    """Record AGENT as it is, into FOLDER/AGENT.db, and write its cases."""
    folder.mkdir(parents=True, exist_ok=True)
    samples = read_samples(locomo, names)
    asked = Random(0).sample(list(questions(samples)), count)
    write_cases(folder / f"{agent}.jsonl", asked, play(agent, samples, asked, endpoint, folder / f"{agent}.db"))
