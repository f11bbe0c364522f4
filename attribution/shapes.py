"""The JSON that users' scripts read. A field may be added here, but never renamed or removed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, TypedDict

import msgspec

from ..model import (
    Change,
    Edge,
    Embedding,
    Evidence,
    Kind,
    ModelCall,
    Operation,
    PatchMark,
    Search,
    Source,
    Stage,
    Step,
    StepName,
    Suspect,
    Verdict,
    Version,
    iso,
)
from ..store import Graph
from ..text import shorten
from .fates import decisions
from .walk import Lineage

Json = dict[str, object]

_PREVIEW_CHARS = 160


class AlterationShape(TypedDict):
    change: str
    note: str


class PatchShape(TypedDict):
    """The patch that changed a request on its way, and what each of its changes did."""

    name: str
    digest: str
    verified: bool
    changes: list[AlterationShape]


class OperationShape(TypedDict):
    """One thing that an agent did. Where `user` was only guessed it is null, and `probable_user` has the guess."""

    id: str
    kind: Kind
    backend: str
    user: str | None
    probable_user: str | None
    agent: str | None
    session: str | None
    started_at: str
    ended_at: str
    latency_ms: float
    request_id: str | None
    ok: bool
    error: str | None
    route: str
    preview: str
    patch: PatchShape | None


EdgeShape = TypedDict("EdgeShape", {"from": str, "to": str, "evidence": Evidence, "confidence": float})


class LineageShape(TypedDict):
    operations: list[OperationShape]
    edges: list[EdgeShape]


class BeliefShape(TypedDict):
    """A memory as it stood at some moment. `confidence` is in `written_by`, and under 1 where that was inferred."""

    id: str
    text: str | None
    written_by: str | None
    since: str | None
    confidence: float
    store: str
    collection: str


class StepShape(TypedDict):
    """One stop on a fact's way from the user to the answer. `lost` has the fact's words that `quote` lacks."""

    name: StepName
    status: Literal["ok", "broken", "unknown"]
    note: str
    operation: OperationShape | None
    quote: str | None
    lost: tuple[str, ...]


class SuspectShape(TypedDict):
    operation: OperationShape
    score: float
    reason: str
    quote: str | None
    memory: str | None


class OriginShape(TypedDict):
    """Where a claim was born."""

    source: Source
    operation: OperationShape | None
    quote: str | None


class VerdictShape(TypedDict):
    """The operation that made an answer wrong, or why that cannot be told. `facts` has one for each of several."""

    answer: OperationShape
    stage: Stage
    cause: OperationShape | None
    confidence: float
    summary: str
    steps: list[StepShape]
    suspects: list[SuspectShape]
    blind_spots: list[str]
    suggestion: str | None
    fact: str | None
    facts: list[VerdictShape]
    origin: OriginShape | None


def preview(operation: Operation) -> str:
    return shorten(_gist(operation), _PREVIEW_CHARS)


def _gist(operation: Operation) -> str:
    match operation.detail:
        case ModelCall(extraction=extraction) if extraction:
            return "; ".join(c.text for c in extraction.candidates) or "(nothing extracted)"
        case ModelCall(reply=reply) if reply:
            return reply.text or ", ".join(call.as_text for call in reply.tool_calls)
        case ModelCall(messages=messages):
            return f"(no reply to) {messages[-1].text}" if messages else "(no reply)"
        case Embedding(text=text):
            return text or "(token ids)"
        case Search() as search:
            return f"{shorten(asked_for(search), _PREVIEW_CHARS - 16)} → {len(search.hits)} found".lstrip()
        case Change(mode="drop", place=place):
            return f"the collection {place.collection}" if place.collection else "every collection"
        case Change() as change:
            said = " / ".join(message.text for message in change.messages)
            return change.text or said or change.memory or f"all where {change.filter}"


def texts(operation: Operation) -> Iterator[str]:
    """What `ops --grep` reads: all but an extractor's standing instructions, whose examples would always match."""
    yield operation.error or ""
    match operation.detail:
        case ModelCall() as call:
            extraction = call.extraction
            yield from (message.text for message in (extraction.new if extraction else call.messages))
            yield from (*extraction.facts, *(c.text for c in extraction.candidates)) if extraction else ()
            if call.reply:
                yield from (call.reply.text, *(t.as_text for t in call.reply.tool_calls))
        case Embedding(text=text):
            yield text or ""
        case Search() as search:
            yield from (search.query or "", *(hit.text or "" for hit in search.hits))
        case Change() as change:
            yield from (change.text or "", change.memory or "", *(message.text for message in change.messages))


