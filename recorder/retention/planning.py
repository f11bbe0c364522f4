"""From a window's edge and a sample to the erasure that applies them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Set
from typing import Literal, NamedTuple

from ...model import FLAGGED, Hold, Micros, Omission, exchange_of
from ...store import Head, Recording
from ...store.journal import Entry
from ...store.sweep import Selection
from ..redaction.vectors import without_vectors
from .erasure import Erasure
from .keeping import Keep
from .sampling import is_sampled


class Cut(NamedTuple):
    edge: Micros
    """Calls that ended before this have left the window."""
    settled: Micros
    """Calls that ended before this have shown whose they are."""
    sample: float
    origins: bool


class Planner:
    def __init__(self, recording: Recording, cut: Cut, holds: Iterable[Hold]) -> None:
        self._recording, self._cut, self._holds = recording, cut, list(holds)
        graph = recording.graph
        self._entries = list(recording.journal.entries(0, graph.derived_up_to))
        self._users: defaultdict[str, set[str | None]] = defaultdict(set)
        for head in graph.sweep.heads(Selection()):
            self._users[exchange_of(head.id)].add(head.scope.user)

    def plan(self, spared: Set[str | None] = frozenset()) -> Erasure:
        """The users who are `spared` lose nothing."""
        journal, graph, cut = self._recording.journal, self._recording.graph, self._cut
        keep, flags = Keep(self._recording, origins=cut.origins), journal.feedback.flags()

        def stays(user: str | None, ended_at: Micros) -> bool:
            return user in spared or ended_at >= (cut.edge if self.wants(user) else max(cut.edge, cut.settled))

        def is_recent(head: Head) -> bool:
            return stays(head.scope.user, head.ended_at)

        keep.recent(filter(is_recent, graph.sweep.heads(Selection())))
        keep.memories((place, id) for place, id, user in graph.survey.standing(cut.edge) if self.wants(user))
        for hold in self._holds:
            if hold.reason != FLAGGED:
                keep.finding(hold)
            elif flag := flags.get(hold.operation):
                keep.flagged(hold, flag)
        launch = journal.last_launch() or 0
        for entry in (entry for entry in self._entries if entry.id not in self._users):
            if entry.is_notice:
                keep.exchanges.update([entry.id] if entry.seq >= launch or entry.ended_at >= cut.edge else [])
            elif entry.ended_at >= cut.edge and stays(self._stated_user(keep, entry), entry.ended_at):
                keep.whole(entry.id)
            else:
                keep.supporting(entry.id)
        gone = [entry for entry in self._entries if entry.id not in keep.exchanges]
        aged = (entry.id for entry in self._entries if entry.ended_at < cut.edge and entry.id in keep.exchanges)
        changed = frozenset(filter(journal.has_vectors, aged))
        return Erasure(frozenset(entry.id for entry in gone), changed, without_vectors, self._omissions(gone))

    def wants(self, user: str | None) -> bool:
        return self._cut.sample == 1 or is_sampled(user, self._cut.sample)

    def _stated_user(self, keep: Keep, entry: Entry) -> str | None:
        reading = keep.read(entry.id) if self._cut.sample < 1 else None
        return reading.operations[0].scope.user if reading and reading.operations else None

    def _omissions(self, gone: list[Entry]) -> tuple[Omission, ...]:
        """A call that could not be read may have been anybody's. Housekeeping is nobody's."""
        unread = {call.exchange for call in self._recording.graph.unread(0, self._cut.edge, -1)}
        ends: defaultdict[str | None, list[Micros]] = defaultdict(list)
        for entry in gone:
            for user in self._users.get(entry.id, [None] * (entry.id in unread)):
                ends[user].append(entry.ended_at)

        def reason(user: str | None) -> Literal["pruned", "sampled"]:
            return "pruned" if self.wants(user) else "sampled"

        return tuple(Omission(user, reason(user), max(times), len(times)) for user, times in ends.items())
