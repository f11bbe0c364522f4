"""Links between the model calls of memory libraries that do more than extract.

a decision on stored memories    the search that found them; the extractions of the newer ones
an answer from a hidden store    the extractions whose entries are in its prompt; the calls that planned its search
"""

from __future__ import annotations

from ...interceptors.simplemem import Recall
from ...model import Extraction, ModelCall, Use
from ...store import Head
from ...text import key, plain
from . import clues
from .matching import Matcher, Standing
from .prompts import FEEDS
from .spans import Haystack

PLANS = key("plans a search")


def link_decision(matcher: Matcher, extraction: Extraction) -> None:
    """With a local embedder a search has no query to go by, but its hits are the memories that the model was shown."""
    if extraction.existing:
        matcher.take(matcher.earlier(clues.of_text("context", None, *extraction.existing)), FEEDS, "text")
    for fact in extraction.facts:
        matcher.take([head for head, _ in _proposals(matcher, fact)], clues.of_text("weighs", fact), "text")


def link_recall(matcher: Matcher, call: ModelCall, recall: Recall) -> None:
    graph, planned = matcher.graph, clues.of_text("planned", recall.question)
    if not recall.is_answer:
        graph.operations.add_clues(matcher.me, [planned])
        return
    graph.operations.add_clues(matcher.me, clues.said(recall.question))
    spans = Haystack({len(call.messages) - 1: call.messages[-1].text}).place(recall.memories)
    for position, span in spans.items():
        ranks = dict(_proposals(matcher, recall.memories[position]))
        if source := matcher.take(ranks, FEEDS, "text"):
            graph.links.add_uses([Use(matcher.me.id, source.id, ranks[source], *span)])
    for option in matcher.options(matcher.earlier(planned), PLANS):
        if option.standing is Standing.FREE:
            matcher.take([option.source], PLANS, "text")


def _proposals(matcher: Matcher, memory: str) -> list[tuple[Head, int]]:
    """The usable extractions that proposed this memory, however long ago, each with its place among the candidates."""
    found: list[tuple[Head, int]] = []
    for head in matcher.earlier(clues.of_text("output", memory), within=matcher.me.started_at):
        call = matcher.graph.operations[head.id].detail
        extraction = call.extraction if isinstance(call, ModelCall) else None
        if extraction and extraction.step == "add" and extraction.is_usable:
            found.append((head, [plain(c.text) for c in extraction.candidates].index(plain(memory)) + 1))
    return found
