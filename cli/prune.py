"""`prune`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ..model import FLAGGED, iso
from ..store import Recording
from ..text import counted
from .output import json_option, print_json, tell
from .policy import policy_of, retention_options
from .session import progress_bar
from .settings import Settings, with_settings

if TYPE_CHECKING:
    from ..recorder.retention.pruning import Pruned


@click.command()
@retention_options
@click.option("--dry-run", is_flag=True, help="Count what would go, and change nothing.")
@json_option
@with_settings
def prune(settings: Settings, dry_run: bool, as_json: bool, **flags: object) -> None:
    """Remove calls by age, size or sample. Live memories stay.

    A proxy that has these settings does the same by itself, and may keep running meanwhile.
    """
    from ..recorder.retention import pruning

    retention = policy_of(settings.override(**flags)).retention
    with Recording.open(settings.db) as recording:
        if retention.removes:
            with progress_bar("Pruning", None) as advance:
                pruned = pruning.prune(recording, retention, dry_run=dry_run, progress=advance)
        else:
            size, hint = recording.size(), "No limit is set. Give --max-age, --max-size, --sample or --mode."
            pruned = pruning.Pruned(0, recording.journal.count(), size, size, recording.journal.holds.all(), [hint])
    if as_json:
        print_json(_shape(pruned, dry_run))
    else:
        click.echo(_summary(pruned, dry_run))
    for warning in pruned.warnings:
        tell(warning)


def _shape(pruned: Pruned, dry_run: bool) -> dict[str, object]:
    return {
        "dry_run": dry_run,
        "removed": pruned.removed,
        "left": pruned.left,
        "bytes_before": pruned.bytes_before,
        "bytes_after": None if dry_run else pruned.bytes_after,
        "held": [{"operation": hold.operation, "reason": hold.reason, "at": iso(hold.at)} for hold in pruned.holds],
        "warnings": pruned.warnings,
    }


def _summary(pruned: Pruned, dry_run: bool) -> str:
    calls, flagged = counted(pruned.removed, "call"), sum(hold.reason == FLAGGED for hold in pruned.holds)
    if dry_run:
        lines = [f"Would remove {calls}, and leave {pruned.left:,}."]
    elif pruned.removed:
        sizes = f"from {pruned.bytes_before / 1e6:,.1f} to {pruned.bytes_after / 1e6:,.1f} MB"
        lines = [f"Removed {calls}, and left {pruned.left:,}. The recording went {sizes}."]
    else:
        lines = [f"Removed nothing. The recording has {counted(pruned.left, 'call')}."]
    if pruned.holds:
        found = counted(len(pruned.holds) - flagged, "fault")
        lines.append(f"Held: the traces of {counted(flagged, 'flagged answer')}, and of {found} that `check` found.")
    return "\n".join(lines)
