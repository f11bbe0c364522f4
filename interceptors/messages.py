"""Chat messages in OpenAI's shape, which memory APIs take too."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from ..model import Message, ToolCall
from .payload import Json

_ROLES = {"developer": "system", "function": "tool", "human": "user", "ai": "assistant", "model": "assistant"}


def message(sent: Json, default_role: str = "user") -> Message:
    if (bare := sent.text) is not None:
        return Message(default_role, bare)
    role = (sent["role"].text or default_role).lower()
    calls = [_tool_call(call["id"], call.first("function", "custom")) for call in sent["tool_calls"]]
    if legacy := sent["function_call"]:
        calls.append(_tool_call(legacy["id"], legacy))
    return Message(
        role=_ROLES.get(role, role),
        text=content_text(sent["content"]) or sent["refusal"].text or "",
        name=sent["name"].name,
        tool_calls=tuple(calls),
        tool_call_id=sent["tool_call_id"].name,
    )


def content_text(content: Json) -> str:
    """The text of a string or a list of parts. Images, audio and files have none."""
    if (bare := content.text) is not None:
        return bare
    texts = (part.text or part.first("text", "refusal").text for part in content.each())
    return "\n".join(text for text in texts if text)


def arguments_text(arguments: Json) -> str:
    """Some servers send a tool call's arguments as an object, not as a string that holds one."""
    return arguments.dumps() if arguments.is_object else arguments.text or ""


def with_whole_replies(messages: Iterable[Message], separator: str = "") -> tuple[Message, ...]:
    """Some APIs resend one reply as several messages. Put together, it equals the reply that was recorded."""
    whole: list[Message] = []
    for role, run in groupby(messages, attrgetter("role")):
        parts = list(run)
        if role == "assistant" and len(parts) > 1:
            text = separator.join(part.text for part in parts if part.text)
            parts = [Message(role, text, tool_calls=tuple(call for part in parts for call in part.tool_calls))]
        whole += parts
    return tuple(whole)


def _tool_call(id: Json, function: Json) -> ToolCall:
    return ToolCall(id.name or "", function["name"].text or "", arguments_text(function.first("arguments", "input")))
