"""`memtap serve` beside a command that `memtap run` has started.

It has a session of its own, so Ctrl-C reaches only the command, which may still make calls as it ends. Its arguments
come on standard input, because a route's URL may hold a password. When that input ends, it stops: however `run` dies,
no proxy is left behind.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress

import click
import msgspec

from ..errors import ServeError


class Interception(msgspec.Struct):
    env: dict[str, str]
    needs_password: bool = False


class Ready(msgspec.Struct):
    """What `run` needs of the line that `serve --json` prints."""

    url: str
    intercept: Interception | None = None
    ui_url: str = ""
    local_url: str | None = None
    """Where the command finds a proxy whose other ports speak TLS."""


@contextmanager
def serving(arguments: Sequence[str], variables: Mapping[str, str | None]) -> Generator[Ready]:
    """Once the block has ended, all traffic is in the journal. A variable that is None is unset."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    environment = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
    assert process.stdin
    assert process.stdout
    try:
        with suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), json.dumps(["serve", "--json", *arguments]).encode() + b"\n")
        if not (line := process.stdout.readline()):
            raise ServeError("The proxy could not start, so the command was not run. Its own message is above.")
        yield msgspec.json.decode(line, type=Ready)
        if process.poll() is not None:
            click.echo(f"memtap: The proxy ended early, with status {process.returncode}.", err=True)
    finally:
        process.stdin.close()
        while process.poll() is None:
            try:
                process.wait()
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)  # It has said what a Ctrl-C gives up.
        process.stdout.close()


def _stop_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    from .main import main

    sys.argv[1:] = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    main()
