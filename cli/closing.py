"""The summary that closes `memtap run`: what was seen while the command ran, and what was not."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import click
import msgspec

from ..address import Address
from ..attribution.sightlines import read_notices
from ..errors import StoreDownError
from ..model import END_OF_TIME, Kind, Micros, Value, now
from ..store import Journal, Recording
from ..text import counted
from .output import tell
from .patching import PatchFile, PatchShape, outcome
from .session import open_recording
from .settings import Settings

_STORE_KINDS: set[Kind] = {"write", "update", "delete", "read", "retrieve"}
_MOST_UNREAD = 10_000


class Mark(NamedTuple):
    """Where the recording stood when the command began."""

    seq: int
    at: Micros


class Summary(Value, frozen=True, omit_defaults=False):
    db: str
    calls: dict[str, int]
    """By route."""
    operations: dict[Kind, int]
    unrecognised: int
    gaps: int
    hook: str
    """`off`, `loaded` or `not_loaded`."""
    libraries: list[str]
    hook_errors: list[str]
    patch: PatchShape | None = None
    patched: dict[str, int] = {}
    """The calls that each change of the patch altered."""


def mark(db: Address) -> Mark | None:
    """None while a shared store is down."""
    with suppress(StoreDownError), Journal.open(db) as journal:
        return Mark(journal.last_seq(), journal.fleet.now() if journal.fleet else now())
    return None


def report(db: Address, start: Mark, *, as_json: bool, patch: PatchFile | None = None) -> None:
    with open_recording(db) as recording:
        summary = _summarise(recording, db, start, patch)
        runs = recording.journal.runs() if recording.journal.fleet else []
    lines = (
        [json.dumps(msgspec.to_builtins(summary))]
        if as_json
        else [f"memtap: {line}" for line in _lines(summary, patch)]
    )
    if not as_json and sum((stopped_at or END_OF_TIME) > start.at for _, stopped_at, _ in runs) > 1:
        lines.append("memtap: Other sidecars were recording there too, and these counts include their calls.")
    tell("\n".join(lines))


def _summarise(recording: Recording, db: Address, start: Mark, patch: PatchFile | None) -> Summary:
    journal, graph = recording.journal, recording.graph
    notices = read_notices(journal, start.seq)
    watched = [body for target, body in notices if target == "/patched"]
    hooked = any(target == "/launched" and body["hook"] for target, body in notices)
    loaded = any(target == "/loaded" for target, _ in notices)
    shape = patch and patch.shape()
    touched = journal.count_by_change(shape["digest"], start.seq) if shape else dict[str, int]()
    return Summary(
        db=click.format_filename(str(db)),
        calls=journal.count_by_route(start.seq),
        operations=graph.operations.count_by_kind(start.at),
        unrecognised=len(graph.unread(start.at, END_OF_TIME, _MOST_UNREAD)),
        gaps=sum(gap.ended_at >= start.at for gap in journal.gaps()),
        hook="loaded" if loaded else "not_loaded" if hooked else "off",
        libraries=sorted({f"{body['library'].text} {body['version'].text or ''}".strip() for body in watched}),
        hook_errors=sorted({error for body in watched if (error := body["error"].text)}),
        patch=shape,
        patched={change: touched.get(change, 0) for change in (shape["changes"] if shape else ())},
    )


def _lines(summary: Summary, patch: PatchFile | None) -> Iterator[str]:
    flag = "" if summary.db == str(Settings.db) else f" --db {shlex.quote(summary.db)}"
    if total := sum(summary.calls.values()):
        yield f"Recorded {counted(total, 'call')} in {summary.db} ({_listed(summary.calls)})."
    else:
        yield "No call was recorded. Export any base URL that is in a file; for one in code, add --intercept-host HOST."
    if summary.operations:
        yield f"Operations: {_listed({str(kind): count for kind, count in summary.operations.items()})}."
    if summary.libraries:
        yield f"The hook watched {', '.join(summary.libraries)}."
    yield from (f"The hook could not patch {error}" for error in summary.hook_errors)
    if not _STORE_KINDS & summary.operations.keys() and total:
        why = {
            "off": "An embedded store is seen only without --no-hook.",
            "not_loaded": "The hook did not load: the command is not Python 3.9+, or it ignores PYTHONPATH.",
            "loaded": "If the agent has a store on a server, add --intercept-host HOST:PORT.",
        }
        yield f"No store's calls were seen. {why[summary.hook]}"
    if summary.unrecognised:
        yield f"{counted(summary.unrecognised, 'call')} could not be read."
    if summary.gaps:
        yield f"The recording has {counted(summary.gaps, 'gap')}, in which calls were lost."
    if patch:
        yield from outcome(patch, summary.patched, summary.hook)
    if "generate" in summary.operations:
        yield f'If an answer was wrong: memtap explain last --expected "the right answer"{flag}'
        yield f"To browse the recording: memtap ui{flag}"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items(), key=lambda pair: -pair[1]))
