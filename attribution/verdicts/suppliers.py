"""Which parts of a prompt could have supplied a claim, and how much each contributes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...text import terms
from ..judges import Fact, Passage
from .case import Case, Returned

SUPPLIES = 0.4
"""The least support for a claim at which a text counts as its supplier."""
_JUDGED = 80
_CARRIES = 0.6
"""The support of a text that carries the claim starts here; that of any other text ends here."""


class Part(NamedTuple):
    """A piece of a prompt."""

    text: str
    role: str
    hit: Returned | None = None
    summary: str | None = None
    """The call that wrote it, if it is a summary."""


def ranked_parts(case: Case) -> list[tuple[float, Part]]:
    """Best first. On a near tie a memory comes first: an earlier answer that repeats it is only an echo."""
    parts = list(_parts(case))
    scored = zip(support(case, case.claim, [part.text for part in parts]), parts, strict=True)
    return sorted((pair for pair in scored if pair[0] > 0), key=lambda pair: -pair[0] - 0.1 * bool(pair[1].hit))


def support(case: Case, claim: str, texts: Sequence[str]) -> list[float]:
    """For each text, from 0 to 1, how far it gives any statement of the claim."""
    fact = Fact(claim, claim=True)
    likely, content = case.likeliest(fact, texts)[:_JUDGED], case.content(claim)
    scores: dict[str, float] = {}
    for text, ruling in zip(likely, case.rule(fact, [Passage(t, "memory", derived=True) for t in likely]), strict=True):
        if ruling.outcome == "carries":
            scores[text] = _CARRIES + (1 - _CARRIES) * len(content.intersection(terms(text))) / max(1, len(content))
        elif ruling.outcome != "contradicts":
            scores[text] = min(_CARRIES, ruling.score)
    return [scores.get(text, 0.0) for text in texts]


def _parts(case: Case) -> Iterator[Part]:
    for item in case.returned:
        if item.use:
            yield Part(case.quote(item.use), "memory", hit=item)
    for use in case.uses:
        if use.source not in case.searches:
            yield Part(case.quote(use), "summary", summary=use.source)
    for position, message in enumerate(case.call.messages):
        text = case.own_text(position)
        if position == case.asked_at:
            text = text.replace(case.question, "")
        lines = text.splitlines() if message.role == "system" else [text]
        yield from (Part(line.strip(), message.role) for line in lines if line.strip())
