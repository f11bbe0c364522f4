"""What went into an operation and what came out, as text, for the tools that show a call that way."""

from __future__ import annotations

from collections.abc import Iterable

from ..attribution.shapes import asked_for, preview
from ..model import Change, Embedding, Message, ModelCall, Operation, Search


def input_of(operation: Operation) -> str:
    """Only what is new in a prompt."""
    match operation.detail:
        case ModelCall(extraction=extraction) if extraction and (extraction.new or extraction.facts):
            return transcript(extraction.new) or "\n".join(extraction.facts)
        case ModelCall(messages=messages):
            return messages[-1].text if messages else ""
        case Embedding(text=text):
            return text or ""
        case Search() as search:
            return asked_for(search)
        case Change() as change:
            return change.text or transcript(change.messages) or preview(operation)


def output_of(operation: Operation) -> str:
    if not operation.ok:
        outcome = "Outcome unknown" if operation.outcome_unknown else "Failed"
        return f"{outcome}: {operation.error}" if operation.error else outcome
    match operation.detail:
        case ModelCall(extraction=extraction) if extraction and not extraction.flaw:
            proposed = (c.text if c.action == "add" else f"({c.action}) {c.text}" for c in extraction.candidates)
            return "\n".join(proposed) or "(nothing extracted)"
        case ModelCall(reply=reply):
            return _spoken(reply) if reply else ""
        case Embedding(vector=vector):
            return f"A vector of {vector.width} numbers" if vector else ""
        case Search(hits=hits):
            return "\n".join(hit.text or hit.id for hit in hits) or "(nothing found)"
        case Change(ignored=ignored) if ignored:
            return f"Ignored: {ignored}"
        case Change() as change:
            return "Accepted, to be applied later" if change.deferred else "Accepted"


def transcript(messages: Iterable[Message]) -> str:
    return "\n".join(f"{message.role}: {_spoken(message)}" for message in messages)


def _spoken(message: Message) -> str:
    return "\n".join(filter(None, (message.text, *(c.as_text for c in message.tool_calls))))
