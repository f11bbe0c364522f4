"""Sending operations as they are recorded.

Invariants:

1. A receiver keeps a span as it first came, so an operation waits until its group has been quiet for a while.
   By then the calls that follow it have been linked to it, and have told whose it is.
2. The checkpoint moves only once the receiver has answered. A crash may repeat a span, and never skips one.
3. The checkpoint names operations by id, and each round opens the recording anew, so a rebuild changes nothing.
4. Nothing is open while spans are sent, so an outage does not make SQLite's log grow.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import replace
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from ..address import Address, local_file
from ..errors import InputError, StoreBusyError, StoreDownError
from ..model import SECOND, Micros, Scope, Value, now
from ..store import Head, Recording
from ..store.sweep import Selection
from . import otlp
from .excerpt import Excerpt
from .files import whole_file
from .sender import Sender

_POLL_SECONDS = 1.0
_UNFINISHED = 10
"""How many times as long a search waits for its answer, or a tool call for its result. No operation waits longer."""
_ROUND = 2000
"""New operations that one round looks at."""
_OVERLAP = 60 * SECOND
"""Calls reach the journal nearly in the order in which they end. This covers the rest."""


class Checkpoint(Value, frozen=True):
    recording: str
    since: Micros
    """As of the first start. An age such as `15m` would otherwise skip what came during a longer stop."""
    last: str | None = None
    """The newest operation that was looked at."""
    last_ended_at: Micros = 0
    held: tuple[str, ...] = ()
    """Those up to it that still wait for their group."""


def default_checkpoint(db: Address, sender: Sender, scope: Scope) -> Path:
    """One for each destination and selection. Headers and keys do not count, since nothing may be stored of them."""
    purpose = msgspec.json.encode([str(sender.endpoint), sender.resource["openinference.project.name"], scope])
    return local_file(db, f"follow-{hashlib.sha256(purpose).hexdigest()[:8]}")


class Follower:
    def __init__(self, sender: Sender, selection: Selection, file: Path, *, settle: Micros, batch_size: int) -> None:
        self._sender, self._selection, self._file = sender, selection, file
        self._settle, self._batch_size = settle, batch_size
        self._saved = _load(file)

    @property
    def resumes(self) -> bool:
        return self._saved is not None

    def run(self, opened: Callable[[], AbstractContextManager[Recording]], pause: Callable[[float], None]) -> NoReturn:
        """Until `pause` raises."""
        while True:
            try:
                busy = self.step(opened)
            except (StoreBusyError, StoreDownError):
                busy = False
            pause(0 if busy else _POLL_SECONDS)

    def step(self, opened: Callable[[], AbstractContextManager[Recording]]) -> bool:
        """Send one round. Returns whether more may be ready at once."""
        with opened() as recording, recording.graph.snapshot():
            before = self._saved
            if before is None or before.recording != recording.journal.id:
                before = Checkpoint(recording.journal.id, self._selection.since)
            excerpt = Excerpt(recording, replace(self._selection, since=before.since))
            round_ = _Round(excerpt, self._settle, self._batch_size)
            reached = round_.advance(before)
            behind = recording.pending() > _ROUND
        for batch in otlp.batches(round_.spans, self._batch_size):
            self._sender.send(batch)
        if reached != self._saved:
            with whole_file(self._file) as file:
                file.write(msgspec.json.encode(reached) + b"\n")
            self._saved = reached
        return round_.cut_short or round_.is_full or (behind and reached != before)


class _Round:
    """About one batch of spans, from one snapshot: first of the operations that were held, then of new ones."""

    def __init__(self, excerpt: Excerpt, settle: Micros, limit: int) -> None:
        self._excerpt, self._graph, self._tracer = excerpt, excerpt.graph, otlp.Tracer(excerpt)
        self._present = present = min(now(), excerpt.recording.complete_until())
        self._settled, self._overdue = present - settle, present - settle * _UNFINISHED
        self._limit, self._size = limit, 0
        self.spans: list[Span] = []
        self.cut_short = False

    def advance(self, checkpoint: Checkpoint) -> Checkpoint:
        sweep = self._graph.sweep
        if self._present < checkpoint.last_ended_at:
            return checkpoint  # The graph is being derived anew, and has not got this far.
        waiting = (self._graph.operations.head(id) for id in checkpoint.held if sweep.row_of(id))
        held = [head.id for head in waiting if self.is_full or not self._take(head)]
        # Not yet narrowed by scope, since an operation may learn its user while it waits.
        new = sweep.heads(Selection(since=checkpoint.since), self._row_of(checkpoint))
        for count, head in enumerate(new):
            if head.ended_at > self._settled:
                break
            if count == _ROUND or self.is_full:
                self.cut_short = True
                break
            if not self._take(head):
                held.append(head.id)
            checkpoint = replace(checkpoint, last=head.id, last_ended_at=head.ended_at)
        return replace(checkpoint, held=tuple(dict.fromkeys(held)))

    def _row_of(self, checkpoint: Checkpoint) -> int:
        """If the operation has left the graph, its time stands in for it."""
        if checkpoint.last is None:
            return 0
        sweep = self._graph.sweep
        return sweep.row_of(checkpoint.last) or sweep.row_before(checkpoint.last_ended_at - _OVERLAP)

    @property
    def is_full(self) -> bool:
        return len(self.spans) >= self._limit or self._size >= otlp.BATCH_BYTES

    def _take(self, head: Head) -> bool:
        """Returns False if the operation must wait."""
        if head.ended_at > self._overdue:
            group = self._tracer.groups.of(head)
            if group.ended_at > self._settled or self._tracer.groups.is_unfinished(group):
                return False
        if self._excerpt.selection.admits(head):
            for span in self._tracer.spans_of(head, self._graph.operations[head.id]):
                self.spans.append(span)
                self._size += span.ByteSize()
        return True


def _load(file: Path) -> Checkpoint | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Checkpoint)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {file}: {error.strerror}. Check --checkpoint.") from None
    except (msgspec.DecodeError, UnicodeError):
        raise InputError(f"{file} is not a checkpoint. Name another, or delete it to send everything again.") from None
