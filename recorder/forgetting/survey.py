"""Whose each exchange is, by the graph or else by its payload, and the marks by which theirs point to more."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...model import Change, Detail, Embedding, Exchange, Micros, ModelCall, Reading
from ...store import Recording
from ..extensions import reader_for
from .calls import Calls
from .contents import users_in, vectors_in

_SHORTEST_ID = 12
"""A shorter id of a memory, an event or a completion may mean something else in another call."""


@dataclass
class Call:
    """An exchange, by what the graph or an interceptor says of it."""

    id: str
    ended_at: Micros
    kind: str
    """Its first operation's, or `other`."""
    owners: set[str] = field(default_factory=set[str])
    is_shared: bool = False
    """It must stay, whoever made it."""
    is_housekeeping: bool = False
    names_collections: bool = False
    reading: Reading | None = None
    """Where the graph has no operation of it."""


class Survey:
    def __init__(self, recording: Recording, calls: Calls) -> None:
        self._recording, self._graph, self._calls, self._users = recording, recording.graph, calls, calls.users
        self.ids: dict[str, str] = {}
        """Of their memories, events and completions, each with its user."""
        self.vectors: defaultdict[str, set[str]] = defaultdict(set)
        """Who used each vector, as far as that matters here."""
        self.embedded: dict[str, Call] = {}
        """Their calls that made each vector."""
        self.calls = {call.id: call for call in self._each()}
        """In the journal's order."""

    def _each(self) -> Iterator[Call]:
        journal, unread, read = self._recording.journal, self._graph.ownership.unread(), reader_for(self._graph)
        self._note_ids((version.memory[1], version.user) for version in self._calls.memories)
        for entry in journal.entries(0, self._graph.derived_up_to):
            call = Call(entry.id, entry.ended_at, "other", is_shared=entry.is_notice, is_housekeeping=entry.is_notice)
            if entry.id in self._calls.by_exchange:
                self._credit_by_graph(call)
            elif exchange := journal.get(entry.id):
                # What the deriver could not read may be what ended its process.
                self._credit_by_payload(call, exchange, None if entry.id in unread else read(exchange))
            yield call

    def _credit_by_graph(self, call: Call) -> None:
        heads = self._calls.by_exchange[call.id]
        owners = {head.id: self._calls.owners_of(head) for head in heads}
        call.kind, call.owners = heads[0].kind, set[str]().union(*owners.values())
        if call.owners and call.owners.isdisjoint(self._users):
            return
        for head in heads:
            detail, theirs = self._graph.operations[head.id].detail, owners[head.id] & self._users
            call.is_shared |= head.id in self._calls.needed or (isinstance(detail, Change) and detail.mode == "drop")
            if theirs:
                self._note_marks(call, detail, min(theirs))
            elif call.owners:  # In their batch, a record of nobody's is a document that all may search.
                call.is_shared |= bool(self._graph.memories.written_by(head.id) or self._graph.links.out_of(head.id))
            else:
                call.is_shared |= self._calls.shows_others(head)

    def _credit_by_payload(self, call: Call, exchange: Exchange, reading: Reading | None) -> None:
        operations = reading.operations if reading else ()
        stated = {exchange.request_headers.get("x-memtap-user"), *(each.scope.user for each in operations)}
        named = users_in(exchange)
        call.reading, call.owners = reading, {user for user in stated if user} or named
        call.names_collections = bool(reading and reading.collections)
        drops = any(isinstance(each.detail, Change) and each.detail.mode == "drop" for each in operations)
        call.is_shared |= call.names_collections or drops
        is_empty = reading is not None and not (operations or reading.events) and not exchange.request_body
        call.is_housekeeping |= call.names_collections or is_empty or exchange.method in ("HEAD", "OPTIONS")
        for digest in vectors_in(exchange) if call.owners else ():
            self.vectors[digest] |= call.owners
        for each in operations if call.owners and call.owners <= self._users else ():
            self._note_marks(call, each.detail, min(call.owners))

    def _note_marks(self, call: Call, detail: Detail, user: str) -> None:
        if isinstance(detail, ModelCall):
            self._note_ids([(detail.completion_id, user)])
            return
        if isinstance(detail, Change):
            self._note_ids([(detail.event, user)])
        if detail.vector:
            self.vectors[detail.vector.digest].add(user)
            if isinstance(detail, Embedding):
                self.embedded[detail.vector.digest] = call

    def _note_ids(self, ids: Iterable[tuple[str | None, str | None]]) -> None:
        self.ids |= {id: user for id, user in ids if id and len(id) >= _SHORTEST_ID and user and user in self._users}
