"""The two model calls that an adapter may need, without a client library."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import httpx

from .base import Conversation, Service


def embed(service: Service, texts: Sequence[str]) -> list[list[float]]:
    items = _post(service, "embeddings", input=list(texts))["data"]
    return [item["embedding"] for item in sorted(items, key=lambda item: item.get("index", 0))]


def chat(service: Service, messages: Conversation) -> str:
    return _post(service, "chat/completions", messages=messages)["choices"][0]["message"]["content"] or ""


def _post(service: Service, path: str, **fields: object) -> Any:
    headers = {"authorization": f"Bearer {service.key}"}
    response = _client().post(f"{service.url}/{path}", json={"model": service.model, **fields}, headers=headers)
    return response.raise_for_status().json()


@cache
def _client() -> httpx.Client:
    """A service is on loopback, and keeps the time itself."""
    return httpx.Client(trust_env=False, timeout=None, verify=False)
