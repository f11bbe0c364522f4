"""Seeded, endless traffic in which no two calls are the same.

    for call in itertools.islice(calls("mem0", seed=1), 1000):
        send(call.route, call.method, call.path, call.request_headers, call.request_body)

A call's `route` is `llm` or `store`, and its path is the one that the upstream sees.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import random
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import numpy as np

from .calls import Call, Message, OpenAI
from .prose import Prose
from .stores import WIDTH, Chroma, Hits, Memory, Qdrant

Episode = list[Call]

USERS = 200
"""Active at once. They take turns, so that fewer connections than this never hold two episodes of one user."""
TURNS_PER_CHAT = (2, 10)
TURNS_PER_USER = (10, 70)
"""After that a new user takes the place, which keeps the mix of sizes steady however long the traffic runs."""

# Mem0 2.2.1: the length of its extraction prompt, and what it fetches for an add and for a search.
_EXTRACTOR_LENGTH = 33_653
_CONTEXT_HITS, _SEARCH_HITS = 10, 60
_EARLIER_MESSAGES, _EARLIER_LENGTH = 10, 300
_MEMORIES_IN_PROMPT = 5


def episodes(workload: str, seed: int = 0) -> Iterator[Episode]:
    """The calls of one episode must be made in order. Episodes may overlap."""
    return WORKLOADS[workload](random.Random(f"{workload} {seed}"))


def calls(workload: str, seed: int = 0) -> Iterator[Call]:
    return itertools.chain.from_iterable(episodes(workload, seed))


def _message(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def _chats(rng: random.Random, streamed: bool) -> Iterator[Episode]:
    prose, openai = Prose(rng), OpenAI(rng)
    systems = [prose.instructions("You are a helpful planning assistant.", rng.randint(800, 2000)) for _ in range(8)]

    def chat() -> Iterator[Episode]:
        messages = [_message("system", rng.choice(systems))]
        for _ in range(rng.randint(*TURNS_PER_CHAT)):
            messages.append(_message("user", f"I {prose.deed()}. {prose.question()}"))
            reply = prose.advice(rng.randint(4, 8))
            yield [(openai.stream if streamed else openai.completion)(messages, reply)]
            messages.append(_message("assistant", reply))

    return _taking_turns(chat)


def _taking_turns(newcomer: Callable[[], Iterator[Episode]]) -> Iterator[Episode]:
    active = deque(newcomer() for _ in range(USERS))
    while True:
        if episode := next(active[0], None):
            yield episode
            active.rotate(-1)
        else:
            active[0] = newcomer()


@dataclass
class _User:
    id: str
    memories: list[Memory] = field(default_factory=list)
    earlier: deque[Message] = field(default_factory=lambda: deque(maxlen=_EARLIER_MESSAGES))


class _Mem0Agent:
    """On each turn it searches, answers with the best hits in its prompt, and adds the turn: eight calls."""

    def __init__(self, rng: random.Random, store: Qdrant | Chroma, encoding: str) -> None:
        self._rng, self._store, self._encoding = rng, store, encoding
        self._prose, self._openai = Prose(rng), OpenAI(rng)
        self._noise = np.random.default_rng(rng.getrandbits(64))
        self._extractor = self._prose.instructions("\n\n# ROLE\n\nYou are a Memory Extractor.", _EXTRACTOR_LENGTH)
        self._system = self._prose.instructions("You are a personal assistant with a memory.", 600)

    def episodes(self) -> Iterator[Episode]:
        yield [self._store.create()]
        yield from _taking_turns(self._life)

    def _life(self) -> Iterator[Episode]:
        user = _User(f"user-{self._rng.getrandbits(40):010x}")
        for _ in range(self._rng.randint(*TURNS_PER_USER)):
            deeds = [self._prose.deed() for _ in range(self._rng.randint(1, 3))]
            said = "".join(f"I {deed}. " for deed in deeds) + self._prose.question()
            turn = [_message("user", said), _message("assistant", self._prose.advice(self._rng.randint(2, 5)))]
            yield [*self._answer(user, turn), *self._add(user, turn, [f"User {deed}" for deed in deeds])]

    def _answer(self, user: _User, turn: list[Message]) -> Episode:
        search, hits = self._search(user, turn[0]["content"], _SEARCH_HITS)
        notes = "".join(f"\n- {memory.payload['data']}" for memory, _ in hits[:_MEMORIES_IN_PROMPT])
        system = _message("system", f"{self._system}\n\nWhat you remember of the user:{notes}")
        return [*search, self._openai.completion([system, turn[0]], turn[1]["content"])]

    def _add(self, user: _User, turn: list[Message], facts: list[str]) -> Episode:
        transcript = "".join(f"{message['role']}: {message['content']}\n" for message in turn)
        search, hits = self._search(user, transcript.replace("\n", " "), _CONTEXT_HITS)
        extraction = self._extraction(user, transcript, hits, facts)
        embedding, vectors = self._embed(facts)
        memories = [self._memory(user, fact) for fact in facts]
        user.memories += memories
        user.earlier += turn
        return [*search, extraction, embedding, self._store.add(memories, vectors)]

    def _search(self, user: _User, text: str, limit: int) -> tuple[Episode, Hits]:
        embedding, [vector] = self._embed([text])
        found = self._rng.sample(user.memories, min(limit, len(user.memories)))
        scores = np.sort(self._noise.uniform(0.15, 0.8, len(found)))[::-1].round(8).tolist()
        hits = list(zip(found, scores, strict=True))
        return [embedding, self._store.query(user.id, vector, limit, hits)], hits

    def _embed(self, texts: list[str]) -> tuple[Call, np.ndarray]:
        """Random unit vectors, every bit of which has to be stored."""
        vectors = self._noise.standard_normal((len(texts), WIDTH), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return self._openai.embeddings(texts, vectors, self._encoding), vectors

    def _extraction(self, user: _User, transcript: str, hits: Hits, facts: list[str]) -> Call:
        today = self._now().date().isoformat()
        sections = {
            "Summary": "",
            "Last k Messages": "".join(f"{m['role']}: {m['content'][:_EARLIER_LENGTH]}\n" for m in user.earlier),
            "Recently Extracted Memories": "[]",
            "Existing Memories": json.dumps([{"id": str(n), "text": h[0].payload["data"]} for n, h in enumerate(hits)]),
            "New Messages": transcript,
            "Observation Date": today,
            "Current Date": today,
        }
        prompt = "".join(f"## {heading}\n{text}\n\n" for heading, text in sections.items()) + "# Output:"
        reply = {"memory": [{"id": str(n), "text": fact, "attributed_to": "user"} for n, fact in enumerate(facts)]}
        messages = [_message("system", self._extractor), _message("user", prompt)]
        options = {"max_tokens": 2000, "response_format": {"type": "json_object"}, "temperature": 0.1, "top_p": 0.1}
        return self._openai.completion(messages, json.dumps(reply), **options)

    def _memory(self, user: _User, fact: str) -> Memory:
        now = self._now().replace(microsecond=self._rng.randrange(1, 10**6)).isoformat()
        payload = {
            "user_id": user.id,
            "data": fact,
            "text_lemmatized": fact,
            "hash": hashlib.md5(fact.encode()).hexdigest(),
            "created_at": now,
            "updated_at": now,
            "attributed_to": "user",
        }
        return Memory(str(uuid.UUID(int=self._rng.getrandbits(128), version=4)), payload)

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self._openai.clock, UTC)


WORKLOADS: dict[str, Callable[[random.Random], Iterator[Episode]]] = {
    "chat": partial(_chats, streamed=False),
    "stream": partial(_chats, streamed=True),
    # Mem0's own embedder asks for decimals. OpenAI's SDK, left to itself, asks for base64.
    "mem0": lambda rng: _Mem0Agent(rng, Qdrant(widened=False), "float").episodes(),
    "mem0-base64": lambda rng: _Mem0Agent(rng, Qdrant(widened=True), "base64").episodes(),
    "mem0-chroma": lambda rng: _Mem0Agent(rng, Chroma(), "float").episodes(),
}
