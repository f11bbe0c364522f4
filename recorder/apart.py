"""Catching up in a process of its own, for a thread in which no budget can be enforced."""

from __future__ import annotations

import subprocess
import sys

from ..address import Address
from ..errors import StoreError
from ..store import Recording
from .processes import log_to_stderr, with_own_imports

_HELD, _FAILED = 75, 74
"""Exit statuses: another process holds the graph; the files cannot be used."""


def derive_apart(db: Address, patience: float | None) -> bool | None:
    """As `catch_up`. None if the process ended in any other way."""
    command = [sys.executable, "-P", "-m", __name__, str(db), *([] if patience is None else [str(patience)])]
    try:
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=with_own_imports(db))
    except OSError:
        return None
    return {0: True, _HELD: False}.get(ended.returncode)


def main(db: str, patience: str | None = None) -> int:
    from .budget import end_process_if_stuck
    from .derive import catch_up_here

    log_to_stderr()
    end_process_if_stuck()
    seconds = None if patience is None else float(patience)
    try:
        with Recording.open(db) as recording:
            return 0 if catch_up_here(recording, seconds, lambda _: end_process_if_stuck()) else _HELD
    except StoreError:
        return _FAILED  # The caller then tries for itself, and meets the same error.


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
