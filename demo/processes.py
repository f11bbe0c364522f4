"""The demo's child processes. Each is a context manager that stops its child however the block ends."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import httpx
import msgspec

from ..address import Address, Server
from ..errors import ServeError
from ..model import Value
from ..store.keys import encryption_variables, read_secret
from .loopback import HOST

Shape = TypeVar("Shape")

START_SECONDS = 60
STOP_SECONDS = 20

_DIVERTING_PREFIXES = ("OPENAI_", "OPENROUTER_", "CHROMA_", "MEM0_", "MEMTAP_", "OTEL_")

# The `chroma` script ends in this call, after two seconds of importing a client that the server does not use.
_CHROMA = "import sys, chromadb_rust_bindings as chroma; chroma.cli(['chroma', *sys.argv[1:]])"
_MEMTAP = "from memtap.cli.main import main; main()"
# Where spaCy happens to be installed, mem0 would download a model for it.
_AGENT = "import runpy, sys; sys.modules['spacy'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"


@dataclass(frozen=True)
class _Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def failure(self, what: str) -> ServeError:
        last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        return ServeError(f"{self.name} {what}: {last_line}" if last_line else f"{self.name} {what}.")

    def send(self, document: object) -> None:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):  # The next `receive` says why the child is gone.
            self.process.stdin.write(msgspec.json.encode(document) + b"\n")
            self.process.stdin.flush()

    def receive(self, shape: type[Shape]) -> Shape:
        """The next line of output that has this shape; a library may print lines of its own."""
        for line in self.process.stdout or ():
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(line, type=shape)
        raise self.failure("stopped")

    def wait_for(self, url: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False, timeout=1) as client:
            while self.process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get(url).is_success:
                        return
                if time.monotonic() > deadline:
                    raise self.failure(f"was not ready after {START_SECONDS} seconds")
                time.sleep(0.05)
        raise self.failure("could not start")


def sealed_environment() -> dict[str, str]:
    """This process's variables, less keys and whatever could send a client somewhere else."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(_DIVERTING_PREFIXES) and not name.upper().endswith("_PROXY")
    }
    return kept | {"NO_PROXY": "*", "MEM0_TELEMETRY": "false", "ANONYMIZED_TELEMETRY": "false"}


@contextmanager
def _running(
    name: str, arguments: list[str], folder: Path, variables: Mapping[str, str] | None = None, *, talks: bool = False
) -> Generator[_Child]:
    """Runs Python code in `folder`, where no .env file of the user's is picked up."""
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-c", *arguments],
            cwd=folder,
            env={**sealed_environment(), **(variables or {})},
            stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
            stdout=subprocess.PIPE if talks else output,
            stderr=output,
        )
    try:
        yield _Child(name, process, log)
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            process.kill()
            process.communicate()


@contextmanager
def chroma_server(folder: Path) -> Generator[str]:
    """A real `chroma run` with its data in `folder`. Yields its URL."""
    with socket.create_server((HOST, 0)) as placeholder:
        port: int = placeholder.getsockname()[1]
    arguments = [_CHROMA, "run", "--path", str(folder / "chroma"), "--host", HOST, "--port", str(port)]
    with _running("Chroma", arguments, folder) as child:
        child.wait_for(f"http://{HOST}:{port}/api/v2/heartbeat")
        yield f"http://{HOST}:{port}"


class _Listening(Value, frozen=True):
    url: str


@contextmanager
def memtap_proxy(db: Address, routes: Mapping[str, str], folder: Path) -> Generator[str]:
    """A real `memtap serve`. Yields its URL; afterwards, all that it relayed is in the journal."""
    arguments = [_MEMTAP, "serve", "--json", f"--db={db.absolute()}", f"--host={HOST}", "--port=0", "--ui-port=0"]
    # The agent is stopped first, so nobody is waiting for a call that is still open.
    arguments += ["--grace=0.5", *(f"--route={name}={url}" for name, url in routes.items())]
    password = isinstance(db, Server) and (db.password or read_secret("MEMTAP_DB_PASSWORD"))
    secrets = encryption_variables() | ({"MEMTAP_DB_PASSWORD": password} if password else {})
    with _running("The proxy", arguments, folder, secrets, talks=True) as child:
        yield child.receive(_Listening).url


class _AgentReply(Value, frozen=True):
    reply: str


@contextmanager
def finance_agent(variables: Mapping[str, str], folder: Path) -> Generator[Callable[[str, str], str]]:
    """Yields a function from a user and a message to the agent's reply."""
    arguments = [_AGENT, str(Path(__file__).with_name("agent.py"))]
    with _running("The agent", arguments, folder, {**variables, "MEM0_DIR": str(folder / "mem0")}, talks=True) as child:

        def chat(user: str, message: str) -> str:
            child.send({"user": user, "message": message})
            return child.receive(_AgentReply).reply

        yield chat
