"""The process that serves the UI and its API. It starts with the first visitor, so a sidecar pays nothing for it."""

from __future__ import annotations

import asyncio
import ipaddress
import secrets
import socket
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from contextlib import suppress

from .listeners import LOOPBACK, port_of

VISITOR_HEADER = "x-memtap-visitor"
"""The relay's key, the visitor's address, and the address that they called."""


def is_local(peer: str, own: str) -> bool:
    """A client that calls one of its own machine's addresses comes from that address."""
    address = ipaddress.ip_address(peer)
    return peer == own or (getattr(address, "ipv4_mapped", None) or address).is_loopback


class UiProcess:
    def __init__(self, command: Sequence[str], options: bytes) -> None:
        """The command gets a listener's descriptor as its last argument, and reads `options` and `key` as lines."""
        self._command, self._options = command, options
        self.key = secrets.token_hex(16)
        """Anybody on this machine can reach the process's own port. It answers only those who show this."""
        self._process: Process | None = None
        self._port = 0
        self._starting: asyncio.Task[None] | None = None

    async def connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A connection waits in the socket's queue until the process is ready, and is reset if that dies."""
        is_running = self._process is not None and self._process.returncode is None
        if self._starting is None or (self._starting.done() and not is_running):
            self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)  # A visitor who leaves must not leave a process half started.
        return await asyncio.open_connection(LOOPBACK, self._port)

    async def _start(self) -> None:
        with socket.create_server((LOOPBACK, 0)) as listener:
            descriptor, self._port = listener.fileno(), port_of(listener)
            # In a session of its own, Ctrl-C does not reach it. It ends with its input, however the relay ends.
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                str(descriptor),
                stdin=PIPE,
                stdout=DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,
            )
        assert self._process.stdin
        self._process.stdin.write(b"%b\n%b\n" % (self._options, self.key.encode()))

    async def stop(self) -> None:
        """It has nothing to finish: feedback is committed before it is acknowledged."""
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
