"""What to do about a culprit."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable

from ...store import Graph
from .culprits import Culprit, family_of, standing
from .shapes import RemarkShape

_QUOTATION = re.compile(r"“.*”", re.DOTALL)
_PARTICULAR = re.compile(r"\S*\d\S*|'[^']*'")
_NUMBER = re.compile(r"\b\d{1,9}\b")
_PATCHED_SEARCHES = ("chroma", "qdrant", "mem0")


def gist(sentence: str) -> str:
    """Equal for sentences that differ only in their quotations, ids and numbers."""
    return _PARTICULAR.sub("", _QUOTATION.sub("", sentence))


def remarks(sentences: Iterable[str]) -> list[RemarkShape]:
    """The commonest first. Of "use the top 7" and "use the top 9", the larger speaks for both."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for sentence in sentences:
        alike[gist(sentence)].append(_QUOTATION.sub("“…”", sentence))
    return [
        {"text": max(its, key=lambda text: list(map(int, _NUMBER.findall(text)))), "failures": len(its)}
        for its in sorted(alike.values(), key=lambda its: -len(its))
    ]


def rescues_at_most(graph: Graph, culprit: Culprit) -> int:
    """An answer that needs several facts stays wrong while any of them is lost elsewhere."""
    return sum(
        not any(
            standing(fact) == "attributed" and fact.stage != "response" and family_of(graph, fact) != culprit.family
            for fact in verdict.facts
        )
        for verdict in culprit.verdicts
    )


def commands(culprit: Culprit, db: str, cases: str | None, flags: tuple[str, ...]) -> list[str]:
    """First the one that tests the verdicts or shows the cause; then `fix`, where a patch can reach the culprit."""
    family, [(cause, _), *_] = culprit.family, culprit.causes
    where = () if db == "memtap.db" else ("--db", db)
    given = ("--cases", cases) if cases else ()
    sending = (*flags, *where, "--endpoint", "BASE_URL")
    # A patch changes what a model is told, not what the agent's code leaves out of the prompt.
    is_patched = family.part == "prompt" and set(culprit.stages) != {"context"}
    if is_patched or (family.part == "search" and family.kind == "retrieve" and family.backend in _PATCHED_SEARCHES):
        lines = [("replay", *(given or ("--flagged",)), *sending), ("fix", *given, *sending)]
    else:
        lines = [("show", cause.id, *where)]
    return [shlex.join(("memtap", *line)) for line in lines]
