"""All that must stay along with something that stays.

The graph is derived from what is left, so a call that stays without its companions would say something false:

1. A call that names a memory keeps that memory's whole history, or one that was deleted would live again.
2. An extraction keeps what came of it, or its facts would seem never to have been stored.
3. A write keeps the calls from which its memory is known: an embedding that alone has the text, or the extraction
   inside a memory API and the first search to show its id.
4. The hook's report of a library's call keeps the calls made inside it, or it would count in their place.
5. A model call keeps the search that put somebody else's memory into its prompt, or a limited token would be shown it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...attribution import explain
from ...attribution.lineage import clues
from ...attribution.lineage.prompts import CONTINUES
from ...attribution.lineage.spans import contains
from ...attribution.lineage.versions import history_of
from ...attribution.verdicts.sight import JUST
from ...attribution.walk import trace
from ...errors import InputError
from ...model import (
    END_OF_TIME,
    HOOK_ROUTE,
    Change,
    CollectionSeen,
    Feedback,
    Hold,
    Kind,
    Micros,
    ModelCall,
    Operation,
    Place,
    Reading,
    Verdict,
    Version,
    exchange_of,
)
from ...store import Head, Recording
from ...store.outside import JUST_BEFORE, OPENING_CHARS, RECENT_SEARCHES
from ...store.survey import Life
from ..extensions import reader_with

_CHANGES: tuple[Kind, ...] = ("write", "update", "delete")
_STORE_CALLS: tuple[Kind, ...] = (*_CHANGES, "read", "retrieve")
_MAKERS: tuple[Kind, ...] = ("extract", "summarize", "generate")
_KINDS: tuple[Kind, ...] = (*_STORE_CALLS, *_MAKERS, "embed")
_UNREAD = 20
"""Calls that memtap could not read, of those before a flagged answer. One is enough to make a verdict careful."""
_STRAYS = 120
_ALL = -1


class Keep:
    def __init__(self, recording: Recording, *, origins: bool) -> None:
        self._journal, self._graph, self._origins = recording.journal, recording.graph, origins
        self._reader = reader_with(recording.graph.extensions.of("mapping"))
        self.exchanges: set[str] = set()
        self._queue: list[str] = []
        self._memories: set[tuple[Place, str]] = set()
        self._described: dict[tuple[Place, str], object] = {}
        """What was last said of each collection. One that is made again may go back to an earlier width."""
        self._in_full: set[str] = set()
        """Operations that are kept for their own sake, and not only for a memory's."""

    # Reasons to stay

    def memories(self, memories: Iterable[tuple[Place, str]]) -> None:
        for place, memory in memories:
            self._memory(place, memory)
        self._settle()

    def recent(self, heads: Iterable[Head]) -> None:
        """With the earlier steps of the same turn or the same add."""
        pending = [head.id for head in heads]
        self._add_in_full(pending)
        while pending:
            for link in self._graph.links.into(pending.pop()):
                source = link.other
                is_earlier_turn = link.claim == CONTINUES and not self._graph.sweep.awaits_tool(source.id)
                if source.id not in self._in_full and not is_earlier_turn and source.kind not in _CHANGES:
                    self._add_in_full([source.id])
                    pending += [source.id] * (source.kind != "summarize")
        self._settle()

    def finding(self, hold: Hold) -> None:
        self._lineage(self._graph.operations[hold.operation])
        self._settle()

    def flagged(self, hold: Hold, flag: Feedback) -> None:
        """Its lineage, what its verdict rests on, and its user's recent past, in which any other fact may be sought."""
        graph = self._graph
        answer = graph.operations[hold.operation]
        self._lineage(answer)
        with suppress(InputError):
            verdict = explain(graph, answer, expected=flag.expected, evidence=flag.evidence, claim=flag.claim)
            self.recent(graph.operations.head(operation.id) for operation in _evidence(verdict))
        if (user := answer.scope.user) is not None:
            following, start = graph.operations.following, answer.started_at
            past = [head for kind in _KINDS for head in following(kind, hold.since, start, _ALL, user=user)]
            self.recent([*past, *(stray for head in past if head.kind == "generate" for stray in self._strays(head))])
            # What a memory API made of an add may show only in a later listing.
            self.recent(following("read", start, END_OF_TIME, 1, user=user))
            lives = [life for life in graph.survey.lives_of(user) if life.until > hold.since]
            self.memories((life.version.place, life.version.memory) for life in lives if life.version.since <= start)
        unread = graph.unread(hold.since, answer.started_at, _ALL)
        self.exchanges.update(call.exchange for call in unread[-_UNREAD:])

    def supporting(self, id: str) -> None:
        """An exchange with no operation of its own stays if it tells something about what stays. Ask in order."""
        reading = self.read(id) or Reading("")
        told = {
            (seen.place, field): value
            for seen in reading.collections
            for field in CollectionSeen.__struct_fields__
            if (value := getattr(seen, field))
        }
        needed = not told.items() <= self._described.items()
        self._described |= told
        for event in reading.events:
            clue = clues.of_memory("event", event.place, event.event)
            submits = self._graph.operations.with_clue(clue, 0, END_OF_TIME, 1)
            needed = needed or any(exchange_of(submit.id) in self.exchanges for submit in submits)
        for outer in reading.operations[:1]:
            needed = needed or any(inner.id in self._in_full for inner in self._inside(outer))
        if needed:
            self.whole(id, reading)

    def whole(self, id: str, reading: Reading | None = None) -> None:
        """An exchange with no operation of its own."""
        self.exchanges.add(id)
        for outer in (reading or self.read(id) or Reading("")).operations[:1]:
            self._add(inner.id for inner in self._inside(outer))
        self._settle()

    def read(self, id: str) -> Reading | None:
        exchange = self._journal.get(id)
        try:
            return exchange and self._reader(exchange)
        except Exception:  # Derivation has listed it as unread.
            return None

    # Companions

    def _strays(self, turn: Head) -> Iterator[Head]:
        """Calls just after a turn that led nowhere, such as a failed embedding, and so never showed whose they are."""
        operations, links = self._graph.operations, self._graph.links
        for kind in ("embed", "extract"):
            for head in operations.following(kind, turn.started_at, turn.ended_at + JUST, _STRAYS, user=None):
                if not links.out_of(head.id) and self._mentions(operations[head.id], turn):
                    yield head

    def _mentions(self, call: Operation, turn: Head) -> bool:
        """One whose input cannot be read may be about anything."""
        detail, said = call.detail, (each.text for each in self._graph.statements.of(turn.id) if each.role == "user")
        given = [m.text for m in detail.messages] if isinstance(detail, ModelCall) else [getattr(detail, "text", None)]
        return any(text is None or contains(text, words) for words in said for text in given)

    def _lineage(self, operation: Operation) -> None:
        self._add_in_full([each.id for each in trace(self._graph, operation).operations])

    def _add_in_full(self, operations: list[str]) -> None:
        self._in_full.update(operations)
        self._add(operations)

    def _add(self, operations: Iterable[str | None]) -> None:
        for id in filter(None, operations):
            if (exchange := exchange_of(id)) not in self.exchanges:
                self.exchanges.add(exchange)
                self._queue.append(id)

    def _memory(self, place: Place, memory: str) -> None:
        if (place, memory) not in self._memories:
            self._memories.add((place, memory))
            for version in history_of(self._graph, place, memory):
                self._add((version.written_by, version.seen_by))

    def _settle(self) -> None:
        graph = self._graph
        while self._queue:
            for head in graph.sweep.of_call(self._queue.pop()):
                if head.kind in _MAKERS:
                    self._add(self._leaking_into(head))
                if head.kind in ("read", "retrieve"):
                    for name in graph.sweep.returned(head.id).values():
                        self._memory(name.place, name.memory)
                elif head.kind in ("write", "update"):
                    self._with_write(graph.operations[head.id])
                elif head.kind == "extract":
                    self._add(link.other.id for link in graph.links.into(head.id) if link.other.kind == "extract")
                    sequels = (link.other for link in graph.links.out_of(head.id))
                    self._add(other.id for other in sequels if other.kind in (*_CHANGES, "extract") or not other.ok)

    def _leaking_into(self, call: Head) -> Iterator[str]:
        """Lineage joins no calls of two users, so a stranger's search is known only by its words in the prompt."""
        graph, start = self._graph, call.started_at
        searches = [link.other for link in graph.links.into(call.id) if link.other.kind in ("retrieve", "read")]
        if call.kind == "generate" and call.scope.user is not None:
            searches += graph.operations.recent("retrieve", start - JUST_BEFORE, start, RECENT_SEARCHES)
        prompt = ""
        for search in (search.id for search in searches if exchange_of(search.id) not in self.exchanges):
            if foreign := [v.text for v in graph.memories.returned_by(search) if v.text and _is_foreign(v, call)]:
                prompt = prompt or _prompt_of(graph.operations[call.id])
                shown = {text for text in foreign if text[:OPENING_CHARS] in prompt}
                # Many users like tea.
                if shown and shown - {life.version.text for life in self._own_lives(call)}:
                    yield search

    def _own_lives(self, call: Head) -> Iterator[Life]:
        return (life for life in self._graph.survey.lives_of(call.scope.user) if not _is_foreign(life.version, call))

    def _with_write(self, write: Operation) -> None:
        graph, change = self._graph, write.detail
        assert isinstance(change, Change)
        for version in graph.memories.written_by(write.id):
            self._memory(version.place, version.memory)
        if change.memory is not None:
            self._memory(change.place, change.memory)
        sources = [link.other for link in graph.links.into(write.id)]
        if self._origins:
            self._add(source.id for source in sources if source.kind in _MAKERS)
        if change.mode == "submit" and (inner := [source.id for source in sources if source.kind == "extract"]):
            firsts = (graph.memories.searches_returning(version)[:1] for version in graph.memories.written_by(write.id))
            self._add([*inner, *(search for first in firsts for search, _ in first)])
        if change.text is not None and change.embedding_model and not self._states_its_text(write):
            self._add(source.id for source in sources if source.kind == "embed")
        self._add(inner.id for inner in self._inside(write) if inner.kind in _CHANGES)

    def _states_its_text(self, write: Operation) -> bool:
        reading = self.read(exchange_of(write.id))
        own = next((each.detail for each in (reading.operations if reading else ()) if each.id == write.id), None)
        return isinstance(own, Change) and own.text is not None

    def _inside(self, outer: Operation) -> list[Head]:
        """The calls to a store that ran within a call that the hook reported."""
        if outer.route != HOOK_ROUTE:
            return []
        span: tuple[Micros, Micros] = outer.started_at, outer.ended_at
        heads = (head for kind in _STORE_CALLS for head in self._graph.operations.recent(kind, *span, _ALL))
        return [head for head in heads if None in (users := {outer.scope.user, head.scope.user}) or len(users) == 1]


def _is_foreign(version: Version, call: Head) -> bool:
    agents = {version.scope.agent, call.scope.agent} - {None}
    return call.scope.user not in (None, version.scope.user) or len(agents) > 1


def _prompt_of(operation: Operation) -> str:
    """With the memories that an extractor was shown, which are escaped in its messages."""
    call = operation.detail
    if not isinstance(call, ModelCall):
        return ""
    return "\n".join([*(m.text for m in call.messages), *(call.extraction.existing if call.extraction else ())])


def _evidence(verdict: Verdict) -> list[Operation]:
    named = [verdict.cause, verdict.origin and verdict.origin.operation]
    named += [each.operation for each in (*verdict.steps, *verdict.suspects)]
    return [*filter(None, named), *(operation for fact in verdict.facts for operation in _evidence(fact))]
