"""How the recorder's processes are started, and how they log. `serve` imports this, so it stays light."""

from __future__ import annotations

import logging
import os
import sys
from pathlib import Path
from typing import Literal

LOG_FORMAT_VARIABLE = "MEMTAP_LOG_FORMAT"


def command(role: Literal["record", "derive", "keep", "backlog", "findings"], db: Path) -> list[str]:
    # With -P, a `store.py` or `select.py` in the user's folder cannot shadow a module.
    return [sys.executable, "-P", "-m", "memtap.recorder", role, str(db.absolute())]


def leave_with_parent() -> None:
    """For a thread of a process that has nothing to finish. Its input ends however the parent does."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def logs_json() -> bool:
    return os.environ.get(LOG_FORMAT_VARIABLE, "").strip().lower() == "json"


def log_to_stderr() -> None:
    """One line for each of memtap's messages. Those of libraries can quote a request, so they are not shown.

    What a message is given as `extra` is left out of a line of text, and becomes fields of a line of JSON.
    """
    own = logging.getLogger("memtap")
    own.propagate = False
    own.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())
    if logs_json():
        from .json_log import take_over

        take_over(own)
    else:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("memtap: %(message)s"))
        own.handlers = [handler]
