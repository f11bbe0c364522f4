"""An operation as span attributes, in three vocabularies, since no one is read by every tool.

gen_ai.*   OpenTelemetry's GenAI conventions, with their memory operations. Structured values are JSON text
memtap.*   what neither of the others has a name for
the rest   OpenInference, which Phoenix draws from
"""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from ..attribution.shapes import Json, patch_shape
from ..model import SECOND, Change, Edge, Embedding, Message, ModelCall, Operation, Place, Scope, Search
from ..store import Graph, Head
from .contents import input_of, output_of

Attributes = dict[str, str | bool | int | float | tuple[str, ...] | None]
"""None is left out."""

_PROVIDERS = {"gemini": "gcp.gemini"}
"""Where the conventions' name is not the protocol's."""
_CHANGES = {
    "insert": "create_memory",
    "upsert": "upsert_memory",
    "submit": "upsert_memory",
    "patch": "update_memory",
    "delete": "delete_memory",
    "drop": "delete_memory_store",
}
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), "tool_call"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
}


def of_operation(graph: Graph, operation: Operation, edges: Sequence[Edge]) -> Attributes:
    o = operation
    sources = [{"id": edge.source, "evidence": edge.evidence, "confidence": edge.confidence} for edge in edges]
    common: Attributes = {
        "memtap.operation.id": o.id,
        "memtap.operation.kind": o.kind,
        "memtap.route": o.route or None,
        "memtap.request_id": o.request_id,
        "memtap.outcome_unknown": o.outcome_unknown or None,
        "memtap.patch": _json(patch_shape(o.patch)) if o.patch else None,
        "gen_ai.provider.name": _PROVIDERS.get(o.backend, o.backend),
        "error.type": None if o.ok else "_OTHER",
        "input.value": input_of(o),
        "output.value": output_of(o),
        # Phoenix drops a span's links, and shows this.
        "metadata": _json({"operation": o.id, "kind": o.kind, "sources": sources}),
        **of_scope(o),
    }
    match o.detail:
        case ModelCall() as call:
            return common | _model_call(call) | {"llm.system": o.backend}
        case Embedding() as embedding:
            return common | _embedding(embedding)
        case Search() as search:
            return common | _search(search, ok=o.ok) | _documents(graph, o, search)
        case Change() as change:
            return common | _change(change)


def of_scope(operation: Operation | Head) -> Attributes:
    guessed = operation.basis == "guessed"
    scope = Scope() if guessed else operation.scope
    return {
        "user.id": scope.user,
        "memtap.probable_user": operation.scope.user if guessed else None,
        "session.id": scope.session,
        "gen_ai.conversation.id": scope.session,
        "gen_ai.agent.id": scope.agent,
    }


def _model_call(call: ModelCall) -> Attributes:
    settings = _stated({"temperature": call.temperature, "seed": call.seed, "max_tokens": call.max_tokens})
    used, made = call.prompt_tokens, call.completion_tokens
    first_chunk = call.first_byte_after if call.streamed else None
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": call.model,
        "gen_ai.request.temperature": call.temperature,
        "gen_ai.request.seed": call.seed,
        "gen_ai.request.max_tokens": call.max_tokens,
        "gen_ai.request.stream": call.streamed or None,
        "gen_ai.response.id": call.completion_id,
        "gen_ai.response.finish_reasons": (call.finish_reason,) if call.finish_reason else None,
        "gen_ai.response.time_to_first_chunk": None if first_chunk is None else first_chunk / SECOND,
        "gen_ai.usage.input_tokens": used,
        "gen_ai.usage.output_tokens": made,
        "gen_ai.input.messages": _json([_message(message) for message in call.messages]),
        "gen_ai.output.messages": _json([_reply(call, call.reply)]) if call.reply else None,
        "memtap.extraction.step": call.extraction.step if call.extraction else None,
        "memtap.extraction.flaw": call.extraction.flaw if call.extraction else None,
        "openinference.span.kind": "LLM",
        "llm.model_name": call.model,
        "llm.invocation_parameters": _json(settings) if settings else None,
        "llm.token_count.prompt": used,
        "llm.token_count.completion": made,
        "llm.token_count.total": None if used is None or made is None else used + made,
        **_flat_messages("llm.input_messages", call.messages),
        **_flat_messages("llm.output_messages", [call.reply] if call.reply else []),
    }


