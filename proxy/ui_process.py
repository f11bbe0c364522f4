"""The process that serves the UI and its API. It starts with the first visitor, so a sidecar pays nothing for it."""

from __future__ import annotations

import asyncio
import socket
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from contextlib import suppress

from .listeners import LOOPBACK, port_of


class UiProcess:
    def __init__(self, command: Sequence[str], options: bytes) -> None:
        """The command gets a listening socket's descriptor as its last argument, and `options` as a line of input."""
        self._command, self._options = command, options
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
        self._process.stdin.write(self._options + b"\n")

    async def stop(self) -> None:
        """It has nothing to finish: feedback is committed before it is acknowledged."""
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
