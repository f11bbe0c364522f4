"""The entry point."""

from __future__ import annotations

import codecs
import errno
import os
import sys
from importlib import import_module
from keyword import iskeyword

import click

from .. import __version__
from ..errors import MemtapError
from .output import in_ascii, printable

_COMMANDS = {
    "demo": "demo",
    "run": "run",
    "serve": "serve",
    "ui": "ui",
    "worker": "worker",
    "explain": "explain",
    "report": "report",
    "check": "check",
    "replay": "replay",
    "fix": "fix",
    "stress": "stress",
    "ops": "browse",
    "show": "browse",
    "trace": "browse",
    "impact": "browse",
    "beliefs": "browse",
    "export": "export",
    "doctor": "doctor",
    "health": "health",
    "status": "upkeep",
    "prune": "prune",
    "rebuild": "upkeep",
    "encrypt": "encrypt",
    "mapping": "mapping",
    "token": "token",
    "forget": "forget",
    "fleet": "fleet",
    "import": "importing",
}
"""Each command's module, in the order of the help page."""
_PIPE_CLOSED = 141
"""What a shell reports for SIGPIPE. click and rich would exit with 1, which means findings."""


class _Failure(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _COMMANDS.get(cmd_name)
        return (
            getattr(import_module(f".{module}", __package__), cmd_name + "_" * iskeyword(cmd_name)) if module else None
        )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except MemtapError as error:
            raise _Failure(printable(str(error))) from None
        except BrokenPipeError:
            _discard_output()
            raise click.exceptions.Exit(_PIPE_CLOSED) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            _discard_output()
            raise _Failure("The output could not be written, because the disk is full. Free some space.") from None


def _discard_output() -> None:
    """Python flushes what is left as it exits, and would fail a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="memtap")
def cli() -> None:
    """Record an agent's memory traffic, and name the operation that made an answer wrong.

    Start with `memtap demo`. Start your own agent with `memtap run -- python agent.py`, and when an
    answer is wrong run `memtap explain last --expected "the right answer"`.
    """


def main() -> None:
    codecs.register_error("memtap", in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="memtap")
    # Bytes that are not UTF-8 reach Python as lone surrogates, which SQLite refuses. A path keeps them,
    # and so does the command that `run` starts.
    arguments = sys.argv[1:]
    if arguments[:1] != ["run"]:
        arguments = [word if os.path.exists(word) else word.encode(errors="replace").decode() for word in arguments]
    cli(arguments, prog_name="memtap")
