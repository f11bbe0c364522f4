"""What `serve` prints once its ports are open: a banner for people, or the addresses as JSON."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence

import click

from ..address import Server
from ..proxy.interception import Interception
from ..proxy.listeners import Listeners, port_of
from ..proxy.routes import Route
from .patching import PatchFile
from .policy import describe, policy_of
from .settings import Settings

_WITH_PASSWORD = "Add the password to each proxy address, as in http://memtap:PASSWORD@HOST:PORT."


def addresses(
    settings: Settings, listeners: Listeners, interception: Interception | None, patch: PatchFile | None
) -> str:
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
    if intercept and interception and interception.passwords:
        intercept |= {"needs_password": True}
    if listeners.local:
        relay["local_url"] = listeners.url(listeners.local)
    return json.dumps({**relay, "intercept": intercept, "patch": patch and patch.shape()})


def banner(settings: Settings, listeners: Listeners, interception: Interception | None, encrypted: bool) -> str:
    url = listeners.url(listeners.main)
    rows = [(f"{url}/{route.name}", route.upstream) for route in settings.routes]
    rows += [(listeners.url(listener), route.upstream) for route, listener in listeners.roots.items()]
    width = max(len(local) for local, _ in rows)
    return "\n".join(
        [
            f"memtap is listening on {url} and recording to {click.format_filename(str(settings.db))}"
            + (", encrypted" if encrypted else ""),
            *_policy(settings),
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


def _policy(settings: Settings) -> list[str]:
    policy = policy_of(settings)
    if not isinstance(settings.db, Server):
        return describe(policy)
    shipping = f"Calls go there by way of {click.format_filename(settings.outbox)}. `memtap worker` derives the graph."
    return [shipping, *describe(policy, removing=False)]


def _intercepting(interception: Interception) -> list[str]:
    proxies = " and ".join(sorted({proxy.upstream for proxy in interception.onward.proxies.values()}))
    return [
        "Or leave the clients' addresses as they are, and give the agent these variables:",
        "",
        *(f"  export {name}={shlex.quote(value)}" for name, value in interception.variables.items()),
        "",
        *([_WITH_PASSWORD, ""] if interception.passwords else ()),
        *([f"That traffic leaves through your own proxy, {proxies}. The routes above do not.", ""] if proxies else ()),
    ]


def _openai_path(routes: Sequence[Route]) -> str:
    has_version = any(route.name == "openai" and route.base_path.endswith("/v1") for route in routes)
    return "/openai" if has_version else "/openai/v1"
