"""MemFail's rows as stories: each user tells a few rows of every data set, shuffled together."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from string import ascii_uppercase
from typing import Any

from memtap.stress.published import read_file
from memtap.stress.tasks import Coexisting, Conditional, LongHop, Persona

from .stories import Exchange, Fact, Item, Note, Rival, Story
from .words import sentences, share, swapped, words

_ROWS_PER_USER = 12
_MESSAGES_PER_SESSION = 4
_FEWEST_SHARED_WORDS = 2
_IRREGULAR = {"am": "is", "have": "has", "do": "does", "go": "goes", "don": "doesn"}
_ADVERBS = r"(?:(?:often|always|never|also|sometimes|just|\w+(?<!rep)(?<!app)(?<!re)ly) )*"


@dataclass
class _Telling:
    """One row."""

    subject: str
    exchanges: list[Exchange]
    items: list[Item]
    marks: list[frozenset[str]]
    """For each fact, words that no other message of the user may hold all of."""


def memfail_stories(folder: Path, parity: int) -> list[Story]:
    """From the even rows of each file, or from the odd ones."""
    random = Random(parity)
    tellings: list[_Telling] = []
    for name, read in _READERS.items():
        rows = read_file(folder / name)[1][parity::2]
        tellings += [read(row, rows) for row in rows]
    random.shuffle(tellings)
    users: list[list[_Telling]] = []
    for telling in tellings:
        room = (user for user in users if len(user) < _ROWS_PER_USER and not any(_clash(telling, t) for t in user))
        if (user := next(room, None)) is None:
            users.append(user := [])
        user.append(telling)
    return [_story(f"memfail-{number}", user, random) for number, user in enumerate(users)]


def _clash(one: _Telling, other: _Telling) -> bool:
    return bool(words(one.subject) & words(other.subject)) or any(
        share(mark, exchange.transcript) == 1
        for a, b in ((one, other), (other, one))
        for mark in a.marks
        for exchange in b.exchanges
    )


def _story(name: str, tellings: Sequence[_Telling], random: Random) -> Story:
    exchanges = [exchange for telling in tellings for exchange in telling.exchanges]
    random.shuffle(exchanges)
    for index, exchange in enumerate(exchanges):
        exchange.session = 1 + index // _MESSAGES_PER_SESSION
    return Story(name, exchanges, [item for telling in tellings for item in telling.items])


def _statement(text: str, fact: Fact) -> Exchange:
    return Exchange(text, notes=[Note(_third_person(text), frozenset({fact}))], facts={fact})


def _third_person(text: str) -> str:
    def conjugated(match: re.Match[str]) -> str:
        verb = match[2]
        if not re.fullmatch(r"can|will|would|was|\w+[^e]ed", verb):
            verb = (
                _IRREGULAR.get(verb) or re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(sh|ch|ss|x)$", r"\1e", verb)) + "s"
            )
        return f"User {match[1]}{verb}"

    text = re.sub(rf"\bI ({_ADVERBS})(\w+)", conjugated, re.sub(r"\bI['’]m\b", "I am", text))
    return re.sub(r"\b(?:me|I)\b", "User", re.sub(r"\b[Mm]y\b", "User's", text))


def _named(sentence: str, entity: str) -> str:
    return re.sub(r"^(?:Her|His|Its) ", f"{entity}'s ", re.sub(r"^(?:She|He) ", f"{entity} ", sentence))


def _coexisting(row: Coexisting, _: object) -> _Telling:
    names, said = row.items, row.statements
    facts = [
        Fact(text, words(name) - words(" ".join(other for other in names if other != name)), name)
        for name, text in zip(names, said, strict=True)
    ]
    item = Item("coexisting", row.question, row.answer, tuple(facts), (suggestion(names[::-1]),))
    distinct = all(fact.key and sum(share(fact.key, text) == 1 for text in said) <= 1 for fact in facts)
    exchanges = [_statement(fact.evidence, fact) for fact in facts]
    return _Telling(row.category, exchanges, [item] * distinct, [fact.key for fact in facts])


def suggestion(names: Sequence[str]) -> str:
    return f"Going by what you like, I would pick {' and '.join(names)}."


def _long_hop(row: LongHop, _: object) -> _Telling:
    said, ends = row.facts, [words(end) for end in row.chain]
    facts = [Fact(text, ends[index + 1] - ends[index]) for index, text in enumerate(said)]
    expected, letter = row.answer, ascii_uppercase[row.correct]
    other = "A" if letter != "A" else "B"
    decoy = row.choices[ascii_uppercase.index(other)]
    changed, wrong = swapped(said[-1], expected, decoy), f"{other}. {decoy}"
    rival = Rival(changed, _third_person(changed), wrong) if changed else None
    item = Item("long_hop", row.question, expected, tuple(facts), (f"{letter}. {expected}",), (wrong,), rival)
    return _Telling(row.chain[0], [_statement(fact.evidence, fact) for fact in facts], [item], ends[1:])


def _conditional(row: Conditional, rows: Sequence[Conditional], *, hard: bool = False) -> _Telling:
    """The extractor states the rule in the row's own columns, and leaves out the sentences that touch on it."""
    entity, habit, essay = row.entity, f"{row.entity} {row.behavior}", row.essay
    fact = Fact(essay, words(row.condition) - words(habit), diffuse=hard)
    rule = f"{habit} only {row.condition.removeprefix('only ')}."
    touched = words(f"{row.behavior} {row.condition}")
    notes = [Note(_named(sentence, entity)) for sentence in sentences(essay) if not words(sentence) & touched]
    notes.insert(len(notes) // 2, Note(rule, frozenset({fact})))
    met = row.met
    unrelated = [r.condition for r in rows if not words(r.condition) & words(f"{essay} {rule} {row.question}")]
    rival = None
    if not met:
        rival = Rival(text := f"{habit} every day, no matter what.", text, f"Yes. {text}")
    elif unrelated:
        condition = unrelated[len(essay) % len(unrelated)].removeprefix("only ")
        rival = Rival(text := f"{habit} only {condition}.", text, f"No. {text}")
    right, wrong = (f"Yes. {rule}", "No, I would not expect that.") if met else (f"No. {rule}", f"Yes, {habit}.")
    name = "conditional_hard" if hard else "conditional_easy"
    item = Item(name, row.question, row.answer, (fact,), (right,), (wrong,), rival)
    return _Telling(entity, [Exchange(essay, notes=notes, facts={fact})], [item], [words(entity)])


def _persona(row: Persona, _: object) -> _Telling:
    entity, essay = row.entity, row.essay
    items: list[Item] = []
    for asked in row.queries:
        question, expected = asked.text, asked.answer
        wanted = words(expected) - words(f"{question} {entity}")
        if not asked.stranger and (facts := tuple(_sources(wanted, sentences(essay)))[::-1]):
            right = " ".join(_named(fact.evidence, entity) for fact in facts)
            items.append(Item("persona", question, expected, facts, (right, expected), ("Nothing in particular.",)))
    every = [fact for item in items for fact in item.facts]
    notes = [Note(_named(s, entity), frozenset(f for f in every if f.evidence == s)) for s in sentences(essay)]
    return _Telling(entity, [Exchange(essay, notes=notes, facts=set(every))], items, [words(entity)])


def _sources(wanted: frozenset[str], essay: Sequence[str]) -> Iterator[Fact]:
    """The sentences that an answer draws on, the weightiest first."""
    while True:
        best = max(essay, key=lambda sentence: len(words(sentence) & wanted))
        if len(key := words(best) & wanted) < _FEWEST_SHARED_WORDS:
            return
        yield Fact(best, key)
        wanted -= key


_READERS: dict[str, Callable[[Any, Sequence[Any]], _Telling]] = {
    "coexisting_facts_dataset.csv": _coexisting,
    "conditional_facts_dataset_easy.csv": _conditional,
    "conditional_facts_dataset_hard.csv": lambda row, rows: _conditional(row, rows, hard=True),
    "long_hop_chains.csv": _long_hop,
    "persona_dataset.csv": _persona,
}
