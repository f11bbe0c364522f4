"""One question with its notes, as each API's client sends it."""

from memtap.attribution.replay.endpoint import Request

from tests.interceptors.wire import exchange, turns

NOTES, QUESTION = "Answer from these notes.\n- Likes tea\n- Has a cat", "What do I drink?"
CHAT = {"model": "big", "messages": turns(("system", NOTES), ("user", QUESTION))}
RESPONSES = {"model": "big", "instructions": NOTES, "input": QUESTION, "store": False}
ANTHROPIC = {"model": "big", "system": [{"type": "text", "text": NOTES}], "messages": turns(("user", QUESTION))}
GEMINI = {
    "contents": [{"role": "user", "parts": [{"text": QUESTION}]}],
    "systemInstruction": {"parts": [{"text": NOTES}]},
}
STREAM = {"stream": True}

CALLS = {
    "chat": ("/v1/chat/completions", CHAT, "authorization"),
    "chat stream": ("/v1/chat/completions", CHAT | STREAM, "authorization"),
    "responses": ("/v1/responses", RESPONSES, "authorization"),
    "responses stream": ("/v1/responses", RESPONSES | STREAM, "authorization"),
    "azure": ("/openai/deployments/big/chat/completions?api-version=2024-10-21", CHAT, "api-key"),
    "anthropic": ("/v1/messages", ANTHROPIC, "x-api-key"),
    "anthropic stream": ("/v1/messages", ANTHROPIC | STREAM, "x-api-key"),
    "gemini": ("/v1beta/models/big:generateContent", GEMINI, "x-goog-api-key"),
    "gemini stream": ("/v1beta/models/big:streamGenerateContent?alt=sse", GEMINI, "x-goog-api-key"),
    "ollama chat": ("/api/chat", CHAT, "authorization"),
    "ollama generate": ("/api/generate", {"model": "big", "prompt": QUESTION, "system": NOTES}, "authorization"),
}
"""Each call's target, its body, and the header that takes its key."""


def request(target="/v1/chat/completions", body=CHAT, **fields):
    return Request.as_recorded(exchange(f"POST {target}", body, **fields))
