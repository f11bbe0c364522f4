"""A call, and how OpenAI's SDK and service spell theirs."""

from __future__ import annotations

import base64
import random
import re
from dataclasses import dataclass
from email.utils import formatdate
from typing import Literal

import numpy as np
import orjson

Headers = tuple[tuple[str, str], ...]
Message = dict[str, str]

KEY = "sk-proj-Zk3vQ8nLw2Rb7TfYh5XcJ9mAe4UdG6sPq1NiV0oKxHtBrWyC"
EPOCH = 1_780_000_000
"""The time inside payloads, so that a seed always gives the same bytes."""
CHAT_MODEL = "gpt-4o-mini"
EMBEDDING_MODEL = "text-embedding-3-small"
EVENT_STREAM = "text/event-stream; charset=utf-8"

_SDK: Headers = (
    ("Accept-Encoding", "gzip, deflate, br"),
    ("Connection", "keep-alive"),
    ("Authorization", f"Bearer {KEY}"),
    ("Accept", "application/json"),
    ("Content-Type", "application/json"),
    ("User-Agent", "OpenAI/Python 3.76.1"),
    ("X-Stainless-Lang", "python"),
    ("X-Stainless-Package-Version", "3.76.1"),
    ("X-Stainless-OS", "Linux"),
    ("X-Stainless-Arch", "x64"),
    ("X-Stainless-Runtime", "CPython"),
    ("X-Stainless-Runtime-Version", "3.12.1"),
    ("X-Stainless-Async", "false"),
    ("x-stainless-retry-count", "0"),
    ("x-stainless-read-timeout", "600"),
)
_TOKEN = re.compile(r" ?\w+|[^\w ]")


@dataclass(frozen=True, slots=True)
class Call:
    """Whoever sends it adds `Host` and the framing headers."""

    route: Literal["llm", "store"]
    method: str
    path: str
    request_headers: Headers
    request_body: bytes
    status: int
    response_headers: Headers
    pieces: list[bytes]
    """The response body: one piece for each event of a stream, or else one in all."""

    @property
    def streamed(self) -> bool:
        return len(self.pieces) > 1

    @property
    def response_body(self) -> bytes:
        return b"".join(self.pieces)


class OpenAI:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._calls = 0

    @property
    def clock(self) -> int:
        return EPOCH + self._calls // 50

    def completion(self, messages: list[Message], reply: str, **options: object) -> Call:
        request = orjson.dumps({"model": CHAT_MODEL, "messages": messages, **options})
        message = {"role": "assistant", "content": reply, "refusal": None, "annotations": []}
        asked, said = len(request) // 4, len(reply) // 4
        response = {
            **self._envelope("chat.completion"),
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said},
        }
        return self._call("/v1/chat/completions", request, [orjson.dumps(response, option=orjson.OPT_INDENT_2)])

    def stream(self, messages: list[Message], reply: str) -> Call:
        """One event for each word or mark, padded with random letters as the service does."""
        request = orjson.dumps({"model": CHAT_MODEL, "messages": messages, "stream": True})
        event = b"data: " + orjson.dumps(self._envelope("chat.completion.chunk"))[:-1]
        event += b',"choices":[{"index":0,"delta":%b,"logprobs":null,"finish_reason":%b}],"obfuscation":"%b"}\n\n'
        deltas = [
            (b'{"role":"assistant","content":"","refusal":null}', b"null"),
            *((b'{"content":%b}' % orjson.dumps(token), b"null") for token in _TOKEN.findall(reply)),
            (b"{}", b'"stop"'),
        ]
        padding = base64.b64encode(self._rng.randbytes(12 * len(deltas)), b"xy")
        events = [
            event % (delta, finish, padding[16 * n : 16 * n + -len(delta) % 16])
            for n, (delta, finish) in enumerate(deltas)
        ]
        return self._call("/v1/chat/completions", request, [*events, b"data: [DONE]\n\n"], EVENT_STREAM)

    def embeddings(self, texts: list[str], vectors: np.ndarray, encoding: str) -> Call:
        request = orjson.dumps({"model": EMBEDDING_MODEL, "input": texts, "encoding_format": encoding})
        data = [
            {"object": "embedding", "index": n, "embedding": vector if encoding == "float" else as_base64(vector)}
            for n, vector in enumerate(vectors)
        ]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), len(request) // 4)
        response = {"object": "list", "data": data, "model": EMBEDDING_MODEL, "usage": usage}
        return self._call("/v1/embeddings", request, [orjson.dumps(response, option=orjson.OPT_SERIALIZE_NUMPY)])

    def _envelope(self, kind: str) -> dict[str, object]:
        return {
            "id": "chatcmpl-" + base64.b64encode(self._rng.randbytes(21), b"xy").decode(),
            "object": kind,
            "created": self.clock,
            "model": f"{CHAT_MODEL}-2024-07-18",
            "service_tier": "default",
            "system_fingerprint": "fp_560af6e559",
        }

    def _call(self, path: str, request: bytes, pieces: list[bytes], content_type: str = "application/json") -> Call:
        self._calls += 1
        bits = self._rng.getrandbits
        headers = (
            ("Date", formatdate(self.clock, usegmt=True)),
            ("Content-Type", content_type),
            ("access-control-expose-headers", "X-Request-ID"),
            ("openai-organization", "example-labs"),
            ("openai-processing-ms", str(100 + bits(11))),
            ("openai-version", "2020-10-01"),
            ("x-ratelimit-limit-requests", "30000"),
            ("x-ratelimit-limit-tokens", "150000000"),
            ("x-ratelimit-remaining-requests", str(29999 - bits(6))),
            ("x-ratelimit-remaining-tokens", str(149_999_999 - bits(16))),
            ("x-ratelimit-reset-requests", f"{bits(6)}ms"),
            ("x-ratelimit-reset-tokens", f"{bits(4)}ms"),
            ("x-request-id", f"req_{bits(128):032x}"),
            ("strict-transport-security", "max-age=31536000; includeSubDomains; preload"),
            ("cf-cache-status", "DYNAMIC"),
            ("X-Content-Type-Options", "nosniff"),
            ("Server", "cloudflare"),
            ("CF-RAY", f"{bits(64):016x}-AMS"),
            ("alt-svc", 'h3=":443"; ma=86400'),
        )
        return Call("llm", "POST", path, _SDK, request, 200, headers, pieces)


def as_base64(vector: np.ndarray) -> str:
    return base64.b64encode(vector.tobytes()).decode()
