"""The model calls with which the Mem0 library decides what to remember.

Since 2.0 an add is one call, and only ever adds. Before, one call listed facts and a second weighed them against
existing memories. Users can replace the instructions, so a call is known by the frame that Mem0 puts round its input.
"""

from __future__ import annotations

import ast
import re
import warnings

from ..model import Candidate, Extraction, Message, ModelCall
from .instructions import only_user_text
from .messages import message
from .payload import NULL, Json, parse
from .replies import Action, Reply, candidate_of, proposed_text

# On Azure, Mem0 writes "ai" for "assistant", to get past a content filter.
_TURN = re.compile(r"^(system|user|assistant|ai): ", re.MULTILINE)
_EARLIER_TURN = re.compile(r"^(system|user|assistant|ai|tool): ", re.MULTILINE)

# Messages go into the prompt unescaped and may hold any heading, so only a whole run of headings counts.
_EARLIER = "\n## Last k Messages\n"
_MEMORIES = re.compile(
    r"\n\n## Recently Extracted Memories\n\[.*\]\n\n## Existing Memories\n(\[.*\])\n\n## New Messages\n"
)
_DATES = re.compile(r"\n\n## Observation Date\n(\d{4}-\d\d-\d\d)?.*\n\n## Current Date\n")

_INPUT = "Input:\n"
_ORGANIZER = re.compile(r"\s*You are an? (?:Personal|Assistant) Information Organizer")

_OLD_MEMORIES = re.compile(r"^[ \t]*Below is the current content of my memory", re.MULTILINE)
_NEW_FACTS = re.compile(r"^[ \t]*The new retrieved facts are mentioned", re.MULTILINE)
_AFTER_FACTS = re.compile(r"^[ \t]*(?:You must return your response|Follow the instruction)", re.MULTILINE)
_LONGEST_REPR = 4 << 20
"""Python's parser takes hundreds of bytes for each character, and cannot be interrupted. No model reads this much."""
_ACTIONS: dict[str, Action] = {"ADD": "add", "UPDATE": "update", "DELETE": "delete"}


def is_transcript_query(text: str) -> bool:
    """Whether this is what Mem0 2.x embeds to find related memories while adding: each turn, then a line break."""
    return _TURN.match(text) is not None and text.endswith((" ", "\n"))


def add_call(call: ModelCall, reply: Reply) -> Extraction | None:
    prompt = only_user_text(call)
    if not prompt.startswith("## Summary\n") or (earlier := prompt.find(_EARLIER)) < 0:
        return None
    memories = _MEMORIES.search(prompt, earlier)
    dates = memories and _last(_DATES, prompt, memories.end())
    if not memories or not dates:
        return None
    items, flaw = reply.items("memory")
    if items and not flaw and not all("text" in item for item in items):
        # Mem0 fails on an item that is no object, and skips one with no text.
        usable = all(item.is_object for item in items) and any("text" in item for item in items)
        flaw = None if usable else "unparsable"
    return Extraction(
        step="add",
        new=_transcript(prompt[memories.end() : dates.start()], _TURN),
        earlier=_transcript(prompt[earlier + len(_EARLIER) : memories.start()], _EARLIER_TURN),
        existing=tuple(memory["text"].text or "" for memory in parse(memories[1]) or NULL),
        candidates=tuple(filter(None, map(candidate_of, items))),
        flaw=flaw,
        date=dates[1],
    )


def facts_call(call: ModelCall, reply: Reply) -> Extraction | None:
    before, found, transcript = only_user_text(call).partition(_INPUT)
    if not found or call.messages[0].role != "system":
        return None
    instructions = call.messages[0].text
    is_custom = not before and is_transcript_query(transcript) and re.search("json|facts", instructions, re.IGNORECASE)
    if not is_custom and not _ORGANIZER.match(instructions):
        return None
    items, flaw = reply.items("facts")
    candidates = tuple(filter(None, map(candidate_of, items)))
    return Extraction(step="facts", new=_transcript(transcript, _TURN), candidates=candidates, flaw=flaw)


def decide_call(call: ModelCall, reply: Reply) -> Extraction | None:
    prompt = only_user_text(call)
    new = _last(_NEW_FACTS, prompt)
    end = new and _AFTER_FACTS.search(prompt, new.end())
    if not new or not end:
        return None
    old = _last(_OLD_MEMORIES, prompt)
    shown = _list_in(prompt[old.end() : new.start()]) if old else NULL
    existing = {memory["id"].name: memory["text"].text or "" for memory in shown}
    items, flaw = reply.items("memory")
    if not flaw and not all(item.is_object for item in items):
        flaw = "unparsable"
    return Extraction(
        step="decide",
        existing=tuple(existing.values()),
        facts=tuple(filter(None, map(proposed_text, _list_in(prompt[new.end() : end.start()])))),
        candidates=tuple(filter(None, (_decision(item, existing) for item in items))),
        flaw=flaw,
    )


def _last(pattern: re.Pattern[str], text: str, start: int = 0) -> re.Match[str] | None:
    return max(pattern.finditer(text, start), key=re.Match[str].start, default=None)


def _transcript(text: str, turn: re.Pattern[str]) -> tuple[Message, ...]:
    """From `role: content` lines. A line inside a message that looks like one cannot be told from a new turn."""
    if text.startswith("[{") and (listed := parse(text)):
        return tuple(message(sent) for sent in listed)
    unlabelled, *rest = turn.split(text)
    roles = ["assistant" if role == "ai" else role for role in rest[::2]]
    turns = [Message(role, said.removesuffix("\n")) for role, said in zip(roles, rest[1::2], strict=True)]
    return (Message("user", unlabelled.removesuffix("\n")), *turns) if unlabelled.strip() else tuple(turns)


def _list_in(section: str) -> Json:
    """The Python library prints its lists with repr, and the JavaScript one as JSON."""
    source = section[section.find("[") : section.rfind("]") + 1]
    if (listed := parse(source)) is not None:
        return listed
    if len(source) > _LONGEST_REPR:
        return NULL
    try:
        with warnings.catch_warnings(action="ignore"):
            return Json(ast.literal_eval(source))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return NULL


def _decision(item: Json, existing: dict[str | None, str]) -> Candidate | None:
    action = _ACTIONS.get((item["event"].text or "").upper(), "none")
    # The id of an addition is one that the model made up, even where it equals an existing one.
    return candidate_of(item, action, None if action == "add" else existing.get(item["id"].name))
