"""How the recorder's processes are started, and how they log. `serve` imports this, so it stays light."""

from __future__ import annotations

import logging
import os
import select
import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import Literal

from ..address import Address, password_variable
from ..errors import MemtapError

log = logging.getLogger(__name__)

LOG_FORMAT_VARIABLE = "MEMTAP_LOG_FORMAT"


def command(role: Literal["record", "derive", "keep", "backlog", "findings"], db: Address) -> list[str]:
    # With -P, a `store.py` or `select.py` in the user's folder cannot shadow a module.
    return [sys.executable, "-P", "-m", "memtap.recorder", role, str(db.absolute())]


def with_own_imports(db: Address) -> dict[str, str]:
    """An environment in which another Python finds the same memtap and the same plug-ins, and can open `db`."""
    return os.environ | password_variable(db) | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def has_input_ended(seconds: float) -> bool:
    """For a process that is sent nothing, so that only the end of its input can be read. It waits this long."""
    return bool(select.select([sys.stdin], [], [], seconds)[0])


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


class Complaint:
    """For work that is tried again and again. A problem is logged once, for as long as it lasts."""

    def __init__(self, consequence: str, recovery: str = "") -> None:
        self._consequence, self._recovery = consequence, recovery
        self._problem = ""

    @contextmanager
    def noted(self) -> Generator[None]:
        """The error goes no further."""
        try:
            yield
        except Exception as error:
            bug = f"This is a bug in memtap ({type(error).__name__})."  # Its own words could quote a request.
            problem = str(error) if isinstance(error, MemtapError) else bug
            if problem != self._problem:
                log.warning("%s %s", self._consequence, problem)
            self._problem = problem

    def withdraw(self) -> None:
        if self._problem and self._recovery:
            log.info("%s", self._recovery)
        self._problem = ""
