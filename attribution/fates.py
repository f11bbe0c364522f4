"""What became of each candidate that an extraction proposed."""

from __future__ import annotations

from ..interceptors import everos_step, saved_by_tool
from ..model import END_OF_TIME, Candidate, Change, Decision, Embedding, Extraction, ModelCall, Operation
from ..store import Graph
from ..text import plain
from .lineage.clues import LOOK_ALIKES, STEP

_REWORDED, _SAME = 60, 90
"""Word overlap, out of 100, at which the second call's text is taken to be about the first call's fact."""

FLAWS = {
    "truncated": "the reply was cut off at the token limit",
    "blank": "the reply was blank",
    "in_reasoning": "the model put its output in the reasoning field and left the reply blank",
    "wrapped": "the reply had prose around its JSON",
    "unparsable": "the reply was not the JSON that the library expects",
}


def extraction_of(operation: Operation) -> Extraction | None:
    call = operation.detail
    return (call.extraction or saved_by_tool(call)) if isinstance(call, ModelCall) else None


def decisions(graph: Graph, operation: Operation) -> list[Decision]:
    extraction = extraction_of(operation)
    if extraction is None:
        return []
    after = [graph.operations[link.other.id] for link in graph.links.out_of(operation.id)]
    if _feeds_unnamed_memories(operation, after):
        return [_as_shown_later(graph, operation, extraction, candidate) for candidate in extraction.candidates]
    if extraction.step == "facts":
        return _of_facts(graph, operation, extraction, after)
    made: list[Decision] = []
    for candidate in extraction.candidates:
        twin = next((d for d in made if (d.candidate.text, d.candidate.action) == (candidate.text, "add")), None)
        if twin and twin.fate == "stored" and extraction.step == "add":
            made.append(Decision(candidate, "duplicate", "the reply proposes it twice", twin.operation, twin.memory))
        else:
            made.append(_decide(graph, operation, extraction, candidate, after))
    return made


def _feeds_unnamed_memories(operation: Operation, after: list[Operation]) -> bool:
    """A memory server keeps what it extracts out of sight, so that a missing write proves nothing."""
    if isinstance(operation.detail, ModelCall) and everos_step(operation.detail):
        return True
    changes = [o.detail for o in after if isinstance(o.detail, Change)]
    return bool(changes) and all(change.mode == "submit" and change.deferred for change in changes)


def _as_shown_later(graph: Graph, operation: Operation, extraction: Extraction, candidate: Candidate) -> Decision:
    if candidate.action == "none":
        return _left_alone(operation, candidate)
    if extraction.flaw:
        return Decision(candidate, "failed", FLAWS[extraction.flaw], operation.id)
    user, sought = operation.scope.user, (candidate.text, 0, END_OF_TIME, LOOK_ALIKES)
    for copy in graph.statements.same(*sought) if user is None else graph.statements.same_from([user], *sought):
        if copy.memory and candidate.action != "delete":
            return Decision(candidate, "stored", "the memory server holds it", copy.operation, copy.memory)
    return Decision(candidate, "unknown", "no search or listing shows what the memory server did with it")


def _left_alone(operation: Operation, candidate: Candidate) -> Decision:
    if candidate.target is not None:
        return Decision(candidate, "duplicate", "the model left the existing memory as it is", operation.id)
    return Decision(candidate, "rejected", "the model chose not to store it", operation.id)


def _decide(
    graph: Graph, operation: Operation, extraction: Extraction, candidate: Candidate, after: list[Operation]
) -> Decision:
    if candidate.action == "none":
        return _left_alone(operation, candidate)
    attempts = [(o, o.detail) for o in after if _carries_out(graph, o, candidate)]
    for attempt, change in attempts:
        if isinstance(change, Change) and graph.memories.written_by(attempt.id):
            if attempt.kind == "write":
                return Decision(candidate, "stored", "written as a new memory", attempt.id, change.memory)
            why = "deleted an existing memory" if attempt.kind == "delete" else "replaced an existing memory"
            return Decision(candidate, "superseding", why, attempt.id, change.memory)
    if attempts:
        return failed_write(candidate, attempts[0][0])
    if candidate.action == "add" and candidate.text in extraction.existing:
        return Decision(
            candidate, "duplicate", "a memory with this text already exists", *_twin(graph, operation, candidate)
        )
    return _unwritten(graph, operation, extraction, candidate, after)


def failed_write(candidate: Candidate, write: Operation) -> Decision:
    if write.outcome_unknown:
        return Decision(candidate, "unknown", f"the connection broke during the {write.kind}", write.id)
    ignored = write.detail.ignored if isinstance(write.detail, Change) else None
    why = f"the store ignored the {write.kind}: {ignored}" if ignored else _failure(write)
    return Decision(candidate, "failed", why, write.id)


