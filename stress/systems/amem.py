"""The a-mem library, on its embedded Chroma. Each message of the user is one note."""

# The library is optional, and has no type annotations.
# pyright: basic, reportMissingImports=false

from __future__ import annotations

import os
from typing import Any

from .base import Conversation, Setup


class AMem:
    def __init__(self, setup: Setup) -> None:
        # litellm, which it imports, would fetch a price list.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        import chromadb
        from agentic_memory import retrievers
        from agentic_memory.memory_system import AgenticMemorySystem

        class Embedder(chromadb.EmbeddingFunction):
            def __init__(self, model_name: str) -> None:
                pass

            def __call__(self, input: Any) -> Any:
                return setup.embed(input)

        # It has no setting for the embedder, and systems compare fairly only on the same one.
        retrievers.SentenceTransformerEmbeddingFunction = Embedder
        # Nor for the model's address, which it takes from OPENAI_BASE_URL.
        self._memory = AgenticMemorySystem(
            llm_model=setup.llm.model, api_key=setup.llm.key, storage_path=str(setup.folder / "chroma")
        )

    def store_conversation(self, conversation: Conversation) -> None:
        for message in conversation:
            if message["role"] == "user":
                self._memory.add_note(message["content"])

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        """`search` names notes without their text. `search_agentic` would return nothing for a failed search."""
        return [_text(self._memory.read(hit["id"])) for hit in self._memory.search(query, k)]

    def get_all_memories(self) -> list[str]:
        ids = self._memory.retriever.collection.get()["ids"]
        return [_text(self._memory.read(id)) for id in ids]


def _text(note: Any) -> str:
    return f"{note.content} (context: {note.context})"
