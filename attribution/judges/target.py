"""What to look for: a fact's words as weighted needles.

Value needles come from the answer, and topic needles from the question. A word in both is mostly
topic: "low" is all that "Her risk tolerance is low" adds to "What is her risk tolerance?".
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...text import pseudonym_kind, term, words
from . import dates, grammar, lexicon, people, scope, splitting
from .base import Corpus, Fact
from .reading import Sentence, normalize, sentences_of
from .tokens import Word, is_unspaced

# Tuned on LoCoMo conv-26, conv-30 and conv-41, and the even rows of MemFail.
_ECHOED = 0.25
"""The weight left to an answer's word that the question already holds."""
_ECHOED_IN_REASON = 0.8
"""The same after a yes or no, where the question spells out most of the fact."""
_LIGHT = 0.4
_CHARACTER = 0.4
"""The weight left to one character of an unspaced script, which says less than a word."""
_UNSEEN = 0.5
"""The weight left to a question's word that the history never uses, and which so cannot choose among it."""
SHORT_FACT = 4
"""In a fact of at most this many words, every name and word of degree is essential."""
_PRIOR_TEXTS = 30
"""Added to the history's size, so that a handful of texts does not decide which words are rare."""

_TASK = re.compile(
    r"(?i)\b(?:should|recommend|suggest|advi[sc]e|ideas?|help me|(?:can|could|would) (?:you|i|we)|is it (?:ok|safe)|"
    r"soll|devrais|debería|debo)|^(?:please |book|plan|order|write|find|make|give|pick|draft|create)|推荐|应该|おすすめ"
)


_WISH = re.compile(
    r"(?i)\b(?:would|suits?|fits?|good|need|want|trying|planning|thinking|looking|any|tonight|tomorrow)\b"
)
_ASKS_A_NAME = re.compile(r"(?i)^who\b|\b(?:called|named?)\b")
_ADDRESS = re.compile(r"\S+@\S+|https?://\S+")
_QUOTED = re.compile(r"\b(?:do|does|did) [A-Z]\w+ (?:say|tell|describe|think|give|suggest|recommend|compare)\b")


def _is_task(question: str) -> bool:
    said = set(words(question))
    personal = not said.isdisjoint(grammar.FIRST_PERSON) and _WISH.search(question) is not None
    commands = "?" not in question and said.isdisjoint(grammar.QUESTION_WORDS)
    return personal or commands or _TASK.search(question) is not None


@dataclass(eq=False)
class Needle:
    word: Word
    weight: float = 1.0
    echoed: bool = False
    item: int = 0
    """Which item of a list it belongs to."""
    negated: bool | None = None
    """None when either polarity will do."""
    span: dates.Span | None = None
    swapped: dates.Span | None = None
    """The other reading of a date such as 04/03/2021."""
    essential: bool = False
    """A number, a date, a name or one end of a scale: without it, what is left is not the fact."""
    modifies: bool = False
    """A word of degree before a noun, so that "low fees" does not give the "low" of "low risk"."""
    exclusive: bool = False
    accepts: dict[str, float] = field(default_factory=dict[str, float])
    opposites: frozenset[str] = frozenset()


@dataclass
class Target:
    value: list[Needle]
    topic: list[Needle]
    subject: people.Subject
    english: bool
    task: bool
    """The question asks for help, or there is none, so it need share no word with the fact."""
    present: bool
    """The question asks how things are now."""
    asks_who: bool
    polar: bool
    """The answer is a yes or no."""
    reasoned: bool
    """It also gives a reason."""
    period: dates.Span | None
    """A time that the question names."""
    hedged: bool = False
    """The fact or its source is itself a maybe."""
    claim: bool = False
    condition: list[Needle] = field(default_factory=list[Needle])
    """The condition under which the source says that the fact holds."""
    context: list[Needle] = field(default_factory=list[Needle])
    """The other words that the source said it with."""

    @property
    def novel(self) -> list[Needle]:
        return [needle for needle in self.value if not needle.echoed]


def wordings(fact: Fact) -> list[str]:
    """The texts any of which, found in the history, is the fact. Advice was never said, but its reason was."""
    if fact.claim:
        return splitting.statements(fact.text)
    parts = splitting.shape(fact.text)
    if not parts.reason:
        return [parts.head if parts.head and parts.verdict is None else fact.text]
    advises = _is_task(fact.question) or parts.verdict is not None
    return [fact.text, parts.reason] if advises else [fact.text, parts.reason, parts.head]


