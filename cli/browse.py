"""`ops`, `show`, `trace`, `impact` and `beliefs`."""

from __future__ import annotations

import sys
from itertools import islice
from typing import get_args

import click

from ..attribution import shapes, walk
from ..attribution.lookup import find_moment, find_operation
from ..errors import NotFoundError
from ..model import END_OF_TIME, Kind, Scope
from ..recorder.redaction.queries import Queries
from ..store import Graph
from .output import json_option, print_json
from .session import open_recording
from .settings import Settings, with_settings

_USERS_NAMED = 8
_NO_USERS = "No call names any user. Check that the store is behind the proxy; an embedded one is not seen."


@click.command()
@click.option("--kind", "kinds", type=click.Choice(get_args(Kind), case_sensitive=False), multiple=True)
@click.option("--user", metavar="ID")
@click.option("--agent", metavar="ID")
@click.option("--session", metavar="ID")
@click.option("--grep", metavar="TEXT", help="Only those that hold this text, in any letter case.")
@click.option("--since", metavar="TIME", help="An ISO 8601 time, an age such as 15m, or an operation's id.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 lists all.")
@json_option
@with_settings
def ops(
    settings: Settings,
    kinds: tuple[Kind, ...],
    user: str | None,
    agent: str | None,
    session: str | None,
    grep: str | None,
    since: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List operations, newest first."""
    with open_recording(settings.db) as recording:
        graph = recording.graph
        start = find_moment(graph, since) if since else 0
        scope = Scope(*(name and Queries(graph).id(name) for name in (user, agent, session)))
        found = graph.operations.newest(kinds=kinds, scope=scope, since=start)
        if grep := grep and Queries(graph, scope.user).text(grep):
            found = (o for o in found if any(grep.casefold() in text.casefold() for text in shapes.texts(o)))
        operations = list(islice(found, min(limit, sys.maxsize) or None))
        more = next(found, None) is not None
    if as_json:
        print_json([shapes.operation_shape(operation) for operation in operations])
    else:
        from .views import print_operations

        print_operations(operations, more=more)


@click.command()
@click.argument("op")
@click.option("--full", is_flag=True, help="Print long texts and lists whole.")
@json_option
@with_settings
def show(settings: Settings, op: str, full: bool, as_json: bool) -> None:
    """Show one operation with its inputs, outputs and decisions.

    OP is an operation's id, the provider's id for the call, or `last` for the newest answer.
    """
    with open_recording(settings.db) as recording:
        operation = find_operation(recording.graph, op)
        if as_json:
            print_json(shapes.full_shape(recording.graph, operation))
        else:
            from .detail import print_operation

            print_operation(recording.graph, operation, full=full)


@click.command()
@click.argument("op")
@click.option("--full", is_flag=True, help="Print the whole tree, however deep.")
@json_option
@with_settings
def trace(settings: Settings, op: str, full: bool, as_json: bool) -> None:
    """Show all that flowed into an operation."""
    with open_recording(settings.db) as recording:
        operation = find_operation(recording.graph, op)
        lineage = walk.trace(recording.graph, operation)
    if as_json:
        print_json(shapes.lineage_shape(lineage))
    else:
        from .views import print_lineage

        print_lineage(lineage, [operation.id], backward=True, full=full)


@click.command()
@click.argument("name", metavar="OP_OR_MEMORY")
@click.option("--full", is_flag=True, help="Print the whole tree, however deep.")
@json_option
@with_settings
def impact(settings: Settings, name: str, full: bool, as_json: bool) -> None:
    """Show all that an operation or a memory flowed into."""
    with open_recording(settings.db) as recording:
        lineage = _impact_of(recording.graph, name)
    if as_json:
        print_json({**shapes.lineage_shape(lineage), "prompts": lineage.prompts})
    else:
        from .views import print_lineage

        targets = {edge.target for edge in lineage.edges}
        print_lineage(lineage, [o.id for o in lineage.operations if o.id not in targets], backward=False, full=full)


def _impact_of(graph: Graph, name: str) -> walk.Lineage:
    try:
        return walk.impact(graph, find_operation(graph, name))
    except NotFoundError:
        if history := graph.memories.history(name):
            return walk.impact_of_memory(graph, history)
    raise NotFoundError(f"No operation or memory has the id {name!r}. `memtap ops` and `memtap beliefs` list the ids.")


@click.command()
@click.option("--user", metavar="ID", required=True)
@click.option("--at", metavar="TIME_OR_OP", help="An ISO 8601 time, an age such as 15m, or just after an operation.")
@json_option
@with_settings
def beliefs(settings: Settings, user: str, at: str | None, as_json: bool) -> None:
    """List a user's live memories, now or at an earlier moment."""
    with open_recording(settings.db) as recording:
        graph = recording.graph
        user = Queries(graph).id(user)
        versions = graph.memories.live(find_moment(graph, at) if at else END_OF_TIME - 1, user=user)
        if not versions and next(graph.operations.newest(scope=Scope(user)), None) is None:
            known = ", ".join(map(repr, graph.operations.users(_USERS_NAMED)))
            hint = f"Recorded users include: {known}." if known else _NO_USERS
            click.echo(f"Nothing is recorded for the user {user!r}. {hint}", err=True)
    if as_json:
        print_json([shapes.belief_shape(version) for version in versions])
    else:
        from .views import print_beliefs

        print_beliefs(versions)
