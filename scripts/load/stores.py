"""The calls of qdrant-client and chromadb, as Mem0 2.x makes them."""

from __future__ import annotations

from dataclasses import dataclass
from email.utils import formatdate

import numpy as np
import orjson

from .calls import EPOCH, Call, Headers, as_base64

WIDTH = 1536
STORE_KEY = "7hQx2LmV9cRt4WbN6yZk1PdF8sGj3AeU"

_CLIENT: Headers = (
    ("Accept", "*/*"),
    ("Accept-Encoding", "gzip, deflate, br, zstd"),
    ("Connection", "keep-alive"),
    ("Content-Type", "application/json"),
)
_SERVER: Headers = (("content-type", "application/json"), ("date", formatdate(EPOCH, usegmt=True)))


@dataclass(frozen=True, slots=True)
class Memory:
    id: str
    payload: dict[str, str]


Hits = list[tuple[Memory, float]]
"""With their similarities, best first."""


def _call(client: Headers, method: str, path: str, request: object, response: object, status: int = 200) -> Call:
    body = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
    return Call("store", method, path, client, body, status, _SERVER, [orjson.dumps(response)])


class Qdrant:
    """Vectors go as the decimals that the embedder sent, or widened to 17 digits if it sent base64."""

    _HEADERS = (*_CLIENT, ("api-key", STORE_KEY), ("User-Agent", "python-client/1.21.0 python/3.12.1"))

    def __init__(self, widened: bool) -> None:
        self._type = np.float64 if widened else np.float32

    def create(self) -> Call:
        vectors = {"size": WIDTH, "distance": "Cosine", "on_disk": False}
        return self._call("PUT", "", {"vectors": vectors, "sparse_vectors": {"bm25": {"modifier": "idf"}}}, True)

    def query(self, user: str, vector: np.ndarray, limit: int, hits: Hits) -> Call:
        request = {
            "query": {"nearest": vector.astype(self._type)},
            "filter": {"must": [{"key": "user_id", "match": {"value": user}}]},
            "limit": limit,
            "with_vector": False,
            "with_payload": True,
        }
        points = [{"id": hit.id, "version": 0, "score": score, "payload": hit.payload} for hit, score in hits]
        return self._call("POST", "/points/query", request, {"points": points})

    def add(self, memories: list[Memory], vectors: np.ndarray) -> Call:
        points = [
            {"id": memory.id, "vector": {"": vector.astype(self._type)}, "payload": memory.payload}
            for memory, vector in zip(memories, vectors, strict=True)
        ]
        return self._call("PUT", "/points?wait=true", {"points": points}, {"operation_id": 0, "status": "completed"})

    def _call(self, method: str, path: str, request: object, result: object) -> Call:
        response = {"result": result, "status": "ok", "time": 0.0012}
        return _call(self._HEADERS, method, f"/collections/memories{path}", request, response)


class Chroma:
    """Vectors go widened to 17 digits in a query, and as base64 in a write."""

    _HEADERS = (*_CLIENT, ("User-Agent", "Chroma Python Client v1.5.9 (https://github.com/chroma-core/chroma)"))
    _COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"
    _ID = "5b0c7a52-9d1e-4c36-8f47-2e6a1d93b7c8"

    def create(self) -> Call:
        request = {"name": "memories", "metadata": None, "configuration": None, "schema": None, "get_or_create": True}
        response = {"id": self._ID, "name": "memories", "configuration_json": {"hnsw": {"space": "l2"}}}
        return _call(self._HEADERS, "POST", self._COLLECTIONS, request, response | {"dimension": None})

    def query(self, user: str, vector: np.ndarray, limit: int, hits: Hits) -> Call:
        include = ["metadatas", "documents", "distances"]
        request = {
            "ids": None,
            "query_embeddings": [vector.astype(np.float64)],
            "n_results": limit,
            "where": {"user_id": {"$eq": user}},
            "where_document": None,
            "include": include,
        }
        response = {
            "ids": [[hit.id for hit, _ in hits]],
            "embeddings": None,
            "documents": [[None] * len(hits)],
            "uris": None,
            "metadatas": [[hit.payload for hit, _ in hits]],
            "distances": [[round(2 - 2 * score, 7) for _, score in hits]],
            "include": include,
        }
        return _call(self._HEADERS, "POST", f"{self._COLLECTIONS}/{self._ID}/query", request, response)

    def add(self, memories: list[Memory], vectors: np.ndarray) -> Call:
        request = {
            "ids": [memory.id for memory in memories],
            "embeddings": [as_base64(vector) for vector in vectors],
            "metadatas": [memory.payload for memory in memories],
            "documents": None,
            "uris": None,
        }
        return _call(self._HEADERS, "POST", f"{self._COLLECTIONS}/{self._ID}/add", request, {}, 201)
