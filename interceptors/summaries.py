"""Telling a call that condenses a conversation from one that answers a user.

A summary taken for an answer is a nuisance, but an answer taken for a summary can no longer be explained. So a call
counts only if a whole sentence, where instructions stand, orders a summary of the conversation with no condition.
"""

from __future__ import annotations

import re

from ..model import ModelCall
from .instructions import PERSONAL, closing, is_whole_job, opening, quoted_turns

_TALK = (
    r"(?:conversations?|chat|dialog(?:ue)?|messages|turns|(?:message|interaction|execution) history)\b"
    r"(?! (?:between|of|in|from) (?!(?:the |an? |this )?(?:user|human|assistant|ai|agent|customer|conversation)\b))"
)
_FEW_WORDS = r"(?:(?!(?:article|document|paper|book|story|essay|email|page|about|on)\b)[\w'’,-]+ ){0,7}?"
_LEAD_IN = (
    r"(?:(?:please|now|then|first|briefly|concisely|progressively|incrementally),? "
    r"|your (?:only )?(?:task|job|goal|role) is to |you (?:must|should|will|need to) "
    r"|you are [\w -]{0,60}?(?:that|who|tasked with|responsible for) "
    r"|(?:given|based on|using) [^,]{0,80}, ){0,5}"
)
"""Bounded, because a run of lead-ins can be split in exponentially many ways."""
_ORDER = re.compile(
    _LEAD_IN
    + "(?:"
    + "|".join(
        (
            rf"(?:summari[sz]|condens|compress|distill?|recap)(?:e|es|s|ing)? {_FEW_WORDS}{_TALK}",
            rf"(?:creat|writ|produc|generat|provid|mak|maintain|keep)(?:e|es|s|ing)? {_FEW_WORDS}"
            rf"(?:(?:summary|summaries|recap|procedural memory) (?:of|about|for|from) {_FEW_WORDS}{_TALK}"
            r"|(?:running|rolling|conversation|chat) summary)",
            rf"(?:extend|updat|revis|expand|refin|merg|fold)(?:e|es|s|ing)? {_FEW_WORDS}"
            rf"(?:(?:running|rolling|conversation|chat) summary|summary {_FEW_WORDS}(?:{_TALK}|new lines)"
            rf"|{_TALK} {_FEW_WORDS}summary)",
            r"you are an? (?:\w+ )?(?:conversation|chat|dialogue|memory) summari[sz](?:er|ation)",
            r"context extraction assistant$",  # The role line of LangChain's summarisation middleware.
        )
    )
    + ")"
)
_KEEPS_UP = re.compile(
    _LEAD_IN
    + r"(?:(?:updat|rewrit|revis|extend|writ|produc|merg)(?:e|es|s|ing)? (?:\w+ ){0,4}(?:summary|notes|digest)\b"
    r"|summari[sz]e\b|tl;dr$|(?:new|updated) summary$)"
)
"""An order that is about the conversation only because one is quoted beside it."""


def asks_for_summary(call: ModelCall) -> bool:
    if not call.messages or (call.reply and call.reply.tool_calls):
        return False
    first, last = call.messages[0], call.messages[-1]
    # "You keep a running summary" is the job only where it comes first.
    job = opening(first.text) if first.role == "system" else []
    orders = [job[0].removeprefix("you "), *job] if job else []
    if last.role in ("user", "system"):
        orders += [s for s in opening(last.text) + closing(last.text) if not PERSONAL.search(s) and "?" not in s]
    orders = list(filter(is_whole_job, orders))
    return any(map(_ORDER.match, orders)) or (any(map(_KEEPS_UP.match, orders)) and _quotes_a_chat(call))


def _quotes_a_chat(call: ModelCall) -> bool:
    """Both sides of one, pasted into the only message, and not left open for a reply."""
    turns = quoted_turns(call.messages[-1].text)
    is_chat = any(message.role == "assistant" for message in call.messages)
    return not is_chat and len({turn.role for turn in turns}) == 2 and bool(turns[-1].text)
