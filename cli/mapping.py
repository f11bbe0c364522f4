"""`mapping add`, `mapping list` and `mapping remove`."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import click

from ..errors import InputError, NotFoundError
from ..interceptors.mapped import Mapped, MisfitError
from ..interceptors.mapping_file import Mapping, parse_mapping
from ..recorder import derive
from ..store import Journal, Recording
from ..text import counted
from .files import decode
from .output import json_option, print_json, printable
from .session import progress_bar
from .settings import Settings, with_settings


@click.group()
def mapping() -> None:
    """Describe your own memory API in a TOML file.

    A mapping is kept beside the database, and applies to all of its traffic, old and new.
    """


@mapping.command()
@click.argument("file")
@json_option
@with_settings
def add(settings: Settings, file: str, as_json: bool) -> None:
    """Check a mapping, keep a copy, and derive the graph again.

    It replaces any mapping of the same name. The database is made if there is none yet.
    """
    text, parsed = _load(Path(os.path.expanduser(file)))
    with Recording.open(settings.db, create=True) as recording:
        recording.graph.extensions.folder.save(parsed.name, text)
        _derive_again(recording)
        _report([_fit(recording.journal, parsed.name, text)], as_json)


@mapping.command("list")
@json_option
@with_settings
def list_(settings: Settings, as_json: bool) -> None:
    """List the mappings, and how well each fits the recorded calls."""
    with Recording.open(settings.db) as recording:
        saved = recording.graph.extensions.folder.read()
        _report([_fit(recording.journal, name, text) for name, text in saved.items()], as_json)


@mapping.command()
@click.argument("name")
@with_settings
def remove(settings: Settings, name: str) -> None:
    """Drop a mapping, and derive the graph again."""
    with Recording.open(settings.db) as recording:
        folder = recording.graph.extensions.folder
        if name not in folder.read():
            raise NotFoundError(f"{settings.db} has no mapping named {name!r}. `memtap mapping list` gives the names.")
        folder.remove(name)
        _derive_again(recording)
    click.echo(printable(f"Removed the mapping {name}."))


def _load(path: Path) -> tuple[str, Mapping]:
    try:
        text = decode(path.read_bytes())
        return text, parse_mapping(text)
    except OSError as problem:
        raise InputError(f"Cannot read the mapping {path}: {problem.strerror}.") from None
    except UnicodeError:
        raise InputError(f"The mapping {path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except InputError as problem:
        raise InputError(f"{path}: {problem}") from None


def _derive_again(recording: Recording) -> None:
    with progress_bar("Rebuilding", recording.journal.count()) as advance:
        derive.rebuild(recording, progress=advance)


class _Fit(NamedTuple):
    name: str
    calls: int
    operations: dict[str, int]
    """By kind."""
    problems: list[str]


def _fit(journal: Journal, name: str, text: str) -> _Fit:
    try:
        protocol = Mapped(parse_mapping(text))
    except InputError as problem:
        return _Fit(name, 0, {}, [str(problem)])
    kinds, misfits, calls, position = Counter[str](), Counter[str](), 0, 0
    while entry := journal.after(position):
        position, exchange = entry
        try:
            if (reading := protocol.read(exchange)) is not None:
                calls += 1
                kinds.update(operation.kind for operation in reading.operations)
        except MisfitError as misfit:
            misfits[str(misfit)] += 1
    return _Fit(
        name, calls, dict(kinds), [f"{misfit}, in {counted(count, 'call')}" for misfit, count in misfits.items()]
    )


def _report(fits: list[_Fit], as_json: bool) -> None:
    if as_json:
        print_json([fit._asdict() for fit in fits])
        return
    for fit in fits:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in fit.operations.items())
        click.echo(printable(f"{fit.name} reads {counted(fit.calls, 'call')} so far{': ' if kinds else ''}{kinds}."))
        for problem in fit.problems:
            click.echo(printable(f"  {problem}"))
    if not fits:
        click.echo("There is no mapping. `memtap mapping add FILE` adds one.")
