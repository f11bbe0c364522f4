"""History that the provider keeps. A call names it by an id, and the model reads it as a part of the prompt."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from ...interceptors.responses import INSTRUCTIONS, is_conversation
from ...model import Message, Micros, ModelCall, Operation
from ...store import Graph, Head
from . import clues


class WholePrompt(NamedTuple):
    call: ModelCall
    """With the kept history among its messages."""
    positions: dict[tuple[str, int], int]
    """Where each message now stands, by the call that sent it and its position in that call."""
    unrecorded: str | None
    """The id of history that the model read and the recording lacks."""


def continued(graph: Graph, call: ModelCall, started_at: Micros) -> list[Head]:
    """The call that this one goes on from. Several, where the id is a digest of the history and twins share it."""
    if call.previous_id is None:
        return []
    found = graph.operations.with_clue(clues.kept(call.previous_id), 0, started_at, clues.LOOK_ALIKES)
    return found[:1] if is_conversation(call.previous_id) else found


def whole_prompt(graph: Graph, operation: Operation, call: ModelCall) -> WholePrompt:
    chain, unrecorded = _chain(graph, operation, call)
    sent = [((operation.id, i), said) for i, said in enumerate(call.messages) if _is_instructions(said)]
    for id, link in reversed(chain.items()):
        turns = [*link.messages, link.reply] if link.reply and id != operation.id else link.messages
        sent += [((id, i), said) for i, said in enumerate(turns) if not _is_instructions(said)]
    positions = {origin: position for position, (origin, _) in enumerate(sent)}
    moved = tuple(replace(one, message=positions[operation.id, one.message]) for one in call.rewordings)
    return WholePrompt(replace(call, messages=tuple(said for _, said in sent), rewordings=moved), positions, unrecorded)


def _chain(graph: Graph, operation: Operation, call: ModelCall) -> tuple[dict[str, ModelCall], str | None]:
    """The calls by id, from this one back to the first; and the id at which the recording of them ends, if it does."""
    chain, unrecorded = {operation.id: call}, None
    while call.previous_id is not None:
        head = next((h for h in continued(graph, call, operation.started_at) if h.id not in chain), None)
        if head is None:
            return chain, call.previous_id
        operation = graph.operations[head.id]
        if not operation.ok:  # The provider may have kept more of the reply than was recorded.
            unrecorded = call.previous_id
        assert isinstance(operation.detail, ModelCall)
        call = chain[operation.id] = operation.detail
    return chain, unrecorded


def _is_instructions(message: Message) -> bool:
    return message.role == "system" and message.name == INSTRUCTIONS


def last_reply_in(call: ModelCall) -> int:
    """The position of the assistant's last message among those that were sent, or -1."""
    return max((i for i, message in enumerate(call.messages) if message.role == "assistant"), default=-1)
