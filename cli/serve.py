"""`memtap serve`: the proxy."""

from __future__ import annotations

import json
import logging
import os
import shlex
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from ..errors import InputError
from ..proxy.routes import REPORTS_KEY_VARIABLE, Route
from .policy import policy_of, retention_options
from .redaction import redaction_options
from .service import Service, announce
from .settings import Settings, with_settings

if TYPE_CHECKING:
    from ..proxy.interception import Interception
    from ..proxy.listeners import Listeners
    from .patching import PatchFile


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
@click.option("--check-every", metavar="AGE", help="Run `check` this often, and log its findings.")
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
    from ..store import Recording
    from ..web import options
    from . import patching
    from .ui import guarded_options

    settings = settings.override(**flags)
    if flags["intercept_hosts"] and settings.intercept_port is None:
        raise InputError("--intercept-host has no effect without --intercept-port. Add --intercept-port 0.")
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
        interception = prepare(listeners, settings.routes, settings.intercept_hosts, os.environ)
        # Opened here first, so that a bad database is one message and not a recorder that fails to start.
        with Recording.open(settings.db, create=True) as recording:
            mixed = schemes.declare(recording.journal, policy.redaction)
        log_to_stderr()
        _warn_of_shared_passwords(settings.routes, listeners)
        if mixed:
            logging.getLogger("memtap").warning("%s", mixed)
        if patch:
            patching.announce(patch)
        greeting = (
            _addresses(settings, listeners, interception, patch)
            if as_json
            else _banner(settings, listeners, interception)
        )
        recorder = command("record", settings.db)
        gauges = {role: command(role, settings.db) for role in ("backlog", "findings")}
        greet = partial(announce, greeting, as_json, settings, ui=listeners.ui, relay=listeners.main)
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


def _warn_of_shared_passwords(routes: Sequence[Route], listeners: Listeners) -> None:
    from ..proxy.faults import warn
    from ..proxy.listeners import is_on_loopback

    for route in routes:
        if route.authorization and not is_on_loopback(listeners.main):
            warn(
                f"The route {route.name!r} holds a password, and the traffic port is not on loopback. Whoever can reach "
                "the port can use that password. Let the clients send their own, or limit who reaches the port."
            )


def _addresses(
    settings: Settings, listeners: Listeners, interception: Interception | None, patch: PatchFile | None
) -> str:
    from ..proxy.listeners import port_of

    url = listeners.url(listeners.main)
    routes = {
        route.name: {
            "url": f"{url}/{route.name}",
            "root_url": listeners.url(listeners.roots[route]) if route in listeners.roots else None,
            "upstream": route.upstream,
        }
        for route in settings.routes
    }
    ui = {"ui_url": listeners.url(listeners.ui), "ui_port": port_of(listeners.ui)}
    relay = {"url": url, "port": port_of(listeners.main), **ui, "db": str(settings.db), "routes": routes}
    intercept = interception and {"url": listeners.url(interception.listener), "env": interception.variables}
    if listeners.local:
        relay["local_url"] = listeners.url(listeners.local)
    return json.dumps({**relay, "intercept": intercept, "patch": patch and patch.shape()})


def _banner(settings: Settings, listeners: Listeners, interception: Interception | None) -> str:
    url = listeners.url(listeners.main)
    rows = [(f"{url}/{route.name}", route.upstream) for route in settings.routes]
    rows += [(listeners.url(listener), route.upstream) for route, listener in listeners.roots.items()]
    width = max(len(local) for local, _ in rows)
    return "\n".join(
        [
            f"memtap is listening on {url} and recording to {click.format_filename(settings.db)}",
            "",
            *(f"  {local:<{width}}  ->  {upstream}" for local, upstream in rows),
            "",
            "Give each client the address on the left in place of the one on the right. For OpenAI:",
            "",
            f"  export OPENAI_BASE_URL={url}{_openai_path(settings.routes)}",
            "",
            *(_intercepting(interception) if interception else ()),
            f"See the answers at {listeners.url(listeners.ui)}",
            f"Health: {listeners.url(listeners.ui)}/healthz, and /metrics. Press Ctrl-C to stop.",
        ]
    )


def _intercepting(interception: Interception) -> list[str]:
    proxies = " and ".join(sorted({proxy.upstream for proxy in interception.onward.proxies.values()}))
    return [
        "Or leave the clients' addresses as they are, and give the agent these variables:",
        "",
        *(f"  export {name}={shlex.quote(value)}" for name, value in interception.variables.items()),
        "",
        *([f"That traffic leaves through your own proxy, {proxies}. The routes above do not.", ""] if proxies else ()),
    ]


def _openai_path(routes: Sequence[Route]) -> str:
    has_version = any(route.name == "openai" and route.base_path.endswith("/v1") for route in routes)
    return "/openai" if has_version else "/openai/v1"
