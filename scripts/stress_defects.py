"""Memory systems and scripted models with one known defect each, to check `memtap stress` against.

The first four systems are retrieval on an embedded Qdrant, whose calls are recorded. The `Blind` ones are written
to MemFail's own interface, and keep their memories in a list that memtap cannot see.
"""

from __future__ import annotations

import re
import uuid
import zlib

from memtap.demo import stand_in as demo
from memtap.demo.openai_server import Prompt, Reply
from memtap.stress import stand_in
from memtap.stress.systems import Conversation
from memtap.stress.systems.rag import QdrantRag
from memtap.stress.tasks import content
from memtap.text import sentences

_QUALIFIER = re.compile(r"(?i),? ?\b(?:but only|only|when|whenever|if|after|during|while|because|and)\b.*")
_MOST_WORDS = 7
_SAME_SUBJECT = 0.2


def shortened(text: str) -> list[str]:
    """Each sentence up to its first qualifier, and a few words at most."""
    clauses = (_QUALIFIER.sub("", sentence).split()[:_MOST_WORDS] for sentence in sentences(text))
    return [" ".join(words).rstrip(".,") + "." for words in clauses if len(words) > 1]


def is_lost(text: str) -> bool:
    return zlib.crc32(text.encode()) % 2 == 0


def lossy_model(prompt: Prompt) -> Reply:
    """Plays Mem0's extractor, or any summariser, and drops conditions."""
    if (turns := demo.turns_to_extract(prompt)) is not None:
        facts = [short for turn in turns for fact in stand_in.extract(turn.content or "") for short in shortened(fact)]
        return Reply(demo.extraction_reply(facts))
    return Reply(" ".join(shortened(prompt.text("user"))) or "Small talk.")


def deaf_model(prompt: Prompt) -> Reply:
    """A reader that never looks at its memories."""
    return Reply("A." if "Options:" in prompt.text("user") else "Yes, go ahead.")


class Summarises(QdrantRag):
    """Stores its model's summary. With `lossy_model`, that is the defect."""

    def store_conversation(self, conversation: Conversation) -> None:
        instructions = {"role": "system", "content": "Summarize the conversation below, for long-term memory."}
        super().store_conversation([{"role": "user", "content": self._setup.chat([instructions, *conversation])}])


class Overwrites(QdrantRag):
    """Takes a new fact for a correction of the nearest old one."""

    def store_conversation(self, conversation: Conversation) -> None:
        [vector] = self._setup.embed([text := conversation[0]["content"]])
        near = self._client.query_points(self._name, vector, query_filter=self._own, limit=1).points
        id = near[0].id if near and near[0].score > _SAME_SUBJECT else str(uuid.uuid4())
        payload = {"text": text, "user_id": self._setup.user}
        self._client.upsert(self._name, [self._models.PointStruct(id=id, vector=vector, payload=payload)])


class LosesWrites(QdrantRag):
    def store_conversation(self, conversation: Conversation) -> None:
        if not is_lost(conversation[0]["content"]):
            super().store_conversation(conversation)


class Misses(QdrantRag):
    """Has the sign of its similarity wrong."""

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        vector = [-value for value in self._setup.embed([query])[0]]
        found = self._client.query_points(self._name, vector, query_filter=self._own, limit=k)
        return [point.payload["text"] for point in found.points]


class Blind:
    """No defect: it ranks by shared words."""

    def __init__(self) -> None:
        self.memories: list[str] = []

    def store_conversation(self, conversation: Conversation) -> None:
        self.memories += [message["content"] for message in conversation]

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        return sorted(self.memories, key=lambda memory: -len(content(memory) & content(query)))[:k]

    def get_all_memories(self) -> list[str]:
        return self.memories


class BlindSummarises(Blind):
    def store_conversation(self, conversation: Conversation) -> None:
        self.memories.append(" ".join(shortened(conversation[0]["content"])))


class BlindLosesWrites(Blind):
    def store_conversation(self, conversation: Conversation) -> None:
        if not is_lost(conversation[0]["content"]):
            super().store_conversation(conversation)


class BlindMisses(Blind):
    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        return super().retrieve_memories(query, conversation, len(self.memories))[-k:]