def operation_shape(operation: Operation) -> OperationShape:
    o, guessed = operation, operation.basis == "guessed"
    return {
        "id": o.id,
        "kind": o.kind,
        "backend": o.backend,
        "user": None if guessed else o.scope.user,
        "probable_user": o.scope.user,
        "agent": None if guessed else o.scope.agent,
        "session": None if guessed else o.scope.session,
        "started_at": iso(o.started_at),
        "ended_at": iso(o.ended_at),
        "latency_ms": (o.ended_at - o.started_at) / 1000,
        "request_id": o.request_id,
        "ok": o.ok,
        "error": o.error,
        "route": o.route,
        "preview": preview(o),
        "patch": o.patch and patch_shape(o.patch),
    }


def patch_shape(mark: PatchMark) -> PatchShape:
    changes: list[AlterationShape] = [{"change": one.change, "note": one.note} for one in mark.alterations]
    return {"name": mark.name, "digest": mark.digest, "verified": mark.verified, "changes": changes}


def _optional(operation: Operation | None) -> OperationShape | None:
    return operation_shape(operation) if operation else None


def edge_shape(edge: Edge) -> EdgeShape:
    return {"from": edge.source, "to": edge.target, "evidence": edge.evidence, "confidence": edge.confidence}


def lineage_shape(lineage: Lineage) -> LineageShape:
    return {
        "operations": [operation_shape(operation) for operation in lineage.operations],
        "edges": [edge_shape(edge) for edge in lineage.edges],
    }


def belief_shape(version: Version) -> BeliefShape:
    return {
        "id": version.memory,
        "text": version.text,
        "written_by": version.written_by,
        "since": iso(version.since) if version.since else None,
        "confidence": version.confidence,
        "store": version.place.store,
        "collection": version.place.collection,
    }


def full_shape(graph: Graph, operation: Operation) -> Json:
    """One operation with its inputs, outputs and decisions."""
    shape: Json = {**operation_shape(operation), "outcome_unknown": operation.outcome_unknown}
    shape["detail"] = _every_field(operation.detail)
    match operation.detail:
        case ModelCall():
            shape["decisions"] = _every_field(decisions(graph, operation))
            shape["uses"] = _every_field(graph.links.uses_in(operation.id))
        case Search() as search:
            shape["hits"] = hit_shapes(graph, operation, search)
        case Change():
            written = graph.memories.written_by(operation.id)
            shape["versions"] = [{**belief_shape(version), "live": version.live} for version in written]
        case _:
            pass
    links = (*graph.links.into(operation.id), *graph.links.out_of(operation.id))
    return shape | {"edges": [edge_shape(link.edge) for link in links]}


def hit_shapes(graph: Graph, operation: Operation, search: Search) -> list[Json]:
    reached = prompts_reached(graph, operation, search)
    versions = graph.memories.returned_by(operation.id)
    return [
        {"id": hit.id, "text": hit.text, "score": hit.score, "rank": rank, "written_by": v.written_by, "reached": ids}
        for rank, (hit, v, ids) in enumerate(zip(search.hits, versions, reached, strict=True), 1)
    ]


def asked_for(search: Search) -> str:
    return search.query or ", ".join(search.ids) or str(search.filter or "")


def prompts_reached(graph: Graph, operation: Operation, search: Search) -> list[list[str]]:
    """For each hit, the calls whose prompt held it."""
    extractions = [link.other.id for link in graph.links.out_of(operation.id) if link.other.kind == "extract"]
    reached = [list(extractions) for _ in search.hits]
    for use in graph.links.uses_of(operation.id):
        reached[use.rank - 1].append(use.prompt)
    return reached


def verdict_shape(verdict: Verdict) -> VerdictShape:
    origin = verdict.origin
    return {
        "answer": operation_shape(verdict.answer),
        "stage": verdict.stage,
        "cause": _optional(verdict.cause),
        "confidence": verdict.confidence,
        "summary": verdict.summary,
        "steps": [_with_operation(step) for step in verdict.steps],
        "suspects": [_with_operation(suspect) for suspect in verdict.suspects],
        "blind_spots": list(verdict.blind_spots),
        "suggestion": verdict.suggestion,
        "fact": verdict.fact,
        "facts": [verdict_shape(part) for part in verdict.facts],
        "origin": origin and {"source": origin.source, "operation": _optional(origin.operation), "quote": origin.quote},
    }


def _with_operation(value: Step | Suspect) -> Any:
    return {**msgspec.structs.asdict(value), "operation": _optional(value.operation)}


def _every_field(value: object) -> object:
    """The store leaves defaults out to save space; a script should find every key."""
    if isinstance(value, msgspec.Struct):
        return {name: _every_field(field) for name, field in msgspec.structs.asdict(value).items()}
    if isinstance(value, list | tuple):
        return [_every_field(item) for item in value]  # pyright: ignore[reportUnknownVariableType, reportUnknownArgumentType]
    return value
