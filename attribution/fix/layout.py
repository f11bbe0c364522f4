"""How an agent sets its hits out in a prompt, learned from the prompt, so that other hits can take their place.

A layout is accepted only if it gives the recorded prompt back, character for character.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, pairwise, product
from typing import Literal, NamedTuple

from ..replay.pasting import BULLET, SPELLINGS, line_before
from .limits import OutOfReach

_MOST_GUESSES = 2000
_SCORE_OR_DATE = re.compile(r"\d[.:/-]\d|\d\d")
_NUMBERS = {"#from 1": 1, "#from 0": 0}
"""The names under which an item's place in the list counts as one of its fields."""


class Item(NamedTuple):
    text: str
    fields: Mapping[str, str]


class _Slot(NamedTuple):
    side: Literal[0, 1]
    """Whose field it is: the item before this stretch, or the one after."""
    name: str


_Part = str | _Slot


class Layout(NamedTuple):
    """Each item is `before`, its text, then `after`. The whole list stands at `start:end` in its message."""

    start: int
    end: int
    spell: Callable[[str], str]
    before: tuple[_Part, ...]
    after: tuple[_Part, ...]
    between: str
    guessed: bool = False
    """The prompt held fewer than two items, so `between` is an assumption."""

    def render(self, items: Sequence[Item]) -> str:
        def filled(parts: Sequence[_Part], fields: Mapping[str, str]) -> str:
            return "".join(part if isinstance(part, str) else fields.get(part.name, "") for part in parts)

        return self.between.join(
            filled(self.before, fields) + self.spell(item.text) + filled(self.after, fields)
            for item, fields in zip(items, _numbered(items), strict=True)
        )


def learn_layout(message: str, items: Sequence[Item], near: Sequence[int]) -> Layout:
    """`items` are in the order of the prompt, and `near` holds a position inside each."""
    for spell in SPELLINGS:
        if spans := _spans(message, [spell(item.text) for item in items], near):
            found = _of_many(message, items, spans, spell) if len(items) > 1 else _of_one(message, items, spans, spell)
            if layout := next((one for one in found if one.render(items) == message[one.start : one.end]), None):
                return layout
    raise OutOfReach("the prompt shortens its hits, or sets them out in a way that memtap cannot repeat")


def first_layout(instructions: str) -> Layout:
    """For a prompt that held no hit: a list at the end of the instructions."""
    end = len(instructions)
    if instructions.endswith("\n"):
        return Layout(end, end, str, (BULLET,), (), "\n", guessed=True)
    return Layout(end, end, str, (f"\n{BULLET}",), (), "", guessed=True)


def replacing(message: str, old: str, new: str) -> tuple[int, int, str] | None:
    """Where a text last stands in a message, and another in the same spelling."""
    for spell in SPELLINGS:
        if old and (start := message.rfind(spell(old))) >= 0:
            return start, start + len(spell(old)), spell(new)
    return None


def _spans(message: str, texts: Sequence[str], near: Sequence[int]) -> list[tuple[int, int]]:
    starts = [message.find(text, max(0, at - len(text)), at + len(text)) for text, at in zip(texts, near, strict=True)]
    return [] if -1 in starts else [(start, start + len(text)) for start, text in zip(starts, texts, strict=True)]


def _numbered(items: Sequence[Item]) -> list[Mapping[str, str]]:
    return [{**item.fields, **{name: str(n + at) for name, n in _NUMBERS.items()}} for at, item in enumerate(items)]


def _of_many(
    message: str, items: Sequence[Item], spans: Sequence[tuple[int, int]], spell: Callable[[str], str]
) -> Iterator[Layout]:
    """The stretch between two items ends the one and begins the other."""
    fields, (first_gap, *_) = _numbered(items), (message[a[1] : b[0]] for a, b in pairwise(spans))
    for parts in _readings(first_gap, fields[0], fields[1]):
        sides = [(at, part.side) for at, part in enumerate(parts) if isinstance(part, _Slot)]
        last_after = max((at for at, side in sides if side == 0), default=-1)
        first_before = min((at for at, side in sides if side == 1), default=len(parts))
        # Two items have one stretch between them, so nothing else would show that a number in it varies.
        varies = len(items) == 2 and any(isinstance(part, str) and _SCORE_OR_DATE.search(part) for part in parts)
        if last_after < first_before and not varies:
            between = "".join(map(str, parts[last_after + 1 : first_before]))
            yield _placed(Layout(0, 0, spell, parts[first_before:], parts[: last_after + 1], between), items, spans)


def _of_one(
    message: str, items: Sequence[Item], spans: Sequence[tuple[int, int]], spell: Callable[[str], str]
) -> Iterator[Layout]:
    """A lone item is taken to be a line of a list, or a string in an array."""
    (start, end), [fields] = spans[0], _numbered(items)
    lead = line_before(message, start)
    if (quote := lead[-1:]) in ("'", '"') and message.startswith(quote, end):
        yield Layout(start, end, spell, (), (), f"{quote}, {quote}", guessed=True)
    parts = next(_readings(lead, {}, fields))
    # Words before it on its line are a heading, such as "Context:", and are not repeated.
    is_heading = any(isinstance(part, str) and re.search(r"\w{2}", part) for part in parts)
    yield _placed(Layout(0, 0, spell, () if is_heading else parts, (), "\n", guessed=True), items, spans)


def _placed(layout: Layout, items: Sequence[Item], spans: Sequence[tuple[int, int]]) -> Layout:
    lead = len(layout._replace(after=()).render([items[0]._replace(text="")]))
    start = max(0, spans[0][0] - lead)
    end = start + len(layout.render(items))
    return layout._replace(start=start, end=max(end, spans[-1][1]))


def _readings(stretch: str, *fields: Mapping[str, str]) -> Iterator[tuple[_Part, ...]]:
    """Each way to read a stretch as fixed text and fields. Those that take the most for fields come first."""
    slots: dict[str, list[_Part]] = {}
    for side in (1, 0):
        for name, value in fields[side].items():
            if value.strip():
                slots.setdefault(value, []).append(_Slot(side, name))
    values = "|".join(map(re.escape, sorted(slots, key=len, reverse=True)))
    pieces = re.split(rf"(?<!\w)({values})(?!\w)", stretch)
    choices = [[*slots[piece], piece] if at % 2 else [piece] for at, piece in enumerate(pieces)]
    return islice(product(*choices), _MOST_GUESSES)
