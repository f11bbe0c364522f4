"""Every recorded copy of one fact, from the message in which it was said to the prompt.

The source is found first. Texts that lineage shows were made from it are judged leniently, and all
others strictly. After that a memory is followed by its id, and judged again only where it is rewritten.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from ...model import Message, ModelCall, Operation, Statement, Version
from ...text import plain, terms
from ..fates import extraction_of
from ..judges import Fact, Passage, Ruling
from ..lineage.clues import LATER, LOOK_ALIKES, STEP
from ..lineage.spans import Span, contains
from .case import Case, Returned, change_of, day_of, day_of_version

_MESSAGES = 200
_MEMORIES = 120
_PROMPT_LINES = 60
"""How many texts of each kind are judged, best match in the full-text index first."""
_SAME_SOURCE = 0.1
"""A message that scores within this of the best is another telling of the fact."""
_WEAKER, _LONG_TEXT = 0.15, 250
"""A long text that was not made from the source, and scores so much less, may hold its words by chance."""
_TIE = 0.02
_LIKELY = 0.5
"""The least score of a message that is followed although the judge is unsure of it."""
_ELSEWHERE = 0.85
"""The least confidence for a source in another chat, which may well be someone else's."""
_SAID_ROLES = ("user", "assistant", "tool", "document")
_CARRY_ON = ("extract", "summarize", "write", "update")
_VERBATIM = Ruling("carries", 1.0, 0.99, 1.0)
_SENTENCE = re.compile(r"[^.!?。！？\n]*[.!?。！？\n]")

T = TypeVar("T", covariant=True)


class Judged(NamedTuple, Generic[T]):
    item: T
    text: str
    ruling: Ruling

    @property
    def carries(self) -> bool:
        return self.ruling.outcome == "carries"


def carriers(judged: Iterable[Judged[T]]) -> list[Judged[T]]:
    """Best first."""
    return sorted((j for j in judged if j.carries), key=lambda j: -j.ruling.score)


