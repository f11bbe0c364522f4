"""The separate facts that an expected answer needs: a list's items, quoted messages, or a chain of hops."""

from __future__ import annotations

import re
from itertools import pairwise

from msgspec.structs import replace

from ..judges import Fact
from ..judges.splitting import verdict_of
from .case import Case, sentences
from .chains import chain_to
from .journey import Journey, carriers

_LONG_ANSWER = 6
"""An answer with this many content words of its own may draw on several sentences."""
_SHARED = 2
"""The content words that an answer must share with a sentence to draw on it."""
_DRAWN = 0.4
"""The share of an answer's own words that those sentences must hold between them."""
_CLAUSES = re.compile(r"[,;:()—]|\.\s| (?=(?:and|or|since|because|while|so) )")


def needed_facts(case: Case, whole: Fact) -> list[Journey]:
    as_one = Journey(case, whole)
    if by_line := _by_line(as_one, whole):
        return by_line
    parts = [as_one if part == whole else Journey(case, part) for part in case.judge.split(whole)]
    firm = [part for part in parts if part.source and part.source.carries]
    if len(parts) > 1 and len(firm) == len(parts):
        return parts
    if drawn := _by_sentence(as_one, whole):
        return drawn
    if len(parts) > 1:
        # The cut was at the wrong place if one message gives the whole, or if only stray words found a likely source.
        strays = not firm and 0 < sum(part.source is not None for part in parts) < len(parts)
        told = case.content(as_one.source.text) if as_one.source else set[str]()
        gives_all = told and all(told & own for part in parts if (own := case.content(part.fact.text) - case.asked))
        return [as_one] if gives_all or strays else parts
    quoted = sentences(whole.evidence or "")
    # A document that went straight into a store has no source among the messages, and is still one fact.
    if len(quoted) > 1 and not as_one.source and not carriers(as_one.stored):
        telling = [sentence for sentence in quoted if len(case.content(sentence)) >= _SHARED] or quoted
        return [Journey(case, Fact(sentence, evidence=sentence), is_stated=False) for sentence in telling]
    if chain := chain_to(as_one):
        links = [
            Journey(case, Fact(link, evidence=link), is_stated=False, hinge=_hinge(case, link, following))
            for link, following in pairwise(chain)
        ]
        return [*links, Journey(case, replace(whole, evidence=chain[-1]))]
    return [as_one]


def _by_line(journey: Journey, whole: Fact) -> list[Journey]:
    """Each line of the evidence is needed, unless they are one message's lines. As one, any would stand for all."""
    case, evidence = journey.case, (whole.evidence or "").strip()
    lines = [line.strip() for line in evidence.splitlines() if line.strip()]
    if len(lines) < 2 or any(evidence in told.text for told in (*journey.messages, *journey.stored)):
        return []

    def own(line: str) -> set[str]:
        """The terms that no other line has, so that its neighbour in a chain is not taken for it."""
        return case.content(line).difference(*(case.content(other) for other in lines if other != line))

    return [Journey(case, Fact(line, evidence=line), is_stated=False, hinge=own(line)) for line in lines]


def _hinge(case: Case, link: str, following: str) -> set[str]:
    return case.content(link) & case.content(following) - case.asked


def _by_sentence(journey: Journey, whole: Fact) -> list[Journey]:
    """A long answer may gather what one message told in several sentences, each of which becomes its own memory."""
    case = journey.case
    wanted = case.content(whole.text) - case.asked
    told = [j for j in journey.messages if j.ruling.rule != "someone else"]
    message = journey.source or max(told, key=lambda j: j.ruling.score, default=None)
    if message is None or whole.evidence or len(wanted) < _LONG_ANSWER or verdict_of(whole.text)[0] is not None:
        return []
    left, drawn = set(wanted), dict[str, set[str]]()
    content = {sentence: case.content(sentence) for sentence in sentences(message.text)}
    while (
        content and len(shared := left & content[best := max(content, key=lambda s: len(left & content[s]))]) >= _SHARED
    ):
        drawn[best], left = shared, left - shared
    if not drawn or len(left) > (1 - _DRAWN) * len(wanted) or (len(drawn) == 1 and message.carries):
        return []
    clauses: dict[str, list[str]] = {sentence: [] for sentence in drawn}
    for clause in _CLAUSES.split(whole.text):
        shares = {sentence: len(shared & case.content(clause)) for sentence, shared in drawn.items()}
        if any(shares.values()):
            clauses[max(shares, key=shares.__getitem__)].append(clause.strip(" ."))
    return [Journey(case, Fact(", ".join(its) or said, whole.question, said)) for said, its in clauses.items()]