def _unwritten(
    graph: Graph, operation: Operation, extraction: Extraction, candidate: Candidate, after: list[Operation]
) -> Decision:
    embeds = [
        o for o in after if isinstance(o.detail, Embedding) and plain(o.detail.text or "") == plain(candidate.text)
    ]
    if embeds:
        return Decision(candidate, "failed", _failure(embeds[0]), embeds[0].id)
    if extraction.flaw:
        return Decision(candidate, "failed", FLAWS[extraction.flaw], operation.id)
    if not store_is_visible(graph, operation):
        return Decision(candidate, "unknown", "the store's traffic is not in the recording")
    if any(gap.started_at < operation.ended_at + STEP and gap.ended_at > operation.ended_at for gap in graph.gaps()):
        return Decision(candidate, "unknown", "the recording has a gap just after this call")
    if any(start < operation.ended_at + STEP and end > operation.ended_at for start, end in graph.hidden_spans()):
        return Decision(candidate, "unknown", "a call outside the token's scope may have stored it")
    return Decision(candidate, "failed", "no write followed", operation.id)


def store_is_visible(graph: Graph, extraction: Operation) -> bool:
    """Mem0 always searches its store around an extraction, so a visible store leaves an edge. Others may not."""
    links = (*graph.links.into(extraction.id), *graph.links.out_of(extraction.id))
    if any(link.other.kind in ("retrieve", "write", "update", "delete") for link in links):
        return True
    homemade = (found := extraction_of(extraction)) is not None and found.homemade
    return homemade and bool(graph.operations.recent("write", 0, END_OF_TIME, 1, user=extraction.scope.user))


def second_call(graph: Graph, operation: Operation) -> Operation | None:
    """The call that weighed this one's facts against the existing memories: of several tries, one that succeeded."""
    tries = [link.other for link in graph.links.out_of(operation.id) if link.other.kind == "extract"]
    return graph.operations[next((head for head in tries if head.ok), tries[0]).id] if tries else None


def _of_facts(graph: Graph, operation: Operation, extraction: Extraction, after: list[Operation]) -> list[Decision]:
    """The first of two calls only proposes. Each fact shares the fate of the action that the second took on it."""
    decider = second_call(graph, operation)
    if decider is None:
        return [_unwritten(graph, operation, extraction, candidate, after) for candidate in extraction.candidates]
    actions, second = decisions(graph, decider), extraction_of(decider)
    made: list[Decision] = []
    for candidate in extraction.candidates:
        if action := _action_on(candidate, actions):
            made.append(Decision(candidate, action.fate, action.why, action.operation, action.memory))
        elif not decider.ok or (second and second.flaw):
            why = FLAWS[second.flaw] if second and second.flaw and decider.ok else _failure(decider)
            made.append(Decision(candidate, "failed", why, decider.id))
        else:
            made.append(Decision(candidate, "rejected", "the second call took no action on it", decider.id))
    return made


def _action_on(fact: Candidate, actions: list[Decision]) -> Decision | None:
    from rapidfuzz.fuzz import token_set_ratio

    def likeness(action: Decision) -> float:
        text = plain(action.candidate.text)
        return 101 if text == plain(fact.text) else token_set_ratio(text, plain(fact.text))

    # An action that keeps or drops an old memory is about this fact only if it says the same thing.
    fitting = [a for a in actions if likeness(a) >= (_REWORDED if a.candidate.action in ("add", "update") else _SAME)]
    return max(fitting, key=likeness, default=None)


def _carries_out(graph: Graph, operation: Operation, candidate: Candidate) -> bool:
    change = operation.detail
    if not isinstance(change, Change) or (operation.kind == "delete") != (candidate.action == "delete"):
        return False
    if candidate.action != "delete":
        return change.text is not None and plain(change.text) == plain(candidate.text)
    history = graph.memories.history(change.memory or "", change.place)
    return any(version.text == (candidate.target or candidate.text) for version in history)


def _twin(graph: Graph, operation: Operation, candidate: Candidate) -> tuple[str | None, str | None]:
    for link in graph.links.into(operation.id):
        for version in graph.memories.returned_by(link.other.id):
            if version.text == candidate.text:
                return version.written_by, version.memory
    return None, None


def _failure(operation: Operation) -> str:
    what = {"embed": "embedding", "extract": "second call"}.get(operation.kind, operation.kind)
    return f"the {what} failed ({operation.error or 'no reason given'})"
