"""Seeded English-looking text, which hardly ever repeats a sentence."""

from __future__ import annotations

import itertools
import random
import re


def _list(words: str) -> list[str]:
    return words.replace("\n", " ").strip().split(" ")


_NOUNS = _list("""
account address agenda airport allergy apartment appointment article attic bakery balcony basket battery bicycle
birthday blanket booking bridge budget cabinet calendar camera campsite carpet cello ceremony chapter checklist clinic
coach colleague concert contract cottage course cousin curtain deadline delivery dentist deposit dessert diary diploma
discount doctor draft drawer engine errand estimate exam exhibition factory fence ferry festival flight forecast garage
garden grant guitar habit harbour helmet holiday hospital hotel insurance interview invoice island jacket journey kayak
kettle kitchen ladder landlord language laptop lecture lesson letter library licence luggage manager marathon market
medicine meeting membership mortgage museum neighbour newsletter notebook novel office orchard orchestra package
painting passport pension permit pharmacy piano picnic playlist podcast portfolio prescription printer project proposal
puppy receipt recipe refund rehearsal report restaurant reunion routine salary schedule scholarship seminar shelf
spreadsheet station studio subscription suitcase surgery survey teacher telescope tent theatre ticket timetable
tournament trail tutor vaccine village visa voucher wardrobe warranty wedding workshop""")
_ADJECTIVES = _list("""
affordable annual awkward basic bright broken careful cheap coastal comfortable complicated crowded daily damaged
delayed detailed difficult digital early elegant empty expensive familiar favourite final flexible formal fragile
generous gentle heavy helpful historic informal international late local long missing modern monthly narrow new noisy
official old optional ordinary outdoor overdue peaceful personal popular practical private quiet rare recent reliable
remote rural seasonal second shared short simple small spare steady strict sunny temporary tidy unusual urgent useful
vegetarian warm weekly wooden""")
_PAST = _list("""
accepted arranged booked borrowed bought cancelled changed checked chose cleaned compared confirmed described designed
discussed enjoyed explained finished fixed forgot found inherited inspected joined lost measured mentioned missed moved
ordered organised packed painted photographed planned postponed prepared recommended rented repaired replaced reviewed
shared sold started tested updated visited""")
_VERBS = _list("""
adjust arrange avoid book bring cancel change check choose compare confirm consider describe discuss explain extend
finish keep list mention move order pack plan postpone prepare print renew repair replace reserve review save send
share simplify skip split start summarise test track update visit""")
_WHEN = [
    *(f"{lead} {day}day" for lead in ("on", "last", "before") for day in _list("Mon Tues Wednes Thurs Fri Satur Sun")),
    *(f"in {month}" for month in _list("January February March April May June July August October November")),
    *(f"{count} {unit} ago" for count in range(2, 12) for unit in ("days", "weeks", "months")),
]
_ONSETS = _list("b br c ch d f g h j k l m n p r s sh t tr v w z")
_VOWELS = _list("a e i o u ia ou ei")
_ENDINGS = _list("n r l s na ra ko ton vik mund dale berg")

_DEEDS = (
    "{past} the {adj} {noun} in {name} {when}",
    "{past} a {noun} with {name} for {number} euros",
    "{past} {name}'s {noun} because the {noun} was {adj}",
    "{past} the {noun} near the {adj} {noun} {when}",
    "{past} {number} pages about the {noun} for {name}",
)
_QUESTIONS = (
    "Could you help me {verb} the {adj} {noun} before {name} arrives?",
    "What did I tell you about the {noun} in {name}?",
    "Should I {verb} the {noun}, or {verb} the {adj} {noun} first?",
    "How long would it take to {verb} a {adj} {noun} with {name}?",
    "Is there a {adj} way to {verb} my {noun} for under {number} euros?",
)
_ADVICE = (
    "It may be best to {verb} the {adj} {noun} before you {verb} the {noun}.",
    "If the {noun} turns out to be {adj}, ask {name} to {verb} it and {verb} the {noun}.",
    "Most people {verb} a {adj} {noun} about {number} days ahead, although a {noun} can wait.",
    "Since you {past} the {noun} {when}, the {adj} {noun} is the next thing to {verb}.",
    "One option is a {adj} {noun} in {name}; another is to {verb} your {noun} and its {noun}.",
    "Remember to {verb} the {noun}, {verb} every {adj} {noun}, and then {verb} the {noun}.",
    "A {adj} {noun} costs around {number} euros, which leaves room for the {noun} that {name} {past}.",
)
_SLOT = re.compile(r"\{(\w+)\}")


class Prose:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        syllables = ["".join(pair) for pair in itertools.product(_ONSETS, _VOWELS)]
        names = ["".join([*rng.sample(syllables, 2), rng.choice(_ENDINGS)]).title() for _ in range(5000)]
        numbers = [str(number) for number in range(2, 900)]
        words = {"noun": _NOUNS, "adj": _ADJECTIVES, "past": _PAST, "verb": _VERBS, "when": _WHEN}
        words |= {"name": names, "number": numbers}
        self._frames = {
            frame: (_SLOT.sub("%s", frame), [words[slot] for slot in _SLOT.findall(frame)])
            for frame in (*_DEEDS, *_QUESTIONS, *_ADVICE)
        }

    def deed(self) -> str:
        """Something that a person did, with no subject: it can follow "I" or "User"."""
        return self._one_of(_DEEDS)

    def question(self) -> str:
        return self._one_of(_QUESTIONS)

    def advice(self, sentences: int) -> str:
        return " ".join([self._one_of(_ADVICE) for _ in range(sentences)])

    def instructions(self, opening: str, length: int) -> str:
        """A Markdown prompt of exactly `length` characters."""
        text = opening
        while len(text) < length:
            rules = "".join(f"- {self.advice(2)}\n" for _ in range(4))
            text += f'\n\n## {self._rng.choice(_NOUNS).title()} — rules\n\n{rules}\nExample: "{self.question()}"'
        return text[:length]

    def _one_of(self, frames: tuple[str, ...]) -> str:
        draw = self._rng.random
        pattern, slots = self._frames[frames[int(draw() * len(frames))]]
        return pattern % tuple([words[int(draw() * len(words))] for words in slots])
