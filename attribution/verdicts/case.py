"""One answer, with everything around it that the rules ask about."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from ...errors import InputError
from ...interceptors.patched import added_to
from ...interceptors.simplemem import Recall, recall_of
from ...model import Change, Hit, ModelCall, Operation, Search, Statement, Use, Version, to_datetime
from ...store import Graph
from ...text import sentences as split_sentences
from ...text import terms
from ..judges import Corpus, Fact, Judge, Passage, Ruling
from ..judges.splitting import without_options
from ..lineage.clues import last_said
from ..lineage.kept import whole_prompt
from ..lineage.prompts import CONTINUES, query_of
from ..lineage.spans import Haystack, contains, without

_MAX_USERS = 20
"""How many users' histories are read when nothing tells whose answer it is."""
_OPENING_WORDS = 30
_LABEL = re.compile(r"^(?:\[[^\]]*\]\s*)?(?:\w+:\s+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Returned(NamedTuple):
    """One hit of one of this turn's searches."""

    search: Operation
    rank: int
    hit: Hit
    version: Version
    use: Use | None
    """Where it stands in the answer's prompt."""


class Case:
    def __init__(
        self, graph: Graph, answer: Operation, judge: Judge, user: str | None, claim: str | None, expected: str = ""
    ) -> None:
        if not isinstance(answer.detail, ModelCall):
            raise InputError(f"{answer.id} is of the kind {answer.kind}, not an answer.")
        self.graph, self.answer, self.judge = graph, answer, judge
        self._whole = whole_prompt(graph, answer, answer.detail)
        self.call = self._whole.call
        """As the model read it: with any history that the provider keeps."""
        self.reply = self.call.reply.text if self.call.reply else ""
        self.claim, self.expected = claim or self.reply, expected
        self.user = user if user and answer.basis == "guessed" else answer.scope.user or user
        self.user_is_guessed = answer.basis == "guessed" and not user
        self.thread = graph.operations.head(answer.id).thread

    @cached_property
    def turn(self) -> list[Operation]:
        """The answer, then the calls before it that only asked for tools."""
        calls = [self.answer]
        while (previous := self._recorded_before(calls[-1])) and asks_for_tools(previous):
            calls.append(previous)
        return calls

    @property
    def unseen_history(self) -> list[str]:
        """The blind spot, if a part of the prompt is known to the provider alone."""
        id = self._whole.unrecorded
        return [f"The provider added the history that it keeps as {id}, which is not recorded in full."] if id else []

    def likeliest(self, fact: Fact, texts: Iterable[str]) -> list[str]:
        """Those that share a search term with the fact, the ones that share most first."""
        wanted = set(self.judge.search_terms(fact))
        shared = {text: len(wanted.intersection(terms(text))) for text in texts}
        return sorted((text for text in shared if shared[text]), key=lambda text: -shared[text])

    def previous(self, call: Operation) -> Operation | None:
        """The call before this one in its chat, as the model read it."""
        previous = self._recorded_before(call)
        if previous is None or not isinstance(previous.detail, ModelCall):
            return previous
        return replace(previous, detail=whole_prompt(self.graph, previous, previous.detail).call)

    def _recorded_before(self, call: Operation) -> Operation | None:
        ids = [link.other.id for link in self.graph.links.into(call.id) if link.claim == CONTINUES]
        return self.graph.operations[ids[0]] if ids else None

    @cached_property
    def searches(self) -> dict[str, tuple[Operation, float]]:
        """This turn's searches, each with the confidence that it is this turn's."""
        return {
            link.other.id: (self.graph.operations[link.other.id], link.edge.confidence)
            for call in reversed(self.turn)
            for link in (
                *self.graph.links.into(call.id),
                *(self.graph.links.out_of(call.id) if call != self.answer else ()),
            )
            if link.other.kind in ("retrieve", "read")
        }

    @cached_property
    def uses(self) -> list[Use]:
        """What the turn's prompts took from searches and summaries, as far as it is in the last of them."""
        found: list[Use] = []
        for call in self.turn:
            sent = call.detail.messages if isinstance(call.detail, ModelCall) else ()
            for use in self.graph.links.uses_in(call.id):
                position = self._whole.positions.get((call.id, use.message), use.message)
                if self.call.messages[position : position + 1] == (sent[use.message],):
                    found.append(replace(use, message=position))
        return found

    @cached_property
    def returned(self) -> list[Returned]:
        uses = {(use.source, use.rank): use for use in reversed(self.uses)}
        return [
            Returned(search, rank, hit, version, uses.get((search.id, rank)))
            for search, _ in self.searches.values()
            for rank, (hit, version) in enumerate(
                zip(search_of(search).hits, self.graph.memories.returned_by(search.id), strict=True), 1
            )
        ]

    @cached_property
    def read_at(self) -> int:
        """The moment whose memories this turn could draw on."""
        return max((search.started_at for search, _ in self.searches.values()), default=self.answer.started_at)

    @cached_property
    def prompt(self) -> Haystack:
        return Haystack({i: message.text for i, message in enumerate(self.call.messages)})

    def quote(self, use: Use) -> str:
        return self.call.messages[use.message].text[use.start : use.end]

    def own_text(self, position: int) -> str:
        """A message of the prompt, less what memory supplied."""
        spans = [(use.start, use.end) for use in self.uses if use.message == position]
        return without(self.call.messages[position].text, spans)

    @cached_property
    def asking(self) -> str:
        """The message that holds the question, less what memory supplied and what a patch added."""
        at = self.asked_at
        spans = [(use.start, use.end) for use in self.uses if use.message == at] + added_to(self.call, at)
        return without(self.call.messages[at].text, spans).strip()

    @cached_property
    def asked_at(self) -> int:
        """The position of the question in the prompt."""
        roles = [message.role for message in self.call.messages]
        return max((i for i, role in enumerate(roles) if role == "user"), default=len(roles))

    @cached_property
    def recall(self) -> Recall | None:
        """The question and the memories, if this is SimpleMem's answer from a store out of sight."""
        return recall_of(self.call)

    @cached_property
    def question(self) -> str:
        if self.recall:
            return self.recall.question
        said = last_said(self.call)
        own = self.asking if said else ""
        if own == said.strip() and "\n" not in own:
            return own
        queries = [query_of(search_of(search), own) or "" for search, _ in self.searches.values()]
        if asked := max((query for query in queries if contains(own, query)), key=len, default=None):
            return asked
        # A template or a pasted transcript: the question is its last line that asks something.
        lines = [line.strip() for line in own.splitlines() if line.strip()]
        return next((line for line in reversed(lines) if "?" in line or "？" in line), own) if len(lines) > 3 else own

    @cached_property
    def asked(self) -> set[str]:
        """The content of the question."""
        return self.content(without_options(self.question))

    def supplied_lines(self) -> Iterator[str]:
        """What the prompt holds besides the chat and the known memories: instructions, tool results, pasted text."""
        for position, message in enumerate(self.call.messages):
            if message.role in ("system", "tool") or position == self.asked_at:
                text = self.own_text(position)
                text = _before(text, self.question) if position == self.asked_at else text
                yield from filter(None, (line.strip() for line in re.split(r'\n|\\n|\}, ?\{|", ?"', text)))

    @cached_property
    def users(self) -> list[str | None]:
        """Whose history to read. None stands for shared documents and for calls of no known user."""
        if self.user is not None:
            return [self.user, None]
        owners = sorted({owner for item in self.returned if (owner := item.version.scope.user)})
        return [None, *(owners if self.searches else self.graph.operations.users(_MAX_USERS))]

    @cached_property
    def corpus(self) -> Corpus:
        return self.graph.statements.corpus(self.users)

    def rule(self, fact: Fact, passages: Sequence[Passage]) -> list[Ruling]:
        """A message is on record twice, as said and as handed to memory, and is judged once."""
        unique = list(dict.fromkeys(passages))
        rulings = dict(zip(unique, self.judge.rule(fact, unique, self.corpus) if unique else [], strict=True))
        return [rulings[passage] for passage in passages]

    def content(self, text: str) -> set[str]:
        """The text's terms, less those that say nothing by themselves."""
        return set(self.judge.search_terms(Fact(text))).intersection(terms(text))

    def message(self, statement: Statement) -> Passage:
        return Passage(statement.text, "message", statement.speaker, statement.before, day_of(statement.at))

    def is_mine(self, version: Version) -> bool:
        return self.user is None or version.scope.user in (None, self.user)


def sentences(text: str) -> list[str]:
    """Without the time and the speaker that a transcript puts before them."""
    return [_LABEL.sub("", sentence) for sentence in split_sentences(text)]


def _before(text: str, part: str) -> str:
    """A search's query may be the question with other white space."""
    found = re.search(r"\s+".join(map(re.escape, part.split()[:_OPENING_WORDS])), text) if part.strip() else None
    return text[: found.start()] if found else text


def day_of(moment: int) -> date:
    return to_datetime(moment).date()


def day_of_version(version: Version) -> date | None:
    stated = (version.fields.get(name) for name in ("date", "timestamp", "created_at"))
    return next(filter(None, map(_parse_day, stated)), day_of(version.since) if version.since else None)


def _parse_day(value: object) -> date | None:
    try:
        return date.fromisoformat(found[0]) if (found := _DATE.match(str(value))) else None
    except ValueError:
        return None


def search_of(operation: Operation) -> Search:
    assert isinstance(operation.detail, Search)
    return operation.detail


def change_of(operation: Operation) -> Change | None:
    return operation.detail if isinstance(operation.detail, Change) else None


def asks_for_tools(operation: Operation) -> bool:
    call = operation.detail
    return isinstance(call, ModelCall) and call.reply is not None and bool(call.reply.tool_calls)
