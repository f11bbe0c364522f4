"""`python -m memtap.recorder record|derive|keep|backlog|findings DB`, as started by `memtap serve`."""

from __future__ import annotations

import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ..errors import MemtapError, StoreError
from ..model import Exchange, Gap, now
from ..store import Journal, Recording, spelled
from . import gauges
from .deriver import Deriver, derive_while_recording
from .intake import Intake
from .journalling import Scribe, when_unlocked
from .keeper import keep_while_recording
from .policy import inherited_policy
from .processes import command, log_to_stderr
from .redaction.pseudonyms import Key
from .redaction.schemes import declare
from .signs import compile_signs

log = logging.getLogger("memtap")

MAX_BATCH_CPU_SECONDS = 30
"""Far above what the largest call takes. Past it the recorder dies, and the relay finds the call at fault."""


def record(db: Path) -> None:
    with ExitStack() as run:
        _journal_all(Intake(sys.stdin.fileno(), sys.stdout.fileno()), db, run)


def _begin(db: Path, run: ExitStack) -> tuple[Journal, Deriver]:
    """Closing `run` ends both."""
    deriver = Deriver(command("derive", db))
    run.callback(deriver.stop)
    journal = run.enter_context(when_unlocked(lambda: Journal.open(db, create=True)))
    when_unlocked(lambda: declare(journal, inherited_policy().redaction))
    when_unlocked(lambda: run.enter_context(journal.recording_run(inherited_policy().kinds)))
    deriver.keep_running()
    return journal, deriver


def _redacting(db: Path) -> Callable[[Exchange], Exchange] | None:
    if (redaction := inherited_policy().redaction) is None:
        return None
    from .redaction.names import analyzer
    from .redaction.redactor import Redactor

    if "names" in redaction.detectors:
        analyzer()
    redactor = Redactor(redaction, Key.required(), _earlier_pseudonyms(db))

    def redact(exchange: Exchange) -> Exchange:
        # Finding names is slow enough for a batch of ordinary calls to pass the limit, so each gets its own.
        signal.setitimer(signal.ITIMER_PROF, MAX_BATCH_CPU_SECONDS)
        return redactor.exchange(exchange)

    return redact


def _earlier_pseudonyms(db: Path) -> set[str]:
    from .redaction.earlier import pseudonyms_in

    def read() -> set[str]:
        with Recording.open(db) as recording:
            return pseudonyms_in(recording.graph)

    try:
        return when_unlocked(read)
    except StoreError as error:
        log.warning("%s Values that earlier runs redacted are known again only after their next cue.", error)
        return set()


def _journal_all(intake: Intake, db: Path, run: ExitStack) -> None:
    journal, deriver = _begin(db, run)
    compile_signs()
    spelled.load_reader()
    redact = _redacting(db)
    gc.freeze()
    scribe, started_at = Scribe(journal, redact), now()
    if kinds := inherited_policy().kinds:
        from .narrowing import Narrower

        scribe.narrowed = Narrower(db, kinds).narrowed
    for frames in intake.batches():
        # The signal's default action needs nothing of a process that is stuck, and waiting for a lock uses no CPU.
        signal.setitimer(signal.ITIMER_PROF, MAX_BATCH_CPU_SECONDS)
        if frames and journal.has_moved():
            log.warning("%s was deleted or moved, so recording starts again under that name.", db)
            run.close()
            journal, deriver = _begin(db, run)
            scribe.journal = journal
        scribe.write(frames)
        intake.report_lost(scribe.take_lost())
        deriver.keep_running()
        if frames:
            deriver.nudge()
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
        roles[role](Path(db))
    except MemtapError as error:
        log.error("%s", error)
        sys.exit(2)


if __name__ == "__main__":
    main()
