"""`memtap ui`: the UI and its API, without the proxy."""

from __future__ import annotations

import json
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from .service import Service, announce
from .settings import Settings, with_settings

if TYPE_CHECKING:
    from ..web.options import Options


@click.command(cls=Service)
@click.option(
    "--ui-port",
    "--port",
    metavar="N",
    help=f"The port, on loopback; 0 takes a free one.  [default: {Settings.ui_port}]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the address as one line of JSON when ready.")
@with_settings
def ui(settings: Settings, ui_port: str | None, as_json: bool) -> None:
    """Browse a recording, and serve its JSON API.

    `serve` and `run` have the same on their UI port.
    """
    from ..proxy.listeners import LOOPBACK, bind, port_of, url_of

    settings = settings.override(ui_port=ui_port)
    with bind(LOOPBACK, settings.ui_port, "--ui-port") as listener:
        url = url_of(listener)
        if as_json:
            greeting = json.dumps({"ui_url": url, "ui_port": port_of(listener), "db": str(settings.db)})
        else:
            greeting = f"The UI for {click.format_filename(settings.db)} is at {url}. Press Ctrl-C to stop."
        serve_ui(settings, listener, partial(announce, greeting, as_json, settings, ui=listener))


def web_options(settings: Settings) -> Options:
    from ..web.options import Options

    return Options(str(settings.db.absolute()), settings.judge, settings.judge_endpoint, settings.judge_model)


def serve_ui(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Until a signal says stop. What a proxy left underived is derived meanwhile."""
    from ..recorder.deriver import Deriver
    from ..recorder.processes import command, log_to_stderr
    from ..web.server import server_for
    from ..web.site import opened

    options = web_options(settings)
    with opened(options) as site:
        _ = site.judge  # So that a bad database or judge is one message, and not an error on every page.
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        deriver = Deriver(command("derive", settings.db))
        stack.callback(deriver.stop)
        deriver.keep_running()
        deriver.nudge()
        server = server_for(options)
        on_ready()
        server.run([listener])
