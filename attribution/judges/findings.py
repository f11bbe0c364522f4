"""What a cover means: the few plain findings that the rules are written in."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from . import dates, grammar, lexicon, people
from .base import Passage
from .coverage import HELD, LENGTHY, Cover
from .target import Needle, Target
from .tokens import Word

_AMPLE = 3.5
"""This weight of a long question's words is as good as all of them."""
_SCANT = 1.5
"""Less weight than this of the source's other words is weak evidence, even if it is all of them."""
_RARE = 0.85
"""The weight of a word that only a text or two in the history hold."""
_OWN_PART = 0.4
_MOST_ASKED = 0.45
_PLAINLY_ENGLISH = grammar.among("user the is has to of and with likes lives works")
_SHORT_STATEMENT = 5
"""A sentence with more unexplained content words than this is not simply giving another value."""


@dataclass
class Findings:
    target: Target
    passage: Passage
    cover: Cover
    sourced: bool = False
    """The fact's source is known."""

    @cached_property
    def value(self) -> float:
        """The share of the answer that is present."""
        return self.cover.share(self.target.value)

    @cached_property
    def asked(self) -> float:
        """The share of the question that is present."""
        return max(self.cover.share(self.target.topic), min(1, self.cover.mass(self.target.topic) / _AMPLE))

    @cached_property
    def topic(self) -> float:
        """The share of the question, or of what else the source said, that is present."""
        context = self.target.context
        return max(self.asked, min(self.cover.share(context), self.cover.mass(context) / _SCANT))

    @cached_property
    def unexplained(self) -> list[Word]:
        """The sentence's content words that are no part of the fact or its question."""
        hits = [self.cover.hits.get(needle) for needle in self.target.value + self.target.topic]
        found = [hit.word for hit in hits if hit and hit.word and hit.credit >= HELD]
        matched = {word.key for word in found if not word.quantity}
        numbers = {word.quantity for word in found if word.quantity}
        return [
            word
            for word in self.cover.sentence.content
            if word.key not in matched and word.key not in lexicon.LIGHT and word.quantity not in numbers
            if not any(people.same_name(word.plain, name) for name in self.target.subject.names)
        ]

    @cached_property
    def focus(self) -> float:
        """The share of the sentence that the fact accounts for: all of "I'm a nurse"."""
        return 1 - len(self.unexplained) / (len(self.cover.sentence.content) or 1)

    @cached_property
    def person(self) -> people.Fit:
        subject, cover = self.target.subject, self.cover
        if not self.lengthy and people.tells_of_another(subject, cover.sentences[: cover.at], cover.sentence):
            return "other"
        return people.fit(subject, cover.sentence, cover.nearby)

    @property
    def lengthy(self) -> bool:
        """A summary of many things, which holds a few words of almost any fact."""
        return self.passage.kind == "memory" and len(self.cover.sentences) > LENGTHY

    @property
    def derived(self) -> bool:
        """It was made from the source. Of a long summary, that is true only of the part on the same topic."""
        return self.passage.derived and not (self.lengthy and self.topic < _OWN_PART)

    @property
    def bears_on_question(self) -> bool:
        """A yes or no is reasoned from what was said, so its words may be far from those of the message."""
        about_them = bool(self.target.subject.names) and self.person == "same" and not self.cover.sentence.asks
        return self.target.reasoned and self.passage.kind == "message" and about_them and self.asked >= _MOST_ASKED

    @property
    def dated(self) -> bool:
        """The answer is only a date, which says nothing of the event."""
        return all(needle.span for needle in self.target.novel)

    @cached_property
    def missing(self) -> list[Needle]:
        needed = self.target.value + self.target.condition
        return [needle for needle in needed if self.cover.credit(needle) < HELD]

    @property
    def lacks_essential(self) -> bool:
        return any(needle.essential for needle in self.missing)

    @property
    def lacks_item(self) -> bool:
        value = self.target.value
        items = {needle.item for needle in value}
        least = 0.55 if self.passage.kind == "answer" else 0.3
        return len(items) > 1 and any(self.cover.share([n for n in value if n.item == item]) < least for item in items)

    @property
    def lacks_condition(self) -> bool:
        condition = self.target.condition
        in_answer = [needle for needle in self.target.novel if needle.word.conditional]
        if len(in_answer) > 1 and all(self.cover.credit(needle) >= HELD for needle in in_answer):
            return False  # It has the condition in the answer's words, if not in the source's.
        numbers = any(
            needle.word.quantity or needle in self.cover.opposed for needle in condition if needle in self.missing
        )
        return bool(condition) and (self.cover.share(condition) < 0.4 or numbers)

    @cached_property
    def _held(self) -> list[tuple[Needle, Word]]:
        hits = self.cover.hits
        return [(n, word) for n in self.target.value if n in hits and hits[n].credit >= HELD and (word := hits[n].word)]

    @cached_property
    def flipped(self) -> bool:
        """The passage denies what the fact affirms, or the reverse."""
        held = [(needle, word) for needle, word in self._held if needle.negated is not None]
        if any(self.cover.hits[needle].inverted for needle, _ in held):
            return False
        if any(needle.negated != word.negated for needle, word in held if word.key in lexicon.AVERSIONS):
            return True
        content = self.cover.sentence.content
        if any(word.key in lexicon.AVERSIONS for word in content) and not any(word.averted for word in content):
            return False  # "Peanuts? I'm allergic."
        main = [(needle, word) for needle, word in held if not word.conditional]
        return self._differs(main) or self._differs([(needle, word) for needle, word in held if word.conditional])

    def _differs(self, held: list[tuple[Needle, Word]]) -> bool:
        if denials := [word.negated or word.former for needle, word in held if needle.negated]:
            return not any(denials)
        differing = [needle.weight for needle, word in held if word.negated and not word.averted]
        most = sum(differing) > 0.45 * sum(needle.weight for needle, _ in held)
        return most or (len(differing) > 1 and self.sourced)

    @property
    def averse_fact(self) -> bool:
        return any(needle.word.key in lexicon.AVERSIONS and not needle.word.negated for needle in self.target.value)

    @property
    def denied(self) -> bool:
        """Every word of the answer is the subject of an "is not"."""
        held = [word.denied and not needle.word.denied for needle, word in self._held if not needle.echoed]
        return bool(held) and all(held)

    @property
    def ruled_out(self) -> bool:
        """All that the fact's allergy is to is ruled out here, in whatever words."""
        objects = [needle for needle in self.target.value if needle.word.averted]
        negated = {needle for needle, word in self._held if word.negated}
        return bool(objects) and negated.issuperset(objects)

    @property
    def hedged(self) -> bool:
        """The passage says "might", where a question about how things are wants a plain fact."""
        return self.target.present and not (self.target.task or self.target.hedged) and self.cover.sentence.hedged

    @property
    def repeated(self) -> bool:
        """A claim says more than the passage, but includes all of one of its statements."""
        told = [needle for needle, _ in self._held if not needle.echoed]
        return self.target.claim and self.focus >= 0.75 and len(told) > 1 and not self.flipped

    @property
    def short_name(self) -> bool:
        """The answer to a "who" has "Priya" for "Priya Raman", and no other name."""
        novel = self.target.novel
        is_name = self.target.asks_who and len(novel) == 2 and all(needle.word.capitalized for needle in novel)
        others = [word for word in self.unexplained if word.capitalized and word is not self.cover.sentence.words[0]]
        return is_name and not others and len(self.missing) == 1 and not self.lacks_item

    @property
    def translated(self) -> bool:
        """The fact is in another language, and the passage in English."""
        sentence = self.cover.sentence
        english = sentence.english and not sentence.plain.isdisjoint(_PLAINLY_ENGLISH)
        return english and not self.target.english and self.value < HELD

    @property
    def singular(self) -> bool:
        """A message holds all of an answer that is rare in the history, and any name in it as a name."""
        as_written = all(word.capitalized or not needle.word.capitalized for needle, word in self._held)
        counts = all(needle.word.quantity and abs(needle.word.quantity.number) < 100 for needle in self.target.novel)
        rare = self.cover.mass(self.target.novel) >= _RARE and not counts
        unopposed = self.passage.kind == "message" and not self.target.subject.names and not self.dated
        return unopposed and rare and self.value > 0.95 and (as_written or self.cover.sentence.text.islower())

    @property
    def outdated(self) -> bool:
        """The passage has it as past, and the fact as present."""
        held = [
            word.former and not (needle.word.former or needle.negated)
            for needle, word in self._held
            if not needle.echoed
        ]
        return self.target.present and bool(held) and all(held)

    @cached_property
    def rival(self) -> bool:
        """Another value stands where the fact's should: an antonym, a number, a date, or another of its kind."""
        return any(self._has_rival(needle) for needle in self.missing if not needle.echoed)

    def _has_rival(self, needle: Needle) -> bool:
        if needle in self.cover.opposed:
            return True
        if wanted := needle.span:
            found = [m.span for m in self.cover.sentence.dates if self.cover.sentence.stamped or not m.relative]
            return bool(found) and not any(span is None or span.overlaps(wanted) for span in found)
        if kind := needle.word.hides:
            return any(word.hides == kind for word in self.unexplained)
        if quantity := needle.word.quantity:
            return any(word.quantity and quantity.rivals(word.quantity) for word in self.unexplained)
        return (self._single_valued or needle.exclusive) and self._has_alternative(needle)

    def _has_alternative(self, needle: Needle) -> bool:
        others = lexicon.alternatives(needle.word.key)
        return any(word.key in others and not (word.negated or word.former) for word in self.cover.sentence.content)

    @property
    def _single_valued(self) -> bool:
        needles = self.target.topic + self.target.value + self.target.context
        held = (needle for needle in needles if needle in self.target.topic or self.cover.credit(needle) >= HELD)
        return self.passage.kind == "answer" or any(needle.word.key in lexicon.SINGLE_VALUED for needle in held)

    @property
    def substitute(self) -> bool:
        """A short statement of an attribute that has one value, with some other word as that value."""
        missing = [needle.word for needle in self.missing if not needle.echoed]
        others = [word for word in self.unexplained if not (word.negated or word.former or word.quantity)]
        if not missing or len(missing) > 3 or len(others) > _SHORT_STATEMENT or self.cover.sentence.asks:
            return False
        if not self.target.english:
            return bool(others) and self.frame >= 0.8
        if missing[-1].capitalized:
            words = self.cover.sentence.words
            names = [word for before, word in pairwise(words) if word.capitalized and before.plain != "with"]
            others = [word for word in others if word in names]
        elif len(missing) < len(self.target.novel) or len(others) > 2:
            return False
        return self._single_valued and bool(others) and self.frame >= 0.65

    @cached_property
    def frame(self) -> float:
        """The share of what surrounds the value that is present: in the question, the source or the answer itself."""
        if (
            any(n.exclusive and self._has_alternative(n) for n in self.missing)
            and len(self.cover.sentence.content) <= 3
        ):
            return 1.0
        rest = [needle for needle in self.target.value if not (needle.essential and needle in self.missing)]
        if len(rest) == len(self.target.value) <= 2:
            return self.topic
        return max(self.topic, min(self.cover.share(rest), self.cover.mass(rest)))

    @property
    def undatable(self) -> bool:
        """It gives a time such as "yesterday", counted from a day that is unknown or only that of recording."""
        sentence = self.cover.sentence
        wanted = [needle.span for needle in self.missing if needle.span]
        if not wanted or sentence.stamped or not any(mention.relative for mention in sentence.dates):
            return False
        return not sentence.day or not dates.Span(sentence.day, sentence.day).widened(400).overlaps(wanted[0])

    @property
    def timely(self) -> bool:
        """It was said around the time that the question names."""
        day, period = self.cover.sentence.day, self.target.period
        return bool(day and period and dates.Span(day, day).widened(10).overlaps(period))
