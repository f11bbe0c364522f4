"""`fleet`: the sidecars of a shared store."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from ..errors import InputError, NotFoundError, StoreError
from ..model import SECOND, iso, now
from ..store import Journal
from ..text import counted
from .output import json_option, print_json, print_table, tell
from .policy import outbox_option
from .session import shared_store
from .settings import Settings, with_settings

if TYPE_CHECKING:
    from ..store.postgres.fleet import Fleet, Sidecar

_SHORT_ID = 8


@click.group()
def fleet() -> None:
    """List the sidecars of a shared store, retire one, or ship what one left behind."""


@contextmanager
def _opened(settings: Settings, *, create: bool = False) -> Generator[tuple[Journal, Fleet]]:
    with Journal.open(shared_store(settings.db, "fleet"), create=create) as journal:
        assert journal.fleet
        yield journal, journal.fleet


@fleet.command("list")
@click.option("--all", "stopped_too", is_flag=True, help="Also those that have shipped everything and stopped.")
@json_option
@with_settings
def list_(settings: Settings, stopped_too: bool, as_json: bool) -> None:
    """Show each sidecar's state, how far it has shipped, and its clock."""
    with _opened(settings) as (_, members):
        sidecars, workers = members.sidecars(stopped_too=stopped_too), members.count_workers()
    if as_json:
        print_json({"workers": workers, "sidecars": list(map(_shape, sidecars))})
        return
    rows = [
        (s.id[:_SHORT_ID], s.name, s.state, iso(s.until), f"{s.waiting:,}", f"{s.skew / SECOND:+.3f} s")
        for s in sidecars
    ]
    if rows:
        print_table([("ID", "HOST", "STATE", "SHIPPED UP TO", "WAITING", "CLOCK"), *rows])
    click.echo(f"{counted(len(sidecars), 'sidecar')} and {counted(workers, 'worker')}.")


def _shape(sidecar: Sidecar) -> dict[str, object]:
    s = sidecar
    times = {"shipped_up_to": iso(s.until), "heard_at": iso(s.heard_at), "skew_seconds": s.skew / SECOND}
    return {"id": s.id, "host": s.name, "state": s.state, "waiting": s.waiting, **times}


@fleet.command()
@click.argument("sidecar")
@json_option
@with_settings
def retire(settings: Settings, sidecar: str, as_json: bool) -> None:
    """Stop waiting for a silent SIDECAR, given by its host or the start of its id.

    What it did not ship stays a gap, but that gap ends now, so later answers can be explained.
    """
    name = sidecar.strip()
    with _opened(settings) as (_, members):
        named = [each for each in members.sidecars() if name and (each.name == name or each.id.startswith(name))]
        if not named:
            raise NotFoundError(f"No sidecar goes by {sidecar!r}. `memtap fleet list` gives the ids.")
        retired = [each.id for each in named if each.state == "silent" and members.retire(each)]
        if not retired and not any(each.state == "retired" for each in named):
            raise InputError(f"{sidecar!r} is still being heard from. Only a silent sidecar can be retired.")
    if as_json:
        print_json({"retired": retired})
    else:
        click.echo(f"Retired {counted(len(retired), 'sidecar')}.")


@fleet.command()
@outbox_option
@json_option
@with_settings
def ship(settings: Settings, outbox: str | None, as_json: bool) -> None:
    """Send the calls that a sidecar left in its outbox, and exit with 1 if some stay.

    They go to --db, whichever address their sidecar had. An outbox that is in use is left alone.
    """
    folder, calls, problems = settings.override(outbox=outbox).outbox, 0, list[str]()
    with _opened(settings, create=True) as (journal, members):
        from ..recorder.fleet.clock import Clock
        from ..recorder.fleet.shipper import adopt

        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}. Name the sidecar's with --outbox.")
        shift = Clock().compare(members.now)
        for shipper in adopt(folder):
            if isinstance(shipper, StoreError):
                problems.append(str(shipper))
                continue
            with closing(shipper):
                try:
                    shipper.enlist(journal, shift, now())
                    while not shipper.is_done:
                        shipper.ship(journal, shift, now())
                except InputError as error:
                    problems.append(f"{shipper.outbox.path} is not shipped. {error}")
            calls += shipper.calls
    if as_json:
        print_json({"shipped": calls, "problems": problems})
    else:
        click.echo(f"Shipped {counted(calls, 'call')}.")
        for problem in problems:
            tell(problem)
    if problems:
        raise click.exceptions.Exit(1)
