"""Ollama's own API. Its OpenAI-compatible paths are read as OpenAI's."""

from __future__ import annotations

import hashlib

from msgspec.structs import replace

from ..model import Message, ModelCall, Reading
from .call import Call, Protocol, error_message, housekeeping
from .completions import Completion, chunks, embedded, generated
from .messages import message
from .payload import Json
from .vectors import vector

_CONTEXT_DIGEST_BYTES = 12


def _chat(call: Call) -> Reading | None:
    return _generated(call, [_message(sent) for sent in call.request["messages"]])


def _generate(call: Call) -> Reading | None:
    system, prompt = call.request["system"].text, call.request["prompt"].text
    instructions = [Message("system", system)] if system else []
    return _generated(call, [*instructions, Message("user", prompt)] if prompt else [])


def _generated(call: Call, messages: list[Message]) -> Reading | None:
    request, options = call.request, call.request["options"]
    if request["model"].text is None:
        return None
    if not messages:  # This only loads or unloads the model.
        return housekeeping(call)
    limit = options["num_predict"].integer
    asked = ModelCall(
        model=request["model"].text,
        messages=tuple(messages),
        previous_id=_context_id(request["context"]),
        temperature=options["temperature"].number,
        seed=options["seed"].integer,
        max_tokens=limit if limit and limit > 0 else None,
        streamed=request["stream"].raw is not False,
    )
    return generated(call, asked, _completion(call))


def _message(sent: Json, default_role: str = "user") -> Message:
    """Tool calls' ids are left out: older servers give none, and Ollama's own client drops them from the history."""
    said = message(sent, default_role)
    calls = tuple(replace(call, id="") for call in said.tool_calls)
    return Message(said.role, said.text, sent["tool_name"].name or said.name, calls)


def _context_id(context: Json) -> str | None:
    """`/api/generate` returns the conversation as token ids, and goes on from them when they are sent back."""
    if not context:
        return None
    return f"context-{hashlib.blake2b(context.dumps().encode(), digest_size=_CONTEXT_DIGEST_BYTES).hexdigest()}"


def _completion(call: Call) -> Completion:
    completion = Completion()
    for chunk in chunks(call):
        sent = chunk.first("message", "response")
        piece = sent.piece or sent["content"].piece
        if piece and not sent["tool_calls"]:
            completion.text.append(piece)
        else:
            said = _message(sent, "assistant")
            completion.add(replace(said, text=piece or said.text))
        completion.reasoning.append(sent["thinking"].piece or chunk["thinking"].piece)
        if chunk["error"]:
            completion.fail(error_message(chunk))
        elif chunk["done"].raw is True:
            completion.id = _context_id(chunk["context"])
            completion.count(chunk["prompt_eval_count"].integer, chunk["eval_count"].integer)
            completion.finish(chunk["done_reason"].text)
    return completion


def _embed(call: Call) -> Reading | None:
    if call.request["model"].text is None:
        return None
    texts = [sent.text for sent in call.request["input"].each()] if call.request["input"] else []
    vectors = [vector(row) for row in call.response["embeddings"]]
    return embedded(call, call.request["model"].text, texts, vectors, call.response["prompt_eval_count"].integer)


def _embed_one(call: Call) -> Reading | None:
    """The older call, which takes one text."""
    if (text := call.request["prompt"].text) is None:
        return None
    found = vector(call.response["embedding"])
    return embedded(call, call.request["model"].text, [text], [found] if found else [], None)


PROTOCOL = Protocol(
    "ollama",
    ("POST", "/api/chat", _chat),
    ("POST", "/api/generate", _generate),
    ("POST", "/api/embed", _embed),
    ("POST", "/api/embeddings", _embed_one),
    ("GET", "/api/(?:tags|ps|version)", housekeeping),
    ("POST", "/api/(?:show|pull)", housekeeping),
)
