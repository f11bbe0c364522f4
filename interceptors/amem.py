"""The model calls with which A-MEM files a note.

A note is stored as it was given. One call labels it, and a second, the evolution, may relabel its nearest neighbours.
Neither can change or refuse a note's text, and A-MEM stores the note even when they fail.
"""

from __future__ import annotations

import re

from ..model import Candidate, Extraction, Message, ModelCall
from .frames import Frame
from .instructions import only_user_text, quoted_turns
from .payload import NULL, Json, parse
from .replies import Recogniser, Reply

_ANALYSIS = re.compile(r"\s*Generate a structured analysis of the following content")
_CONTENT = re.compile(r"^[ \t]*Content for analysis:\s*", re.MULTILINE)

_EVOLUTION = re.compile(r"\s*You are an AI memory evolution agent")
_NEW_NOTE = Frame(r"^[ \t]*content: ", r"(.*?)\n[ \t]*keywords: \[")
_NEIGHBOUR = Frame(r"\bmemory content: ", r"(.*?)memory context: ")


def note_text(metadata: Json) -> str | None:
    """A record's document is the note followed by its labels. The note alone is in the metadata."""
    return metadata["content"].text if "enhanced_content" in metadata else None


def analysis_call(call: ModelCall, _: Reply) -> Extraction | None:
    prompt = only_user_text(call)
    if not _ANALYSIS.match(prompt) or not (content := _CONTENT.search(prompt)):
        return None
    note = prompt[content.end() :]
    is_chat = quoted_turns(note.partition("\n")[0]) and "\n\n" not in note
    return Extraction("add", quoted_turns(note) if is_chat else (Message("user", note),), candidates=(Candidate(note),))


def evolution_call(call: ModelCall, reply: Reply) -> Extraction | None:
    prompt = only_user_text(call)
    if not _EVOLUTION.match(prompt) or not (note := _NEW_NOTE.search(prompt)):
        return None
    neighbours = tuple(found[1].rstrip() for found in _NEIGHBOUR.finditer(prompt, note.end()))
    decision = parse(reply.text or "") or NULL
    return Extraction(
        step="decide",
        existing=neighbours,
        facts=(note[1],),
        candidates=tuple(_relabelled(text, position, decision) for position, text in enumerate(neighbours)),
        flaw=None if "should_evolve" in decision else reply.flaw(),
    )


def _relabelled(neighbour: str, position: int, decision: Json) -> Candidate:
    """New labels go to the neighbours by position, for as many as got a list of tags."""
    evolves = decision["should_evolve"] and any(action.text == "update_neighbor" for action in decision["actions"])
    if not evolves or position >= len(decision["new_tags_neighborhood"]):
        return Candidate(neighbour, "none", neighbour)
    return Candidate(neighbour, "update", neighbour, reasoning=decision["new_context_neighborhood"][position].text)


RECOGNISERS: tuple[Recogniser, ...] = (analysis_call, evolution_call)