def _message(message: Message) -> Json:
    return _stated({"role": message.role, "name": message.name, "parts": _parts(message)})


def _reply(call: ModelCall, reply: Message) -> Json:
    reasoning = [{"type": "reasoning", "content": call.reasoning}] if call.reasoning else []
    reason = (call.finish_reason or "unknown").lower()
    return {
        "role": reply.role,
        "parts": [*reasoning, *_parts(reply)],
        "finish_reason": _FINISH_REASONS.get(reason, reason),
    }


def _parts(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}]
    parts: list[Json] = [{"type": "text", "content": message.text}] if message.text else []
    return parts + [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in message.tool_calls
    ]


def _flat_messages(prefix: str, messages: Sequence[Message]) -> Attributes:
    flat: Attributes = {}
    for position, message in enumerate(messages):
        at = f"{prefix}.{position}.message"
        flat[f"{at}.role"], flat[f"{at}.content"] = message.role, message.text
        flat[f"{at}.name"], flat[f"{at}.tool_call_id"] = message.name, message.tool_call_id
        for number, call in enumerate(message.tool_calls):
            tool = f"{at}.tool_calls.{number}.tool_call"
            flat |= {f"{tool}.id": call.id, f"{tool}.function.name": call.name}
            flat[f"{tool}.function.arguments"] = call.arguments
    return flat


def _embedding(embedding: Embedding) -> Attributes:
    return {
        "gen_ai.operation.name": "embeddings",
        "gen_ai.request.model": embedding.model,
        "gen_ai.embeddings.dimension.count": embedding.vector.width if embedding.vector else None,
        "gen_ai.usage.input_tokens": embedding.tokens,
        "openinference.span.kind": "EMBEDDING",
        "embedding.model_name": embedding.model,
        "embedding.embeddings.0.embedding.text": embedding.text,
        "llm.token_count.prompt": embedding.tokens,
        "llm.token_count.total": embedding.tokens,
    }


def _search(search: Search, *, ok: bool) -> Attributes:
    records = [_stated({"id": hit.id, "score": hit.score}) | {"content": hit.text} for hit in search.hits]
    return {
        "gen_ai.operation.name": "search_memory",
        "gen_ai.memory.query.text": search.query,
        "gen_ai.memory.record.count": len(records) if ok else None,
        "gen_ai.memory.records": _json(records) if ok else None,
        "gen_ai.retrieval.top_k": search.limit,
        "memtap.search.filter": str(search.filter) if search.filter else None,
        "memtap.search.threshold": search.threshold,
        "memtap.search.scores_are": search.scores_are,
        "openinference.span.kind": "RETRIEVER",
        **_place(search.place),
    }


def _documents(graph: Graph, operation: Operation, search: Search) -> Attributes:
    flat: Attributes = {}
    versions = graph.memories.returned_by(operation.id)
    for position, (hit, version) in enumerate(zip(search.hits, versions, strict=True)):
        at = f"retrieval.documents.{position}.document"
        flat |= {f"{at}.id": hit.id, f"{at}.content": hit.text, f"{at}.score": hit.score}
        flat[f"{at}.metadata"] = _json({"written_by": version.written_by, "user": version.scope.user})
    return flat


def _change(change: Change) -> Attributes:
    record = _stated({"id": change.memory, "content": change.text, "metadata": change.fields or None})
    return {
        "gen_ai.operation.name": _CHANGES[change.mode],
        "gen_ai.memory.record.id": change.memory,
        "gen_ai.memory.record.count": None if change.memory is None else 1,
        "gen_ai.memory.records": None if change.text is None else _json([record]),
        "memtap.change.ignored": change.ignored,
        "openinference.span.kind": "TOOL",
        "tool.name": _CHANGES[change.mode],
        **_place(change.place),
    }


def _place(place: Place) -> Attributes:
    return {"gen_ai.memory.store.id": place.collection or place.store, "memtap.store": place.store}


def _stated(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
