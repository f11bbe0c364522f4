"""How the recorder's processes are started, and how they log. `serve` imports this, so it stays light."""

from __future__ import annotations

import logging
import os
import sys
from pathlib import Path
from typing import Literal


def command(role: Literal["record", "derive", "keep", "backlog", "findings"], db: Path) -> list[str]:
    # With -P, a `store.py` or `select.py` in the user's folder cannot shadow a module.
    return [sys.executable, "-P", "-m", "memtap.recorder", role, str(db.absolute())]


def leave_with_parent() -> None:
    """For a thread of a process that has nothing to finish. Its input ends however the parent does."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def log_to_stderr() -> None:
    """One line for each of memtap's messages. Those of libraries can quote a request, so they are not shown."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("memtap: %(message)s"))
    own = logging.getLogger("memtap")
    own.handlers, own.propagate = [handler], False
    own.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())
