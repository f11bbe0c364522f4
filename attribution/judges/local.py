"""The default judge: rules over weighted word coverage. It needs no key, download or model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from ...text import plain, term, terms
from . import answers, dates, lexicon, quantities, rules, source, splitting
from .base import Corpus, Fact, Passage, Ruling
from .coverage import Matcher
from .findings import Findings
from .target import Needle, Target, aim, index_term, weigh, wordings

_QUOTABLE = 25
"""A source of at least this many characters is not repeated word for word by chance."""
_PREFERENCE = {"carries": 3, "contradicts": 2, "unsure": 1, "absent": 0}
_ENDINGS = {True: ("", "a", "o", "e", "en", "i", "n"), False: ("", "а", "е", "у", "ы", "и", "ю", "я", "ой", "ом")}


class LocalJudge:
    name = "local"

    def split(self, fact: Fact) -> list[Fact]:
        items = splitting.items(fact.text)
        return [fact] if len(items) == 1 or fact.evidence else [replace(fact, text=item) for item in items]

    def search_terms(self, fact: Fact) -> list[str]:
        return list(_search_terms(fact.evidence or fact.text, fact.question))

    def rule(self, fact: Fact, passages: Sequence[Passage], corpus: Corpus) -> list[Ruling]:
        history = any(passage.kind != "answer" for passage in passages)
        matchers = [_matcher(text, fact, corpus, fact.source) for text in _sought(fact, corpus)] if history else []
        quote = plain(fact.source.text if fact.source else fact.evidence or "")
        return [
            _rule_answer(fact, passage, corpus) if passage.kind == "answer" else _rule(matchers, passage, fact, quote)
            for passage in passages
        ]


@lru_cache(maxsize=2048)
def _search_terms(text: str, question: str) -> tuple[str, ...]:
    """The same memories and sentences come up in one verdict after another."""
    target = aim(text, question)
    found = [spelling for needle in target.value + target.topic for spelling in _spellings(needle, target)]
    return tuple(dict.fromkeys(found + [term(name) for name in target.subject.names]))


def _spellings(needle: Needle, target: Target) -> list[str]:
    word = needle.word
    if needle.span:
        months = [span.first.month for span in (needle.span, needle.swapped) if span]
        return [*terms(word.written), *(term(dates.MONTH_NAMES[month - 1].split()[0]) for month in months)]
    if word.quantity:
        joined = word.written.replace(" ", "")
        return [*terms(f"{word.written} {joined}"), *map(term, quantities.spellings(word.quantity))]
    found = [index_term(word), *terms(word.written), *lexicon.forms(word.key), *sorted(needle.opposites)]
    found += [form for key in sorted(needle.accepts) if needle.accepts[key] > 0.6 for form in lexicon.forms(key)]
    if not target.english and len(word.key) > 3:
        root = word.key.rstrip("aeiouаеиоуыюя")
        found += [root + ending for ending in _ENDINGS[root.isascii()]]
    return found


def _sought(fact: Fact, corpus: Corpus) -> list[str]:
    """The fact's wordings; or, once its source is known, the one that the source bears out best.

    Evidence finds the source. After that it is followed only if the source lacks the expected answer's words,
    since it may be a whole message of which a memory rightly keeps a part.
    """
    texts = wordings(fact)
    if fact.claim or not fact.source or (len(texts) == 1 and not fact.evidence):
        return [fact.evidence] if fact.evidence else texts
    borne_out: list[tuple[float, float, str]] = []
    for text in texts:
        matcher = _matcher(text, fact, corpus)
        cover, value = matcher.cover(fact.source), matcher.target.value
        borne_out.append((cover.mass(value) * cover.share(value), cover.share(value), text))
    _, share, best = max(borne_out)
    return [fact.evidence if fact.evidence and share < rules.MOST else best]


def _matcher(text: str, fact: Fact, corpus: Corpus, said: Passage | None = None) -> Matcher:
    target = aim(text, fact.question)
    weigh(target.value, corpus, polar=target.polar)
    weigh(target.topic, corpus, topical=True)
    target.claim = fact.claim
    if fact.evidence and text == fact.evidence:
        target.task = True
        for needle in target.value:
            needle.item = 0
    return Matcher(target, source.learn(target, said, corpus) if said else None)


def _apply(matcher: Matcher, passage: Passage, *, sourced: bool = False) -> Ruling:
    findings = Findings(matcher.target, passage, matcher.cover(passage), sourced)
    rule = rules.decide(findings)
    lost = tuple(dict.fromkeys(needle.word.written for needle in findings.missing))
    return Ruling(
        rule.outcome, rules.score(findings), rules.confidence(rule, findings), findings.frame, lost, rule.name
    )


def _rule(matchers: list[Matcher], passage: Passage, fact: Fact, quote: str) -> Ruling:
    rulings = [_apply(matcher, passage, sourced=fact.source is not None) for matcher in matchers]
    best = max(rulings, key=lambda ruling: (_PREFERENCE[ruling.outcome], ruling.score))
    if best.outcome != "carries" and len(quote) >= _QUOTABLE and best.score and quote in plain(passage.text):
        return Ruling("carries", max(best.score, 0.8), 0.9, 1.0, rule="word for word")
    return best


def _rule_answer(fact: Fact, passage: Passage, corpus: Corpus) -> Ruling:
    if passage.text.casefold().strip(" .") == fact.text.casefold().strip(" ."):
        return Ruling("carries", 1.0, 0.99, 1.0, rule="word for word")
    expected = splitting.shape(fact.text)
    if answers.refuses(fact.text):
        return _agreement(answers.refuses(passage.text), 0.8, "refusal expected")
    text = answers.asserted(passage.text)
    if expected.verdict is not None:
        said = answers.verdict(text, fact.question)
        if said is not None:
            return _agreement(said == expected.verdict, 0.9, "yes or no")
        if text and not expected.body:
            return Ruling("unsure", 0.0, 0.5, rule="neither yes nor no")
    passage = replace(passage, text=text)
    ruling = _apply(_matcher(expected.head or fact.text, fact, corpus), passage)
    if expected.reason and ruling.outcome in ("absent", "unsure"):
        # Other advice may be as good, if it is given for the right reason.
        by_reason = _apply(_matcher(expected.reason, fact, corpus), passage)
        if by_reason.outcome in ("carries", "contradicts"):
            return replace(by_reason, confidence=min(by_reason.confidence, 0.7))
    return ruling if text.strip() else replace(ruling, confidence=0.95, rule="no answer")


def _agreement(agrees: bool, confidence: float, rule: str) -> Ruling:
    return Ruling("carries" if agrees else "contradicts", float(agrees), confidence, 1.0, rule=rule)
