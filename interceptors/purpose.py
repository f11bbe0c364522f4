"""What a model call is for. Every model API's interceptor ends here, so a recogniser serves them all."""

from __future__ import annotations

from msgspec.structs import replace

from ..model import Kind, ModelCall
from . import amem, everos_prompts, extractions, mem0_prompts, simplemem, structmem
from .patched import as_written
from .replies import Recogniser, Reply
from .summaries import asks_for_summary

_EXTRACTORS: tuple[Recogniser, ...] = (
    mem0_prompts.add_call,
    mem0_prompts.facts_call,
    mem0_prompts.decide_call,
    *amem.RECOGNISERS,
    *simplemem.RECOGNISERS,
    *structmem.RECOGNISERS,
    *everos_prompts.RECOGNISERS,
    extractions.own_call,
)
_TOKEN_CAP = ("length", "max_tokens")


def classify(call: ModelCall, *, finished: bool = True) -> tuple[Kind, ModelCall]:
    """The call's kind, and the call with its extraction if it is one. `finished` is false for a broken-off reply."""
    if simplemem.recall_of(call):
        return "generate", simplemem.as_answered(call)
    reply = Reply(
        text=call.reply.text if call.reply else None,
        reasoning=call.reasoning or "",
        cut=not finished or call.finish_reason in _TOKEN_CAP,
    )
    written = as_written(call)
    for recognise in _EXTRACTORS:
        if (extraction := recognise(written, reply)) is not None:
            return "extract", replace(call, extraction=extraction)
    return "summarize" if asks_for_summary(written) else "generate", call
