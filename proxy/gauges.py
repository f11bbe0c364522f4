"""Figures that only the files know. A short-lived process reads them on demand, so the relay never does."""

from __future__ import annotations

import asyncio
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic, time

import msgspec

PATIENCE_SECONDS = 4
"""How long a scrape waits for new figures before it takes the last ones. Prometheus gives up after ten."""
REST_FACTOR = 4
"""After a reading, the next waits this many times as long as it took. No scraper can keep the machine busy."""


class Gauge:
    def __init__(self, command: Sequence[str]) -> None:
        """The command prints a JSON object of whole numbers."""
        self.values: dict[str, int] = {}
        self.read_at: float | None = None
        self._command = command
        self._reading: asyncio.Task[None] | None = None
        self._rests_until = 0.0

    async def refresh(self) -> None:
        if not self._reading and monotonic() >= self._rests_until:
            self._reading = asyncio.create_task(self._read())
            await asyncio.wait([self._reading], timeout=PATIENCE_SECONDS)

    async def _read(self) -> None:
        began, began_at = monotonic(), time()
        try:
            self.values, self.read_at = msgspec.json.decode(await self._output(), type=dict[str, int]), began_at
        except (OSError, ValueError):
            self.values, self.read_at = {}, None  # An absent figure is better than one that has stopped moving.
        finally:
            self._reading, self._rests_until = None, monotonic() + REST_FACTOR * (monotonic() - began)

    async def _output(self) -> bytes:
        process = await asyncio.create_subprocess_exec(*self._command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        assert process.stdin
        assert process.stdout
        try:
            return await process.stdout.read()
        finally:
            process.stdin.close()  # It ends with its input, and so with the relay, however that ends.
            with suppress(OSError):
                await process.wait()
