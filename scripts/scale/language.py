"""Seeded talk. Each kind of word is drawn by Zipf's law: real words first, then a long tail of made-up ones."""

from __future__ import annotations

import random
from itertools import accumulate, product
from typing import NamedTuple

_NOUNS = """time work day home friend family week sister city job dog weekend music book food trip house school team car
    project morning coffee brother movie game garden dinner office class mother birthday doctor train cat holiday
    kitchen meeting phone park recipe neighbour father beach concert budget laptop bike flat gym language lunch market
    painting piano river shop teacher ticket village wedding course museum camera bread tea hotel island library"""
_VERBS = """like need want visit love plan start enjoy use prefer own book order clean paint rent share join
    repair borrow collect cook avoid recommend remember explore"""
_ADJECTIVES = """new good old favourite little big next local early quiet cheap small long busy warm green simple
    weekly modern second"""
_NAMES = "Sam Maria Alex London Anna David Paris Chen Berlin Priya Tom Madrid Omar Julia Tokyo Lena Boston Ivan"
_LINKS = ("for the", "with my", "near the", "after the", "before my", "at the", "because of the", "during the")
_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprtvz", "aiou")]

STOCK_QUESTIONS = (
    "What do you know about me?",
    "Thanks!",
    "What should I cook for dinner tonight?",
    "Can you recommend a good book?",
    "What did we talk about last time?",
    "Any plans for the weekend?",
)
STOCK_REPLIES = ("Noted.", "Got it, I will remember that.", "You're welcome!", "Happy to help.")


class Told(NamedTuple):
    """A fact in the user's words, and as an extractor writes it."""

    said: str
    memory: str


STOCK_FACTS = (
    Told("I am a vegetarian.", "User is a vegetarian"),
    Told("I work from home.", "User works from home"),
    Told("I prefer short answers.", "User prefers short answers"),
    Told("I drink coffee every morning.", "User drinks coffee every morning"),
)


class _Words:
    def __init__(self, common: str, tail: int, ending: str) -> None:
        rng = random.Random(ending)
        self._words = [*common.split(), *("".join(rng.choices(_SYLLABLES, k=3)) + ending for _ in range(tail))]
        self._odds = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def draw(self, rng: random.Random) -> str:
        return rng.choices(self._words, cum_weights=self._odds)[0]


_nouns, _verbs = _Words(_NOUNS, 20_000, "n"), _Words(_VERBS, 1_000, "rt")
_adjectives, _names = _Words(_ADJECTIVES, 2_000, "k"), _Words(_NAMES, 5_000, "m")


class Talker:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    def fact(self) -> Told:
        verb, rest = _verbs.draw(self._rng), f"{self._thing()} {self._circumstance()}"
        if self._rng.random() < 0.3:
            owner = _nouns.draw(self._rng)
            return Told(f"My {owner} {verb}s {rest}.", f"User's {owner} {verb}s {rest}")
        return Told(f"I {verb} {rest}.", f"User {verb}s {rest}")

    def question(self) -> str:
        opening = self._rng.choice(("Should I", "How do I", "Where can I", "When did I", "Why would I"))
        return f"{opening} {_verbs.draw(self._rng)} {self._thing()} {self._circumstance()}?"

    def advice(self, sentences: int) -> str:
        openings = self._rng.choices(("You could", "Many people", "It may help to", "Try to", "Perhaps"), k=sentences)
        return " ".join(f"{o} {_verbs.draw(self._rng)} {self._thing()} {self._circumstance()}." for o in openings)

    def _thing(self) -> str:
        adjective = f"{_adjectives.draw(self._rng)} " if self._rng.random() < 0.5 else ""
        return f"the {adjective}{_nouns.draw(self._rng)}"

    def _circumstance(self) -> str:
        if self._rng.random() < 0.25:
            return f"{self._rng.choice(('with', 'from', 'for'))} {_names.draw(self._rng).capitalize()}"
        return f"{self._rng.choice(_LINKS)} {_nouns.draw(self._rng)}"
