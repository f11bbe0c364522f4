"""The recorder's end of the pipes whose protocol `proxy.handover` describes."""

from __future__ import annotations

import os
import select
from collections.abc import Iterator
from contextlib import suppress

from msgspec import DecodeError, Struct, msgpack

from ..model import Micros

_LENGTH_BYTES = 4
_BATCH_BYTES = 1024 * 1024
_IDLE_SECONDS = 1.0
_SETTLED, _LOST = b"\0", b"\1"


class _Ended(Struct):
    ended_at: Micros


class Intake:
    def __init__(self, frames: int, receipts: int) -> None:
        self._frames = frames
        self._receipts = receipts
        self._buffer = bytearray()
        self._last_frame = b""
        self._ended = self.said_goodbye = False

    def batches(self) -> Iterator[list[bytes]]:
        """What has arrived, at once; an empty batch for each idle second. Ends when the relay does."""
        self._send(_SETTLED)
        while not (self.said_goodbye or self._ended):
            self._read()
            batch = self._whole_frames()
            yield batch
            self._send(_SETTLED * len(batch))

    def report_lost(self, calls: int) -> None:
        self._send(_LOST * calls)

    def heard_up_to(self) -> Micros | None:
        """When the last call that arrived had ended. That is earlier than its arrival by all its time in the queue."""
        with suppress(DecodeError):
            return msgpack.decode(self._last_frame, type=_Ended).ended_at

    def _read(self) -> None:
        """A pipe holds less than a batch, and the relay refills it as it empties."""
        wait, room = _IDLE_SECONDS, _BATCH_BYTES
        while room > 0 and not self._ended and select.select([self._frames], [], [], wait)[0]:
            data = os.read(self._frames, room)
            self._buffer += data
            wait, room, self._ended = 0, room - len(data), not data

    def _whole_frames(self) -> list[bytes]:
        frames: list[bytes] = []
        start = 0
        with memoryview(self._buffer) as buffer:
            while len(buffer) >= (body := start + _LENGTH_BYTES):
                end = body + int.from_bytes(buffer[start:body])
                self.said_goodbye = end == body
                if self.said_goodbye or len(buffer) < end:
                    break
                frames.append(bytes(buffer[body:end]))
                start = end
        del self._buffer[:start]
        self._last_frame = frames[-1] if frames else self._last_frame
        return frames

    def _send(self, receipts: bytes) -> None:
        # A relay that was killed may have left frames behind, and those are still worth reading.
        with suppress(ConnectionError):
            while receipts:
                receipts = receipts[os.write(self._receipts, receipts) :]
