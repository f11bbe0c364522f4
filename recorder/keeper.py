"""The process that prunes and runs `check` while a proxy records.

It locks nothing while it works, but for the moment in which an erasure is carried out. Killing it loses nothing.
When its input ends it prunes once more, so that a short run leaves no more behind than a long one.

Every worker of a fleet has one. Each job is then done by whichever of them holds that job's post.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..address import Address, Server
from ..errors import StoreBusyError, StoreDownError
from ..model import SECOND, Micros, now
from ..store import Recording
from ..text import counted
from .derive import catch_up
from .deriver import RESTART_SECONDS, Deriver
from .policy import Policy, Retention, inherited_policy
from .processes import Complaint, command, has_input_ended

if TYPE_CHECKING:
    from ..store.postgres.fleet import Post

log = logging.getLogger(__name__)

_NICENESS = 10
_TICK_SECONDS = 1.0
_PASSES_A_WINDOW = 4
_LONGEST_WAIT = 3600 * SECOND
_SAMPLING_WAIT = 300 * SECOND
_REST = 4
"""Times the length of a job, before its next turn. A pass derives all that is kept, which grows with the memories."""
_SETTLING = 120 * SECOND
"""Operations this young at one check are judged again at the next, since their add may not have been over."""
_FAILURES: dict[Post, str] = {
    "checking": "`check` could not run.",
    "pruning": "Nothing was pruned.",
    "mending": "Late calls could not be put in their place.",
}


@contextmanager
def keeping(db: Address, policy: Policy, patience: float) -> Generator[None]:
    """For `serve`, which leaves a shared store to its workers. At the end, the last pass gets `patience` seconds."""
    if isinstance(db, Server) or not (policy.retention.removes or policy.check_every):
        yield
        return
    keeper, stopped = Deriver(command("keep", db), "retention"), threading.Event()

    def watch() -> None:
        while not stopped.wait(RESTART_SECONDS):
            keeper.keep_running()

    keeper.keep_running()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stopped.set()
        watcher.join()
        with suppress(KeyboardInterrupt):
            if not keeper.stop(patience) and policy.retention.removes:
                log.warning("The last pass of retention was cut short. `memtap prune` or the next start finishes it.")


def keep_while_recording(db: Address) -> None:
    """The process itself."""
    os.nice(_NICENESS)
    policy, opener = inherited_policy(), _Opener(db)
    pruner, checker = Pruner(policy.retention), Checker(policy.check_every, now())
    jobs: list[_Job] = []
    if isinstance(db, Server):
        from .fleet.mending import Mender

        jobs.append(_Job(opener, "mending", Mender(policy.retire_after).run_if_due))
    # The check comes first, since a pass may remove what it would have seen.
    jobs += [_Job(opener, "checking", checker.run_if_due)] * bool(policy.check_every)
    jobs += [_Job(opener, "pruning", pruner.run_if_due)] * policy.retention.removes
    while not has_input_ended(_TICK_SECONDS):
        for job in jobs:
            job.take_turn()
    if policy.retention.removes and isinstance(db, Path):
        _Job(opener, "pruning", pruner.run).take_turn()


class _Opener:
    """A file may be replaced, so it is opened for each turn. A connection stays, since its posts end with it."""

    def __init__(self, db: Address) -> None:
        self._db = db
        self._kept: Recording | None = None

    @contextmanager
    def opened(self) -> Generator[Recording]:
        recording, self._kept = self._kept or Recording.open(self._db), None
        try:
            with suppress(StoreBusyError):  # The work is still due at its next turn.
                yield recording
            self._kept = recording if recording.journal.fleet else None
        finally:
            if not self._kept:
                recording.close()


class _Job:
    def __init__(self, opener: _Opener, post: Post, work: Callable[[Recording, Micros], None]) -> None:
        self._opener, self._work, self._trouble = opener, work, Complaint(_FAILURES[post])
        self._post: Post = post
        self._rested_at = 0.0

    def take_turn(self) -> None:
        if (began := time.monotonic()) < self._rested_at:
            return
        penalty = RESTART_SECONDS  # A failure earns a longer rest.
        with self._trouble.noted():
            with suppress(StoreBusyError, StoreDownError), self._opener.opened() as recording:
                if not (fleet := recording.journal.fleet) or fleet.holds(self._post):
                    self._work(recording, fleet.now() if fleet else now())
            penalty = 0
        self._rested_at = time.monotonic() + _REST * (time.monotonic() - began + penalty)


class Pruner:
    def __init__(self, retention: Retention) -> None:
        self._retention = retention
        waits = [retention.max_age // _PASSES_A_WINDOW or _LONGEST_WAIT, _LONGEST_WAIT]
        self._wait = min(*waits, _SAMPLING_WAIT if retention.sample < 1 else _LONGEST_WAIT)
        self._due_at: Micros = 0
        self._too_large = retention.max_size
        self._warned: list[str] = []

    def run_if_due(self, recording: Recording, moment: Micros) -> None:
        if self._retention.removes and (moment >= self._due_at or 0 < self._too_large < recording.size()):
            self.run(recording, moment)

    def run(self, recording: Recording, moment: Micros) -> None:
        from .retention.pruning import prune

        pruned, limit = prune(recording, self._retention, moment=moment), self._retention.max_size
        self._due_at = min(moment + self._wait, pruned.again_at)
        # What could not be made to fit is tried again once there is something more to remove.
        self._too_large = limit and (limit if pruned.bytes_after <= limit else pruned.bytes_after + limit // 4)
        if pruned.removed:
            counts = {"removed": pruned.removed, "left": pruned.left, "bytes": pruned.bytes_after}
            log.info("Retention removed %s, and left %d.", counted(pruned.removed, "call"), pruned.left, extra=counts)
        for warning in pruned.warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = pruned.warnings


class Checker:
    """A finding's message quotes users, so the log has only its rule and its operations."""

    def __init__(self, every: Micros, start: Micros) -> None:
        self._every, self._since, self._due_at = every, start, start + every
        self._logged: set[tuple[str, str]] = set()

    def run_if_due(self, recording: Recording, moment: Micros) -> None:
        if not self._every or moment < self._due_at:
            return
        from ..attribution import checks

        catch_up(recording, patience=RESTART_SECONDS)
        with recording.graph.snapshot():
            until = min(recording.complete_until(), moment)
            findings = checks.check(recording.graph, since=self._since, complete_until=until)
        for finding in findings:
            if new := [id for id in finding.guilty if (finding.rule, id) not in self._logged]:
                fields = {"rule": finding.rule, "count": len(new), "operation": new[0]}
                message = "check found %s %s in %s. To look closer: memtap show %s"
                log.warning(message, finding.rule, finding.name, counted(len(new), "operation"), new[0], extra=fields)
        self._logged = {(finding.rule, id) for finding in findings for id in finding.guilty}
        self._since, self._due_at = max(self._since, until - _SETTLING), moment + self._every