class Journey:
    def __init__(self, case: Case, fact: Fact, *, is_stated: bool = True, hinge: Set[str] = frozenset()) -> None:
        self.case, self.graph = case, case.graph
        self.is_stated = is_stated
        """False for a link in a chain of reasoning, which a right answer needs but does not say."""
        self._hinge = hinge
        """The terms that join such a link to the next. A text without them leads nowhere."""
        self._asked = fact

    # Said

    @cached_property
    def messages(self) -> list[Judged[Statement]]:
        case, fact = self.case, self._asked
        found = self.graph.statements.search(
            case.users, case.judge.search_terms(fact), _SAID_ROLES, until=case.answer.started_at, limit=_MESSAGES
        )
        turn = {call.id for call in case.turn}
        # The question is no source, however often it was asked; it may well name the right answer as an option.
        found = [
            s
            for s in found
            if plain(s.text) != plain(case.question) and not (s.operation in turn and contains(s.text, case.question))
        ]
        rulings = case.rule(fact, [case.message(statement) for statement in found])
        return [Judged(s, s.text, ruling) for s, ruling in zip(found, rulings, strict=True)]

    @cached_property
    def sources(self) -> list[Judged[Statement]]:
        """The messages that give the fact; the first is where it was first said."""
        case, found = self.case, carriers(self.messages)
        found = [j for j in found if not (self.is_stated and self._is_repeated(j))] or self._likely_sources or found
        if case.user is not None:
            found = [j for j in found if j.item.user == case.user] or found
        elif not case.searches:
            here = [j for j in found if self.in_this_chat(j.item.operation)]
            found = here or [j for j in found if j.ruling.confidence >= _ELSEWHERE]
        if not found:
            return []
        best = found[0].ruling.score
        found = [j for j in found if j.ruling.score >= best - _SAME_SOURCE]
        # An assistant that repeats a fact well is still not its origin.
        told = [j for j in found if j.item.role != "assistant"]
        origin = min((j for j in found if j.ruling.score >= best - _TIE), key=lambda j: j.item.at)
        if origin.item.role == "assistant" and told and told[0].item.at <= origin.item.at:
            origin = told[0]
        return [origin, *(j for j in found if j is not origin)]

    @cached_property
    def _likely_sources(self) -> list[Judged[Statement]]:
        """The one message that may give the fact, if it stands out. Following it says more than giving up."""
        unsure = [j for j in self.messages if j.ruling.outcome == "unsure" and not self._is_repeated(j)]
        unsure.sort(key=lambda j: -j.ruling.score)
        if not unsure or (unsure[0].ruling.score < _LIKELY and unsure[0].ruling.rule != "bears on the question"):
            return []
        near = [j for j in unsure if j.ruling.score >= unsure[0].ruling.score - _TIE]
        shortest = min((j.text for j in near), key=len)
        return near if all(contains(j.text, shortest) for j in near) else []

    def _is_repeated(self, message: Judged[Statement]) -> bool:
        """What the wrong answer repeats is hardly where the right one came from."""
        return contains(self.case.reply, message.text)

    @property
    def source(self) -> Judged[Statement] | None:
        return self.sources[0] if self.sources else None

    @cached_property
    def fact(self) -> Fact:
        return replace(self._asked, source=self.case.message(self.source.item)) if self.source else self._asked

    def in_this_chat(self, operation: str) -> bool:
        return self.graph.operations.head(operation).thread == self.case.thread

    # Handed to the memory system

    @cached_property
    def handovers(self) -> list[Operation]:
        """The calls that were given a source message as new input, those given the first source first."""
        found = {o.id: o for source in self.sources for o in self._given(source.item)}
        calls = [operation for operation in found.values() if operation.started_at < self.case.answer.started_at]
        # A chat model's call of a memory tool counts only where no memory system took the message further.
        return [call for call in calls if call.kind != "generate"] or calls

    def _given(self, source: Statement) -> list[Operation]:
        span = source.at - STEP, source.at + LATER
        same = self.graph.statements.same_from([source.user, None], source.text, *span, LOOK_ALIKES)
        ids = [source.operation, *(s.operation for s in same if s.role == source.role)]
        if self.graph.operations.head(source.operation).kind == "generate":
            ids += [link.other.id for link in self.graph.links.out_of(source.operation)]
        operations = [self.graph.operations[id] for id in dict.fromkeys(ids)]
        return sorted((o for o in operations if was_given(o, source)), key=lambda o: o.started_at)

    @cached_property
    def downstream(self) -> set[str]:
        """The handovers, and the decisions, summaries and writes that followed from them."""
        found = {operation.id for operation in self.handovers}
        found |= {sibling for o in self.handovers for sibling in self._records_of(o)}
        pending = [o.id for o in self.handovers if isinstance(o.detail, ModelCall)]
        while pending:
            for link in self.graph.links.out_of(pending.pop()):
                if link.other.kind in _CARRY_ON and link.other.id not in found:
                    found.add(link.other.id)
                    pending += [link.other.id] * (link.other.kind in ("extract", "summarize"))
        return found

    def _records_of(self, operation: Operation) -> list[str]:
        """A memory API reports one add as several records."""
        change = change_of(operation)
        return self.graph.operations.of_exchange(operation.id) if change and change.messages else []

    # Extracted, summarised, stored

    @cached_property
    def _written(self) -> list[Statement]:
        """Candidates, summaries and stored texts that are about the fact or were made from its source."""
        case, statements = self.case, self.graph.statements
        wanted = case.judge.search_terms(self.fact)
        roles = ("candidate", "summary", "memory")
        found = statements.search(case.users, wanted, roles, until=case.answer.started_at, limit=_MEMORIES)
        derived = [s for id in sorted(self.downstream) for s in statements.of(id) if s.role in roles]
        return list(dict.fromkeys([*derived, *found]))

    @cached_property
    def candidates(self) -> list[Judged[Statement]]:
        taken_further = any(call.kind != "generate" for call in self.handovers)
        found = self._judge_statements("candidate")
        return [
            j for j in found if not taken_further or self.graph.operations.head(j.item.operation).kind != "generate"
        ]

    @cached_property
    def summaries(self) -> list[Judged[Statement]]:
        """Oldest first."""
        judged = [j for j in self._judge_statements("summary") if j.item.at <= self.case.answer.started_at]
        mine = [j for j in judged if j.item.user is not None or self.in_this_chat(j.item.operation)]
        return sorted(mine, key=lambda j: j.item.at)

    def _judge_statements(self, role: str) -> list[Judged[Statement]]:
        found = [statement for statement in self._written if statement.role == role]
        passages = [Passage(s.text, "memory", day=day_of(s.at), derived=s.operation in self.downstream) for s in found]
        return self.judge(found, passages)

    @cached_property
    def histories(self) -> list[list[Judged[Version]]]:
        """Each relevant memory's versions, oldest first. A deleted version has the ruling of the text it ended."""
        memories = [s.memory for s in self._written if s.memory] + [item.version.memory for item in self.case.returned]
        by_memory: dict[object, list[Version]] = {}
        for memory in dict.fromkeys(memories):
            for version in self.graph.memories.history(memory):
                by_memory.setdefault((version.place, version.memory), []).append(version)
        versions: list[Version] = []
        passages: list[Passage] = []
        for history in by_memory.values():
            derived = False
            for version in history:
                derived = derived or version.written_by in self.downstream
                versions.append(version)
                passages.append(Passage(version.text or "", "memory", day=day_of_version(version), derived=derived))
        judged = {j.item.number: j for j in self.judge(versions, passages)}
        return [[judged[version.number] for version in history] for history in by_memory.values()]

    @cached_property
    def stored(self) -> list[Judged[Version]]:
        """Versions that hold the fact and that this answer could have drawn on, had all gone well."""
        return carriers(
            j
            for history in self.histories
            for j in history
            if j.item.live
            and (
                j.item.written_by in self.downstream
                or (self.case.is_mine(j.item) and j.item.since <= self.case.read_at)
            )
        )

    @cached_property
    def live(self) -> list[Judged[Version]]:
        """Those still standing when the search was made, and those not yet written by then."""
        return [j for j in self.stored if self.ended(j.item) is None]

    def ended(self, version: Version) -> Judged[Version] | None:
        """The next version, if it came before this turn's search."""
        history = next(h for h in self.histories if any(j.item.number == version.number for j in h))
        later = history[[j.item.number for j in history].index(version.number) + 1 :]
        return later[0] if later and later[0].item.since <= self.case.read_at else None

    # Returned, in the prompt

    @cached_property
    def hits(self) -> list[Judged[Returned]]:
        judged = {j.item.number: j for history in self.histories for j in history}
        return [
            Judged(item, judged[item.version.number].text, judged[item.version.number].ruling)
            for item in self.case.returned
        ]

    @cached_property
    def in_prompt(self) -> list[Judged[Span | None]]:
        """The parts of the prompt that could hold the fact, with their place in it where that is known."""
        case = self.case
        found: list[Judged[Span | None]] = []
        cut: list[tuple[Span, Passage]] = []
        for hit in self.hits:
            if (use := hit.item.use) and case.is_mine(hit.item.version):
                span = Span(use.message, use.start, use.end, use.whole)
                if use.whole:
                    found.append(Judged(span, hit.text, hit.ruling))
                elif hit.carries:
                    cut.append(
                        (span, Passage(case.quote(use), "memory", day=day_of_version(hit.item.version), derived=True))
                    )
        found += self.judge([span for span, _ in cut], [passage for _, passage in cut])
        for copy in (*self.sources, *self.stored, *carriers(self.summaries)):
            found += [
                Judged(span, copy.text, copy.ruling) for span in self._outside_uses(case.prompt.find(copy.text))[-1:]
            ]
        recalled = case.recall.memories if case.recall else ()
        lines = self._likeliest([*recalled, *case.supplied_lines(), *self._said_with_the_question()])
        return found + self.judge([None] * len(lines), [Passage(line, "memory") for line in lines])

    def _outside_uses(self, spans: list[Span]) -> list[Span]:
        """A text that is also a hit has been dealt with as that, and another user's hit is not this user's fact."""
        hits = [Span(use.message, use.start, use.end) for item in self.case.returned if (use := item.use)]
        return [span for span in spans if not any(span.overlaps(hit) for hit in hits)]

    def _said_with_the_question(self) -> list[str]:
        """Sentences before the question may give the fact, unless they only set the scene for one on record."""
        sentences = _SENTENCE.findall(self.case.question)
        told = sentences[: next((i for i, s in enumerate(sentences) if s[-1] in "?？"), len(sentences))]
        return ["".join(told).strip()] if told and not (self.sources or self.stored) else []

    def _likeliest(self, lines: Iterable[str]) -> list[str]:
        return self.case.likeliest(self.fact, lines)[:_PROMPT_LINES]

    def judge(self, items: Sequence[T], passages: Sequence[Passage]) -> list[Judged[T]]:
        """A passage that holds a whole source message needs no judging."""
        unique = list(dict.fromkeys(passages))
        verbatim = {p for p in unique if any(contains(p.text, source.text) for source in self.sources)}
        open_ = [passage for passage in unique if passage not in verbatim]
        ruled = map(self._tempered, open_, self.case.rule(self.fact, open_))
        rulings = dict(zip(open_, ruled, strict=True)) | dict.fromkeys(verbatim, _VERBATIM)
        return [Judged(item, passage.text, rulings[passage]) for item, passage in zip(items, passages, strict=True)]

    def _tempered(self, passage: Passage, ruling: Ruling) -> Ruling:
        """What the journey knows and the judge does not."""
        if ruling.outcome != "carries":
            return ruling
        if 2 * len(self._hinge & set(terms(" ".join(ruling.lost)))) > len(self._hinge):
            return replace(ruling, outcome="absent", confidence=min(ruling.confidence, 0.8), rule="detail dropped")
        by_chance = not passage.derived and len(passage.text) > _LONG_TEXT
        if by_chance and self.source and ruling.score < self.source.ruling.score - _WEAKER:
            return replace(ruling, outcome="unsure", confidence=0.5, rule="perhaps another event")
        return ruling


def was_given(operation: Operation, source: Statement) -> bool:
    """Whether a call of the memory system had this message, or a piece of it, as new input."""
    change, extraction = change_of(operation), extraction_of(operation)
    if operation.kind == "summarize" and isinstance(operation.detail, ModelCall):
        return any(contains(message.text, source.text) for message in operation.detail.messages)
    messages: Sequence[Message] = extraction.new if extraction else change.messages if change else ()
    if messages:
        return any(contains(message.text, source.text) for message in messages)
    text = change.text if change and operation.kind != "delete" else None
    return text is not None and (contains(text, source.text) or contains(source.text, text))
