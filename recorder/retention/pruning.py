"""Applying the limits of retention. A pass is rehearsed, and carried out only if every live memory comes through."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ...errors import StoreError
from ...model import END_OF_TIME, SECOND, Hold, Micros, now
from ...store import Graph, Recording, Replies
from ...text import counted
from ..derive import Progress
from ..policy import Kept, Retention
from .erasure import Erasure, carry_out, erasing, needs_scrubbing, rehearsed, scrub
from .holds import holds_at
from .planning import Cut, Planner

SETTLE = 60 * SECOND
"""While a proxy runs, neither sampling nor the size limit takes a call this young: its turn may not be over."""
_SLACK = 0.75
"""The share of `max_size` that a pass aims at, so that the next is not due at once."""
_TRIES = 3
_EXPENDABLE: tuple[Kept, ...] = ("origins", "findings")
"""What the size limit gives up once the window is empty, in this order."""


class Pruned(Struct):
    removed: int = 0
    """Exchanges."""
    left: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    holds: list[Hold] = []
    warnings: list[str] = []
    again_at: Micros = END_OF_TIME
    """When the calls may go that were too young for the size limit."""


def prune(
    recording: Recording,
    retention: Retention,
    *,
    moment: Micros | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Pruned:
    """As of `moment`, or now. A dry run counts the first pass, after which a size limit may need more."""
    moment = now() if moment is None else moment
    settled = moment - SETTLE if recording.journal.is_being_recorded() else moment
    edge = moment - retention.max_age if retention.max_age else 0
    result, spared, unscrubbed = Pruned(), set[str | None](), list[str]()
    if recording.journal.fleet and not dry_run and 0 < retention.max_size < recording.size():
        scrub(recording)  # PostgreSQL counts dead rows too, and no call should go to make room for those.
    for number, attempt in enumerate(_attempts(retention)):
        with erasing(recording):
            size = recording.size()
            result.bytes_before = result.bytes_before or size
            if 0 < retention.max_size < size:
                share = _SLACK * retention.max_size / size if number < _TRIES else 0
                edge = max(edge, min(settled, _edge_of_newest(recording, edge, share)))
            cut = Cut(edge, settled, retention.sample, "origins" in attempt.keep)
            flags_seen, result.holds = recording.journal.feedback.count(), holds_at(recording, attempt, moment)
            planner = Planner(recording, cut, result.holds)
            erasure = planner.plan()
            if not dry_run and (erasure.gone or erasure.changed):
                erasure, spared = _apply(recording, planner, erasure, result.holds, flags_seen, progress)
        result.removed += len(erasure.gone)
        # Before the size is taken, since half-empty pages count in full until then.
        unscrubbed = scrub(recording) if not dry_run and needs_scrubbing(recording) else []
        if dry_run or not 0 < retention.max_size < (size := recording.size()):
            break
        if edge >= settled and size - _bytes_since(recording, edge) <= retention.max_size:
            result.again_at = moment + SETTLE  # Nothing that was meant to last is given up for a burst.
            result.warnings.append("The recording is over max_size, but calls can go only once they are a minute old.")
            break
    else:
        result.warnings.append(
            "The recording is still over max_size, with little left but live memories and flagged answers. "
            "Raise the limit, or shorten keep_for."
        )
    if not dry_run and (replies := Replies(recording.journal.path)).exists():
        replies.prepare()  # Those that are past their day go as the file is opened.
    if spared:
        whose = counted(len(spared - {None}), "user") + " and those of no known user" * (None in spared)
        result.warnings.append(f"The calls of {whose} were all kept, since live memories would have changed.")
    result.warnings += [f"{problem} What was removed stays in the files until the next pass." for problem in unscrubbed]
    result.left = recording.journal.count() - (result.removed if dry_run else 0)
    result.bytes_after = recording.size()
    return result


def _attempts(retention: Retention) -> Iterator[Retention]:
    """Each after the first is for a recording that is still too large."""
    yield from [retention] * (_TRIES + 1)
    for expendable in _EXPENDABLE:
        if expendable in retention.keep:
            yield (retention := replace(retention, keep=tuple(kept for kept in retention.keep if kept != expendable)))


def _edge_of_newest(recording: Recording, edge: Micros, share: float) -> Micros:
    """The edge that leaves this share of the calls in the window."""
    start = max(edge, recording.graph.omissions.horizon())
    entries = recording.journal.entries(0, recording.graph.derived_up_to)
    ends = sorted(entry.ended_at for entry in entries if entry.ended_at > start)
    return ends[-count] if (count := int(len(ends) * share)) else END_OF_TIME


def _bytes_since(recording: Recording, edge: Micros) -> int:
    """About the most that the calls in the window can take: their bodies uncompressed, in each of the two files."""
    journal = recording.journal
    calls = (journal.get(entry.id) for entry in journal.entries(0, journal.last_seq()) if entry.ended_at >= edge)
    return 2 * sum(len(call.request_body) + len(call.response_body) for call in calls if call)


def _apply(
    recording: Recording,
    planner: Planner,
    erasure: Erasure,
    holds: list[Hold],
    flags_seen: int,
    progress: Progress | None,
) -> tuple[Erasure, set[str | None]]:
    """Where a plug-in or a mapping ties calls together in a way that `keeping` does not know, its users are spared."""
    before, spared = _beliefs(recording.graph, planner), set[str | None]()
    while True:
        with rehearsed(recording, erasure, progress) as graph:
            harmed = {user for user, *_ in before ^ _beliefs(graph, planner)}
            if not harmed:
                recording.journal.holds.replace(holds)
                carry_out(recording, erasure, graph, flags_seen=flags_seen)
                return erasure, spared
        if harmed <= spared and None in spared:
            raise StoreError(
                "Pruning would change some live memories, so it was not done. Run `memtap rebuild` with the "
                "plug-ins that the proxy has, and try again."
            )
        spared |= {None} if harmed <= spared else harmed
        erasure = planner.plan(spared)


def _beliefs(graph: Graph, planner: Planner) -> set[tuple[str | None, object]]:
    live = graph.memories.live(END_OF_TIME - 1)
    return {(v.scope.user, (v.place, v.memory, v.text, v.written_by)) for v in live if planner.wants(v.scope.user)}
