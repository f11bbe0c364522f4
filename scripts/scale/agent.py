"""One user's traffic, in the shapes that mem0ai 2.2 sends to OpenAI and Chroma."""

from __future__ import annotations

import base64
import hashlib
import json
import random
import uuid
from array import array
from collections import deque
from collections.abc import Sequence
from typing import Any

import msgspec
from memtap.model import SECOND, Exchange, Micros, iso

from .language import STOCK_FACTS, STOCK_QUESTIONS, STOCK_REPLIES, Talker, Told

Record = dict[str, str]

NARROW = 8
"""The width of vectors, unless storage is measured. The graph keeps only their hashes, so no look-up depends on it."""

_UPSTREAMS = {"openai": "https://api.openai.com", "chroma": "http://localhost:8000"}
_HEADERS = {"content-type": "application/json"}
_COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"
_COLLECTION = "0b6f3c1e-7c52-4d0a-9a55-3f1d2e8c4b77"

_SEARCH_HITS, _CONTEXT_HITS, _LAST_MESSAGES, _INSTRUCTION_CHARS = 60, 10, 10, 33_653
"""As in Mem0."""
_IN_PROMPT = 5
_STOCK, _UPDATES, _DELETES = 0.15, 0.04, 0.02
"""Shares of the turns."""

_writer = Talker(random.Random("instructions"))
_INSTRUCTIONS = "\n".join(["\n\n# ROLE\n\nYou are a Memory Extractor.", *(_writer.advice(2) for _ in range(400))])


