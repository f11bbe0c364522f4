"""`memtap ui`: the UI and its API, without the proxy."""

from __future__ import annotations

import json
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from ..errors import StoreDownError
from .service import Service, announce
from .settings import Settings, with_settings

if TYPE_CHECKING:
    from ..web.options import Options

log = logging.getLogger(__name__)


@click.command(cls=Service)
@click.option(
    "--ui-host", "--host", metavar="H", help="The address. Any but loopback needs tokens.  [default: 127.0.0.1]"
)
@click.option(
    "--ui-port",
    "--port",
    metavar="N",
    help=f"The port; 0 takes a free one.  [default: {Settings.ui_port}]",
)
@click.option("--require-token", metavar="WHEN", help="auto, always or remote.  [default: auto]")
@click.option("--tls-cert", metavar="FILE", help="Speak HTTPS, with this PEM chain.")
@click.option("--tls-key", metavar="FILE", help="The file of its private key, unless that is in the same file.")
@click.option("--json", "as_json", is_flag=True, help="Print the address as one line of JSON when ready.")
@with_settings
def ui(settings: Settings, as_json: bool, **flags: object) -> None:
    """Browse a recording, and serve its JSON API.

    `serve` and `run` have the same on their UI port.
    """
    from ..proxy.listeners import LOOPBACK, bind, port_of, url_of

    settings = settings.override(**flags)
    with bind(settings.ui_host or LOOPBACK, settings.ui_port, "--ui-port", "--ui-host") as listener:
        url = url_of(listener, secure=settings.tls_cert is not None)
        if as_json:
            greeting = json.dumps({"ui_url": url, "ui_port": port_of(listener), "db": str(settings.db)})
        else:
            greeting = f"The UI for {click.format_filename(str(settings.db))} is at {url}. Press Ctrl-C to stop."
        serve_ui(settings, listener, partial(announce, greeting, as_json, settings, ui=listener))


def web_options(settings: Settings) -> Options:
    from ..web.options import Options

    return Options(str(settings.db.absolute()), settings.judge, settings.judge_endpoint, settings.judge_model)


def guarded_options(settings: Settings, listener: socket.socket) -> Options:
    """For a UI on this listener. The log is told what stands between its visitors and the recording."""
    from msgspec.structs import replace

    from ..proxy.listeners import is_on_loopback
    from ..store import Journal
    from ..store.access import environment_token

    is_exposed, tls = not is_on_loopback(listener), settings.tls_cert is not None
    # A reverse proxy or a service mesh on this machine makes every visitor look local.
    needs_token = {"auto": is_exposed, "always": True, "remote": False}[settings.require_token]
    has_tokens = True  # While the store is down, nobody is let in anyway.
    with suppress(StoreDownError), Journal.open(settings.db) as journal:
        has_tokens = environment_token() is not None or any(t.state == "active" for t in journal.access.tokens())
    if needs_token and not has_tokens:
        log.warning(
            "The UI and its API need a token, and none is active. Make one with `memtap token create NAME`, or set "
            "MEMTAP_TOKEN.%s",
            " On --ui-host 127.0.0.1 they need none." if settings.require_token == "auto" else "",
        )
    if is_exposed and has_tokens and not tls:
        log.warning(
            "The UI is on a network without TLS, so tokens and users' words cross it in the clear. "
            "Give --tls-cert, unless a proxy or a mesh in front of it encrypts."
        )
    return replace(web_options(settings), needs_token=needs_token, tls=tls)


def serve_ui(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Until a signal says stop. What a proxy left underived is derived meanwhile."""
    from ..proxy.tls import server_context
    from ..recorder.deriver import Deriver
    from ..recorder.processes import command, log_to_stderr
    from ..web.server import server_for
    from ..web.site import opened

    tls = server_context(settings.tls_cert, settings.tls_key)
    with opened(web_options(settings)) as site:
        _ = site.judge  # So that a bad database or judge is one message, and not an error on every page.
    log_to_stderr()
    options = guarded_options(settings, listener)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        deriver = Deriver(command("derive", settings.db))
        stack.callback(deriver.stop)
        deriver.keep_running()
        deriver.nudge()
        server = server_for(options, tls)
        on_ready()
        server.run([listener])
