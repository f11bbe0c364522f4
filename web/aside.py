"""Work that takes seconds, done in a child process. In a thread it would slow every other page.

The job and its outcome are pickled, and pass only between memtap's own two processes.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from ..errors import MemtapError, ServeError
from ..recorder.processes import leave_with_parent, log_to_stderr
from ..store import Recording
from ..store.grants import EVERYTHING
from .masks import Mask

T = TypeVar("T")

MOST_CHILDREN = 6
"""One more ends the oldest, whose reader has most likely moved on."""
_QUICK = 500
"""Operations. A recording this small is read sooner than a process starts."""
_NICENESS = 3

_children: list[subprocess.Popen[bytes]] = []
_lock = threading.Lock()


def aside(recording: Recording, job: Callable[[Recording], T]) -> T:
    """`job(recording)`. The job is a module's function, or a partial of one."""
    if recording.graph.operations.count() <= _QUICK:
        return job(recording)
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        assert child.stdin
        assert child.stdout
        with _lock:
            _children.append(child)
            if len(_children) > MOST_CHILDREN:
                _children.pop(0).kill()
        try:
            grant = recording.confinement.grant if recording.confinement else EVERYTHING
            pickle.dump((recording.journal.path, grant, job), child.stdin)
            outcome = pickle.loads(child.stdout.read())
        except (OSError, EOFError, pickle.UnpicklingError):
            why = "ended without a result" if child in _children else "gave way to newer requests"
            raise ServeError(f"The process that read the recording {why}. Reload to try again.") from None
        finally:
            with _lock:
                _children[:] = [other for other in _children if other is not child]
    if isinstance(outcome, MemtapError):
        raise outcome
    return outcome


def _work() -> None:
    os.nice(_NICENESS)
    log_to_stderr()
    path, grant, job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    try:
        with Recording.open(path) as recording:
            recording.confine(grant, Mask)
            with recording.graph.snapshot():
                outcome = job(recording)
    except MemtapError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _work()
