"""The model calls that an EverOS server makes, in their order.

    boundary    where in a session's buffer an episode ends; it proposes nothing to remember
    episode     those messages, retold as one memory
    facts       a stored episode, split into atomic facts
    profile     the messages again, as items of one user's profile, or as edits to it

Operators can replace the instructions, so a call is known by the frame round its input. The frames name speakers
and no roles.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from ..model import Candidate, Extraction, Message, ModelCall
from .frames import Frame
from .payload import NULL, Json, parse
from .replies import Action, Recogniser, Reply, ReplyFlaw

Step = Literal["boundary", "episode", "facts", "profile"]

_TIME = r"\[\d{4}-\d\d-\d\d[^\]\n]*\]"
_BOUNDARY = Frame(rf"^```\n(?=\[\d+\] {_TIME} )", r"(.*?)\n```$")
_WAITS = re.compile('"should_wait"')
_NUMBERED_TURN = re.compile(rf"^\[\d+\] {_TIME} (.*?): ", re.MULTILINE)
_EPISODE_TURN = Frame(
    r'^ +\{\n +"timestamp": (\d{4}-\d\d-\d\d)[^\n]*,\n +"speaker": ([^\n]*),\n +"content": ',
    r"(.*?)\n {16}\}(?=\n\n|\n {16}\{|\s*\Z)",
)
_EPISODE_TEXT = Frame(r'^### INPUT\n- EPISODE_TEXT: "', r'(.*?)"\n- TIME: "')
_TARGET = re.compile(r"^\*\*TARGET USER: (.+)\*\*$", re.MULTILINE)
_PROFILE_CHAT = re.compile(rf"】[^\n】]*\n({_TIME} [^\n]*\(user_id:.*?)(?:\n\n【Task】|\Z)", re.DOTALL)
_PROFILE_TURN = re.compile(rf"^{_TIME} (?>(.*?)\(user_id:).*?\): ", re.MULTILINE)
_PROFILE_ITEMS = re.compile(r"^=== (explicit_info|implicit_traits) ===((?:\n\[\d+\] \{.*)*)", re.MULTILINE)

MARKERS = (_BOUNDARY, _WAITS, _EPISODE_TURN, _EPISODE_TEXT, _TARGET, _PROFILE_CHAT, _PROFILE_ITEMS)
"""All that is read of a prompt."""

_ASSISTANT = re.compile(r"(?i)assistant|agent|bot|ai")
_PROFILE_PARTS = ("explicit_info", "implicit_traits")
_ACTIONS: dict[str, Action] = {"add": "add", "update": "update", "delete": "delete"}


def everos_step(call: ModelCall) -> Step | None:
    prompt = _prompt(call)
    if '"speaker": ' in prompt and _EPISODE_TURN.search(prompt):
        return "episode"
    if "- EPISODE_TEXT: " in prompt and _EPISODE_TEXT.search(prompt):
        return "facts"
    if "**TARGET USER: " in prompt and _PROFILE_CHAT.search(prompt):
        return "profile"
    return "boundary" if _WAITS.search(prompt) and _BOUNDARY.search(prompt) else None


def profile_owner(call: ModelCall) -> str | None:
    return found[1] if (found := _TARGET.search(_prompt(call))) else None


def _prompt(call: ModelCall) -> str:
    return call.messages[0].text if len(call.messages) == 1 and call.messages[0].role == "user" else ""


def _inner_call(call: ModelCall, reply: Reply) -> Extraction | None:
    step = everos_step(call)
    return step and _READERS[step](_prompt(call), reply)


def _boundary(prompt: str, reply: Reply) -> Extraction:
    said = _object_in(reply)
    buffered = _turns(next(_BOUNDARY.finditer(prompt))[1], _NUMBERED_TURN)
    return Extraction("facts", earlier=buffered, flaw=_flaw(reply, usable="should_wait" in said))


def _episode(prompt: str, reply: Reply) -> Extraction:
    said, turns = _object_in(reply), [turn.groups() for turn in _EPISODE_TURN.finditer(prompt)]
    story = (said["content"].text or "").strip()
    return Extraction(
        "add",
        new=tuple(_spoken(speaker, text) for _, speaker, text in turns),
        candidates=_additions([story]),
        flaw=_flaw(reply, usable=bool(story) and "title" in said),
        date=turns[0][0],
    )


def _facts(prompt: str, reply: Reply) -> Extraction:
    block = _object_in(reply).first("event_log", "atomic_facts")
    return Extraction(
        "decide",
        facts=(next(_EPISODE_TEXT.finditer(prompt))[1],),
        candidates=_additions(fact.text for fact in block["atomic_fact"]),
        flaw=_flaw(reply, usable=bool(block["time"])),
    )


def _profile(prompt: str, reply: Reply) -> Extraction:
    said = _object_in(reply)
    shown = {
        part: [profile_text(parse(line.partition(" ")[2]) or NULL) or "" for line in lines.split("\n")[1:]]
        for part, lines in _PROFILE_ITEMS.findall(prompt)
    }
    listed = (profile_text(item) for part in _PROFILE_PARTS for item in said[part])
    return Extraction(
        "add",
        new=_turns(_PROFILE_CHAT.findall(prompt)[0], _PROFILE_TURN),
        existing=tuple(text for texts in shown.values() for text in texts),
        candidates=tuple(_edits(said["operations"], shown)) if shown else _additions(listed),
        flaw=_flaw(reply, usable=all(said[key].is_list for key in (("operations",) if shown else _PROFILE_PARTS))),
    )


def profile_text(item: Json) -> str | None:
    return item.first("description", "trait").text


def _edits(operations: Json, shown: dict[str, list[str]]) -> Iterator[Candidate]:
    for edit in operations:
        action = _ACTIONS.get(edit["action"].text or "")
        texts, index = shown.get(edit["type"].text or "", []), edit["index"].integer
        target = texts[index] if action != "add" and index is not None and 0 <= index < len(texts) else None
        if action and (text := profile_text(edit["data"]) or target):
            yield Candidate(text, action, target, reasoning=edit["reason"].text)


def _additions(texts: Iterable[str | None]) -> tuple[Candidate, ...]:
    return tuple(Candidate(text.strip()) for text in texts if text and text.strip())


def _turns(transcript: str, turn: re.Pattern[str]) -> tuple[Message, ...]:
    _, *parts = turn.split(transcript)
    return tuple(_spoken(speaker, text) for speaker, text in zip(parts[::2], parts[1::2], strict=True))


def _spoken(speaker: str, text: str) -> Message:
    """The role is a guess, which lineage corrects where the add is recorded."""
    return Message("assistant" if _ASSISTANT.fullmatch(speaker) else "user", text.strip(), speaker)


def _object_in(reply: Reply) -> Json:
    """EverOS reads an object wherever it stands in the reply."""
    text = reply.text or ""
    return parse(text[text.find("{") : text.rfind("}") + 1]) or NULL


def _flaw(reply: Reply, *, usable: bool) -> ReplyFlaw | None:
    if usable or reply.text is None:
        return None
    if reply.cut:
        return "truncated"
    return "unparsable" if reply.text.strip() else "in_reasoning" if "{" in reply.reasoning else "blank"


_READERS = {"boundary": _boundary, "episode": _episode, "facts": _facts, "profile": _profile}

RECOGNISERS: tuple[Recogniser, ...] = (_inner_call,)
