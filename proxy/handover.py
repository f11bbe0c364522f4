"""The way from the relay to the recorder process. Nothing here ever makes traffic wait.

To the recorder's standard input go frames: a four-byte big-endian length, then a `Capture` or a
`Gap` in MessagePack, which may be compressed with Zstandard. An empty frame says that the relay is
stopping with nothing left to send.

From its standard output come single bytes: a zero when it is ready and for each record settled,
and a one for each call that it could not write.

What a dead recorder had not settled is sent again; the journal skips a call that it has. The batch
that it was working on goes one record at a time. A record that is alone with a second recorder
when that dies is what kills them, and is given up.
"""

from __future__ import annotations

import asyncio
import logging
from asyncio.subprocess import PIPE, Process
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import zstandard
from msgspec import msgpack

from ..errors import ServeError
from ..model import Capture, Gap
from . import faults

log = logging.getLogger(__name__)

MAX_QUEUE_BYTES = 128 * 1024 * 1024
"""About ten seconds of a locked database, at a thousand of Mem0's calls a second."""
COMPRESSING_BYTES = 32 * 1024 * 1024
"""From here on the queue is worth stretching, at about the cost of relaying each call once more."""
GATHER_SECONDS = 0.01
"""Calls go over in batches. Waking the recorder for each would cost both processes more than the call itself."""
RESTART_SECONDS = 1.0
MAX_RESTARTS_WHEN_STOPPING = 3

_BATCH_BYTES = 1024 * 1024
"""The recorder takes no more at a time, but for one last record."""
_GOODBYE = bytes(4)
_SETTLED = 0
_encode = msgpack.Encoder().encode
_MAX_COMPRESSED_BYTES = 1024 * 1024
"""Compressing more than this at once would hold up other calls for over 10 ms."""


@dataclass(slots=True)
class _Entry:
    payload: bytes
    """An encoded capture. Empty when the entry stands for its gap."""
    gap: Gap
    """What the journal lacks if the payload never reaches it."""
    suspect: bool = False


class Handover:
    def __init__(self, command: Sequence[str], max_bytes: int = MAX_QUEUE_BYTES) -> None:
        self.held_bytes = 0
        self.pending = 0
        """Calls that are on their way to the journal."""
        self.dropped = 0
        self.restarts = 0
        self._command = command
        self._max_bytes = max_bytes
        self._waiting: deque[_Entry] = deque()
        self._unsettled: deque[_Entry] = deque()
        self._work = asyncio.Event()
        self._all_settled = asyncio.Event()
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._closing = False
        self._process: Process | None = None
        self._supervisor: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Returns once the recorder is ready."""
        if not await self._spawn():
            raise ServeError("The recorder could not start, so nothing was served. Its own message is above.")
        self._supervisor = asyncio.create_task(self._supervise())

    def put(self, capture: Capture) -> None:
        payload = _encode(capture)
        if self.held_bytes + len(payload) <= self._max_bytes:
            if self.held_bytes > COMPRESSING_BYTES and len(payload) <= _MAX_COMPRESSED_BYTES:
                payload = self._compress(payload)
            payload = bytes(memoryview(payload))  # Both libraries' results keep room in reserve, and a copy does not.
            self.held_bytes += len(payload)
            self.pending += 1
            self._waiting.append(_Entry(payload, Gap(capture.started_at, capture.ended_at, "unclean_stop", 1)))
        else:
            faults.warn("The recorder cannot keep up. Calls are still relayed, and counted as dropped in `status`.")
            self.dropped += 1
            gap = Gap(capture.started_at, capture.ended_at, "overflow", 1)
            if self._waiting and not self._waiting[-1].payload:
                gap = gap.joined(self._waiting.pop().gap)
            self._waiting.append(_Entry(b"", gap))
        self._work.set()

    async def close(self) -> None:
        """Returns once the recorder has journalled everything and left. Cancelling it kills the recorder."""
        self._closing = True
        self._work.set()
        try:
            if self._supervisor:
                await self._supervisor
        finally:
            if self._process and self._process.returncode is None:
                with suppress(ProcessLookupError):
                    self._process.kill()
                await self._process.wait()

    @property
    def unrecorded(self) -> int:
        """The calls that are not known to be in the journal, as themselves or as a gap."""
        return sum(entry.gap.dropped for entry in (*self._unsettled, *self._waiting))

    async def _spawn(self) -> bool:
        try:
            self._process = await asyncio.create_subprocess_exec(*self._command, stdin=PIPE, stdout=PIPE)
        except OSError as error:
            log.error("Cannot start the recorder: %s.", error.strerror)
            return False
        assert self._process.stdout
        if await self._process.stdout.read(1):
            return True
        await self._process.wait()
        return False

    async def _supervise(self) -> None:
        restarts_when_stopping, left = 0, 0
        while True:
            status = await self._run_recorder()
            self._take_back_unsettled()
            if self._closing and not self._waiting:
                return
            log.warning("The recorder ended with status %s and is being restarted. Traffic is not affected.", status)
            self.restarts += 1
            if self.pending != left:  # The last one got somewhere.
                restarts_when_stopping, left = 0, self.pending
            while True:
                restarts_when_stopping += self._closing
                if restarts_when_stopping > MAX_RESTARTS_WHEN_STOPPING:
                    return
                if await self._spawn():
                    break
                await asyncio.sleep(RESTART_SECONDS)

    def _take_back_unsettled(self) -> None:
        room = _BATCH_BYTES
        for entry in self._unsettled:
            if entry.suspect and entry.payload:
                self._let_go(entry)
                self.dropped += 1
            entry.suspect = room > 0
            room -= len(entry.payload)
        self._waiting.extendleft(reversed(self._unsettled))
        self._unsettled.clear()

    def _let_go(self, entry: _Entry) -> None:
        self.held_bytes -= len(entry.payload)
        self.pending -= bool(entry.payload)
        entry.payload = b""

    async def _run_recorder(self) -> int:
        process = self._process
        if not (process and process.stdin and process.stdout):
            raise RuntimeError("The recorder was not started")
        feeding = asyncio.create_task(self._feed(process.stdin))
        try:
            with suppress(OSError):
                while receipts := await process.stdout.read(65536):
                    self._settle(receipts)
        finally:
            feeding.cancel()
        process.stdin.close()
        return await process.wait()

    def _settle(self, receipts: bytes) -> None:
        settled = receipts.count(_SETTLED)
        self.dropped += len(receipts) - settled
        for _ in range(settled):
            self._let_go(self._unsettled.popleft())
        if not self._unsettled:
            self._all_settled.set()

    async def _feed(self, pipe: asyncio.StreamWriter) -> None:
        # uvloop reports a write to a closed pipe as a RuntimeError.
        with suppress(OSError, RuntimeError):
            while self._waiting or not self._closing:
                if not self._waiting:
                    self._work.clear()
                    await self._work.wait()
                    await asyncio.sleep(GATHER_SECONDS)
                    continue
                alone = self._waiting[0].suspect
                self._all_settled.clear()
                pipe.writelines(self._next_batch(0 if alone else _BATCH_BYTES))
                await (self._all_settled.wait() if alone else pipe.drain())
            pipe.write(_GOODBYE)

    def _next_batch(self, room: int) -> list[bytes]:
        frames: list[bytes] = []
        while self._waiting and room >= 0:
            self._unsettled.append(entry := self._waiting.popleft())
            payload = entry.payload or _encode(entry.gap)
            frames += (len(payload).to_bytes(4), payload)
            room -= len(payload)
        return frames
