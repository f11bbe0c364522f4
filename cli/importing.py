"""`memtap import`."""

from __future__ import annotations

import click

from ..address import Server, typed
from ..errors import InputError
from ..recorder.derive import catch_up
from ..store import Journal, Recording
from ..text import counted
from .output import json_option, print_json, printable, tell
from .session import progress_bar, shared_store
from .settings import Settings, with_settings


@click.command("import")
@click.argument("file")
@json_option
@with_settings
def import_(settings: Settings, file: str, as_json: bool) -> None:
    """Copy the recording in FILE into PostgreSQL.

    Its flags, tokens and mappings come along, and its ids stay the same. FILE is left as it is. If this is
    interrupted, or FILE has grown since, run it again.
    """
    from ..recorder.fleet.importing import copy_recording
    from ..recorder.fleet.mending import derive_in_order

    db, path = shared_store(settings.db, "import"), typed(file)
    if isinstance(path, Server):
        raise InputError("FILE must be a recording in a file. To move one between servers, use pg_dump.")
    if not path.exists():
        raise InputError(f"There is no file {path} to import. Give the recording's path, such as memtap.db.")
    with Journal.open(path) as source, Recording.open(db, create=True) as recording:
        total, is_growing = source.count(), source.is_being_recorded()
        with progress_bar("Copying", total) as advance:
            copied = copy_recording(source, recording.journal, advance)
        recording.graph.renew_if_outdated(unless_erasing=True)  # A mapping may have come.
        with progress_bar("Deriving", recording.pending()) as advance:
            catch_up(recording, progress=advance)
        with progress_bar("Ordering", recording.journal.count()) as advance:
            derive_in_order(recording, advance, only_if_late=True)
        if source.encrypted:
            tell(f"{path} is encrypted, but memtap does not encrypt the copy. That is left to the server's disks.")
    if is_growing:
        tell(f"A proxy may still be recording into {path}. Run this again once it has stopped.")
    if as_json:
        print_json({"file": str(path), "db": str(db), "exchanges": total, "copied": copied})
        return
    before = f"; {total - copied:,} had been copied before" * (total > copied)
    click.echo(printable(f"Copied {counted(copied, 'call')} from {path} to {db}{before}."))
    click.echo("`forget` and retention do not reach the file from there, so delete it when you no longer need it.")
