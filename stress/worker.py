"""A memory system in a child process, where the hook sees its embedded stores and where it may crash or hang."""

from __future__ import annotations

import os
import select
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ..errors import MemtapError
from ..files import private
from ..proxy import hook, variables
from ..text import shorten
from .child import Call, Open, Returned
from .systems import Choice, Service

_MAIN = "import sys; from memtap.stress.child import main; main(*map(int, sys.argv[1:]))"
_STOP_SECONDS = 10
_DIVERTING = ("OPENAI_", "OPENROUTER_", "MEMTAP_", "OTEL_")
_DIVERTING_OURS = ("CHROMA_", "MEM0_")
"""A user's own system may well be set up by these."""
_QUIET = {
    "MEM0_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}


class SystemFailure(MemtapError):
    """The system raised, crashed or hung. Other systems can still run."""


def environment(system: Choice, llm: Service, reports: str, home: Path) -> dict[str, str]:
    """Whatever speaks OpenAI's protocol finds the gate, and nothing else."""
    dropped = _DIVERTING + (_DIVERTING_OURS if system.adapter else ())
    kept = {
        name: value for name, value in os.environ.items() if name == "CHROMA_API_KEY" or not name.startswith(dropped)
    }
    path = [str(Path(hook.__file__).with_name("path")), *map(os.path.abspath, _python_path())]
    return (
        kept
        | variables.bypassing(llm.url, os.environ)
        | _QUIET
        | {"OPENAI_BASE_URL": llm.url, "OPENAI_API_BASE": llm.url, "OPENAI_API_KEY": llm.key, "MEM0_DIR": str(home)}
        | {hook.ADDRESS_VARIABLE: reports, "PYTHONPATH": os.pathsep.join(path)}
    )


def _python_path() -> list[str]:
    return [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


class Worker:
    """It has a session of its own, so Ctrl-C does not break into the system. It holds `lock` until it has ended."""

    def __init__(self, name: str, variables: Mapping[str, str], log: Path, lock: int, patience: float) -> None:
        self._name, self._log, self._patience = name, log, patience
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        with open(log, "ab", opener=private) as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _MAIN, str(their_input), str(their_output)],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(their_input, their_output, lock),
                start_new_session=True,
                umask=0o077,
            )
        os.close(their_input)
        os.close(their_output)
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")

    def ask(self, request: Open | Call) -> Returned:
        doing = "start" if isinstance(request, Open) else request.method
        with suppress(BrokenPipeError):  # The empty reply below says so.
            self._requests.write(msgspec.json.encode(request) + b"\n")
            self._requests.flush()
        if not select.select([self._replies], [], [], self._patience)[0]:
            raise self._failure(f"did not {doing} within {self._patience:g} seconds")
        if not (line := self._replies.readline()).endswith(b"\n"):
            raise self._failure(f"crashed when it was to {doing}")
        if (reply := msgspec.json.decode(line, type=Returned)).error is not None:
            raise self._failure(f"could not {doing}. {shorten(reply.error, 400).rstrip('.')}")
        return reply

    def _failure(self, what: str) -> SystemFailure:
        return SystemFailure(f"{self._name} {what}. Its output is in {self._log}.")

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
        finally:
            self._process.kill()
            self._process.wait()
            self._replies.close()
