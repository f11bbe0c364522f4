"""One reply as each model API sends it: whole, and as the events of a stream that cuts it where a seed says."""

import json
import random
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from .wire import turns

BOM = b"\xef\xbb\xbf"
PROMPT_TOKENS, REPLY_TOKENS = 11, 7
TROUBLE = "Overloaded"


class Said(NamedTuple):
    paragraphs: list[str]
    reasoning: str
    tools: list[tuple[str, str]]
    """Each call's name, and the value of its one argument."""
    id: str | None

    @property
    def text(self):
        return "".join(self.paragraphs)

    def calls(self):
        for n, (name, value) in enumerate(self.tools):
            yield n, f"call_{n}", name, json.dumps({"note": value}, ensure_ascii=False)


def deltas(text, rng):
    """Cut between UTF-16 code units, as a server written in JavaScript or Java may."""
    units = text.encode("utf-16-le", "surrogatepass")
    cuts = sorted(rng.choices(range(0, len(units) + 1, 2), k=rng.randint(0, 6)))
    return [units[start:end].decode("utf-16-le", "surrogatepass") for start, end in pairwise([0, *cuts, len(units)])]


def interleaved(lanes, rng):
    """Each lane keeps its own order."""
    order = [n for n, lane in enumerate(lanes) for _ in lane]
    rng.shuffle(order)
    lanes = [iter(lane) for lane in lanes]
    return [next(lanes[n]) for n in order]


def spelled(value, rng, indent=None):
    """A surrogate has no UTF-8, so it is escaped whichever way the rest is written."""
    return json.dumps(value, ensure_ascii=rng.random() < 0.3, indent=indent).encode(errors="backslashreplace")


def as_events(chunks, rng):
    lines = []
    for chunk in chunks:
        lines += rng.choice([[], [], [b": keep-alive", b""], [b":"], [b"id: 7", b"retry: 10"], [b""]])
        if "type" in chunk:
            lines.append(b"event: " + chunk["type"].encode())
        data = chunk.encode() if isinstance(chunk, str) else spelled(chunk, rng, rng.choice([None, None, 0]))
        lines += [rng.choice([b"data: ", b"data:"]) + line for line in data.split(b"\n")]
        lines.append(b"")
    return _framed(lines, rng)


def as_lines(chunks, rng):
    return _framed([spelled(chunk, rng) for chunk in chunks], rng)


def as_array(chunks, rng):
    return _framed([b"[" + b",\r\n".join(spelled(chunk, rng) for chunk in chunks) + b"]"], rng)


def _framed(lines, rng):
    newline = rng.choice([b"\n", b"\r\n", b"\r"])
    return rng.choice([b"", b"", BOM]) + b"".join(line + newline for line in lines)


def openai(said, rng):
    def chunk(finish=None, index=0, **delta):
        return {"id": said.id, "model": "m", "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}

    def call(id, name, arguments):
        return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}

    finish = "tool_calls" if said.tools else "stop"
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": REPLY_TOKENS}
    message = {"role": "assistant", "content": said.text, "reasoning_content": said.reasoning}
    choices = [
        {"index": 1, "message": {"role": "assistant", "content": "Other"}, "finish_reason": "length"},
        {
            "index": 0,
            "message": message | {"tool_calls": [call(*c[1:]) for c in said.calls()]},
            "finish_reason": finish,
        },
    ]
    lanes = [
        [chunk(content=piece) for piece in deltas(said.text, rng)],
        [chunk(reasoning_content=piece) for piece in deltas(said.reasoning, rng)],
        [chunk(index=1, content="Other"), chunk("length", index=1)],
    ]
    for n, id, name, arguments in said.calls():
        pieces = [call(id, name, ""), *({"id": None, "function": {"arguments": p}} for p in deltas(arguments, rng))]
        lanes.append([chunk(tool_calls=[{"index": n, **piece}]) for piece in pieces])
    ending = [chunk(finish), {"id": None, "choices": [], "usage": usage}, "[DONE]"]
    return (
        {"id": said.id, "choices": choices, "usage": usage},
        [chunk(role="assistant"), *interleaved(lanes, rng)],
        ending,
    )


def responses(said, rng):
    def stream(kind, text, **place):
        return [{"type": f"response.{kind}.delta", "delta": piece, **place} for piece in deltas(text, rng)]

    output = [{"type": "reasoning", "summary": [{"type": "summary_text", "text": said.reasoning}]}]
    lanes = [stream("reasoning_summary_text", said.reasoning, output_index=0, summary_index=0), []]
    for text in said.paragraphs:
        lanes[1] += stream("output_text", text, output_index=len(output), content_index=0)
        output.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
    begun = [{"type": "response.created", "response": {"id": said.id, "status": "in_progress", "output": []}}]
    for _, id, name, arguments in said.calls():
        item = {"type": "function_call", "call_id": id, "name": name}
        begun.append({"type": "response.output_item.added", "output_index": len(output), "item": item})
        lanes.append(stream("function_call_arguments", arguments, output_index=len(output)))
        output.append(item | {"arguments": arguments})
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": REPLY_TOKENS}
    whole = {"id": said.id, "status": "completed", "output": output, "usage": usage}
    last = rng.choice([whole, whole | {"output": []}])
    return whole, begun + interleaved(lanes, rng), [{"type": "response.completed", "response": last}]


