"""`memtap worker`: derivation and upkeep for a fleet."""

from __future__ import annotations

import json
import logging
import signal
import time
from contextlib import ExitStack, suppress

import click

from .. import __version__
from ..errors import StoreBusyError, StoreDownError
from ..recorder.deriver import Deriver
from ..recorder.processes import command, log_to_stderr, logs_json
from ..store import Recording
from .policy import check_option, describe, policy_of, retention_options
from .service import Service
from .session import shared_store
from .settings import Settings, with_settings

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.5


@click.command(cls=Service)
@retention_options
@check_option
@click.option("--retire-after", metavar="AGE", help="Give up on a sidecar that is silent this long.  [default: 15m]")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON when ready.")
@with_settings
def worker(settings: Settings, as_json: bool, **flags: object) -> None:
    """Derive the graph of a fleet on PostgreSQL, and apply retention.

    Run any number of them. They share the work, and take over from one that dies.
    """
    settings = settings.override(**flags)
    db, policy = shared_store(settings.db, "worker"), policy_of(settings)
    policy.hand_down()
    with suppress(StoreBusyError, StoreDownError):  # Its processes say so, and keep trying.
        Recording.open(db, create=True).close()
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A call that ends the process that reads it must not end the worker.
    processes = [Deriver(command("derive", db)), Deriver(command("keep", db), "retention")]
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        for process in processes:
            stack.callback(process.stop)
            process.keep_running()
        _greet(str(db), describe(policy, recording=False), as_json)
        while True:
            time.sleep(_WATCH_SECONDS)
            for process in processes:
                process.keep_running()


def _greet(db: str, limits: list[str], as_json: bool) -> None:
    if logs_json():
        log.info("memtap is deriving %s.", db, extra={"version": __version__, "db": db})
    if as_json:
        click.echo(json.dumps({"db": db}))
    elif not logs_json():
        click.echo("\n".join([f"memtap is deriving {db}. Press Ctrl-C to stop.", *limits]))
