"""What `serve`, `ui` and `worker` share as commands that stay running: a log that may be JSON from its first line."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

import click

from .. import __version__
from ..errors import InputError, MemtapError
from ..recorder.processes import LOG_FORMAT_VARIABLE, log_to_stderr, logs_json
from .settings import Settings, load_settings
from .variables import misspelt

log = logging.getLogger(__name__)


class Service(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        formats = click.Choice(["text", "json"], case_sensitive=False)
        self.params.append(click.Option(["--log-format"], type=formats, help="The log's lines.  [default: text]"))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if chosen := self._log_format(args):
            os.environ[LOG_FORMAT_VARIABLE] = chosen
        if logs_json():
            log_to_stderr()
        with _errors_logged():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        del ctx.params["log_format"]  # The settings find it in the environment.
        for name, warning in misspelt(os.environ).items():
            if logs_json():
                log.warning("%s", warning, extra={"variable": name})
            else:
                click.echo(f"memtap: Warning: {warning}", err=True)
        with _errors_logged():
            return super().invoke(ctx)

    def _log_format(self, args: list[str]) -> str | None:
        """Found ahead of the other flags and settings, so that a mistake in those is reported in this format."""
        lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
        flags = cast("dict[str, object]", self.make_parser(lenient).parse_args(list(args))[0])
        flag, config = flags.get("log_format"), flags.get("config")
        if isinstance(flag, str):
            return flag
        if not os.environ.get(LOG_FORMAT_VARIABLE, "").strip():
            with suppress(InputError):
                config = config if isinstance(config, str) else os.environ.get("MEMTAP_CONFIG")
                if load_settings(config=config, environ={}).log_format == "json":
                    return "json"
        return None


@contextmanager
def _errors_logged() -> Generator[None]:
    try:
        yield
    except (MemtapError, click.ClickException) as error:
        if not logs_json():
            raise
        log.error("%s", error.format_message() if isinstance(error, click.ClickException) else error)
        raise click.exceptions.Exit(2) from None


def announce(
    greeting: str,
    as_json: bool,
    settings: Settings,
    ui: socket.socket,
    relay: socket.socket | None = None,
    **more: object,
) -> None:
    """Say that the ports are open. In a JSON log one line takes the banner's place; that of `--json` stays."""
    from ..proxy.listeners import url_of

    if logs_json():
        url = partial(url_of, secure=settings.tls_cert is not None)
        fields: dict[str, object] = {"version": __version__, "db": str(settings.db), "ui_url": url(ui)}
        if relay:
            routes = {route.name: route.upstream for route in settings.routes}
            fields |= {"url": url(relay), "routes": routes, "mode": settings.mode, "redact": settings.redact}
        log.info("memtap is listening on %s.", url(relay or ui), extra=fields | more)
    if as_json or not logs_json():
        click.echo(greeting)