def anthropic(said, rng):
    blocks, begun, lanes = [], [], [[], []]

    def add(block, blank, kind, key, text):
        index = len(blocks)
        blocks.append(block)
        begun.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        pieces = [{"type": "content_block_delta", "delta": {"type": kind, key: piece}} for piece in deltas(text, rng)]
        return [event | {"index": index} for event in (*pieces, {"type": "content_block_stop"})]

    thought = {"type": "thinking", "thinking": said.reasoning}
    lanes[0] += add(thought, {"thinking": ""}, "thinking_delta", "thinking", said.reasoning)
    lanes[1] += add({"type": "text", "text": said.text}, {"text": ""}, "text_delta", "text", said.text)
    for _, id, name, arguments in said.calls():
        use = {"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)}
        lanes.append(add(use, {"input": {}}, "input_json_delta", "partial_json", arguments))
    reason = {"stop_reason": "tool_use" if said.tools else "end_turn"}
    head = {"type": "message", "id": said.id, "content": [], "usage": {"input_tokens": PROMPT_TOKENS}}
    whole = head | reason | {"content": blocks, "usage": {"input_tokens": PROMPT_TOKENS, "output_tokens": REPLY_TOKENS}}
    going = [{"type": "message_start", "message": head}, {"type": "ping"}, *begun, *interleaved(lanes, rng)]
    ending = {"type": "message_delta", "delta": reason, "usage": {"output_tokens": REPLY_TOKENS}}
    return whole, going, [ending, {"type": "message_stop"}]


def gemini(said, rng):
    def chunk(*parts, index=0, **more):
        candidate = {"index": index, "content": {"role": "model", "parts": parts}, **more}
        return {"responseId": said.id, "candidates": [candidate]}

    calls = [{"functionCall": {"name": name, "args": json.loads(arguments)}} for *_, name, arguments in said.calls()]
    usage = {"usageMetadata": {"promptTokenCount": PROMPT_TOKENS, "candidatesTokenCount": REPLY_TOKENS}}
    whole = chunk({"text": said.reasoning, "thought": True}, {"text": said.text}, *calls, finishReason="STOP")
    lanes = [
        [chunk({"text": piece, "thought": True}) for piece in deltas(said.reasoning, rng)],
        [chunk({"text": piece}) for piece in deltas(said.text, rng)],
        [chunk(call) for call in calls],
        [chunk({"text": "Other"}, index=1, finishReason="MAX_TOKENS")],
    ]
    return whole | usage, interleaved(lanes, rng), [chunk(finishReason="STOP"), usage]


_OLLAMA_DONE = {"done": True, "done_reason": "stop", "prompt_eval_count": PROMPT_TOKENS, "eval_count": REPLY_TOKENS}


def ollama_chat(said, rng):
    def chunk(**message):
        return {"message": {"role": "assistant", "content": "", **message}, "done": False}

    calls = [{"function": {"name": name, "arguments": json.loads(arguments)}} for *_, name, arguments in said.calls()]
    lanes = [
        [chunk(thinking=piece) for piece in deltas(said.reasoning, rng)],
        [chunk(content=piece) for piece in deltas(said.text, rng)],
        [chunk(tool_calls=[call]) for call in calls],
    ]
    whole = chunk(content=said.text, thinking=said.reasoning, tool_calls=calls) | _OLLAMA_DONE
    return whole, interleaved(lanes, rng), [chunk() | _OLLAMA_DONE]


def ollama_generate(said, rng):
    going = [{"response": "", "thinking": piece, "done": False} for piece in deltas(said.reasoning, rng)]
    going += [{"response": piece, "done": False} for piece in deltas(said.text, rng)]
    return {"response": said.text, "thinking": said.reasoning} | _OLLAMA_DONE, going, [{"response": ""} | _OLLAMA_DONE]


class Api(NamedTuple):
    line: str
    request: dict
    twins: Callable[[Said, random.Random], tuple[dict, list, list]]
    """The whole response, the events that carry the reply, and those that end the stream."""
    framed: Callable[[list, random.Random], bytes]
    error: dict


_CHAT = {"model": "m", "messages": turns(("user", "Hi"))}
_GEMINI, _CONTENTS = "POST /v1beta/models/m:streamGenerateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}
_ERROR = {"error": {"message": TROUBLE}}

APIS = {
    "openai": Api("POST /v1/chat/completions", _CHAT, openai, as_events, _ERROR),
    "responses": Api(
        "POST /v1/responses", {"input": "Hi"}, responses, as_events, {"type": "error", "message": TROUBLE}
    ),
    "anthropic": Api("POST /v1/messages", _CHAT, anthropic, as_events, {"type": "error"} | _ERROR),
    "gemini-events": Api(f"{_GEMINI}?alt=sse", _CONTENTS, gemini, as_events, _ERROR),
    "gemini-array": Api(_GEMINI, _CONTENTS, gemini, as_array, _ERROR),
    "ollama-chat": Api("POST /api/chat", _CHAT, ollama_chat, as_lines, {"error": TROUBLE}),
    "ollama-generate": Api(
        "POST /api/generate", {"model": "m", "prompt": "Hi"}, ollama_generate, as_lines, {"error": TROUBLE}
    ),
}
