"""`forget`."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import click
import msgspec

from ..recorder.forgetting import forget as forgetting
from ..recorder.forgetting.outcome import Outcome, Person
from ..store import Recording
from ..text import counted
from .output import json_option, print_json, printable
from .session import progress_bar
from .settings import Settings, with_settings
from .upkeep import let_the_journal_settle

_SHOWN_IDS = 3
_GROUNDS = {
    "id": "of no known user, with an id or a vector of theirs",
    "text": "of no known user, with their words",
    "unattributed": "of unknown owner, within their time",
}


@click.command()
@click.option("--user", "users", metavar="ID", multiple=True, required=True, help="Whom to forget. May be repeated.")
@click.option("--unattributed", is_flag=True, help="Also remove the calls of unknown owner within the user's time.")
@click.option("--dry-run", is_flag=True, help="Report what would go, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first. It asks only on a terminal.")
@json_option
@with_settings
def forget(
    settings: Settings, users: tuple[str, ...], unattributed: bool, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Erase a user from the recording, for good.

    Their calls go, and their words are taken out of the calls that others share. The proxy may keep
    running. The exit status is 1 if something may remain, and then running it again finishes the work.
    """

    def agree(outcome: Outcome) -> None:
        if not yes and sys.stdin.isatty():
            click.echo("\n".join(map(printable, [*_people(outcome), *_counts(outcome, done=False)])), err=True)
            click.confirm("This cannot be undone. Go on?", abort=True, err=True)

    with Recording.open(settings.db) as recording:
        if not recording.journal.fleet:  # There, forgetting does its own waiting.
            let_the_journal_settle(recording)
        outcome = forgetting.forget(
            recording, users, unattributed=unattributed, dry_run=dry_run, agree=agree, stage=progress_bar
        )
    if as_json:
        print_json(msgspec.to_builtins(outcome))
    else:
        click.echo("\n".join(map(printable, _report(outcome))))
    if outcome.problems:
        raise click.exceptions.Exit(1)


def _report(outcome: Outcome) -> Iterator[str]:
    yield from _people(outcome)
    yield from _counts(outcome, done=not outcome.dry_run)
    left = outcome.unattributed
    if left.exchanges:
        yield f"Could not attribute {counted(left.exchanges, 'exchange')} within their time: {_kinds(left.by_kind)}."
        more = ", and --json lists more" if left.exchanges > _SHOWN_IDS else ""
        yield f"  `memtap show ID` opens one, such as {', '.join(left.ids[:_SHOWN_IDS])}{more}."
        yield "  --unattributed removes them too."
    if left.at_other_times and any(person.status != "unknown" for person in outcome.users):
        yield f"Could not attribute {counted(left.at_other_times, 'exchange')} at other times."
    if outcome.removed.exchanges or outcome.rewritten.exchanges or any(p.status == "pruned" for p in outcome.users):
        yield "A paraphrase in somebody else's call cannot be found. Beyond memtap's reach:"
        yield from (f"  {place}" for place in outcome.beyond_reach)
    if outcome.problems:
        yield "Not finished, so their words may remain in the files. Run this again."
        yield from (f"  {problem}" for problem in outcome.problems)
    elif outcome.dry_run:
        yield "This was a dry run, and changed nothing."


def _people(outcome: Outcome) -> Iterator[str]:
    for person in outcome.users:
        if person.status != "found":
            yield _absence(person)
            continue
        for alias in person.similar:
            why = "the calls of one filed every memory under the other"
            yield f"{person.user!r} may also go by {alias!r}: {why}. If so, forget that id too."


def _absence(person: Person) -> str:
    if person.status == "already_forgotten":
        return f"{person.user!r} was forgotten before, and has no calls since."
    if person.status == "pruned":
        return f"Retention has already removed the calls of {person.user!r}."
    guess = f" Did you mean {' or '.join(map(repr, person.similar))}?" if person.similar else ""
    return f"The recording has no user {person.user!r}.{guess}"


def _counts(outcome: Outcome, *, done: bool) -> Iterator[str]:
    removed, rewritten = outcome.removed, outcome.rewritten
    remove, rewrite = ("Removed", "Rewrote") if done else ("Would remove", "Would rewrite")
    if removed.exchanges:
        found = ", ".join(repr(person.user) for person in outcome.users if person.status == "found")
        yield f"{remove} {counted(removed.exchanges, 'exchange')}{found and ' of ' + found}: {_kinds(removed.by_kind)}."
        yield from (f"  {count:,} {_GROUNDS[why]}" for why, count in removed.by_ground.items() if why in _GROUNDS)
    if removed.memories or removed.feedback:
        memories = counted(removed.memories, "memory", "memories")
        yield f"{remove} the record of {memories} and {_flags(removed.feedback)}."
    if rewritten.exchanges or rewritten.feedback:
        shared = counted(rewritten.exchanges, "exchange")
        yield f"{rewrite} {shared} and {_flags(rewritten.feedback)} that stay for others, without their words and id."


def _flags(count: int) -> str:
    return counted(count, "flag")


def _kinds(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
