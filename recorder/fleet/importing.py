"""Copying a recording from a file into a shared store. Run again, it copies what is missing and nothing twice."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import InputError
from ...model import Exchange, Gap, Micros
from ...store import Journal
from ...store.database import ERASURE_WAIT_SECONDS
from ...store.outbox import BATCH, BATCH_BYTES
from ..derive import Progress
from ..redaction.schemes import accept
from .admission import enter


def copy_recording(file: Journal, store: Journal, progress: Progress | None = None) -> int:
    """Returns how many calls were new. Those that are older than the store's own are late, and still to be ordered."""
    assert store.fleet
    imports, new, mappings = store.fleet.imports, 0, _new_mappings(file, store)
    with store.writing(ERASURE_WAIT_SECONDS):
        copied = imports.of(file.id)
        _accept_redaction(file, store, is_first=copied is None)
        seq, since = copied or (0, 0)
        seq = _resumed_at(file, store, seq)
        imports.advance(file.id, seq)
    for name, text in mappings.items():
        store.mappings.save(name, text)
    for last, placed in _batches(file, seq):
        with store.writing(ERASURE_WAIT_SECONDS):
            new += enter(store, placed)
            imports.advance(file.id, last)
        store.fleet.call_workers()
        if progress:
            progress(len(placed))
    with store.writing(ERASURE_WAIT_SECONDS):
        imports.finish(file, store, since)
    return new


def _resumed_at(file: Journal, store: Journal, seq: int) -> int:
    """Files that began as copies of one have its id, so what was copied may have been another's.

    Once the store has removed calls, one that it lacks is no sign of that, and must not come back.
    """
    last = file.id_at(min(seq, file.last_seq()))
    return 0 if last and not store.known([last]) and not store.omissions.count() else min(seq, file.last_seq())


def _accept_redaction(file: Journal, store: Journal, *, is_first: bool) -> None:
    """Every call of the file must be redacted as much as the store's are."""
    schemes = file.redactions.all()
    has_plain_calls = not schemes or schemes[0].earlier_calls > 0
    ways = [*[None] * has_plain_calls, *schemes]
    try:
        for scheme in ways if is_first else ways[-1:]:
            accept(store, scheme)
    except InputError:
        raise InputError(
            f"{store.path} is redacted, and {file.path} has calls that are redacted less, or with another key. "
            "Import it into a schema of its own: add ?schema=NAME to --db."
        ) from None


def _new_mappings(file: Journal, store: Journal) -> dict[str, str]:
    present, wanted = store.mappings.read(), file.mappings.read()
    for name, text in wanted.items():
        if present.get(name, text) != text:
            raise InputError(f"{file.path} and {store.path} each have another mapping {name!r}. Remove one of the two.")
    return {name: text for name, text in wanted.items() if name not in present}


def _batches(file: Journal, seq: int) -> Iterator[tuple[int, list[tuple[Micros, Exchange | Gap]]]]:
    """Each with its last sequence number. No call gets an earlier place than the one before it, so none is late."""
    placed: list[tuple[Micros, Exchange | Gap]] = []
    at = size = 0
    through = file.last_seq()
    while seq < through and (entry := file.after(seq)):
        seq, exchange = entry
        placed.append((at := max(at, exchange.started_at, exchange.ended_at), exchange))
        size += len(exchange.request_body) + len(exchange.response_body)
        if len(placed) >= BATCH or size >= BATCH_BYTES:
            yield seq, placed
            placed, size = [], 0
    if placed:
        yield seq, placed
