"""The mem0ai library, on an embedded Qdrant or on the Qdrant server that the user names."""

# mem0ai has no type annotations.
# pyright: basic

from __future__ import annotations

import sys
from typing import Any, cast

from .base import Conversation, Service, Setup
from .rag import qdrant

_ALL = 100_000


def _openai(service: Service) -> dict[str, object]:
    return {
        "provider": "openai",
        "config": {"model": service.model, "openai_base_url": service.url, "api_key": service.key},
    }


class Mem0:
    def __init__(self, setup: Setup) -> None:
        # Where spaCy happens to be installed, mem0 would download a model for it.
        sys.modules.setdefault("spacy", cast(Any, None))
        from mem0 import Memory

        self._user, self._client = setup.user, qdrant(setup)
        store = {"client": self._client, "collection_name": setup.user, "embedding_model_dims": setup.width()}
        self._memory = Memory.from_config(
            {
                "llm": _openai(setup.llm),
                "embedder": _openai(setup.embedder),
                "vector_store": {"provider": "qdrant", "config": {**store, "path": str(setup.folder / "qdrant")}},
                "history_db_path": str(setup.folder / "history.db"),
            }
        )

    def store_conversation(self, conversation: Conversation) -> None:
        self._memory.add(conversation, user_id=self._user)

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        return _texts(self._memory.search(query, filters={"user_id": self._user}, top_k=k))

    def get_all_memories(self) -> list[str]:
        return _texts(self._memory.get_all(filters={"user_id": self._user}, top_k=_ALL))

    def close(self) -> None:
        self._client.close()


def _texts(found: Any) -> list[str]:
    return [hit["memory"] for hit in found["results"]]
