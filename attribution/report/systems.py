"""What stands behind an answer, as far as its traffic shows."""

from __future__ import annotations

from ...interceptors import amem, everos_prompts, mem0_prompts, simplemem, structmem
from ...interceptors.replies import Recogniser, Reply
from ...model import Kind, ModelCall, Operation, Value
from ...store import Graph

_LIBRARIES: dict[str, tuple[Recogniser, ...]] = {
    "Mem0 2.x": (mem0_prompts.add_call,),
    "Mem0 1.x": (mem0_prompts.facts_call, mem0_prompts.decide_call),
    "A-MEM": amem.RECOGNISERS,
    "SimpleMem": simplemem.RECOGNISERS,
    "StructMem": structmem.RECOGNISERS,
    "EverMemOS": everos_prompts.RECOGNISERS,
}
_BY_BACKEND = {"mem0": "Mem0", "mem0_library": "Mem0", "evermemos": "EverMemOS"}


class System(Value, frozen=True):
    """A part is None where the recording shows none."""

    agent: str | None
    library: str | None
    store: str | None
    model: str | None


def system_of(graph: Graph, answer: Operation) -> System:
    """From the user's latest calls before the answer, so an answer that forgot to search has its system too."""

    def latest(kind: Kind) -> Operation | None:
        heads = graph.operations.recent(kind, 0, answer.started_at, 1, user=answer.scope.user)
        return graph.operations[heads[0].id] if heads else None

    stored = latest("retrieve") or latest("write")
    store = stored and stored.backend
    if (extraction := latest("extract")) and isinstance(extraction.detail, ModelCall):
        library = _library(extraction.detail)
    else:
        library = _BY_BACKEND.get(store or "") or ("rolling summary" if latest("summarize") else None)
    return System(
        answer.scope.agent, library, store, answer.detail.model if isinstance(answer.detail, ModelCall) else None
    )


def _library(call: ModelCall) -> str:
    no_reply = Reply(None, "", cut=False)
    known = (name for name, recognisers in _LIBRARIES.items() if any(it(call, no_reply) for it in recognisers))
    return next(known, "own extractor")
