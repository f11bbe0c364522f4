"""An agent's own ways to decide what to remember: an extraction prompt that no library wrote, or a memory tool.

An answer taken for an extraction can no longer be explained. So a call counts only if its instructions order an
extraction from the conversation, or its reply is JSON that lists facts and nothing else. How the agent parses the
reply is unknown, so any whole JSON counts as usable.
"""

from __future__ import annotations

import re

from ..model import Candidate, Extraction, Message, ModelCall, ToolCall
from .instructions import PERSONAL, closing, is_whole_job, opening, quoted_turns
from .payload import NULL, Json, parse
from .replies import Reply, ReplyFlaw, candidate_of, parse_unfenced

_KEPT = r"(?:facts?|memor(?:y|ies)|preferences|notes|observations|insights|information|details)"
_ORDER = re.compile(
    rf"\b(?:extract|distill?|identify|pull out|list|write down|record)(?:s|ing)?\b.{{0,80}}?\b{_KEPT}\b"
    r"|\b(?:fact|memory)[ -]extract|\bworth (?:remembering|keeping|saving)\b"
)
_FROM_TALK = re.compile(r"\b(?:user|conversation|chat|dialog|message|speaker|remember|memor|worth (?:keep|sav))")
_FOR_AN_ANSWER = re.compile(r"\banswer(?:ing)? (?:\w+(?:'s)? ){0,2}(?:question|quer)")
_WANTS_JSON = re.compile(r'json|\{\s*"', re.IGNORECASE)
_WANTS_LINES = re.compile(r"per line|each (?:\w+ )?line|bullet|own line|new line", re.IGNORECASE)
_LIST_NAME = re.compile(r"(?:\w+_)?(?:facts|memory|memories|notes|observations)")
_LIST_KEY = re.compile(r'"(\w+)"\s*:\s*\[')
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_NOTHING = re.compile(r"(?i)\W*(?:none|nothing|n/a|no (?:\w+ ){0,2}(?:facts|memories))\b")
_SAVER = re.compile(
    r"(?i)(?:save|store|add|write|create|record|upsert|insert|append|update|manage)\w*?(?:memor|fact|preference)"
    r"|memor\w*?(?:save|store|add|write|insert|append)|remember|memori[sz]e"
)
_LONGEST_NAME = 256
"""Model APIs allow a tool's name 64 or 128 characters."""
_LEAST_WORDS = 2
"""A shorter argument of a memory tool is an id, a label or an action."""


def own_call(call: ModelCall, reply: Reply) -> Extraction | None:
    if not call.messages or (call.reply and call.reply.tool_calls):
        return None
    whole = parse_unfenced(reply.text or "")
    ordering = _ordering(call)
    if ordering is None and not _lists_only_facts(whole):
        return None
    if whole is not None:
        items, flaw = _items(whole), None
    elif ordering and _WANTS_LINES.search(ordering.text) and not _WANTS_JSON.search(ordering.text):
        items, flaw = _lines(reply)
    elif ordering and _WANTS_JSON.search(ordering.text):
        key = _LIST_KEY.search(f"{reply.text} {reply.reasoning}")
        items, flaw = reply.items(key[1] if key else "")
    else:
        return None
    candidates = tuple(filter(None, (candidate_of(item) or _longest(item) for item in items)))
    return Extraction("add", _material(call, ordering), candidates=candidates, flaw=flaw, homemade=True)


def _ordering(call: ModelCall) -> Message | None:
    """The message that orders an extraction."""
    first, last = call.messages[0], call.messages[-1]
    places = [(first, opening(first.text))] if first.role == "system" else []
    if last.role == "user":
        places.append((last, [s for s in opening(last.text) + closing(last.text) if not PERSONAL.search(s)]))
    for message, sentences in places:
        job = " ".join(sentences)
        ordered = any(_ORDER.search(sentence) and is_whole_job(sentence) for sentence in sentences)
        if ordered and _FROM_TALK.search(job) and not _FOR_AN_ANSWER.search(job):
            return message
    return None


def _lists_only_facts(whole: Json | None) -> bool:
    members = list((whole or NULL).items())
    return len(members) == 1 and members[0][1].is_list and _LIST_NAME.fullmatch(members[0][0]) is not None


def _items(whole: Json) -> list[Json]:
    lists = [member for _, member in whole.items() if member.is_list]
    return [item for listed in lists for item in listed] if lists else whole.each()


def _lines(reply: Reply) -> tuple[list[Json], ReplyFlaw | None]:
    lines = [_BULLET.sub("", line).strip() for line in (reply.text or "").splitlines()]
    facts = [Json(line) for line in lines if line and not line.endswith(":") and not _NOTHING.match(line)]
    return facts, "truncated" if reply.cut else None


def _longest(item: Json) -> Candidate | None:
    text = max((value.text or "" for _, value in item.items()), key=len, default="")
    return Candidate(text) if text else None


def _material(call: ModelCall, ordering: Message | None) -> tuple[Message, ...]:
    turns = [message for message in call.messages if message.role != "system"]
    if len(turns) > 1:
        return tuple(message for message in turns if message is not ordering)
    text = (turns or call.messages)[-1].text
    return quoted_turns(text) or (Message("user", text),)


def saved_by_tool(call: ModelCall) -> Extraction | None:
    """What a chat model asked a memory tool to keep. The call stays a `generate`."""
    tools = [tool for tool in call.reply.tool_calls if _SAVER.search(tool.name, 0, _LONGEST_NAME)] if call.reply else []
    if not (candidates := tuple(Candidate(text) for tool in tools for text in _saved(tool))):
        return None
    asked = [message for message in call.messages if message.role == "user"][-1:]
    return Extraction("add", tuple(asked), candidates=candidates, homemade=True)


def _saved(tool: ToolCall) -> list[str]:
    arguments = [value for _, value in (parse(tool.arguments) or NULL).items()]
    listed = [item.text for value in arguments for item in value if item.text]
    longest = max((value.text or "" for value in arguments), key=len, default="")
    texts = listed if sum(map(len, listed)) > len(longest) else [longest]
    return [text for text in texts if len(text.split()) >= _LEAST_WORDS or not text.isascii()]
