"""Anthropic's Messages API, at Anthropic and on Vertex AI."""

from __future__ import annotations

from collections.abc import Iterator

from ..model import Message, ModelCall, Reading, ToolCall
from .call import Call, Protocol, error_message, housekeeping
from .completions import Completion, ToolCallPieces, chunks, generated, total
from .messages import arguments_text, content_text, with_whole_replies
from .payload import Json

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
_PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
"""`input_tokens` leaves out the part of the prompt that is cached."""
_SUPPLIED = ("tool_result", "document", "search_result")
"""Blocks of a user's turn that the user did not say."""


def _create(call: Call) -> Reading | None:
    request = call.request
    model = call.path.get("model") or request["model"].text
    if not request["messages"].is_list or model is None:
        return None
    if model == "count-tokens":  # Vertex counts tokens under this model's name.
        return housekeeping(call)
    system = [Message("system", text)] if (text := content_text(request["system"])) else []
    asked = ModelCall(
        model=model,
        messages=with_whole_replies([*system, *(said for turn in request["messages"] for said in _messages(turn))]),
        temperature=request["temperature"].number,
        max_tokens=request["max_tokens"].integer,
        streamed=request["stream"].raw is True,
    )
    return generated(call, asked, _completion(call))


def _messages(turn: Json) -> Iterator[Message]:
    role, blocks = turn["role"].text or "user", turn["content"].each()
    if role == "assistant":
        yield from map(_said, blocks)
        return
    supplied = [block for block in blocks if block["type"].text in _SUPPLIED]
    for block in supplied:
        yield Message("tool", _supplied_text(block), tool_call_id=block["tool_use_id"].name)
    if (text := content_text(turn["content"])) or not supplied:
        yield Message(role, text)


def _said(block: Json) -> Message:
    """One block of a reply. A tool that the provider runs itself is no call that the agent has to answer."""
    if block["type"].text == "tool_use":
        asked = ToolCall(block["id"].name or "", block["name"].text or "", arguments_text(block["input"]))
        return Message("assistant", "", tool_calls=(asked,))
    return Message("assistant", content_text(block))


def _supplied_text(block: Json) -> str:
    """A tool's result may hold documents and search results in its turn."""
    parts = block["content"].each() if block["type"].text == "tool_result" else [block]
    return "\n".join(filter(None, (content_text(part) or _document_text(part) for part in parts)))


def _document_text(block: Json) -> str:
    source = block["source"]
    return content_text(source["data"] if source["type"].text == "text" else source["content"] or block["content"])


def _completion(call: Call) -> Completion:
    completion = Completion()
    open_calls: dict[int | None, ToolCallPieces] = {}
    for chunk in chunks(call):
        delta, index = chunk["delta"], chunk["index"].integer
        match chunk["type"].text:
            case _ if chunk["error"]:
                completion.fail(error_message(chunk))
            case "message" | "message_start" | None:
                _take_message(completion, chunk["message"] or chunk)
            case "content_block_start":
                _take_block(completion, block := chunk["content_block"])
                if block["type"].text == "tool_use":
                    open_calls[index] = pieces = completion.tool_calls[-1]
                    pieces.arguments[0] = pieces.arguments[0] if block["input"] else ""
            case "content_block_delta":
                completion.text.append(delta["text"].piece)
                completion.reasoning.append(delta["thinking"].piece)
                if (piece := delta["partial_json"].piece) and (pieces := open_calls.get(index)):
                    pieces.arguments[0] = ""
                    pieces.arguments.append(piece)
            case "message_delta":
                _take_ending(completion, delta["stop_reason"], chunk["usage"])
            case "message_stop":
                completion.finish(None)
            case _:
                pass
    for pieces in open_calls.values():
        # A block begins with an empty input, which stands only once it is known that no piece follows.
        if completion.finished and not any(pieces.arguments):
            pieces.arguments = ["{}"]
    return completion


def _take_message(completion: Completion, message: Json) -> None:
    completion.id = message["id"].name or completion.id
    for block in message["content"]:
        _take_block(completion, block)
    _take_ending(completion, message["stop_reason"], message["usage"])


def _take_block(completion: Completion, block: Json) -> None:
    completion.add(_said(block))
    completion.reasoning.append(block["thinking"].text or "")


def _take_ending(completion: Completion, stop_reason: Json, usage: Json) -> None:
    # A stream's last counts may repeat `input_tokens` without the cached part.
    prompt = max(total(usage, *_PROMPT_COUNTS) or 0, completion.prompt_tokens or 0)
    completion.count(prompt or None, usage["output_tokens"].integer)
    if reason := stop_reason.text:
        completion.finish(_FINISH_REASONS.get(reason, reason))


PROTOCOL = Protocol(
    "anthropic",
    ("POST", "/v1/messages", _create),
    ("POST", "/publishers/anthropic/models/(?P<model>[^/:]+):(?:rawPredict|streamRawPredict)", _create),
    ("POST", "/v1/messages/count_tokens", housekeeping),
)
