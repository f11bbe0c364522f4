"""OpenAI's Responses API. The provider may keep the conversation, and a call then carries only what is new."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..model import Message, ModelCall, Reading, ToolCall
from .call import Call, Failure, Protocol, error_message, housekeeping
from .completions import Completion, ToolCallPieces, chunks, generated
from .messages import arguments_text, content_text, message, with_whole_replies
from .payload import Json

INSTRUCTIONS = "instructions"
"""The name of a system message that holds for its own call only: the provider leaves it out of the kept history."""

_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ARGUMENT_DELTAS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_TOOL_CALLS = ("function_call", "custom_tool_call")
_TOOL_RESULTS = ("function_call_output", "custom_tool_call_output")
_REFERENCES = ("item_reference", "compaction")


def is_conversation(previous_id: str) -> bool:
    """The id names no one response, but a conversation to which each call adds."""
    return previous_id.startswith("conv_")


def _create(call: Call) -> Reading | None:
    request = call.request
    if request.first("input", "previous_response_id", "conversation").is_null and not request["prompt"]["id"]:
        return None
    asked = ModelCall(
        model=call.path.get("deployment") or request["model"].text,
        messages=(*_instructions(request), *_messages(request["input"].each())),
        previous_id=_previous_id(request),
        temperature=request["temperature"].number,
        max_tokens=request["max_output_tokens"].integer,
        streamed=request["stream"].raw is True,
    )
    return generated(call, asked, _completion(call))


def _previous_id(request: Json) -> str | None:
    """Whatever stands for a part of the prompt that only the provider has. A reference to reasoning hides no fact."""
    references = (item["id"].name for item in request["input"] if item["type"].text in _REFERENCES)
    return (
        request["previous_response_id"].name
        or request["conversation"].name
        or request["conversation"]["id"].name
        or next((id for id in references if id and not id.startswith("rs_")), None)
    )


def _instructions(request: Json) -> Iterator[Message]:
    """Of a template that the provider keeps, only the values that fill it cross the wire."""
    values = (value for _, value in request["prompt"]["variables"].items())
    if text := "\n".join(filter(None, map(content_text, (request["instructions"], *values)))):
        yield Message("system", text, INSTRUCTIONS)


def _messages(items: Iterable[Json]) -> tuple[Message, ...]:
    return with_whole_replies(filter(None, map(_message, items)), "\n")


def _message(item: Json) -> Message | None:
    if item["type"].text in _TOOL_CALLS:
        arguments = arguments_text(item.first("arguments", "input"))
        asked = ToolCall(item["call_id"].name or "", item["name"].text or "", arguments)
        return Message("assistant", "", tool_calls=(asked,))
    if item["type"].text in _TOOL_RESULTS:
        return Message("tool", content_text(item["output"]), tool_call_id=item["call_id"].name)
    return message(item) if item.text is not None or item["role"] else None


class _Parts:
    """A whole response has a line break between two parts of its text, so its deltas get one too."""

    def __init__(self) -> None:
        self._current: tuple[object, object] | None = None

    def separator(self, chunk: Json) -> str:
        if not chunk["delta"].piece:
            return ""
        part = chunk["output_index"].raw, chunk.first("content_index", "summary_index").raw
        before, self._current = self._current, part
        return "" if before in (None, part) else "\n"


def _completion(call: Call) -> Completion:
    """A stream's last event repeats the whole response. The deltas matter when it never comes, or has no output."""
    completion = Completion()
    open_calls: dict[int | None, ToolCallPieces] = {}
    said, thought = _Parts(), _Parts()
    for chunk in chunks(call):
        kind, item, delta = chunk["type"].text, chunk["item"], chunk["delta"].piece
        if kind in _TEXT_DELTAS:
            completion.text.append(said.separator(chunk) + delta)
        elif kind in _REASONING_DELTAS:
            completion.reasoning.append(thought.separator(chunk) + delta)
        elif kind == "response.output_item.added" and item["type"].text in _TOOL_CALLS:
            pieces = ToolCallPieces(item["call_id"].name or "", item["name"].text or "")
            completion.tool_calls.append(pieces)
            open_calls[chunk["output_index"].integer] = pieces
        elif kind in _ARGUMENT_DELTAS and (pieces := open_calls.get(chunk["output_index"].integer)):
            pieces.arguments.append(delta)
        elif kind == "error" or chunk["error"]:
            completion.fail(error_message(chunk))
        elif kind is None or chunk["response"]:
            _take_response(completion, chunk["response"] or chunk)
    if call.request["background"].raw is True and call.answered and not (completion.finished or completion.failure):
        completion.failure = Failure("the reply is made in the background, and is not read", outcome_unknown=True)
    return completion


def _take_response(completion: Completion, response: Json) -> None:
    completion.id = response["id"].name or completion.id
    completion.model = response["model"].text or completion.model
    completion.count(response["usage"]["input_tokens"].integer, response["usage"]["output_tokens"].integer)
    if output := response["output"]:
        thoughts = (item["content"] or item["summary"] for item in output if item["type"].text == "reasoning")
        completion.reasoning = ["\n".join(filter(None, map(content_text, thoughts)))]
        completion.text, completion.tool_calls = [], []
        for said in _messages(output):
            if said.role == "assistant":
                completion.add(said)
    match response["status"].text:
        case "failed" | "cancelled" as status:
            completion.fail(error_message(response) or f"the response's status is {status}")
        case "incomplete":
            reason = response["incomplete_details"]["reason"].text
            completion.finish("length" if reason == "max_output_tokens" else reason)
        case "completed":
            completion.finish("stop")
        case None if output:
            completion.finish("stop")
        case _:
            pass


PROTOCOL = Protocol(
    "openai",
    ("POST", "(?:/deployments/(?P<deployment>[^/]+))?/responses", _create),
    ("POST", "/responses/input_tokens|/v1/conversations", housekeeping),
)
