"""Verdicts grouped by guilty operation.

    model calls     the same job, model and opening of the instructions
    searches        the same backend, number of hits and threshold; for `scope`, the backend alone
    changes         the same kind, backend and stage; and the same prompt, where a model ordered them
    `not_saved`     the agent's hand-over to memory, whichever call the fact was said in

Two agents never share a family.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from ...model import Change, Kind, ModelCall, Operation, Search, Stage, Value, Verdict
from ...store import Graph
from ...text import counted
from ..verdicts.finding import CONFIDENT
from .openings import fingerprint, opening

Standing = Literal["right", "attributed", "doubtful", "undetermined"]
Part = Literal["prompt", "search", "store", "handover"]

_JOBS = {"generate": "answer", "summarize": "summary", "extract": "extraction"}
_ORDERED: tuple[Stage, ...] = ("update", "deletion", "stale")
"""Stages at which a change may only have carried out a model's decision."""
_CHANGES: dict[Stage, str] = {
    "extraction": "What is kept of the texts sent to {}",
    "storage": "Writes that never land in {}",
    "update": "Rewrites in {}",
    "deletion": "Deletes in {}",
    "stale": "Writes to {} that leave an older memory live",
    "scope": "Writes to {} under the wrong user",
}


class Family(Value, frozen=True):
    """Equal for the operations that one change would reach."""

    part: Part
    """What would have to change. `store` and `handover` are the agent's own code, or the store itself."""
    kind: Kind
    label: str
    """For people. Two families may share it."""
    agent: str | None = None
    model: str | None = None
    prompt: str | None = None
    """The fingerprint of the instructions' opening."""
    backend: str | None = None
    hits: int | None = None
    """As the agent asked for them: of the memory library, where its call was seen."""


class Culprit(Value, frozen=True):
    family: Family
    verdicts: tuple[Verdict, ...]
    calls: tuple[Operation, ...] = ()
    """For a `prompt`: the guilty model calls, or those that ordered the guilty changes."""
    opening: str = ""
    """For a `prompt`: how the instructions of the first of `calls` begin, word for word."""

    @property
    def label(self) -> str:
        return self.family.label

    @property
    def stages(self) -> dict[Stage, int]:
        """The commonest first."""
        return dict(Counter[Stage](verdict.stage for verdict in self.verdicts).most_common())

    @property
    def causes(self) -> list[tuple[Operation, int]]:
        """Each guilty operation with its number of verdicts, the most blamed first."""
        causes = [verdict.cause for verdict in self.verdicts if verdict.cause]
        by_id = {cause.id: cause for cause in causes}
        return [(by_id[id], count) for id, count in Counter(cause.id for cause in causes).most_common()]


def standing(verdict: Verdict) -> Standing:
    if verdict.stage == "none":
        return "right"
    if verdict.stage == "undetermined":
        return "undetermined"
    return "attributed" if verdict.confidence >= CONFIDENT else "doubtful"


def culprits(graph: Graph, verdicts: Iterable[Verdict], *, least_confidence: float = CONFIDENT) -> list[Culprit]:
    """The most blamed first. A verdict with no cause, or with less confidence, is in none of them."""
    groups: defaultdict[Family, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        if verdict.confidence >= least_confidence and (family := family_of(graph, verdict)):
            groups[family].append(verdict)
    found: list[Culprit] = []
    for family, its in groups.items():
        asked: list[Operation] = [call for verdict in its if (call := _model_call(graph, verdict))]
        calls = tuple({call.id: call for call in asked}.values())
        found.append(Culprit(family, tuple(its), calls, opening(graph, calls[0]) if calls else ""))
    return sorted(found, key=lambda culprit: -len(culprit.verdicts))


def family_of(graph: Graph, verdict: Verdict) -> Family | None:
    """None if the verdict names no cause."""
    cause, agent = verdict.cause, verdict.answer.scope.agent
    if cause is None:
        return None
    if verdict.stage == "not_saved":
        return Family("handover", "generate", "Messages that the agent never hands to memory", agent)
    if (call := _model_call(graph, verdict)) and isinstance(call.detail, ModelCall):
        decides = call.detail.extraction is not None and call.detail.extraction.step == "decide"
        label = f"The {'update' if decides else _JOBS[call.kind]} prompt"
        prompt = fingerprint(opening(graph, call), call.scope.user or verdict.answer.scope.user)
        return Family("prompt", call.kind, label, agent, call.detail.model, prompt)
    match cause.detail:
        case Search() if verdict.stage == "scope":
            label = f"The filter or collection of searches in {cause.backend}"
        case Search() as search:
            return _of_search(cause, search, agent)
        case Change():
            label = _CHANGES.get(verdict.stage, "Changes in {}").format(cause.backend)
        case _:
            label = "Embedding calls" if cause.ok else "Embedding calls that fail"
    return Family("store", cause.kind, label, agent, backend=cause.backend)


def _of_search(operation: Operation, search: Search, agent: str | None) -> Family:
    asked, backend = (search.delivery, "mem0") if search.delivery else (search, operation.backend)
    if not operation.ok:
        return Family("store", operation.kind, f"Searches that fail in {backend}", agent, backend=backend)
    label = f"The {'search' if operation.kind == 'retrieve' else 'listing'} in {backend}"
    if asked.limit is not None:
        label += f" for {counted(asked.limit, 'hit')}"
    if asked.threshold is not None:
        label += f", with the threshold {asked.threshold:g}"
    return Family("search", operation.kind, label, agent, backend=backend, hits=asked.limit)


def _model_call(graph: Graph, verdict: Verdict) -> Operation | None:
    cause = verdict.cause
    if cause is None or verdict.stage == "not_saved":
        return None
    if isinstance(cause.detail, ModelCall):
        return cause
    if verdict.stage not in _ORDERED:
        return None
    linked = [graph.operations[link.other.id] for link in graph.links.into(cause.id) if link.other.kind == "extract"]
    suspected = [suspect.operation for suspect in verdict.suspects if suspect.operation.kind == "extract"]
    # An extractor that can only add had no say in what became of the older memory.
    return next(filter(_decides, (*linked, *suspected)), None)


def _decides(operation: Operation) -> bool:
    extraction = operation.detail.extraction if isinstance(operation.detail, ModelCall) else None
    return extraction is not None and (
        extraction.step == "decide" or any(c.action in ("update", "delete") for c in extraction.candidates)
    )
