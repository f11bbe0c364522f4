"""StructMem: the LightMem library in its event mode, with cross-event summaries, on embedded Qdrant."""

# The library is optional, and has no type annotations.
# pyright: basic, reportMissingImports=false

from __future__ import annotations

import os
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from .base import Conversation, Setup

_KNOWN_MODEL = "gpt-4o-mini"
"""The library picks a tokenizer by the model's name, and uses it only to size its buffer."""
_MAX_TOKENS = 4096


def _config(setup: Setup) -> dict[str, object]:
    width, llm, embedder = setup.width(), setup.llm, setup.embedder

    def store(name: str) -> dict[str, object]:
        where = {"collection_name": f"{setup.user}_{name}", "path": str(setup.folder / "qdrant" / name)}
        return {"model_name": "qdrant", "configs": {**where, "embedding_model_dims": width, "on_disk": True}}

    manager = {"model": _KNOWN_MODEL, "api_key": llm.key, "openai_base_url": llm.url, "max_tokens": _MAX_TOKENS}
    embedding = {"model": embedder.model, "api_key": embedder.key, "openai_base_url": embedder.url}
    return {
        "extraction_mode": "event",
        "pre_compress": True,
        "pre_compressor": {"model_name": "llmlingua-2", "configs": {}},
        # Without segmentation it stores nothing.
        "topic_segment": True,
        "precomp_topic_shared": True,
        "topic_segmenter": {"model_name": "llmlingua-2"},
        "messages_use": "user_only",
        "metadata_generate": True,
        "text_summary": True,
        "memory_manager": {"model_name": "openai", "configs": manager},
        "text_embedder": {"model_name": "openai", "configs": embedding},
        "index_strategy": "embedding",
        "retrieve_strategy": "embedding",
        "embedding_retriever": store("entries"),
        "summary_retriever": store("summaries"),
        "update": "offline",
    }


class StructMem:
    def __init__(self, setup: Setup) -> None:
        # With this set, the library would go to OpenRouter, whatever address it is given.
        os.environ.pop("OPENROUTER_API_KEY", None)
        from lightmem.memory import lightmem

        lightmem.GLOBAL_LAST_SUMMARY_TIME = None  # How far an earlier store in this process was summarised.
        self._memory = memory = lightmem.LightMemory.from_config(_config(setup))
        memory.manager.config.model = setup.llm.model
        # Its own embedder always sends `dimensions`, which many models refuse.
        memory.text_embedder = SimpleNamespace(
            embed=lambda text: setup.embed([text])[0] if isinstance(text, str) else setup.embed(text)
        )
        self._stores = {"memory": memory.embedding_retriever, "summary": memory.summary_retriever}
        """By the field that holds a record's text."""

    def store_conversation(self, conversation: Conversation) -> None:
        """The library counts on a reply after each message, and extracts nothing from it."""
        about = {"time_stamp": f"{datetime.now():%Y-%m-%d %H:%M:%S}", "speaker_id": "user", "speaker_name": "User"}
        for message in conversation:
            if message["role"] == "user":
                self._memory.add_memory([{**message, **about}, {"role": "assistant", "content": "", **about}])

    def finalize(self) -> None:
        # With messages of its own, a forced add would drop the segments that they push out of the buffer.
        self._memory.add_memory([], force_segment=True, force_extract=True)
        self._memory.summarize(process_all=True)
        self._memory.construct_update_queue_all_entries()
        self._memory.offline_update_all_entries()

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        """Entries and summaries compete for the `k` places. The library's `retrieve` leaves summaries out."""
        vector = self._memory.text_embedder.embed(query)
        hits: list[tuple[Any, str]] = [
            (hit["score"], hit["payload"][field])
            for field, store in self._stores.items()
            for hit in store.search(vector, limit=k, return_full=True)
        ]
        return [text for _, text in sorted(hits, key=lambda hit: -hit[0])[:k]]

    def get_all_memories(self) -> list[str]:
        return [
            point["payload"][field]
            for field, store in self._stores.items()
            for point in store.get_all(with_vectors=False)
        ]

    def close(self) -> None:
        for store in self._stores.values():
            store.client.close()
