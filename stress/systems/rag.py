"""Plain retrieval: each message is one record, found by its embedding. Embedded, unless a server is named."""

# The clients' own annotations are incomplete.
# pyright: basic

from __future__ import annotations

import uuid
from typing import Any
from urllib.parse import urlsplit

from ...attribution.transport import key_in
from .base import Conversation, Setup

_PAGE = 250


def _records(conversation: Conversation) -> tuple[list[str], list[str]]:
    """Ids and texts. An id follows from its text, so a write that is repeated after a crash adds nothing."""
    texts = list(dict.fromkeys(message["content"] for message in conversation if message["role"] == "user"))
    return [str(uuid.uuid5(uuid.NAMESPACE_OID, text)) for text in texts], texts


def server_key(variable: str) -> str | None:
    return key_in(variable) or None


class ChromaRag:
    def __init__(self, setup: Setup) -> None:
        import chromadb
        from chromadb.config import Settings

        self._setup, self._owner = setup, {"user_id": setup.user}
        settings = Settings(anonymized_telemetry=False)
        if setup.target:
            headers = {"x-chroma-token": key} if (key := server_key("CHROMA_API_KEY")) else None
            port = urlsplit(setup.target).port or 80
            client = chromadb.HttpClient(setup.target, port, headers=headers, settings=settings)
        else:
            client = chromadb.PersistentClient(str(setup.folder / "chroma"), settings)
        self._collection: Any = client.get_or_create_collection(
            setup.user, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def store_conversation(self, conversation: Conversation) -> None:
        ids, texts = _records(conversation)
        self._collection.upsert(ids, self._setup.embed(texts), documents=texts, metadatas=[self._owner] * len(ids))

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        return self._collection.query(self._setup.embed([query]), n_results=k, where=self._owner)["documents"][0]

    def get_all_memories(self) -> list[str]:
        return self._collection.get(where=self._owner)["documents"]


def qdrant(setup: Setup) -> Any:
    from qdrant_client import QdrantClient

    if setup.target:
        return QdrantClient(setup.target, api_key=server_key("QDRANT_API_KEY"), check_compatibility=False)
    return QdrantClient(path=str(setup.folder / "qdrant"))


class QdrantRag:
    def __init__(self, setup: Setup) -> None:
        from qdrant_client import models

        self._setup, self._models, self._client = setup, models, qdrant(setup)
        self._name = setup.user
        self._own = models.Filter(
            must=[models.FieldCondition(key="user_id", match=models.MatchValue(value=setup.user))]
        )
        if not self._client.collection_exists(self._name):
            shape = models.VectorParams(size=setup.width(), distance=models.Distance.COSINE)
            self._client.create_collection(self._name, shape)
            if setup.target:  # In strict mode, a server refuses to filter on a field with no index.
                self._client.create_payload_index(self._name, "user_id", models.PayloadSchemaType.KEYWORD)

    def store_conversation(self, conversation: Conversation) -> None:
        ids, texts = _records(conversation)
        points = [
            self._models.PointStruct(id=id, vector=vector, payload={"text": text, "user_id": self._setup.user})
            for id, text, vector in zip(ids, texts, self._setup.embed(texts), strict=True)
        ]
        self._client.upsert(self._name, points)

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        found = self._client.query_points(self._name, self._setup.embed([query])[0], query_filter=self._own, limit=k)
        return [point.payload["text"] for point in found.points]

    def get_all_memories(self) -> list[str]:
        texts, offset = [], None
        while True:
            points, offset = self._client.scroll(self._name, self._own, limit=_PAGE, offset=offset)
            texts += [point.payload["text"] for point in points]
            if offset is None:
                return texts

    def close(self) -> None:
        self._client.close()
