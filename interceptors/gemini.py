"""Google's Gemini API, and the same models on Vertex AI. A request may spell a field in camel or in snake case."""

from __future__ import annotations

from collections.abc import Iterator

from ..model import Message, ModelCall, Reading, ToolCall
from .call import Call, Protocol, error_message, housekeeping
from .completions import Completion, chunks, embedded, generated, total
from .messages import arguments_text, content_text, with_whole_replies
from .payload import NULL, Json
from .vectors import vector

_MODEL = "/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)(?::|%3[Aa])"
_FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_FINISH_REASONS = {"MAX_TOKENS": "length"} | dict.fromkeys(_FILTERED, "content_filter")


def _generate(call: Call) -> Reading | None:
    request = call.request
    if request["contents"].is_null:
        return None
    settings = request.first("generationConfig", "generation_config")
    instructions = _text(request.first("systemInstruction", "system_instruction"))
    system = [Message("system", instructions)] if instructions else []
    turns = [said for content in request["contents"].each() for said in _messages(content)]
    asked = ModelCall(
        model=call.path["model"],
        messages=with_whole_replies([*system, *turns]),
        previous_id=request.first("cachedContent", "cached_content").name,
        temperature=settings["temperature"].number,
        seed=settings["seed"].integer,
        max_tokens=settings.first("maxOutputTokens", "max_output_tokens").integer,
        streamed="stream" in call.path,
    )
    return generated(call, asked, _completion(call))


def _text(content: Json) -> str:
    return content_text(content["parts"]) or content.text or ""


def _messages(content: Json) -> Iterator[Message]:
    parts = content["parts"].each()
    if content["role"].text in ("model", "assistant"):
        yield from map(_said, parts)
        return
    results = [result for part in parts if (result := part.first("functionResponse", "function_response"))]
    for result in results:
        yield Message("tool", _result_text(result["response"]), result["name"].name)
    if (text := _text(content)) or not results:
        yield Message("user", text)


def _said(part: Json) -> Message:
    """One part of a reply. A tool call's id is left out: it is optional, and clients resend the call without it."""
    if function := part.first("functionCall", "function_call"):
        asked = ToolCall("", function["name"].text or "", arguments_text(function["args"]))
        return Message("assistant", "", tool_calls=(asked,))
    return Message("assistant", "" if part["thought"] else part["text"].text or "")


def _result_text(response: Json) -> str:
    """A result has to be an object, so clients wrap a tool's text in one."""
    values = [value for _, value in response.items()]
    return (values[0].text if len(values) == 1 else None) or arguments_text(response)


def _completion(call: Call) -> Completion:
    completion = Completion()
    for chunk in chunks(call):
        completion.id = completion.id or chunk["responseId"].name
        usage = chunk["usageMetadata"]
        completion.count(usage["promptTokenCount"].integer, total(usage, "candidatesTokenCount", "thoughtsTokenCount"))
        candidate = next((each for each in chunk["candidates"] if not each["index"].integer), NULL)
        for part in candidate["content"]["parts"]:
            if part.first("functionCall", "function_call"):
                completion.add(_said(part))
            else:
                (completion.reasoning if part["thought"] else completion.text).append(part["text"].piece)
        if chunk["error"]:
            completion.fail(error_message(chunk))
        elif blocked := chunk["promptFeedback"]["blockReason"].text:
            completion.fail(f"the prompt was blocked: {blocked}")
        elif reason := candidate["finishReason"].text:
            completion.finish(_FINISH_REASONS.get(reason, reason.lower()))
    return completion


def _embed(call: Call) -> Reading | None:
    """One content, or a batch of requests with one each."""
    requests = list(call.request["requests"]) or [call.request]
    if all(request["content"].is_null for request in requests):
        return None
    texts = [_text(request["content"]) or None for request in requests]
    vectors = [vector(row["values"]) for row in call.response.first("embeddings", "embedding").each()]
    tokens = call.response["usageMetadata"]["promptTokenCount"].integer
    return embedded(call, call.path["model"], texts, vectors, tokens)


def _predict(call: Call) -> Reading | None:
    """Vertex serves every kind of model on this path."""
    texts = [instance["content"].text for instance in call.request["instances"]]
    rows = [prediction["embeddings"] for prediction in call.response["predictions"]]
    if not any(texts) or not (any(rows) or "embedding" in call.path["model"]):
        return None
    tokens = Json(sum(row["statistics"]["token_count"].integer or 0 for row in rows)).integer
    return embedded(call, call.path["model"], texts, [vector(row["values"]) for row in rows], tokens or None)


PROTOCOL = Protocol(
    "gemini",
    ("POST", f"{_MODEL}(?:generateContent|(?P<stream>streamGenerateContent))", _generate),
    ("POST", f"{_MODEL}(?:embedContent|batchEmbedContents)", _embed),
    ("POST", f"{_MODEL}predict", _predict),
    ("POST", f"{_MODEL}(?:countTokens|computeTokens)", housekeeping),
    ("GET", "/v1(?:alpha|beta)/models(/[^/]+)?", housekeeping),
)
