"""Derivation in a process of its own, so that it never holds up the journal.

A byte on its standard input says that there is new work, and the end of that input says that the
recorder is stopping. Killing it loses nothing: any process can derive what it left.
"""

from __future__ import annotations

import logging
import os
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from ..address import Address
from ..store import Recording
from .budget import end_process_if_stuck
from .derive import derive_pending
from .processes import Complaint, has_input_ended

log = logging.getLogger(__name__)

CATCH_UP_SECONDS = 3
RESTART_SECONDS = 10
_NICENESS = 10
"""No lower, since it holds a lock that queries need. On a core with two busy processes, a query waited up to 0.5 s
for the lock at this priority, 3.7 s at nice 19, and over 8 s in the idle scheduling class."""
_GATHER_SECONDS = 0.2
"""Calls that come within this time share one transaction. A query does not wait for it, but derives them itself."""
_IDLE_SECONDS = 1.0


class Deriver:
    """A handle on the process, or on another that ends with its input."""

    def __init__(self, command: list[str], job: str = "deriving the graph") -> None:
        self._command, self._job = command, job
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    def keep_running(self) -> None:
        if (self._process and self._process.poll() is None) or time.monotonic() < self._next_start:
            return
        self._next_start = time.monotonic() + RESTART_SECONDS
        self.stop()
        try:
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0)
        except OSError as error:
            log.warning("Cannot start %s: %s. It is tried again.", self._job, error.strerror)
            return
        if self._process.stdin:
            os.set_blocking(self._process.stdin.fileno(), False)

    def nudge(self) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):
                os.write(self._process.stdin.fileno(), b".")

    def stop(self, patience: float = CATCH_UP_SECONDS) -> bool:
        """Whether it ended by itself in that time."""
        process, self._process = self._process, None
        if not (process and process.stdin):
            return True
        process.stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
        finally:
            process.kill()
        return process.wait() == 0


def derive_while_recording(path: Address) -> None:
    """The process itself. It ends with its parent, and opens the graph anew after an error or its deletion."""
    trouble = Complaint("Calls are recorded, but the graph is not being derived.", "The graph is being derived again.")
    if is_own := isinstance(path, Path):
        os.nice(_NICENESS)
    while True:
        with trouble.noted(), Recording.open(path, create=not is_own) as recording:
            if not is_own:
                _work(recording, trouble)
                return
            if not _follow(recording):
                return
        time.sleep(_IDLE_SECONDS)
        if not _await_work():
            return


def _follow(recording: Recording) -> bool:
    """Until the recorder has gone, or else the graph has. A journal that has moved is the recorder's to replace."""
    parent = os.getppid()
    while recording.journal.has_moved() or not recording.graph.has_moved():
        running = _await_work()
        target = recording.journal.last_seq()
        while os.getppid() == parent and _derive_batch(recording) and recording.graph.derived_up_to < target:
            pass
        if not running:
            return False
    return True


def _work(recording: Recording, trouble: Complaint) -> None:
    """As one of a fleet's workers, until `memtap worker` has gone."""
    from .fleet.worker import work

    for _ in work(recording):
        trouble.withdraw()
        if has_input_ended(0):
            return


def _derive_batch(recording: Recording) -> int:
    end_process_if_stuck()
    return derive_pending(recording, give_way=True)


def _await_work() -> bool:
    """False once the recorder has gone. It also returns unprompted, for work that another process left."""
    nudges = sys.stdin.fileno()
    if not select.select([nudges], [], [], _IDLE_SECONDS)[0]:
        return True
    if not os.read(nudges, 65536):
        return False
    hang_up = select.poll()
    hang_up.register(nudges, select.POLLHUP)
    hang_up.poll(_GATHER_SECONDS * 1000)
    return True
