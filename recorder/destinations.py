"""Where a recorder writes: a journal in a file, or the outbox of a sidecar."""

from __future__ import annotations

import logging
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from ..address import Address, Server
from ..model import Exchange, Gap, Micros
from ..store import Journal
from .deriver import Deriver
from .intake import IDLE_SECONDS
from .journalling import Appender, when_unlocked
from .policy import Policy
from .processes import command
from .redaction.schemes import declare

log = logging.getLogger(__name__)


class Destination(Appender, Protocol):
    idle_seconds: float
    """How often it wants a batch to end while no calls come."""

    def begin_batch(self) -> None:
        """Of one call or more."""

    def end_batch(self, heard_up_to: Micros | None) -> int:
        """With the end of its last call, or None if it had none. Returns how many calls there was no room for."""
        ...


@contextmanager
def destination(db: Address, policy: Policy) -> Generator[Destination]:
    """It lasts for one run. If an error ends that, the next start records a gap."""
    with ExitStack() as run:
        if isinstance(db, Server):
            from .fleet.sidecar import Sidecar

            yield run.enter_context(Sidecar(db, policy))
        else:
            yield _File(db, policy, run)


class _File:
    """With the process that derives its graph."""

    idle_seconds = IDLE_SECONDS

    def __init__(self, path: Path, policy: Policy, run: ExitStack) -> None:
        self._path, self._policy, self._run = path, policy, run
        self._begin()

    def _begin(self) -> None:
        run, self._deriver = self._run, Deriver(command("derive", self._path))
        run.callback(self._deriver.stop)
        self._journal = journal = run.enter_context(when_unlocked(lambda: Journal.open(self._path, create=True)))
        when_unlocked(lambda: declare(journal, self._policy.redaction))
        when_unlocked(lambda: run.enter_context(journal.recording_run(self._policy.kinds)))
        self._deriver.keep_running()

    def append(self, records: Sequence[Exchange | Gap]) -> None:
        self._journal.append(records)

    def begin_batch(self) -> None:
        if self._journal.has_moved():
            log.warning("%s was deleted or moved, so recording starts again under that name.", self._path)
            self._run.close()
            self._begin()

    def end_batch(self, heard_up_to: Micros | None) -> int:
        self._deriver.keep_running()
        if heard_up_to:
            self._deriver.nudge()
        return 0
