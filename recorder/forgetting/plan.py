"""What becomes of each exchange. The first of these that fits decides:

theirs, and nobody else has a part in it            it goes
of no known user, and it holds a mark of theirs     it goes, unless others have a part in it
it holds their id, or something that leaked         it changes
of no known user, and it may have been anybody's    it is unattributed
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from ...attribution.lineage.clues import STEP
from ...model import (
    Change,
    Detail,
    Embedding,
    Exchange,
    Feedback,
    Micros,
    ModelCall,
    Omission,
    Search,
    exchange_of,
)
from ...store import Recording
from ...text import plain, words
from ..derive import Progress
from ..redaction.leaves import Edit, edited
from ..redaction.rewriting import NUMBER, Rewriter
from ..redaction.vectors import without_vectors
from ..retention.erasure import Erasure
from .calls import Calls
from .contents import USER_FIELD, pieces, record_values, renamed, texts_in, users_in
from .disguise import Audience, Disguise
from .names import Names
from .survey import Call, Survey
from .words import Source, Words, telling_terms

Ground = Literal["owner", "id", "text", "unattributed"]
"""Why an exchange goes: it is credited to them; it holds an id or a vector of theirs, or their text; it was asked."""

_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")
_REMEMBERED_LINES = 1_000_000


@dataclass(frozen=True)
class Removal:
    user: str | None
    ground: Ground
    kind: str
    ended_at: Micros


class Plan:
    """Made while the graph stands still."""

    def __init__(
        self, recording: Recording, users: Sequence[str], *, unattributed: bool, progress: Progress | None = None
    ) -> None:
        self._graph, self._users = recording.graph, frozenset(users)
        self.calls = Calls(recording, users)
        self._words = Words(self.calls)
        self._names = Names(users, self.calls.everyone, self._words.naming)
        self._disguise = Disguise(self._words)
        self._leaked_vectors: set[str] = set()
        self._plain_lines: set[int] = set()
        self._sparing_request: set[str] = set()
        self.gone: dict[str, Removal] = {}
        self.changed: dict[str, Audience] = {}
        self.unknown: list[Removal] = []
        self.unattributed: dict[str, Removal] = {}
        """The calls of unknown owner that ended within their time."""

        self._marks = Survey(recording, self.calls)
        self._calls = self._marks.calls
        for call in self._calls.values():
            if call.owners and call.owners <= self._users and not call.is_shared:
                self.gone[call.id] = Removal(min(call.owners), "owner", call.kind, call.ended_at)
        for call in self._calls.values():
            if exchange := None if call.id in self.gone else recording.journal.get(call.id):
                self._weigh(call, exchange)
            if progress:
                progress(1)
        self._list_unattributed()
        if unattributed:
            self.gone |= self.unattributed
        self.changed = {id: audience for id, audience in self.changed.items() if id not in self.gone}

    def erasure(self) -> Erasure:
        calls = Counter(removal.user for removal in self.gone.values())
        until = {removal.user: removal.ended_at for removal in sorted(self.gone.values(), key=lambda r: r.ended_at)}
        for call in map(self._calls.__getitem__, self.changed):
            for user in call.owners & self._users:
                calls[user] += 1
                until[user] = max(until.get(user, 0), call.ended_at)
        omissions = tuple(Omission(user, "forgotten", until[user], count) for user, count in calls.items())
        return Erasure(frozenset(self.gone), frozenset(self.changed), self._rewritten, omissions)

    def revised(self, feedback: Feedback) -> Feedback | None:
        """None if it goes."""
        id = exchange_of(feedback.operation)
        if id in self.gone or self.calls.user_of(feedback.operation) in self._users:
            return None
        owners = self._calls[id].owners if id in self._calls else set[str]()
        audience = Audience(frozenset(owners - self._users), f"feedback on {id}", 0)
        parts = {name: text for name in ("expected", "evidence", "claim", "note") if (text := getattr(feedback, name))}
        for source in self._sources_in(parts.values()):
            self._disguise.add(source.text, self._disguise.reach_of(audience, onward=False))
        for name, text in parts.items():
            parts[name] = edited(text, [*self._names.edits(text), *self._disguise.edits(text, audience, is_prose=True)])
        return replace(feedback, **parts)

    # What each of the calls holds that are not theirs alone

    def _weigh(self, call: Call, exchange: Exchange) -> None:
        texts = texts_in(exchange)
        sources = self._sources_in(texts)
        details = self._details(call)
        self._keep_cached_embeddings(call, details)
        if not call.owners and not call.is_shared and (found := self._mark_in(call, exchange, texts, sources, details)):
            self.gone[call.id] = Removal(*found, call.kind, call.ended_at)
            self._leaked_vectors.update(_digests(details, Embedding))
            return
        audience = Audience(frozenset(call.owners - self._users), call.id, call.ended_at)
        is_named = self._is_named(call, exchange, texts)
        self._add_leaks(call, exchange, audience, sources, details, is_named)
        is_touched = self._disguise.may_touch(audience) and self._holds_a_leak(texts, audience)
        if is_touched:
            self._follow(details, audience, may_be_innocent=not sources)
            is_touched = self._holds_a_leak(texts, audience)
        has_vector = not self._leaked_vectors.isdisjoint(_digests(details, Search, Change))
        if is_touched or is_named or has_vector:
            self.changed[call.id] = audience
            if not has_vector and call.owners.isdisjoint(self._users) and call.kind in ("retrieve", "read"):
                self._sparing_request.add(call.id)
        self._note_seen(texts)
        if not (call.owners or call.is_housekeeping or (call.is_shared and call.kind != "generate")):
            self.unknown.append(Removal(None, "unattributed", call.kind, call.ended_at))
            self.unattributed[call.id] = self.unknown[-1]

    def _details(self, call: Call) -> list[tuple[str, Detail]]:
        if call.reading:
            return [(each.id, each.detail) for each in call.reading.operations]
        return [(head.id, self._graph.operations[head.id].detail) for head in self.calls.by_exchange.get(call.id, ())]

    def _sources_in(self, texts: Iterable[str]) -> list[Source]:
        found: dict[Source, None] = {}
        for line in (line for text in texts if hash(text) not in self._plain_lines for line in text.split("\n")):
            if hash(line) not in self._plain_lines:
                found |= dict.fromkeys(map(self._words.source_of, self._words.phrases_in(tuple(words(line)))))
        return list(found)

    def _note_seen(self, texts: Iterable[str]) -> None:
        """Most of a call repeats earlier ones, so a text that holds no phrase of theirs is looked at only once."""
        if len(self._plain_lines) > _REMEMBERED_LINES:
            self._plain_lines.clear()
        for text in (text for text in texts if hash(text) not in self._plain_lines):
            is_plain = True
            for line in (line for line in text.split("\n") if hash(line) not in self._plain_lines):
                if self._words.phrases_in(run := tuple(words(line))):
                    is_plain = False
                else:
                    self._disguise.seen |= telling_terms(run) & self._words.terms
                    self._plain_lines.add(hash(line))
            if is_plain:
                self._plain_lines.add(hash(text))

    def _mark_in(
        self, call: Call, exchange: Exchange, texts: set[str], sources: list[Source], details: list[tuple[str, Detail]]
    ) -> tuple[str, Ground] | None:
        """What makes a call of no known user theirs."""
        users = [self._marks.vectors.get(digest, set()) for digest in _digests(details, Embedding, Search, Change)]
        if any(each and each.isdisjoint(self._users) for each in users):
            return None
        named = users_in(exchange) if self._may_name(exchange, texts) else set[str]()
        marks = [
            *(named & self._users),
            *(self._marks.ids[text] for text in texts & self._marks.ids.keys()),
            *(min(each) for each in users if each and each <= self._users),
            *(user for text in texts for user in self._names.mentioned(text)),
        ]
        if marks:
            return min(marks), "id"
        inputs = (detail.text for _, detail in details if isinstance(detail, Embedding) and detail.text)
        sources = sources or [source for text in inputs if (source := self._words.only_theirs(text))]
        return (sources[0].user, "text") if sources else None

    def _may_name(self, exchange: Exchange, texts: set[str]) -> bool:
        numbers = (user.encode() for user in self._users if user.isdigit())
        bodies = (exchange.request_body, exchange.response_body)
        return not self._users.isdisjoint(texts) or any(number in body for number in numbers for body in bodies)

    def _is_named(self, call: Call, exchange: Exchange, texts: set[str]) -> bool:
        if any(any(self._names.edits(text, in_names=call.names_collections)) for text in texts):
            return True
        return self._may_name(exchange, texts) and not self._users.isdisjoint(users_in(exchange))

    def _keep_cached_embeddings(self, call: Call, details: list[tuple[str, Detail]]) -> None:
        """An agent that caches vectors embeds a text once. Others' searches then have their query from that call."""
        for digest in _digests(details, Embedding):
            self._marks.embedded.pop(digest, None)
        if call.owners - self._users and call.kind == "retrieve":
            for first in (self._marks.embedded.pop(digest, None) for digest in _digests(details, Search)):
                if first and first.id in self.gone and len(self.calls.by_exchange.get(first.id, ())) == 1:
                    del self.gone[first.id]
                    self.changed[first.id] = Audience(frozenset(call.owners), first.id, first.ended_at)

    def _add_leaks(
        self,
        call: Call,
        exchange: Exchange,
        audience: Audience,
        sources: list[Source],
        details: list[tuple[str, Detail]],
        is_named: bool,
    ) -> None:
        leaked = self.calls.leaked.get(call.id, [])
        texts = [source.text for source in sources] + [text for _, text in leaked]
        for id, detail in details:
            owners = self.calls.owners_of(self.calls.heads[id]) if id in self.calls.heads else call.owners
            speaker = self.calls.misfiled.get(id)
            if speaker in self._users or (owners and owners <= self._users):
                texts += [text for text in _said_in(detail) if not self._words.is_anothers(text)]
                self._leaked_vectors.update(_digests([(id, detail)], Embedding, Search, Change))
            elif isinstance(detail, Search):
                texts += [hit.text for hit in detail.hits if hit.text and hit.scope.user in self._users]
        values, others = record_values(exchange, self._users.__contains__) if is_named else (set[str](), set[str]())
        if not (texts or values):
            return
        is_batch = not call.owners.isdisjoint(self._users) and len(details) > 1
        feeds = call.kind in ("generate", "extract", "summarize") or any(
            self._graph.links.out_of(id) for id, detail in details if isinstance(detail, Search)
        )
        reach = self._disguise.reach_of(
            audience, onward=not is_batch and (bool(audience.users) or (feeds and not call.owners))
        )
        for value in values - others - self.calls.others_values:
            if plain(value) in self._words.texts:
                texts.append(value)
            elif not (_TIME.fullmatch(value) or self._words.is_anothers(value)):
                self._disguise.add_value(value, reach)
        for text in texts:
            for piece in pieces(text):
                self._disguise.add(piece, reach)
            if not self._words.is_anothers(text) and len(text.split()) == 1:
                self._disguise.add_value(text, reach)

    def _holds_a_leak(self, texts: set[str], audience: Audience) -> bool:
        return any(self._disguise.edits(text, audience) for text in texts)

    def _follow(self, details: list[tuple[str, Detail]], audience: Audience, *, may_be_innocent: bool) -> None:
        for _, detail in details:
            if isinstance(detail, ModelCall):
                given, made = ([piece for text in texts for piece in pieces(text)] for texts in _sides(detail))
                asked = [message.text for message in detail.messages if message.role == "user"]
                question = asked[-1] if asked and not detail.extraction else ""
                has_leak = self._disguise.follow(given, question, made, audience)
                # Where the provider keeps the history, a request does not show all that the model was given.
                if may_be_innocent and not (has_leak or detail.previous_id):
                    self._disguise.release(made, audience)
            elif isinstance(detail, Embedding) and detail.vector and self._disguise.edits(detail.text or "", audience):
                self._leaked_vectors.add(detail.vector.digest)

    def _list_unattributed(self) -> None:
        """Their time runs from their first call to their last. Of an earlier erasure only the end is known."""
        ends: defaultdict[str | None, list[Micros]] = defaultdict(list)
        for removal in self.gone.values():
            ends[removal.user].append(removal.ended_at)
        for user in self._users:
            ends[user] += [at for omission in self._graph.omissions.of(user) for at in (0, omission.until)]
        spans = [(min(times) - STEP, max(times) + STEP) for times in ends.values() if times]
        self.unattributed = {
            id: each for id, each in self.unattributed.items() if any(a <= each.ended_at <= b for a, b in spans)
        }

    # The rewrite

    def _rewritten(self, exchange: Exchange) -> Exchange:
        audience, ids = self.changed[exchange.id], self._names.stand_ins
        in_names = self._calls[exchange.id].names_collections

        def find(text: str, field: str) -> Iterable[Edit]:
            if text in ids and USER_FIELD.search(field.removeprefix(NUMBER)):
                return [(0, len(text), ids[text])]
            if field.startswith(NUMBER) or USER_FIELD.search(field):
                return ()
            return [*self._names.edits(text, in_names=in_names), *self._disguise.edits(text, audience)]

        bare = without_vectors(exchange)
        request = exchange.request_body if exchange.id in self._sparing_request else bare.request_body
        bodies = {"request_body": renamed(request, ids), "response_body": renamed(bare.response_body, ids)}
        return Rewriter(find).exchange(replace(exchange, **bodies))


def _digests(details: list[tuple[str, Detail]], *kinds: type[Embedding | Search | Change]) -> list[str]:
    return [detail.vector.digest for _, detail in details if isinstance(detail, kinds) and detail.vector]


def _said_in(detail: Detail) -> list[str]:
    match detail:
        case ModelCall():
            return [text for side in _sides(detail) for text in side]
        case Change():
            return [text for text in (detail.text, *(message.text for message in detail.messages)) if text]
        case Search():
            return [text for text in (detail.query, *(hit.text for hit in detail.hits)) if text]
        case Embedding():
            return [detail.text] if detail.text else []


def _sides(call: ModelCall) -> tuple[list[str], list[str]]:
    """What a model was given, without an extractor's instructions, and what it made."""
    if found := call.extraction:
        given = [*(message.text for message in (*found.earlier, *found.new)), *found.existing, *found.facts]
        return given, [candidate.text for candidate in found.candidates]
    given, made = (
        [text for message in messages for text in (message.text, *(each.arguments for each in message.tool_calls))]
        for messages in (call.messages, [call.reply] if call.reply else [])
    )
    return given, [*made, call.reasoning or ""]
