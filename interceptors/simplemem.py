"""SimpleMem's model calls, which are all that crosses the wire: its embedder and its store are in its process.

One call turns a window of dialogue into entries. A question then takes several calls that plan and review the search,
and one that answers from what was found.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from msgspec.structs import replace

from ..model import Candidate, Extraction, Message, ModelCall
from .frames import Frame
from .instructions import only_user_text, spoken_by
from .patched import as_written
from .replies import Recogniser, Reply, json_in

_WINDOW = Frame(r"^\[Current Window Dialogues\]\n", r"(.*)\n\[Requirements\]$")
_TURN = re.compile(r"^(?:\[[^\]\n]*\] )?([^\s:][^:\n]{0,39}): ", re.MULTILINE)
_EARLIER_ENTRIES = "[Previous Window Memory Entries"
_FORGIVEN = re.compile(
    r"(?i)\A\s*(?:here(?:'s| is) the json|the json is|json|result|output|answer):|,(?=\s*[}\]])| //.*"
)
"""What SimpleMem strips from a reply that does not parse: a stock lead-in, trailing commas and comments."""
_DAY = re.compile(r"\d{4}-\d\d-\d\d")

_ANSWERER = "You are a professional Q&A assistant. Extract concise answers"
_ASKED = Frame(r"^User Question: ", r"(.*?)\nRelevant Context:$")
_CONTEXT = re.compile(r"^\[Context \d+\]\nContent: (.+)", re.MULTILINE)

_PLANNER = re.compile(
    r"You are an? (?:intelligent information requirement analyst|query generation specialist"
    r"|information (?:completeness|adequacy) evaluator|missing information query generator"
    r"|(?:query analysis|search query generation|search strategy) assistant)\. You must output valid JSON"
)
_PLANNED_FOR = re.compile(r"^(?:Original Question|Question|Query): (.+(?:\n.+)*)", re.MULTILINE)


class Recall(NamedTuple):
    """A call that a memory library makes by itself to answer a question from a store that is out of sight."""

    question: str
    memories: tuple[str, ...] = ()
    """Those in the answer's prompt, in order."""
    is_answer: bool = False
    """If not, it plans or reviews the search."""


def recall_of(call: ModelCall) -> Recall | None:
    if len(call.messages) != 2 or call.messages[0].role != "system":
        return None
    call = as_written(call)
    instructions, prompt = call.messages[0].text, only_user_text(call)
    if instructions.startswith(_ANSWERER) and (asked := _ASKED.search(prompt)):
        return Recall(asked[1].rstrip("\n"), tuple(_CONTEXT.findall(prompt, asked.end())), is_answer=True)
    if _PLANNER.match(instructions) and (asked := _PLANNED_FOR.search(prompt)):
        return Recall(asked[1])
    return None


def as_answered(call: ModelCall) -> ModelCall:
    """The user gets only the reply's `answer`. Its `reasoning` may name the right fact and still end elsewhere."""
    recall = recall_of(call)
    if recall and recall.is_answer and call.reply and (answer := (said := json_in(call.reply.text))["answer"].text):
        return replace(call, reply=replace(call.reply, text=answer), reasoning=call.reasoning or said["reasoning"].text)
    return call


def window_call(call: ModelCall, reply: Reply) -> Extraction | None:
    prompt = only_user_text(call)
    if not (window := _WINDOW.search(prompt)):
        return None
    items, flaw = reply.array()
    if flaw and reply.text:
        items, flaw = reply._replace(text=_FORGIVEN.sub("", reply.text)).array()
    texts = [item["lossless_restatement"].text for item in items]
    earlier = prompt[: window.start()].partition(_EARLIER_ENTRIES)[2]
    day = _DAY.match(window[1], 1)
    return Extraction(
        step="add",
        new=_turns(window[1]),
        existing=tuple(line[2:] for line in earlier.splitlines() if line.startswith("- ")),
        candidates=tuple(Candidate(text) for text in texts if text),
        flaw=flaw or ("unparsable" if None in texts else None),  # One bad entry costs the whole window.
        date=day[0] if day else None,
    )


def _turns(window: str) -> tuple[Message, ...]:
    unlabelled, *rest = _TURN.split(window)
    turns = [spoken_by(speaker, said) for speaker, said in zip(rest[::2], rest[1::2], strict=True)]
    return (Message("user", unlabelled.strip()), *turns) if unlabelled.strip() else tuple(turns)


RECOGNISERS: tuple[Recogniser, ...] = (window_call,)
