"""No memory system at all: everything that was said goes into the prompt."""

from __future__ import annotations

import json

from .base import Conversation, Setup


class LongContext:
    def __init__(self, setup: Setup) -> None:
        self._file = setup.folder / "history.json"
        self._said: list[str] = json.loads(self._file.read_bytes()) if self._file.exists() else []

    def store_conversation(self, conversation: Conversation) -> None:
        self._said += [message["content"] for message in conversation if message["role"] == "user"]
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps(self._said))
        draft.replace(self._file)

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        return self._said

    def get_all_memories(self) -> list[str]:
        return self._said
