"""Sidecars without their processes: a test says what each has seen, when it ships, and what its clock reads."""

from contextlib import closing

from memtap.model import Exchange, now
from memtap.recorder.derive import catch_up
from memtap.recorder.fleet.shipper import Shipper
from memtap.store.outbox import Began, Stopped, begin
from msgspec.structs import replace

from scripts.scale.recordings import cohort
from tests.support.traffic import START

ROOM = 1 << 40


class Sender:
    def __init__(self, journal, folder, *, ahead=0, redaction=None):
        """Its clock is `ahead` of the server's. All times that it is given are true ones."""
        self._journal, self._ahead = journal, ahead
        self.shipper = Shipper(begin(folder, str(journal.path), redaction), is_left_behind=False)
        self.outbox, self.id = self.shipper.outbox, self.shipper.outbox.label.sidecar
        self.outbox.append([(START + ahead, Began(self.id, START + ahead))], START + ahead, None, ROOM)

    def enlist(self):
        self.shipper.enlist(self._journal, -self._ahead, START + self._ahead)
        return self

    def see(self, calls):
        for call in map(self._stamped, calls):
            self.outbox.append([(call.ended_at, call)], call.ended_at - 1, None, ROOM)

    def _stamped(self, call: Exchange):
        return replace(call, started_at=call.started_at + self._ahead, ended_at=call.ended_at + self._ahead)

    def ship(self, until=None):
        while self.shipper.ship(self._journal, -self._ahead, (until or now()) + self._ahead):
            pass

    def stop(self):
        moment = now() + self._ahead
        self.outbox.append([(moment, Stopped(self.id, moment))], moment, None, ROOM)
        with closing(self.shipper):
            self.ship()


def busy_day(users=4):
    """Users of Mem0 on Chroma, whose calls overlap."""
    return cohort("fleet", START, users=users, turns=3)


def graph_of(recording):
    """All that was derived, in order."""
    catch_up(recording)
    graph = recording.graph
    operations = [graph.operations[head.id] for head in graph.operations.newest()]
    return (
        operations,
        [sorted((link.other.id, link.edge.evidence) for link in graph.links.into(each.id)) for each in operations],
        sorted((each.memory, each.text, each.written_by) for each in graph.memories.live(now())),
    )
