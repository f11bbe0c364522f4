"""What drift keeps of each extraction."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from ...interceptors import everos_step
from ...interceptors.structmem import is_about_relations
from ...model import Extraction, Fate, Micros, ModelCall, Operation, Value
from ...store import Graph
from ...text import sentences
from ..fates import decisions
from .instructions import Prompt, PromptReader


class Job(Value, frozen=True):
    """Calls with different jobs are never compared."""

    step: Literal["add", "facts", "decide"]
    part: str = ""
    """Where a library has several extractors for one step."""
    homemade: bool = False


class Call(Value, frozen=True):
    id: str
    at: Micros
    user: str | None
    agent: str | None
    job: Job
    model: str | None
    prompt: Prompt
    told: int
    """Characters of input, less questions and what this user had said before."""
    fates: tuple[Fate, ...]
    """One for each candidate."""
    importances: tuple[float, ...] = ()
    usable: bool = True
    """The call succeeded and its reply could be read, so an empty one was the model's choice."""


def read_calls(graph: Graph, operations: Iterable[Operation]) -> list[Call]:
    """From operations in order of time."""
    prompts, heard, calls = PromptReader(), set[int](), list[Call]()
    for operation in operations:
        call, scope = operation.detail, operation.scope
        if not isinstance(call, ModelCall) or (extraction := call.extraction) is None:
            continue
        # A `decide` reply lists the memories that it leaves alone, so its length follows the size of the store.
        made = [d for d in decisions(graph, operation) if extraction.step != "decide" or d.candidate.action != "none"]
        job = Job(extraction.step, everos_step(call) or "relations" * is_about_relations(call), extraction.homemade)
        usable = operation.ok and extraction.is_usable
        stated = {hash((job, scope.user, sentence)): len(sentence) for sentence in _statements(extraction)}
        calls.append(
            Call(
                *(operation.id, operation.started_at, scope.user, scope.agent, job, call.model),
                prompt=prompts.read(call, extraction),
                told=sum(length for sentence, length in stated.items() if sentence not in heard),
                fates=tuple(decision.fate for decision in made),
                importances=tuple(d.candidate.importance for d in made if d.candidate.importance is not None),
                usable=usable,
            )
        )
        heard.update(stated if usable else ())
    return calls


def _statements(extraction: Extraction) -> list[str]:
    texts = extraction.facts or [message.text for message in extraction.new if message.role == "user"]
    return [sentence for text in texts for sentence in sentences(text) if not sentence.endswith(("?", "？"))]
