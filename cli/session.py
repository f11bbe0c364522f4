"""Opening a recording for a query."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager

import click

from ..address import Address, Server
from ..errors import InputError
from ..recorder.derive import catch_up
from ..recorder.fleet.admission import settle
from ..store import Recording
from .output import tell

_PATIENCE_SECONDS = 3.0
"""How long a query waits for a graph that another process holds and does not advance, as a rebuild does."""
_WORTH_A_BAR = 300


@contextmanager
def open_recording(path: Address) -> Generator[Recording]:
    """Caught up with the journal, and then still: the query sees one state while traffic goes on."""
    with Recording.open(path) as recording:
        if not settle(recording.journal):
            tell("A sidecar is behind, so the newest calls may be missing. See `memtap fleet list`.")
        if pending := recording.pending():
            with progress_bar("Deriving", pending, shown=pending >= _WORTH_A_BAR) as advance:
                caught_up = catch_up(recording, patience=_PATIENCE_SECONDS, progress=advance)
            if not caught_up:
                click.echo(
                    f"Another process holds the graph; the last {recording.pending()} exchanges are not in it yet.",
                    err=True,
                )
        with recording.graph.snapshot():
            yield recording


@contextmanager
def progress_bar(label: str, total: int | None, *, shown: bool = True) -> Generator[Callable[[int], None]]:
    """On standard error, and only if that is a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(label, total=total)
        yield lambda done: progress.advance(task, done)


def shared_store(db: Address, command: str) -> Server:
    if not isinstance(db, Server):
        raise InputError(
            f"`memtap {command}` needs PostgreSQL, and {db} is a file. Give --db postgresql://HOST/DATABASE."
        )
    return db
