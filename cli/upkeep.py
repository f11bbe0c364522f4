"""`status` and `rebuild`."""

from __future__ import annotations

import time

import click
import msgspec

from ..recorder import derive
from ..recorder.fleet.admission import settle
from ..recorder.redaction.schemes import summary
from ..store import Recording
from .output import json_option, print_json
from .session import progress_bar
from .settings import Settings, with_settings

_HANDOVER_SECONDS = 0.05
_HANDOVER_CHECKS = 20
_MEMBERS = {
    "workers": "workers",
    "running": "sidecars running",
    "silent": "sidecars silent, whose calls may be missing",
}


@click.command()
@click.option("--wait", is_flag=True, help="First let derivation catch up, or do it if nothing else is.")
@json_option
@with_settings
def status(settings: Settings, wait: bool, as_json: bool) -> None:
    """Count what is recorded, pending and dropped."""
    with Recording.open(settings.db) as recording:
        if wait:
            let_the_journal_settle(recording)
            with progress_bar("Deriving", recording.pending()) as advance:
                derive.catch_up(recording, progress=advance)
            if recording.journal.fleet:
                from ..recorder.fleet.mending import derive_in_order

                derive_in_order(recording, only_if_late=True)
        _report(recording, as_json)


def let_the_journal_settle(recording: Recording) -> None:
    """A call that has just returned to the agent may still be on its way from the relay."""
    if recording.journal.fleet:
        settle(recording.journal)
        return
    for _ in range(_HANDOVER_CHECKS):
        before = recording.journal.last_seq()
        time.sleep(_HANDOVER_SECONDS)
        if recording.journal.last_seq() == before:
            return


@click.command()
@json_option
@with_settings
def rebuild(settings: Settings, as_json: bool) -> None:
    """Derive the graph again from the journal.

    Ids stay the same, and the proxy may keep running.
    """
    with Recording.open(settings.db) as recording:
        with progress_bar("Rebuilding", recording.journal.count()) as advance:
            derive.rebuild(recording, progress=advance)
        _report(recording, as_json)


def _members(recording: Recording) -> dict[str, int]:
    if not (fleet := recording.journal.fleet):
        return {}
    states = [each.state for each in fleet.sidecars()]
    return {"workers": fleet.count_workers(), "running": states.count("running"), "silent": states.count("silent")}


def _report(recording: Recording, as_json: bool) -> None:
    status, redaction = recording.status(), summary(recording.journal.redactions.all())
    members = _members(recording)
    if as_json:
        print_json(
            msgspec.structs.asdict(status)
            | {"encrypted": recording.journal.encrypted}
            | ({"redaction": msgspec.to_builtins(redaction)} if redaction else {})
            | ({"fleet": members} if members else {})
        )
        return
    rows = (
        (status.exchanges, "exchanges in the journal"),
        (status.operations, "operations derived from them"),
        (status.pending, "exchanges pending derivation"),
        (status.unrecognised, "exchanges that no interceptor could read"),
        (status.dropped, "exchanges relayed and not recorded"),
        (status.gaps, "gaps in the recording"),
        *[(status.removed, "exchanges removed by retention, sampling or forget")] * bool(status.removed),
        *((count, _MEMBERS[kind]) for kind, count in members.items()),
    )
    width = len(f"{max(count for count, _ in rows):,}")
    for count, label in rows:
        click.echo(f"{count:>{width},}  {label}")
    if not members:
        click.echo(f"The recording is {'encrypted' if recording.journal.encrypted else 'not encrypted'}.")
    if redaction:
        click.echo(f"Redacted: {redaction}")
