"""`memtap serve`: the proxy."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from ..address import Server
from ..errors import InputError, StoreBusyError, StoreDownError
from ..proxy.routes import REPORTS_KEY_VARIABLE, Route
from .policy import check_option, outbox_option, policy_of, retention_options
from .redaction import redaction_options
from .service import Service, announce
from .settings import Settings, with_settings

if TYPE_CHECKING:
    from ..proxy.listeners import Listeners
    from ..recorder.policy import Policy


@click.command(cls=Service)
@click.option("--host", metavar="H", help=f"The address to listen on.  [default: {Settings.host}]")
@click.option("--port", metavar="N", help=f"The port for traffic; 0 takes a free one.  [default: {Settings.port}]")
@click.option(
    "--ui-port", metavar="N", help=f"The port for the UI, /healthz and /metrics.  [default: {Settings.ui_port}]"
)
@click.option("--ui-host", metavar="H", help="Its address. Any but loopback needs tokens.  [default: --host]")
@click.option("--require-token", metavar="WHEN", help="For the UI: auto, always or remote.  [default: auto]")
@click.option(
    "--route",
    "routes",
    metavar="NAME=URL[@PORT]",
    multiple=True,
    help="Serve URL under /NAME, and with @PORT at the root of that port too. May be repeated.",
)
@click.option("--intercept-port", metavar="N", help="Also serve as an HTTPS_PROXY on this port; 0 takes a free one.")
@click.option(
    "--intercept-host",
    "intercept_hosts",
    metavar="HOST[:PORT]",
    multiple=True,
    help="Decrypt and record this host, besides the known ones and the routes'. May be repeated.",
)
@click.option(
    "--intercept-bind",
    metavar="H",
    help=f"Its address. Any but loopback needs MEMTAP_INTERCEPT_PASSWORD.  [default: {Settings.intercept_bind}]",
)
@click.option("--tls-cert", metavar="FILE", help="Speak HTTPS on the traffic, root and UI ports, with this PEM chain.")
@click.option("--tls-key", metavar="FILE", help="The file of its private key, unless that is in the same file.")
@click.option("--patch", metavar="FILE", help="Change the requests that this patch names, on their way.")
@click.option("--grace", metavar="SECONDS", help=f"Time for open calls on a stop.  [default: {Settings.grace:g}]")
@redaction_options
@retention_options
@click.option("--kinds", metavar="KINDS", help="Record only these kinds of operation, separated by commas.")
@check_option
@outbox_option
@click.option("--outbox-size", metavar="SIZE", help="The most that may wait there.  [default: 1GB]")
@click.option("--json", "as_json", is_flag=True, help="Print the addresses as one line of JSON when ready.")
@with_settings
def serve(settings: Settings, as_json: bool, **flags: object) -> None:
    """Relay an agent's calls to its backends, and record them.

    The routes openai, anthropic and mem0 exist by default.
    """
    from ..proxy import server
    from ..proxy.interception import prepare
    from ..proxy.listeners import listen
    from ..proxy.tls import server_context
    from ..proxy.ui_process import UiProcess
    from ..recorder.keeper import keeping
    from ..recorder.processes import command, log_to_stderr
    from ..recorder.redaction import schemes
    from ..store.keys import read_secret
    from ..web import options
    from . import patching
    from .greeting import addresses, banner
    from .ui import guarded_options

    settings = settings.override(**flags)
    for flag, given in (("--intercept-host", flags["intercept_hosts"]), ("--intercept-bind", flags["intercept_bind"])):
        if given and settings.intercept_port is None:
            raise InputError(f"{flag} has no effect without --intercept-port. Add --intercept-port 0.")
    patch, policy = patching.load(settings), policy_of(settings)
    settings.hand_down()
    policy.hand_down()
    schemes.check_usable(policy.redaction)
    tls = server_context(settings.tls_cert, settings.tls_key)
    with listen(
        settings.host,
        settings.port,
        settings.ui_port,
        settings.routes,
        settings.intercept_port,
        ui_host=settings.ui_host,
        intercept_bind=settings.intercept_bind,
        tls=tls,
        with_local=bool(tls) and REPORTS_KEY_VARIABLE in os.environ,
    ) as listeners:
        password = listeners.intercept and read_secret("MEMTAP_INTERCEPT_PASSWORD")
        interception = prepare(listeners, settings.routes, settings.intercept_hosts, os.environ, password)
        encrypted, warnings = _open_first(settings, policy)
        log_to_stderr()
        _warn_of_shared_passwords(settings.routes, listeners)
        for warning in warnings:
            logging.getLogger("memtap").warning("%s", warning)
        if patch:
            patching.announce(patch)
        greeting = (
            addresses(settings, listeners, interception, patch)
            if as_json
            else banner(settings, listeners, interception, encrypted)
        )
        recorder = command("record", settings.db)
        gauges = {role: command(role, settings.db) for role in ("backlog", "findings")}
        greet = partial(
            announce, greeting, as_json, settings, ui=listeners.ui, relay=listeners.main, encrypted=encrypted
        )
        ui = UiProcess(options.COMMAND, guarded_options(settings, listeners.ui).encoded())
        with keeping(settings.db, policy, settings.grace):
            server.serve(
                listeners,
                settings.routes,
                recorder,
                settings.grace,
                greet,
                interception,
                gauges,
                ui,
                patch and patch.patcher(),
            )


def _open_first(settings: Settings, policy: Policy) -> tuple[bool, list[str]]:
    """So that a bad database is one message, and not a recorder that fails to start. A store that is down is not bad.

    Returns whether it is encrypted, and warnings. A shared graph is the workers' concern, and may be a newer memtap's.
    """
    from ..recorder.redaction.schemes import declare
    from ..store import Journal, Recording, cipher, outbox

    if not isinstance(settings.db, Server):
        with Recording.open(settings.db, create=True) as recording:
            mixed = declare(recording.journal, policy.redaction)
            return recording.journal.encrypted, [mixed] if mixed else []
    mixed, is_kept = None, False
    with suppress(StoreDownError, StoreBusyError), Journal.open(settings.db, create=True) as journal:
        assert journal.fleet
        mixed = declare(journal, policy.redaction)
        is_kept = journal.fleet.is_held("pruning")
    outbox.make_folder(settings.outbox)
    warnings = [mixed] if mixed else []
    if policy.retention.removes and not is_kept:
        warnings.append("On PostgreSQL only a worker removes calls. Give `memtap worker` these limits or this mode.")
    if cipher.Key.named_by():
        warnings.append("The encryption key covers only the outbox. PostgreSQL's disks are yours to encrypt.")
    return False, warnings


def _warn_of_shared_passwords(routes: Sequence[Route], listeners: Listeners) -> None:
    from ..proxy.faults import warn
    from ..proxy.listeners import is_on_loopback

    for route in routes:
        if route.authorization and not is_on_loopback(listeners.main):
            warn(
                f"The route {route.name!r} holds a password, and the traffic port is not on loopback. Whoever can "
                "reach the port can use that password. Let the clients send their own, or limit who reaches the port."
            )
