"""`python -m memtap.recorder record|derive|keep|backlog|findings DB`, as started by `memtap serve` and `worker`."""

from __future__ import annotations

import gc
import logging
import signal
import sys
from collections.abc import Callable
from functools import partial

from ..address import Address, locate
from ..errors import MemtapError, StoreError
from ..model import Exchange, Gap, Kind, now
from ..store import spelled
from . import gauges
from .briefing import Briefing
from .deriver import derive_while_recording
from .destinations import Destination, destination
from .intake import Intake
from .journalling import Scribe, when_unlocked
from .keeper import keep_while_recording
from .policy import Redaction, inherited_policy
from .processes import log_to_stderr
from .redaction.pseudonyms import Key
from .signs import compile_signs

log = logging.getLogger("memtap")

MAX_BATCH_CPU_SECONDS = 30
"""Far above what the largest call takes. Past it the recorder dies, and the relay finds the call at fault."""


def record(db: Address) -> None:
    policy, intake = inherited_policy(), Intake(sys.stdin.fileno(), sys.stdout.fileno())
    # What is slow to load comes first: once a sidecar has enlisted, the fleet waits for it.
    compile_signs()
    spelled.load_reader()
    if policy.redaction and "names" in policy.redaction.detectors:
        from .redaction.names import analyzer

        analyzer()
    with destination(db, policy) as journal:
        briefing = Briefing(db, policy)
        scribe = Scribe(journal, policy.redaction and _redacting(policy.redaction, briefing))
        if policy.kinds:
            scribe.narrowed = _narrowing(policy.kinds, briefing)
        gc.freeze()
        _journal_all(intake, scribe, journal)


def _redacting(redaction: Redaction, briefing: Briefing) -> Callable[[Exchange], Exchange]:
    from .redaction.redactor import Redactor

    redactor = Redactor(redaction, Key.required(), known := briefing.pseudonyms)

    def redact(exchange: Exchange) -> Exchange:
        nonlocal known
        if known is not briefing.pseudonyms:
            redactor.recognise(known := briefing.pseudonyms)
        # Finding names is slow enough for a batch of ordinary calls to pass the limit, so each gets its own.
        signal.setitimer(signal.ITIMER_PROF, MAX_BATCH_CPU_SECONDS)
        return redactor.exchange(exchange)

    return redact


def _narrowing(kinds: tuple[Kind, ...], briefing: Briefing) -> Callable[[Exchange], Exchange | None]:
    from .narrowing import Narrower

    narrower = Narrower(known := briefing.mappings, kinds)

    def narrowed(exchange: Exchange) -> Exchange | None:
        nonlocal known, narrower
        if known is not briefing.mappings:
            narrower = Narrower(known := briefing.mappings, kinds)
        return narrower.narrowed(exchange)

    return narrowed


def _journal_all(intake: Intake, scribe: Scribe, journal: Destination) -> None:
    started_at = now()
    for frames in intake.batches(journal.idle_seconds):
        # The signal's default action needs nothing of a process that is stuck, and waiting for a lock uses no CPU.
        signal.setitimer(signal.ITIMER_PROF, MAX_BATCH_CPU_SECONDS)
        if frames:
            journal.begin_batch()
        scribe.write(frames)
        heard_up_to = (intake.heard_up_to() or started_at) if frames else None
        intake.report_lost(scribe.take_lost() + journal.end_batch(heard_up_to))
    if not intake.said_goodbye:
        # The relay was killed. Its open calls went with it, and so did those that ended after the last to arrive.
        gap = Gap(intake.heard_up_to() or started_at, now(), "unclean_stop")
        when_unlocked(lambda: journal.append([gap]))
    scribe.write([])
    if scribe.unwritten:
        raise StoreError(f"{scribe.unwritten.dropped} calls could not be written. The next start records a gap.")


def main() -> None:
    # Ctrl-C and service managers signal every process. These stop when their pipe does, with nothing lost.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    log_to_stderr()
    role, db = sys.argv[1:]
    readers = {"backlog": gauges.backlog, "findings": gauges.findings}
    roles = {"record": record, "derive": derive_while_recording, "keep": keep_while_recording}
    roles |= {name: partial(gauges.print_gauge, read) for name, read in readers.items()}
    try:
        roles[role](locate(db))
    except MemtapError as error:
        log.error("%s", error)
        sys.exit(2)


if __name__ == "__main__":
    main()
