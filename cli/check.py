"""`check`."""

from __future__ import annotations

import re
import time

import click

from ..attribution import checks
from ..attribution.checks.stretch import coverage, find_faults
from ..attribution.lookup import find_moment
from ..errors import InputError
from ..model import END_OF_TIME, SECOND
from ..recorder.redaction.queries import Queries
from .output import json_option, print_json, tell
from .session import open_recording
from .settings import Settings, with_settings

_FINDINGS, _NO_TRAFFIC = 1, 3
_NAMED = 4
"""Users or operations that the text output lists before it counts the rest."""


@click.command()
@click.option("--since", metavar="TIME", help="An ISO 8601 time, an age such as 15m, or an operation's id.")
@click.option("--user", metavar="ID", help="Only faults that affect this user.")
@click.option("--rule", "rules", metavar="RULE", multiple=True, help="Only this rule, such as M4. May be repeated.")
@json_option
@with_settings
def check(settings: Settings, since: str | None, user: str | None, rules: tuple[str, ...], as_json: bool) -> None:
    """Find memory faults that need no expected answer.

    The exit status is 0 with no findings, 1 with some, and 3 if there is no memory traffic to judge.
    """
    chosen = {_rule_id(name) for listed in rules for name in re.split(r"\s*,\s*", listed.strip())}
    with open_recording(settings.db) as recording:
        user = user and Queries(recording.graph).id(user)
        start = find_moment(recording.graph, since) if since else 0
        findings, unfinished = find_faults(recording, start, END_OF_TIME, user, chosen)
    if unfinished:
        click.echo(f"Waiting {checks.SETTLED // SECOND} s for adds that may still be running.", err=True)
        time.sleep(checks.SETTLED / SECOND)
    with open_recording(settings.db) as recording:
        if unfinished:
            findings, unfinished = find_faults(recording, start, END_OF_TIME, user, chosen)
        judged, gaps = coverage(recording.graph, findings, start, END_OF_TIME, user)
    if as_json:
        print_json([checks.finding_shape(finding) for finding in findings])
    elif judged:
        _print_findings(findings, len(chosen or checks.RULES))
    if not judged:
        narrowed = (f" for the user {user!r}" if user else "") + (f" since {since}" if since else "")
        tell(f"No memory traffic to judge{narrowed}. `memtap ops` lists what was recorded.")
    elif gaps:
        click.echo(f"Gaps in the recording: {gaps}. Faults that a gap could explain are not reported.", err=True)
    if unfinished:
        click.echo(f"Adds still running, and not judged: {len(unfinished)}.", err=True)
    click.get_current_context().exit(_FINDINGS if findings else 0 if judged else _NO_TRAFFIC)


def _rule_id(name: str) -> str:
    for rule in checks.RULES.values():
        if name.lower() in (rule.id.lower(), rule.name):
            return rule.id
    first, *_, last = checks.RULES
    raise InputError(f"There is no rule {name!r}. Give one of {first} to {last}, or a name such as cross-user-leak.")


def _print_findings(findings: list[checks.Finding], rules: int) -> None:
    from rich.text import Text

    from .render import clock, console, grid, indented, safe

    for finding in findings:
        count = len(finding.guilty)
        times = "once, at" if count == 1 else f"{count:,} times, first at"
        heading = (f"{finding.rule} {finding.name}", "bold red")
        console.print(Text.assemble(heading, (f"  {times} {clock(finding.first_seen)} UTC", "dim")))
        console.print(indented(safe(finding.message)))
        table = grid("bold")
        for title, values in (("Users", finding.users), ("At fault", finding.guilty), ("See also", finding.related)):
            if values:
                rest = f" and {len(values) - _NAMED:,} more" if len(values) > _NAMED else ""
                table.add_row(title, safe(", ".join(values[:_NAMED]) + rest))
        table.add_row("Try", safe(finding.suggestion))
        console.print(indented(table))
        console.print()
    if findings:
        total = "1 finding" if len(findings) == 1 else f"{len(findings)} findings"
        console.print(f"{total}. To look closer: memtap show {findings[0].guilty[0]}")
    else:
        console.print(f"No findings from {'1 rule' if rules == 1 else f'{rules} rules'}.", style="green")
