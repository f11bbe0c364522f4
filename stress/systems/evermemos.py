"""EverMemOS, through the API of the everos server that the user names. The server has models of its own."""

from __future__ import annotations

import time
import uuid
from typing import Any

import httpx

from ...errors import MemtapError
from .base import Conversation, Setup

_MOST = 100
"""The server's limit on hits, and on a page."""
_PATIENCE_SECONDS = 600
_POLL_SECONDS = 1.0
_QUIET_POLLS = 4
"""An episode's facts follow it in the background, and no call says when they are done."""


class EverMemOS:
    def __init__(self, setup: Setup) -> None:
        self._user = setup.user
        self._client = httpx.Client(base_url=setup.target or "", trust_env=False, timeout=_PATIENCE_SECONDS)
        self._promised: int = self._page(1, size=1)["total_count"]
        """The least number of episodes that the server will list, once it has indexed them."""

    def store_conversation(self, conversation: Conversation) -> None:
        """A session of its own, flushed at once: the server would otherwise wait for the topic to change."""
        session, now = uuid.uuid4().hex, time.time_ns() // 1_000_000
        messages = [
            {**message, "sender_id": self._user if message["role"] == "user" else "assistant", "timestamp": now + n}
            for n, message in enumerate(conversation)
            if message["role"] in ("user", "assistant")
        ]
        added = self._call("add", session_id=session, messages=messages)
        flushed = self._call("flush", session_id=session)
        self._promised += "extracted" in (added["status"], flushed["status"])

    def finalize(self) -> None:
        deadline, quiet = time.monotonic() + _PATIENCE_SECONDS, 0
        while quiet < _QUIET_POLLS:
            listed = self._page(1, size=1)["total_count"]
            quiet = quiet + 1 if listed >= self._promised and not self._is_indexing() else 0
            if time.monotonic() > deadline:
                raise MemtapError(
                    f"EverMemOS lists {listed} of {self._promised} episodes, and is not done after "
                    f"{_PATIENCE_SECONDS} seconds. Run `everos cascade status` on the server."
                )
            time.sleep(_POLL_SECONDS)

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        found = self._call("search", user_id=self._user, query=query, top_k=min(k, _MOST))
        return [episode["episode"] for episode in found["episodes"]]

    def get_all_memories(self) -> list[str]:
        texts: list[str] = []
        while True:
            episodes = self._page(len(texts) // _MOST + 1, size=_MOST)["episodes"]
            texts += [episode["episode"] for episode in episodes]
            if len(episodes) < _MOST:
                return texts

    def close(self) -> None:
        self._client.close()

    def _page(self, page: int, *, size: int) -> Any:
        return self._call("get", user_id=self._user, memory_type="episode", page=page, page_size=size)

    def _is_indexing(self) -> bool:
        health = self._client.get("/health")
        cascade = health.json().get("cascade") if health.is_success else None
        return bool(cascade and cascade["pending"])

    def _call(self, name: str, **fields: object) -> Any:
        path = f"/api/v2/memory/{name}"
        response = self._client.post(path, json=fields)
        if not response.is_success:
            hint = " Is this the address of an everos server?" * (response.status_code == 404)
            raise MemtapError(f"EverMemOS answered {path} with {response.status_code}: {response.text[:300]}{hint}")
        return response.json()["data"]
