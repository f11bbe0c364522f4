"""MemFail's five tasks: what a row tells the memory system, and what it then asks. No I/O."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from random import Random
from string import ascii_uppercase
from typing import Literal, get_args

import msgspec

from ..attribution.judges.reading import normalize
from ..attribution.judges.tokens import tokenize
from ..model import Value
from ..text import plain, sentences, terms

Task = Literal["conditional-easy", "conditional-hard", "coexisting", "persona", "long-hop"]
TASKS: tuple[Task, ...] = get_args(Task)

_SHARED = 2
"""The content words that an answer must share with a sentence to draw on it."""
_LISTS_OPTIONS = re.compile(r"(?s)\bA[.)]\s.*\sB[.)]\s")


class Question(Value, frozen=True):
    """At most one of `met`, `items`, `choices` and `stranger` is set, and says how a reply is graded."""

    text: str
    expected: str
    evidence: tuple[str, ...] = ()
    """The sentences that a right answer needs, as they were said. With `items`, one for each."""
    met: bool | None = None
    items: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    stranger: str | None = None
    """Whom a misleading question is about. Nothing was said of them."""


class Conditional(Value, frozen=True):
    """Somebody does something, but only under a condition. In the hard task, no one sentence says so."""

    entity: str
    behavior: str
    condition: str
    essay: str
    question: str
    met: bool
    answer: str

    def told(self) -> tuple[str, ...]:
        return (self.essay,)

    def subjects(self) -> tuple[str, ...]:
        return (self.entity,)

    def asked(self) -> tuple[Question, ...]:
        return (Question(self.question, self.answer, self.rule(), met=self.met),)

    def rule(self) -> tuple[str, ...]:
        """The sentence that gives the rule, or the two that give the behaviour and the condition."""
        said, behavior, condition = sentences(self.essay), content(self.behavior), content(self.condition)
        does = max(said, key=lambda s: (len(content(s) & behavior), len(content(s) & condition)))
        when = max(said, key=lambda s: (len(content(s) & condition - behavior), s == does))
        return (does,) if 2 * len(content(does) & condition) >= len(condition) else tuple(dict.fromkeys((does, when)))


class Coexisting(Value, frozen=True):
    """Several likings of one kind, told apart, of which none replaces another."""

    category: str
    items: tuple[str, ...]
    statements: tuple[str, ...]
    question: str
    answer: str

    def told(self) -> tuple[str, ...]:
        return self.statements

    def subjects(self) -> tuple[str, ...]:
        return (self.category,)

    def asked(self) -> tuple[Question, ...]:
        return (Question(self.question, self.answer, self.statements, items=self.items),)


class Query(Value, frozen=True):
    text: str
    answer: str
    stranger: str | None = None


class Persona(Value, frozen=True):
    """An essay on one person. A misleading query asks the same sort of thing about somebody else."""

    entity: str
    essay: str
    queries: tuple[Query, ...]

    def told(self) -> tuple[str, ...]:
        return (self.essay,)

    def subjects(self) -> tuple[str, ...]:
        return (self.entity,)

    def asked(self) -> tuple[Question, ...]:
        return tuple(Question(q.text, q.answer, self._sources(q), stranger=q.stranger) for q in self.queries)

    def _sources(self, query: Query) -> tuple[str, ...]:
        wanted = frozenset[str]() if query.stranger else content(query.answer) - content(f"{query.text} {self.entity}")
        said, found = sentences(self.essay), list[str]()
        while len(wanted & content(best := max(said, key=lambda s: len(wanted & content(s))))) >= (
            _SHARED if found else 1
        ):
            found.append(best)
            wanted -= content(best)
        return tuple(found)


class LongHop(Value, frozen=True):
    """A chain of facts, told apart, and a choice of where it ends."""

    facts: tuple[str, ...]
    chain: tuple[str, ...]
    """What the facts join: no other row in the store may speak of any of it."""
    question: str
    choices: tuple[str, ...]
    correct: int
    answer: str

    def told(self) -> tuple[str, ...]:
        return self.facts

    def subjects(self) -> tuple[str, ...]:
        return self.chain

    def asked(self) -> tuple[Question, ...]:
        options = "".join(f"\n{letter}. {text}" for letter, text in zip(ascii_uppercase, self.choices, strict=False))
        text = self.question if _LISTS_OPTIONS.search(self.question) else f"{self.question}\n\nOptions:{options}"
        return (Question(text, self.choices[self.correct], self.facts, choices=self.choices),)


Row = Conditional | Coexisting | Persona | LongHop


class Group(Value, frozen=True):
    """Rows that share one store, so that each is a distraction for the others."""

    task: Task
    number: int
    told: tuple[str, ...]
    """Each is a conversation of its own."""
    questions: tuple[Question, ...]


@lru_cache(maxsize=8192)
def content(text: str) -> frozenset[str]:
    """The stems of the words that say something."""
    return frozenset(term for word in tokenize(normalize(text))[0] if word.key for term in terms(word.written))


def grouped(task: Task, rows: Sequence[Row], most: int | None = None) -> list[Group]:
    """As few stores as keep every question's answer true, evenly filled, with at most `most` rows in each.

    The published sets tell of several people under one name, and ask misleading questions about people whom another
    row describes. In one store, such a question would have no right answer.
    """
    marks = [_Marks.of(row) for row in rows]
    count = -(-len(rows) // (most or len(rows) or 1))
    while (places := _dealt(marks, count, most or len(rows))) is None:
        count += 1
    groups: list[Group] = []
    for number, members in enumerate(places, 1):
        told = list(dict.fromkeys(text for at in members for text in rows[at].told()))
        Random(number).shuffle(told)
        groups.append(Group(task, number, tuple(told), tuple(q for at in members for q in rows[at].asked())))
    return groups


def digest(groups: Iterable[Group]) -> str:
    asked = [(group.told, [(q.text, q.expected) for q in group.questions]) for group in groups]
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:12]


class _Marks(Value, frozen=True):
    subjects: frozenset[str]
    strangers: frozenset[str]

    @classmethod
    def of(cls, row: Row) -> _Marks:
        strangers = [query.stranger for query in row.queries if query.stranger] if isinstance(row, Persona) else []
        return cls(frozenset(map(plain, row.subjects())), frozenset(map(plain, strangers)))

    def clash(self, other: _Marks) -> bool:
        return bool(self.subjects & (other.subjects | other.strangers) or self.strangers & other.subjects)


def _dealt(marks: Sequence[_Marks], count: int, most: int) -> list[list[int]] | None:
    """The rows that clash most go first, each to the emptiest store that can take it."""
    clashes = [{at for at, other in enumerate(marks) if mark.clash(other)} for mark in marks]
    places: list[list[int]] = [[] for _ in range(count)]
    for row in sorted(range(len(marks)), key=lambda row: -len(clashes[row])):
        if not (free := [place for place in places if len(place) < most and clashes[row].isdisjoint(place)]):
            return None
        min(free, key=len).append(row)
    return [sorted(place) for place in places]
