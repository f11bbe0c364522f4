"""`doctor`."""

from __future__ import annotations

import click
import msgspec
from rich.text import Text

from ..attribution.sightlines import Diagnosis, Hook, diagnose
from ..recorder.extensions import broken_plugins
from ..recorder.redaction.schemes import summary
from .output import json_option, print_json
from .render import console, grid, indented, safe, section
from .session import open_recording
from .settings import Settings, with_settings

_ROWS = 10


@click.command()
@json_option
@with_settings
def doctor(settings: Settings, as_json: bool) -> None:
    """Show what is seen of each backend, and fix what is not."""
    with open_recording(settings.db) as recording:
        found = diagnose(recording, broken_plugins())
        redaction = summary(recording.journal.redactions.all())
    if as_json:
        print_json(msgspec.to_builtins(found) | ({"redaction": msgspec.to_builtins(redaction)} if redaction else {}))
        return
    if redaction:
        console.print(Text.assemble(("Redact ", "bold"), str(redaction)))
    _print_seen(found)
    for spot in found.blind_spots:
        console.print()
        console.print(Text.assemble((f"{spot.name}: ", "bold yellow"), safe(spot.message)))
        advice = grid("bold")
        advice.add_row("Fix", safe(spot.fix))
        if spot.example:
            advice.add_row("See", f"memtap show {spot.example}")
        console.print(indented(advice))
    if not found.blind_spots:
        console.print("\nNo blind spots found.", style="green")


def _print_seen(found: Diagnosis) -> None:
    exact = sum(links.count for links in found.links if not links.inferred)
    inferred = [links for links in found.links if links.inferred]
    console.print(Text.assemble(("Hook   ", "bold"), safe(_hook(found.hook))))
    console.print(Text.assemble(("Links  ", "bold"), f"{exact:,} exact, {sum(x.count for x in inferred):,} inferred"))
    _table("Calls", [(route.exchanges, f"{route.route} → {route.upstream}") for route in found.routes])
    _table(
        "Operations",
        [
            (
                sum(backend.operations.values()),
                f"{backend.name}: {', '.join(f'{count:,} {kind}' for kind, count in backend.operations.items())}"
                + (f" ({backend.failed:,} failed)" if backend.failed else ""),
            )
            for backend in found.backends
        ],
    )
    _table(
        "Inferred links", [(links.count, f"{links.source} → {links.target}, by {links.evidence}") for links in inferred]
    )
    _table("Not read", [(c.count, f"{c.route}: {c.method} {c.path} ({c.reason})") for c in found.unrecognised])


def _table(title: str, rows: list[tuple[int, str]]) -> None:
    if not rows:
        return
    table, width = grid("cyan"), len(f"{max(count for count, _ in rows):,}")
    for count, text in rows[:_ROWS]:
        table.add_row(f"{count:>{width},}", safe(text))
    if len(rows) > _ROWS:
        table.add_row("", f"and {len(rows) - _ROWS:,} more, which --json lists")
    section(title, table)


def _hook(hook: Hook) -> str:
    patched = ", ".join(f"{name} {version}".strip() for name, version in hook.libraries.items())
    return {
        "never_launched": "not used; it comes with `memtap run`",
        "disabled": f"switched off for {hook.command} by --no-hook",
        "not_loaded": f"did not load in {hook.command}",
        "loaded": f"loaded in {hook.command}, and patched {patched or 'no library, as none that it knows was used'}",
    }[hook.state]
