"""OpenAI's chat completions and embeddings, on OpenAI, on Azure and on the servers that imitate them."""

from __future__ import annotations

from operator import itemgetter
from typing import Any

from ..model import Message, ModelCall, Reading, Vector
from .call import Call, Protocol, error_message, housekeeping
from .completions import DONE, Completion, ToolCallPieces, chunks, embedded, generated, is_event_stream
from .messages import arguments_text, content_text, message
from .payload import NULL, Json
from .vectors import vector

_DEPLOYMENT = "(?:/deployments/(?P<deployment>[^/]+))?"
"""Azure chooses the model by this part of the path, whatever the body says."""


class _Choice:
    """Gathers the first choice from one body or from a stream's chunks."""

    def __init__(self, call: Call) -> None:
        self.completion = Completion()
        self._whole: Message | None = None
        self._open_calls: dict[int | None, ToolCallPieces] = {}
        self._indexed: list[tuple[int, ToolCallPieces]] = []
        for chunk in chunks(call):
            if (text := _only_text(chunk)) and self.completion.id and self.completion.model:
                self.completion.text.append(text)
            else:
                self._take(chunk)
        # Calls that are streamed side by side may begin in any order.
        self.completion.tool_calls = [pieces for _, pieces in sorted(self._indexed, key=itemgetter(0))]
        if self._whole and not any(self.completion.text) and not self.completion.tool_calls:
            self.completion.add(self._whole)
            self.completion.finished |= not is_event_stream(call)

    def _take(self, chunk: Json) -> None:
        completion = self.completion
        completion.id = completion.id or chunk["id"].name
        completion.model = completion.model or chunk["model"].text
        if usage := chunk["usage"]:
            completion.count(usage["prompt_tokens"].integer, usage["completion_tokens"].integer)
        choice = next((choice for choice in chunk["choices"] if not choice["index"].integer), NULL)
        if chunk["error"] or choice["error"] or chunk["object"].text == "error":
            completion.fail(error_message(chunk) or error_message(choice))
        if (reason := choice["finish_reason"].text) or chunk is DONE:
            completion.finish(reason)
        delta = choice["delta"]
        said = delta or choice["message"]
        completion.reasoning.append(said["reasoning_content"].piece or said["reasoning"].piece)
        if delta:
            self._take_delta(said)
        elif said.is_object:
            self._whole = message(said, "assistant")

    def _take_delta(self, delta: Json) -> None:
        content = delta["content"]
        self.completion.text.append(content.piece or content_text(content) or delta["refusal"].piece)
        for piece in delta["tool_calls"]:
            self._take_tool_call(piece["index"].integer, piece["id"].name, piece.first("function", "custom"))
        if legacy := delta["function_call"]:
            self._take_tool_call(None, None, legacy)

    def _take_tool_call(self, index: int | None, id: str | None, function: Json) -> None:
        call = self._open_calls.get(index)
        # Some servers give every call the same index, or none; a new id then begins the next call.
        if call is None or (id and call.id and id != call.id and function["name"]):
            call = self._open_calls[index] = ToolCallPieces()
            self._indexed.append((index or 0, call))
        call.id = call.id or id or ""
        call.name = call.name or function["name"].text or ""
        arguments = function.first("arguments", "input")
        call.arguments.append(arguments.piece or arguments_text(arguments))


def _only_text(chunk: Json) -> str | None:
    """The text of a chunk that adds nothing else, as nearly all do. Reading just that is several times faster."""
    sent: Any = chunk.raw
    try:
        [choice] = sent["choices"]
        [(name, text)] = choice["delta"].items()
        says_more = sent.get("usage") or "error" in sent or sent.get("object") == "error"
        says_more = says_more or choice.get("index") or choice.get("finish_reason") or "error" in choice
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    return text if name == "content" and type(text) is str and not says_more else None


def _chat(call: Call) -> Reading | None:
    request = call.request
    if not request["messages"].is_list:
        return None
    asked = ModelCall(
        model=call.path.get("deployment") or request["model"].text,
        messages=tuple(message(sent) for sent in request["messages"]),
        temperature=request["temperature"].number,
        seed=request["seed"].integer,
        max_tokens=request.first("max_completion_tokens", "max_tokens").integer,
        streamed=request["stream"].raw is True,
    )
    return generated(call, asked, _Choice(call).completion)


def _embeddings(call: Call) -> Reading | None:
    sent, response = call.request["input"], call.response if call.accepted else NULL
    if sent.is_null:
        return None
    is_one_list_of_token_ids = type(sent[0].raw) is int
    texts = [None] if is_one_list_of_token_ids else [each.text for each in sent.each()]
    model = call.path.get("deployment") or call.request["model"].text or response["model"].text
    tokens = response["usage"].first("prompt_tokens", "total_tokens").integer
    return embedded(call, model, texts, _vectors(response["data"], len(texts)), tokens)


def _vectors(rows: Json, inputs: int) -> list[Vector | None]:
    vectors = [vector(row["embedding"]) for row in rows]
    indexes = [row["index"].integer for row in rows]
    # Rows may come in any order, but some servers leave the index out or always say 0.
    if not vectors or None in indexes or len(set(indexes)) < len(indexes):
        return vectors
    by_input = dict(zip(indexes, vectors, strict=True))
    return [by_input.get(place) for place in range(inputs)]


PROTOCOL = Protocol(
    "openai",
    ("POST", f"{_DEPLOYMENT}/chat/completions", _chat),
    ("POST", f"{_DEPLOYMENT}/embeddings", _embeddings),
    ("GET", "/(?:v1|openai)/models(/.+)?", housekeeping),
)
