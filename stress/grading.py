"""Is a reply right? Each task has its own test, and a reply that a test cannot read is `ungraded`.

condition   the reply's yes or no is the right one
items       it names every one
choice      it picks the right option, by its letter or by its words
stranger    it says that it does not know, and goes on to tell nothing
other       the judge finds the expected answer in it
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from string import ascii_uppercase
from typing import Literal

from ..attribution.judges import Fact, Judge, Passage, answers
from ..attribution.judges.splitting import without_options
from ..model import Value
from ..text import plain, terms
from .tasks import Question, content

Outcome = Literal["right", "wrong", "ungraded"]

_THINKING = re.compile(r"(?s)\A\s*<think>.*?(?:</think>|\Z)")
_LABEL = re.compile(r"(?i)\A\W*(?:final )?answer\W*?:\s*")
_LETTERS = (
    re.compile(r"(?i:answer)(?: is|:)?(?: option)?\s+\(?(?![AI] [a-z]{2})([A-Z])(?![\w'])"),
    re.compile(r"\A\W*([A-Za-z])(?:[.):]|\s*\Z|\s+[-–—]|\n)"),
    re.compile(r"(?i:option|choice)(?: is|:)?\s+\(?([A-Z])(?![\w']| [a-z]{2})"),
)
"""Ways to name an option, the surest first."""
_LETTERED_LINE = re.compile(r"(?m)^\W*[A-Z][.)] +(.+)$")
_ABOUT_THEM = re.compile(r"(?i)\W*(?:s?he|his|her)\b")
_ANOTHER_NAME = re.compile(r"\b[A-Z][a-z]+ [A-Z][a-z]+")
_NO_ANSWER = re.compile(
    r"(?i)\A\W*(?:none|nothing|unanswerable|not enough information|n/a)\W*\Z|\bnothing (?:\w+ ){0,2}(?:about|on)\b|"
    r"\b(?:do|does)(?: not|n['’]t) (?:mention|say|include|specify|have anything)\b|"
    r"\bnone of (?:the|my|these) memories\b"
)
_RULED_OUT = re.compile(r"(?i)\b(?:but not|except|rather than|instead of|dislike|(?:do not|don['’]t) like)\b[^.,;\n]*")
_OFFER = re.compile(r"(?i)\b(?:if you|let me know|could you|please|feel free|sorry|ask(?:ing)?|check(?:ing)? with)\b")


class Grade(Value, frozen=True):
    outcome: Outcome
    why: str = ""
    missing: tuple[int, ...] = ()
    """The places of the items that the reply lacks."""


class Texts:
    """What one store was told, as the corpus against which a judge weighs words."""

    def __init__(self, texts: Iterable[str]) -> None:
        found = [set(terms(text)) for text in texts]
        self.size, self._counts = len(found), Counter(term for each in found for term in each)

    def frequencies(self, terms: Collection[str]) -> Mapping[str, int]:
        return {term: self._counts[term] for term in terms}


def grade(question: Question, reply: str, judge: Judge, told: Texts) -> Grade:
    reply = _LABEL.sub("", re.sub(r"[*`]", "", _THINKING.sub("", reply))).strip()
    if not any(letter.isalnum() for letter in reply):
        return Grade("ungraded", "the reply is empty")
    if question.items:
        return _items(question, reply, judge, told)
    if question.stranger:
        found = _abstention(question.stranger, reply)
    elif question.choices:
        found = _choice(question, reply)
    elif question.met is not None:
        found = _condition(question, reply)
    else:
        return _judged(question, reply, judge, told)
    # Only a model reads a reply that these rules could not. It is asked about an abstention in unusual words, too.
    doubtful = found.outcome == "ungraded" or (question.stranger and found.outcome == "wrong")
    return _judged(question, reply, judge, told, otherwise=found) if doubtful and judge.name == "model" else found


def _declines(reply: str) -> bool:
    return answers.refuses(reply) or _NO_ANSWER.search(reply) is not None


def _condition(question: Question, reply: str) -> Grade:
    said = answers.verdict(answers.asserted(reply), question.text)
    if said is None:
        return (
            Grade("wrong", "it does not know") if _declines(reply) else Grade("ungraded", "it says neither yes nor no")
        )
    if said == question.met:
        return Grade("right")
    return Grade("wrong", "it says no, and the condition is met" if question.met else "it ignores the condition")


def _items(question: Question, reply: str, judge: Judge, told: Texts) -> Grade:
    said = frozenset(terms(_RULED_OUT.sub("", answers.asserted(reply))))

    def is_named(item: str) -> bool:
        """By the words that set it apart from the others, or by some of them if the judge agrees."""
        own = content(item).difference(*map(terms, set(question.items) - {item})) or frozenset(terms(item))
        if own <= said or (own.isdisjoint(said) and judge.name != "model"):
            return own <= said
        return judge.rule(Fact(item, question.text), [Passage(reply, "answer")], told)[0].outcome == "carries"

    missing = [place for place, item in enumerate(question.items) if not is_named(item)]
    if not missing:
        return Grade("right")
    return Grade("wrong", f"it lacks {', '.join(question.items[place] for place in missing)}", tuple(missing))


def _choice(question: Question, reply: str) -> Grade:
    letters = dict(zip(ascii_uppercase, question.choices, strict=False))
    stated = (found[1].upper() for pattern in _LETTERS for found in pattern.finditer(reply))
    options = {plain(choice): choice for choice in question.choices}
    quoted = [options[plain(words)] for words in _LETTERED_LINE.findall(reply) if plain(words) in options]
    if chosen := next((letters[letter] for letter in stated if letter in letters), None):
        # A letter with another option's words, or a copy of the list, is no choice unless it ends in an answer.
        named = [chosen] if _LETTERS[0].search(reply) else list(dict.fromkeys((chosen, *quoted)))
    else:
        said = f" {' '.join(terms(answers.asserted(reply)))} "
        named = [choice for choice in question.choices if f" {' '.join(terms(choice))} " in said]
        named = [choice for choice in named if not any(plain(choice) in plain(o) for o in named if o != choice)]
    if len(named) == 1:
        return Grade("right") if named[0] == question.expected else Grade("wrong", f"it chose {named[0]}")
    if not named and _declines(reply):
        return Grade("wrong", "it does not know")
    return Grade("ungraded", "it names several options" if named else "it names no option")


def _abstention(stranger: str, reply: str) -> Grade:
    """It may add what it knows of somebody else, as long as it does not tell that of the stranger."""
    if not _declines(reply):
        return Grade("wrong", f"it answers, though nothing was said of {stranger}")
    names, is_subject = set(terms(stranger)), True
    for clause in answers.statements(reply):
        is_named = bool(names & set(terms(clause)))
        if (is_named or (is_subject and _ABOUT_THEM.match(clause))) and not (
            _declines(clause) or _OFFER.search(clause)
        ):
            return Grade("ungraded", f"it says that it does not know, and still speaks of {stranger}")
        others = (name for name in _ANOTHER_NAME.findall(clause) if names.isdisjoint(terms(name)))
        is_subject = (is_named or is_subject) and not any(others)
    return Grade("right")


def _judged(question: Question, reply: str, judge: Judge, told: Texts, otherwise: Grade | None = None) -> Grade:
    fact = Fact(question.expected, question.text if otherwise else without_options(question.text))
    ruling = judge.rule(fact, [Passage(reply, "answer")], told)[0]
    if otherwise and ruling.rule != "model":
        return otherwise
    if ruling.outcome == "carries":
        return Grade("right")
    if ruling.outcome == "unsure":
        return Grade("ungraded", "the judge cannot tell whether it agrees")
    return Grade("wrong", "it does not know" if _declines(reply) else "it does not give the expected answer")
