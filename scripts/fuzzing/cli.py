"""Each target runs in a process of its own, because the engine ends the process when its time is up."""

from __future__ import annotations

import gc
import hashlib
import importlib
import importlib.util
import re
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from .inputs import Target

_TARGETS = {
    "events": ("reading", "memtap.interceptors.sse"),
    "interceptors": ("reading", "memtap.interceptors"),
    "graph": ("reading", "memtap.interceptors", "memtap.attribution.lineage"),
    "prompts": ("reading", "memtap.interceptors"),
    "decoding": ("recording", "memtap.recorder.decoding"),
    "scrubbing": ("recording", "memtap.recorder"),
    "split-keys": ("recording", "memtap.recorder"),
    "journal": ("recording", "memtap.store"),
    "mappings": ("files", "memtap.interceptors.mapping_file", "memtap.interceptors.mapped"),
    "cases": ("files", "memtap.cli.cases", "memtap.cli.files"),
    "routes": ("files", "memtap.proxy.routes"),
}
"""The module here that defines each, and then the code whose coverage guides it."""
_SLOW_SECONDS = 2.0
"""Of CPU time. Code that is linear in the longest input takes less, even with its coverage counted."""
_STUCK_SECONDS = 120
_FOLDER = Path(tempfile.gettempdir(), "memtap-fuzz")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_TARGETS)))
@click.option("--seconds", default=60, show_default=True, help="For each target.")
@click.option("--folder", type=Path, default=_FOLDER, show_default=True, help="For corpora, logs and findings.")
@click.option("--replay", type=click.Path(exists=True, path_type=Path), help="Check this one input.")
@click.option("--engine", is_flag=True, hidden=True)
def main(names: tuple[str, ...], seconds: int, folder: Path, replay: Path | None, engine: bool) -> None:
    if replay:
        if len(names) != 1:
            raise click.UsageError("Name the one target that the input is for.")
        _target(names[0]).check(replay.read_bytes())
    elif not importlib.util.find_spec("atheris"):
        raise click.ClickException(f"This needs atheris: uv pip install --python {sys.executable} atheris")
    elif engine:
        _fuzz(names[0], seconds, folder / names[0])
    else:
        clean = [_run(name, seconds, folder) for name in names or _TARGETS]
        sys.exit(0 if all(clean) else 1)


def _target(name: str) -> Target:
    return importlib.import_module(f".{_TARGETS[name][0]}", __package__).TARGETS[name]


def _run(name: str, seconds: int, folder: Path) -> bool:
    findings, log = folder / name / "findings", folder / name / "log"
    findings.mkdir(parents=True, exist_ok=True)
    for old in findings.iterdir():
        old.unlink()
    command = [sys.executable, "-P", sys.argv[0], name, "--engine", f"--seconds={seconds}", f"--folder={folder}"]
    with log.open("w") as output:
        status = subprocess.run(command, stdout=output, stderr=output).returncode
    progress = re.findall(r"^#(\d+)\s.*?cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)
    runs, edges = map(int, progress[-1]) if progress else (0, 0)
    found = sorted(findings.iterdir())
    click.echo(f"{name:<14}{runs:>10,} inputs{edges:>7,} edges{len(found):>4} findings")
    for path in found:
        click.echo(f"    {path}")
    if status:
        click.echo(f"    The engine ended with status {status}. See {log}.")
    return not found and not status


def _fuzz(name: str, seconds: int, folder: Path) -> None:
    import atheris

    from .inputs import LONGEST, Mutator

    target = _target(name)
    importlib.import_module("memtap.attribution.lineage.ingest")  # The deriver imports it late.
    for function in _functions_in(_TARGETS[name][1:]):
        atheris.instrument_func(function)

    seeds, corpus = list(target.seeds()), folder / "corpus"
    corpus.mkdir(exist_ok=True)
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    options = {
        "max_total_time": seconds,
        "max_len": LONGEST,
        "len_control": 0,
        "timeout": _STUCK_SECONDS,
        "report_slow_units": _STUCK_SECONDS,
        "entropic_scale_per_exec_time": 1,
        "artifact_prefix": f"{folder / 'findings'}/",
    }
    arguments = [name, str(corpus), *(f"-{option}={value}" for option, value in options.items())]
    check = _keeping_findings(target.check, folder / "findings")
    # The engine rebinds `Mutate` when it starts.
    atheris.Setup(arguments, check, custom_mutator=Mutator(seeds, lambda data, most: atheris.Mutate(data, most)))
    atheris.Fuzz()


def _functions_in(packages: tuple[str, ...]) -> list[FunctionType]:
    """The engine's own import hook takes whole top-level packages, and all of memtap is slow to instrument."""
    functions = (found for found in gc.get_objects() if type(found) is FunctionType)
    return [f for f in functions if (f.__module__ or "").startswith(packages) and "<locals>" not in f.__qualname__]


def _keeping_findings(check: Callable[[bytes], None], folder: Path) -> Callable[[bytes], None]:
    """The run goes on after a finding. Of those from one place, the shortest is kept."""

    def keep(label: str, data: bytes) -> None:
        path = folder / label
        if not path.exists() or len(data) < path.stat().st_size:
            path.write_bytes(data)

    def checked(data: bytes) -> None:
        began = time.process_time()
        try:
            check(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            keep(f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}", data)
        if time.process_time() - began > _SLOW_SECONDS:
            keep(f"slow-{hashlib.sha1(data).hexdigest()[:8]}", data)

    return checked
