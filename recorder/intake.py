"""The recorder's end of the pipes whose protocol `proxy.handover` describes.

A thread reads ahead of the journal. So in a burst, or while the database is locked, the waiting
calls are in both processes, and outlive a kill of either.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import zstandard
from msgspec import DecodeError, Struct, msgpack

from ..model import Micros

MAX_AHEAD_BYTES = 32 * 1024 * 1024
IDLE_SECONDS = 1.0

_LENGTH_BYTES = 4
_BATCH_BYTES = 1024 * 1024
_SETTLED, _LOST = b"\0", b"\1"


class _Ended(Struct):
    ended_at: Micros


class Intake:
    def __init__(self, frames: int, receipts: int) -> None:
        self.said_goodbye = False
        self._frames = frames
        self._receipts = receipts
        self._change = threading.Condition()
        self._ahead: deque[bytes] = deque()
        self._ahead_bytes = 0
        self._ended = False
        self._last_frame = b""
        self._decompress = zstandard.ZstdDecompressor().decompress

    def batches(self, idle_seconds: float = IDLE_SECONDS) -> Iterator[list[bytes]]:
        """What has arrived, at once; an empty batch after each such pause. Ends when the relay does."""
        threading.Thread(target=self._read_ahead, daemon=True).start()
        self._send(_SETTLED)
        while not self._ended or self._ahead:
            batch = self._take_batch(idle_seconds)
            yield batch
            self._send(_SETTLED * len(batch))

    def report_lost(self, calls: int) -> None:
        self._send(_LOST * calls)

    def heard_up_to(self) -> Micros | None:
        """When the last call that arrived had ended. That is earlier than its arrival by all its time in the queue."""
        with suppress(DecodeError):
            return msgpack.decode(self._last_frame, type=_Ended).ended_at

    def _take_batch(self, idle_seconds: float) -> list[bytes]:
        batch: list[bytes] = []
        room = _BATCH_BYTES
        with self._change:
            self._change.wait_for(lambda: self._ahead or self._ended, idle_seconds)
            while self._ahead and room > 0:
                frame = self._ahead.popleft()
                self._ahead_bytes -= len(frame)
                self._last_frame = self._decompress(frame) if frame.startswith(zstandard.FRAME_HEADER) else frame
                batch.append(self._last_frame)
                room -= len(self._last_frame)
            self._change.notify()
        return batch

    def _read_ahead(self) -> None:
        try:
            with open(self._frames, "rb", _BATCH_BYTES, closefd=False) as pipe:
                while frame := self._read_frame(pipe):
                    with self._change:
                        self._ahead.append(frame)
                        self._ahead_bytes += len(frame)
                        self._change.notify()
                        self._change.wait_for(lambda: self._ahead_bytes < MAX_AHEAD_BYTES)
        finally:
            with self._change:
                self._ended = True
                self._change.notify()

    def _read_frame(self, pipe: BinaryIO) -> bytes | None:
        """None at the end. A relay that was killed may have left half a frame."""
        with suppress(ConnectionError):
            prefix = pipe.read(_LENGTH_BYTES)
            self.said_goodbye = prefix == bytes(_LENGTH_BYTES)
            frame = pipe.read(length := int.from_bytes(prefix))
            return frame if len(frame) == length else None

    def _send(self, receipts: bytes) -> None:
        # A relay that was killed may have left frames behind, and those are still worth reading.
        with suppress(ConnectionError):
            while receipts:
                receipts = receipts[os.write(self._receipts, receipts) :]