class Agent:
    def __init__(self, user: str, start: Micros, width: int = NARROW) -> None:
        self.user, self.now = user, start
        self.rng = random.Random(user)
        self.talker = Talker(self.rng)
        self.memories: dict[str, Record] = {}
        self._width = width
        self._exchanges: list[Exchange] = []
        self._last_messages: deque[str] = deque(maxlen=_LAST_MESSAGES)

    def take(self) -> list[Exchange]:
        """The exchanges since the last time."""
        taken, self._exchanges = self._exchanges, []
        return taken

    def open_collection(self) -> None:
        described = {"id": _COLLECTION, "name": "mem0", "dimension": None}
        self._call("chroma", _COLLECTIONS, {"name": "mem0", "get_or_create": True}, described)

    def small_talk(self, facts: int) -> None:
        """An ordinary turn, which tells this many facts unless it is one that everybody has."""
        rng, talker = self.rng, self.talker
        if rng.random() < _STOCK:
            told = [fact for fact in rng.sample(STOCK_FACTS, rng.randint(0, 1)) if not self._knows(fact)]
            said, reply = told[0].said if told else rng.choice(STOCK_QUESTIONS), rng.choice(STOCK_REPLIES)
        else:
            told = [talker.fact() for _ in range(facts)]
            said, reply = " ".join([*(f.said for f in told), talker.question()]), talker.advice(rng.randint(1, 4))
        self.answer(said, reply)
        _, added = self.add(said, reply, [fact.memory for fact in told])
        if added and (chance := rng.random()) < _UPDATES + _DELETES:
            if chance < _UPDATES:
                self.update(added[0], talker.fact().memory)
            else:
                self.delete(added[0])

    def answer(self, question: str, reply: str, **placed: str) -> tuple[str, str]:
        """A search, then a prompt with its best hits. Returns the ids of both."""
        self.now += self.rng.randint(5 * SECOND, 60 * SECOND)
        search, hits = self._search(question, _SEARCH_HITS, **placed)
        notes = "".join(f"- {hit['data']}\n" for hit in hits[:_IN_PROMPT])
        system = f"You are a helpful assistant. Answer from the memories.\nUser memories:\n{notes}"
        return search, self.chat([("system", system), ("user", question)], reply)

    def add(self, said: str, reply: str, memories: Sequence[str]) -> tuple[str, list[str]]:
        """Returns the extraction's id and those of the new memories."""
        new = f"user: {said}\nassistant: {reply}\n"
        _, existing = self._search(new.replace("\n", " "), _CONTEXT_HITS)
        day = iso(self.now)[:10]
        sections = {
            "Summary": "",
            "Last k Messages": "".join(self._last_messages),
            "Recently Extracted Memories": "[]",
            "Existing Memories": json.dumps([{"id": str(i), "text": hit["data"]} for i, hit in enumerate(existing)]),
            "New Messages": new,
            "Observation Date": day,
            "Current Date": day,
        }
        prompt = "".join(f"## {heading}\n{text}\n\n" for heading, text in sections.items()) + "# Output:"
        found = [{"id": str(i), "text": text, "attributed_to": "user"} for i, text in enumerate(memories)]
        messages = [("system", _INSTRUCTIONS[:_INSTRUCTION_CHARS]), ("user", prompt)]
        extraction = self.chat(messages, json.dumps({"memory": found}))
        self._last_messages += [f"user: {said[:300]}\n", f"assistant: {reply[:300]}\n"]
        ids = [str(uuid.UUID(int=self.rng.getrandbits(128), version=4)) for _ in memories]
        if memories:
            self._write("add", ids, memories, self._embed(memories))
        return extraction, ids

    def update(self, memory: str, text: str) -> None:
        vectors = self._embed([text])
        self._get(memory)
        self._write("update", [memory], [text], vectors)

    def delete(self, memory: str) -> str:
        self._get(memory)
        del self.memories[memory]
        return self._store("delete", {"ids": [memory]}, {"deleted": 1})

    def chat(self, messages: Sequence[tuple[str, str]], reply: str) -> str:
        request = {"model": "gpt-5-mini", "messages": [{"role": role, "content": text} for role, text in messages]}
        response = {
            "id": f"chatcmpl-{self.rng.getrandbits(116):029x}",
            "object": "chat.completion",
            "model": "gpt-5-mini",
            "choices": [{"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": sum(len(t) for _, t in messages) // 4, "completion_tokens": len(reply) // 4},
        }
        return self._call("openai", "/v1/chat/completions", request, response, 2 * SECOND)

    def _knows(self, fact: Told) -> bool:
        return any(record["data"] == fact.memory for record in self.memories.values())

    def _embed(self, texts: Sequence[str]) -> list[array[float]]:
        vectors = [_vector(text, self._width) for text in texts]
        request = {"input": texts, "model": "text-embedding-3-small", "encoding_format": "float"}
        data = [{"object": "embedding", "index": i, "embedding": vector} for i, vector in enumerate(vectors)]
        response = {"object": "list", "data": data, "usage": {"prompt_tokens": sum(map(len, texts)) // 4}}
        self._call("openai", "/v1/embeddings", request, response, SECOND // 5)
        return [array("f", vector) for vector in vectors]

    def _search(self, query: str, limit: int, first: str = "", without: str = "") -> tuple[str, list[Record]]:
        """The ranking is chance: no verdict rests on whether it is a good one."""
        [vector] = self._embed([query])
        drawn = self.rng.sample(list(self.memories), min(limit + 1, len(self.memories)))
        ids = [id for id in dict.fromkeys([first, *drawn]) if id not in ("", without)][:limit]
        hits = [self.memories[id] for id in ids]
        request = {"query_embeddings": [vector.tolist()], "n_results": limit, "where": {"user_id": self.user}}
        distances = sorted(round(self.rng.uniform(0.4, 1.6), 7) for _ in ids)
        found = {"ids": [ids], "documents": [[None] * len(ids)], "metadatas": [hits], "distances": [distances]}
        return self._store("query", request, found), hits

    def _get(self, memory: str) -> None:
        found = {"ids": [memory], "documents": [None], "metadatas": [self.memories[memory]]}
        self._store("get", {"ids": [memory]}, found)

    def _write(self, verb: str, ids: Sequence[str], texts: Sequence[str], vectors: Sequence[array[float]]) -> None:
        at = iso(self.now)
        for id, text in zip(ids, texts, strict=True):
            self.memories[id] = {
                "user_id": self.user,
                "data": text,
                "text_lemmatized": text,
                "hash": hashlib.md5(text.encode()).hexdigest(),
                "created_at": self.memories.get(id, {}).get("created_at", at),
                "updated_at": at,
                "attributed_to": "user",
            }
        embeddings = [base64.b64encode(vector).decode() for vector in vectors]
        self._store(verb, {"ids": ids, "embeddings": embeddings, "metadatas": [self.memories[id] for id in ids]}, {})

    def _store(self, verb: str, request: Any, response: Any) -> str:
        return self._call("chroma", f"{_COLLECTIONS}/{_COLLECTION}/{verb}", request, response)

    def _call(self, route: str, target: str, request: Any, response: Any, takes: Micros = SECOND // 50) -> str:
        """Returns the id of the call's first operation."""
        start = self.now + self.rng.randint(500, 3000)
        self.now = start + self.rng.randint(takes // 2, takes * 3 // 2)
        id = f"{start:013x}{self.rng.getrandbits(12):03x}"
        self._exchanges.append(
            Exchange(
                *(id, start, self.now, route, _UPSTREAMS[route], "POST", target),
                *(_HEADERS, msgspec.json.encode(request), 200, _HEADERS, msgspec.json.encode(response)),
                connection=f"{route}-{self.rng.randrange(16)}",  # A pool that all users share.
            )
        )
        return f"{id}.0"


def _vector(text: str, width: int) -> list[float]:
    """Equal texts get equal vectors. Nine decimals, as OpenAI prints."""
    return [(number >> 5) / 1e9 for number in array("i", hashlib.shake_128(text.encode()).digest(4 * width))]