def aim(text: str, question: str) -> Target:
    question = splitting.without_options(normalize(question))
    asked_dates = dates.absolute(question)
    asked = _undated(question, asked_dates)
    verdict, body = splitting.verdict_of(normalize(text).strip())
    listed = [_statement(item) for item in (splitting.items(body) if verdict is None else [body])]
    stated = [sentence for sentences, _ in listed for sentence in sentences]

    names = [word.plain for sentence in asked for word in people.names_in(sentence)]
    if not names and stated and len(stated[0].content) > 2:
        names = [word.plain for word in people.names_in(stated[0])[:1] if word is stated[0].words[0]]
    asked_words = [word for sentence in asked for word in sentence.content if word.plain not in names[:1]]
    topic = needles(asked_words, topical=True)
    # Only in English are the words known that ask what to leave out, to which a bare noun is the answer.
    bare = body.isalpha() and not is_unspaced(body) and _is_task(question)
    negative = any(scope.is_negative(s.words) or (bare and not s.english) for s in asked)
    value = _value(listed, names, asked_words, negative_question=negative)
    if not value and verdict is not None:
        value = needles(asked_words)
        for needle in value:
            needle.negated = needle.word.negated == verdict
    elif not value:
        value = needles(Word(word.written, word.plain, word.key or word.plain) for s in stated for word in s.words)

    for needle in value if verdict is not None else ():
        # A reason mixes the fact with the question's own case and with sums; only the source can tell them apart.
        needle.essential = False

    known = frozenset(word.key for sentence in asked + stated for word in sentence.content)
    relative = next(filter(None, map(people.relative_in, asked[-1:] + stated[:1])), None)
    if _is_task(question) or _ASKS_A_NAME.search(question):
        relative = None
    tenses = {word.plain for sentence in asked for word in sentence.words[:5]}
    return Target(
        value,
        topic,
        people.Subject(tuple(dict.fromkeys(names)), relative, known, quoted=bool(_QUOTED.search(question))),
        english=all(sentence.english for sentence in asked + stated),
        task=not topic or _is_task(question),
        present=not tenses.isdisjoint(("do", "does", "is", "am", "are", "'s", "should")),
        asks_who="who" in tenses,
        polar=verdict is not None,
        reasoned=verdict is not None and bool(stated),
        period=asked_dates[0].span if asked_dates else None,
        hedged=any(sentence.hedged for sentence in asked + stated),
    )


_Statement = tuple[list[Sentence], list[Needle]]


def _statement(text: str) -> _Statement:
    """An item's sentences without their calendar dates, and a needle for each of those."""
    found = dates.absolute(text)
    dated = [
        Needle(Word(text[m.start : m.end].strip(), "", "@"), span=m.span, swapped=m.swapped, essential=True)
        for m in found
    ]
    return _undated(text, found), dated


def _undated(text: str, found: list[dates.Mention]) -> list[Sentence]:
    return [Sentence(piece) for piece in sentences_of(" ".join(dates.without(text, found).split()))]


def _value(listed: list[_Statement], names: list[str], asked: list[Word], *, negative_question: bool) -> list[Needle]:
    asked_keys = {word.key for word in asked if not word.quantity}
    asked_quantities = {word.quantity for word in asked if word.quantity}

    value: list[Needle] = []
    for item, (sentences, dated) in enumerate(listed):
        content = [word for sentence in sentences for word in sentence.content]
        found = needles([word for word in content if word.plain not in names] or content)
        openers = [sentence.words[0] for sentence in sentences if len(sentence.words) > 1]
        addresses = {part for s in sentences for address in _ADDRESS.findall(s.text) for part in words(address)}
        for needle in found:
            word = needle.word
            needle.echoed = word.key in asked_keys or word.quantity in asked_quantities
            needle.negated = None if negative_question and not word.negated else word.negated
            named = (
                word.capitalized
                and word.key not in lexicon.LIGHT
                and sentences[0].english
                and not any(word is opener for opener in openers)
            )
            scaled = bool(needle.opposites) and word.key not in lexicon.LIGHT
            coded = any(map(str.isdigit, word.plain)) and not pseudonym_kind(word.written)
            exact = bool(word.quantity or word.hides) or word.plain in addresses or coded
            needle.essential = not needle.echoed and (
                exact or word.averted or (len(found) <= SHORT_FACT and (named or scaled))
            )
            needle.modifies = scaled and bool(word.following)
            needle.exclusive = lexicon.exclusive(word.key)
        for needle in found + dated:
            needle.item = item
        value += found + dated
    if all(needle.echoed for needle in value):
        for needle in value:
            needle.echoed = False
    return value


def needles(content: Iterable[Word], *, topical: bool = False) -> list[Needle]:
    found: dict[object, Needle] = {}
    for word in content:
        accepts = dict.fromkeys(lexicon.related(word.key), lexicon.RELATED + 0.2 * topical)
        if topical:
            accepts |= dict.fromkeys(lexicon.examples(word.key), lexicon.CLOSE)
        elif word.key not in lexicon.LIGHT:
            accepts = dict.fromkeys(accepts.keys() - lexicon.alternatives(word.key), lexicon.RELATED / 2)
        accepts |= dict.fromkeys(lexicon.synonyms(word.key), lexicon.CLOSE) | {word.key: lexicon.SAME}
        needle = Needle(word, accepts=accepts, opposites=lexicon.antonyms(word.key))
        if (
            first := found.setdefault(word.quantity or word.key, needle)
        ).word.negated == word.negated and word.conditional:
            first.word = word
    return list(found.values())


def index_term(word: Word) -> str:
    return term(word.plain) if word.plain else word.key


def weigh(found: list[Needle], corpus: Corpus, *, topical: bool = False, polar: bool = False) -> None:
    """Weighs each needle from 0 to 1 by how rare its word is in the history."""
    counts = corpus.frequencies({index_term(needle.word) for needle in found if not needle.span})
    size = corpus.size + _PRIOR_TEXTS
    for needle in found:
        count = counts.get(index_term(needle.word), 0)
        weight = math.log(size / (min(count, corpus.size) + 1 if count else 2)) / math.log(size / 2)
        if needle.span or needle.word.quantity:
            weight = 1.0
        elif topical and not count:
            weight *= _UNSEEN
        if needle.word.key in lexicon.LIGHT or needle.word.plain in grammar.ROLES:
            weight *= _LIGHT
        if is_unspaced(needle.word.key):
            weight *= _CHARACTER if len(needle.word.key) == 1 else 1 - _CHARACTER / 4
        needle.weight = weight * (1 if not needle.echoed else _ECHOED_IN_REASON if polar else _ECHOED)
