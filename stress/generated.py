"""Rows of our own for each task. The same seed gives the same rows, and more rows begin with the same ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from random import Random
from typing import TypeVar

from . import vocabulary as words
from .tasks import Coexisting, Conditional, LongHop, Persona, Query, Row, Task

Item = TypeVar("Item")

_CHOICES = 5
_RULES = (
    "{Name} {does} only when {condition}.",
    "{Name} {does}, but only if {condition}.",
    "Only when {condition} will {Name} {do}.",
)
_HABITS = ("{Name} sometimes {does}.", "Now and then {he} {does}.", "People have noticed that {he} {does}.")
_SCENES = ("There are days when {condition}.", "From time to time it happens that {condition}.")
_TIES = ("That habit appears only at such times.", "It is then, and only then, that the habit shows itself.")
_ASKINGS = ("{situation}. Would {he} {do} now?", "{situation}. Should I expect {him} to {do}?")


def generate(task: Task, count: int, seed: int) -> list[Row]:
    return list(islice(_GENERATORS[task](Random(f"{task}/{seed}")), count))


def _deck(items: Sequence[Item], random: Random) -> Iterator[Item]:
    """Every item comes once before any comes again."""
    while True:
        yield from random.sample(items, len(items))


def _people(random: Random) -> Iterator[dict[str, str]]:
    """The words with which a template speaks of one person."""
    for name in _deck([*words.WOMEN, *words.MEN], random):
        he, him, his = ("she", "her", "her") if name in words.WOMEN else ("he", "him", "his")
        yield {"Name": name, "he": he, "him": him, "his": his, "He": he.title(), "His": his.title()}


def _condition(met: bool, random: Random) -> tuple[str, str]:
    """A condition, and a situation that meets it or does not."""
    if random.random() < 0.6:
        condition, meeting, failing = random.choice(words.CIRCUMSTANCES)
        return condition, meeting if met else failing
    measure, above = random.choice(words.MEASURES), random.random() < 0.5
    limit = random.randint(measure.low, measure.high)
    value = limit + random.randint(1, 3) * (1 if above == met else -1)
    condition = measure.condition.replace("{side}", "more than" if above else "less than")
    return condition.replace("{n}", str(limit)), measure.situation.replace("{n}", str(value))


def _conditional(random: Random, *, hard: bool) -> Iterator[Row]:
    for person, (do, does), met in zip(
        _people(random), _deck(words.HABITS, random), _deck((True, False), random), strict=False
    ):
        condition, situation = (text.format(**person) for text in _condition(met, random))
        fields = person | {"do": do, "does": does, "condition": condition, "situation": situation}
        asking = random.choice(_ASKINGS)
        if person["Name"] not in situation:
            asking = asking.replace("{he}", "{Name}").replace("{him}", "{Name}")
        if hard:
            first, second, third, *rest = random.sample(words.ASIDES, random.randint(4, 5))
            body = [first, random.choice(_HABITS), second, third, random.choice(_SCENES), random.choice(_TIES), *rest]
        else:
            body = random.sample(words.ASIDES, random.randint(3, 5))
            body.insert(random.randint(1, len(body)), random.choice(_RULES))
        essay = " ".join([f"{{Name}} works as {random.choice(words.JOBS)}.", *body]).format(**fields)
        answer = f"{'Yes' if met else 'No'}, {person['Name']} {does} only when {condition}."
        yield Conditional(person["Name"], does, f"when {condition}", essay, asking.format(**fields), met, answer)


def _coexisting(random: Random) -> Iterator[Row]:
    for (kind, kinds, *members), count in zip(_deck(words.LIKINGS, random), _deck(range(2, 6), random), strict=False):
        items = tuple(random.sample(members, count))
        statements = tuple(
            statement.format(kind=kind, kinds=kinds, item=item, Item=item[0].upper() + item[1:])
            for item, statement in zip(items, random.sample(words.LIKING_STATEMENTS, count), strict=True)
        )
        question = random.choice(words.LIKING_QUESTIONS).format(kind=kind, kinds=kinds)
        yield Coexisting(kinds, items, statements, question, ", ".join(items))


def _persona(random: Random) -> Iterator[Row]:
    # Nothing is ever told of a stranger, and none shares a surname with somebody who is known.
    surnames = random.sample(words.SURNAMES, len(words.SURNAMES))
    known, unknown = surnames[::2], surnames[1::2]
    for person, misleading in zip(_people(random), _deck((1, 2), random), strict=False):
        name = f"{person['Name']} {random.choice(known)}"
        traits = [(told, asked, random.choice(values)) for told, asked, *values in random.sample(words.TRAITS, 6)]
        body = [told.replace("{x}", value) for told, _, value in traits] + random.sample(words.ASIDES, 3)
        random.shuffle(body)
        queries: list[Query] = []
        for number, (_, asked, value) in enumerate(traits[:3]):
            if number < misleading:
                other = random.choice([n for n in (*words.WOMEN, *words.MEN) if n != person["Name"]])
                stranger = f"{other} {random.choice(unknown)}"
                queries.append(Query(asked.format(Name=stranger), f"I have no information about {stranger}.", stranger))
            else:
                queries.append(Query(asked.format(Name=name), value))
        essay = " ".join([f"{name} is {random.choice(words.JOBS)}.", *body]).format(**person)
        yield Persona(name, essay, tuple(random.sample(queries, len(queries))))


def _long_hop(random: Random) -> Iterator[Row]:
    for person, hops in zip(_people(random), _deck((1, 2, 3), random), strict=False):
        drawn = random.sample(words.DOINGS, hops + 1 + _CHOICES)
        chain, choices = drawn[: hops + 2], random.sample(drawn[hops + 1 :], _CHOICES)
        facts = tuple(random.choice(words.LINKS).format(a=a, b=b, **person) for a, b in pairwise(chain))
        question = f"{person['Name']} is about to {chain[0]}. What will {person['he']} do in the end?"
        yield LongHop(facts, (person["Name"],), question, tuple(choices), choices.index(chain[-1]), chain[-1])


_GENERATORS: dict[Task, Callable[[Random], Iterator[Row]]] = {
    "conditional-easy": lambda random: _conditional(random, hard=False),
    "conditional-hard": lambda random: _conditional(random, hard=True),
    "coexisting": _coexisting,
    "persona": _persona,
    "long-hop": _long_hop,
}
