"""`token`: who may use the UI and its API, and who did."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import get_args

import click
import msgspec

from ..attribution.lookup import find_moment
from ..errors import InputError
from ..model import Micros, iso, now
from ..recorder.redaction.queries import Queries
from ..store import Journal, Recording
from ..store.grants import Grant, Role
from . import quantities
from .output import json_option, print_json, print_table, tell
from .settings import Settings, with_settings

_NAME = re.compile(r"(?!memtap_)\w[\w.@+-]{0,63}", re.IGNORECASE)
"""Not like a token itself, or like the name of the one from the environment."""


@click.group()
def token() -> None:
    """Make and revoke tokens for the UI and its API, and read the access log."""


@token.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(get_args(Role), case_sensitive=False),
    default="read",
    show_default=True,
    help="feedback only flags answers. admin also reads, flags, forgets and sees the access log.",
)
@click.option("--user", "users", metavar="ID", multiple=True, help="Limit it to this user. May be repeated.")
@click.option("--agent", "agents", metavar="ID", multiple=True, help="Limit it to this agent. May be repeated.")
@click.option("--expires", metavar="AGE", help="Let it end after this long, such as 12h or 90d.")
@json_option
@with_settings
def create(
    settings: Settings,
    name: str,
    role: Role,
    users: Sequence[str],
    agents: Sequence[str],
    expires: str | None,
    as_json: bool,
) -> None:
    """Make a token, and print it this once. From then on, every visitor needs one."""
    if not _NAME.fullmatch(name):
        raise InputError("A token's name is up to 64 letters, digits and _.@+-, and does not begin with memtap_.")
    if not all(id.strip() for id in (*users, *agents)):
        raise InputError("--user or --agent is empty. Give an id, or leave it out for a token that sees everybody.")
    lifetime = 0 if expires is None else _lifetime(expires)
    with Recording.open(settings.db) as recording:
        spell, access = Queries(recording.graph).id, recording.journal.access
        grant = Grant(role, _ids(users, spell), _ids(agents, spell))
        is_first = not access.has_tokens()
        secret = access.create(name, grant, now() + lifetime if lifetime else None)
        made = access.tokens()[-1]
        has_calls = recording.graph.timelines.has_calls
        unknown = [] if recording.pending() else [user for user in users if not has_calls(spell(user))]
    if as_json:
        print_json({**made.shape(), "token": secret})
        return
    click.echo(secret)
    tell(f"Made the {role} token {name}, for {_scope(grant)}. Copy it now: only its hash is kept.")
    if unknown:
        tell(f"No call of {', '.join(map(repr, unknown))} is recorded yet. Check the spelling.")
    if is_first:
        tell("From now on the UI and its API need a token from every visitor, also on this machine.")


@token.command("list")
@json_option
@with_settings
def list_(settings: Settings, as_json: bool) -> None:
    """List the tokens, revoked and expired ones too."""
    with Journal.open(settings.db) as journal:
        tokens = journal.access.tokens()
    if as_json:
        print_json([each.shape() for each in tokens])
        return
    if not tokens:
        tell("There are no tokens. `memtap token create NAME` makes one.")
        return
    rows = [
        (t.name, t.grant.role, t.state, _clock(t.created_at), _clock(t.expires_at), _scope(t.grant)) for t in tokens
    ]
    print_table([("NAME", "ROLE", "STATE", "CREATED", "EXPIRES", "SEES"), *rows])


@token.command()
@click.argument("name")
@click.option("--purge", is_flag=True, help="Also remove it from the list. With none left, loopback needs none again.")
@json_option
@with_settings
def revoke(settings: Settings, name: str, purge: bool, as_json: bool) -> None:
    """End a token and its browser sessions, with the next request."""
    with Journal.open(settings.db) as journal:
        journal.access.revoke(name, purge=purge)
    if as_json:
        print_json({"name": name, "state": "revoked"})
        return
    click.echo(f"Revoked the token {name}.")


@token.command()
@click.argument("name", required=False)
@click.option("--user", metavar="ID", help="Only the requests that asked about this user.")
@click.option("--since", metavar="TIME", help="An ISO 8601 time, an age such as 15m, or an operation's id.")
@click.option("--limit", type=click.IntRange(0, 2**31), default=100, metavar="N", help="0 is all.  [default: 100]")
@json_option
@with_settings
def log(settings: Settings, name: str | None, user: str | None, since: str | None, limit: int, as_json: bool) -> None:
    """Print the access log, newest first. With NAME, only that token's requests."""
    with Recording.open(settings.db) as recording:
        start, whom = find_moment(recording.graph, since) if since else 0, user and Queries(recording.graph).id(user)
        found = [e for _, e in recording.journal.access.entries(token=name, user=whom, since=start, limit=limit or -1)]
    if as_json:
        print_json([msgspec.structs.asdict(entry) | {"at": iso(entry.at)} for entry in found])
        return
    if not found:
        tell("The access log holds no such request.")
        return
    rows = [
        (_clock(e.at), e.token, e.address, str(e.status), f"{e.method} {e.route}", e.user, e.operation) for e in found
    ]
    print_table([("WHEN", "TOKEN", "FROM", "STATUS", "REQUEST", "USER", "OPERATION"), *rows])


def _lifetime(written: str) -> Micros:
    try:
        if written.strip() == "0":  # Elsewhere that lifts a limit, which is the opposite of what it may mean here.
            raise InputError("Give an age such as 12h or 90d, or `never`.")
        return quantities.age(written)
    except InputError as problem:
        raise InputError(f"--expires: {problem}") from None


def _ids(given: Iterable[str], spell: Callable[[str], str]) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(map(spell, given))) or None


def _scope(grant: Grant) -> str:
    parts = (("user", grant.users), ("agent", grant.agents))
    limits = [f"{what} {', '.join(ids) or '(none)'}" for what, ids in parts if ids is not None]
    return " with ".join(limits) or "everybody"


def _clock(moment: Micros | None) -> str | None:
    return None if moment is None else f"{iso(moment)[:19]}Z"
