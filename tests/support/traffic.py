"""Operations built by hand and put straight into a graph, so that a test can tell its story in a few lines."""

import hashlib
import itertools
import json

import pytest
from memtap.attribution import explain
from memtap.attribution.lineage.ingest import add_reading
from memtap.filters import Filter
from memtap.model import (
    SECOND,
    Candidate,
    Change,
    CollectionSeen,
    Embedding,
    Extraction,
    Gap,
    Hit,
    Message,
    ModelCall,
    Operation,
    Place,
    Reading,
    Scope,
    Search,
    ToolCall,
    Vector,
)
from memtap.store import Recording

STORE = Place("http://store.test", "memories")
HOSTED = Place("http://api.test")
START = 1_772_366_400 * SECOND  # 1 March 2026, at noon


@pytest.fixture
def traffic(address):
    with Recording.open(address, create=True) as recording:
        yield Traffic(recording)


def vector(text, width=8):
    return Vector(hashlib.sha256(text.encode()).hexdigest()[:16], width)


def by_user(user):
    return Filter("in", "user_id", (user,)) if user else None


def said(text, reply=None):
    return (Message("user", text), *([Message("assistant", reply)] if reply else []))


def notes(texts):
    return Message("system", "You are a helpful assistant.\nNotes:\n" + "".join(f"- {text}\n" for text in texts))


class Traffic:
    """One call after another. Each method returns its operation's id."""

    def __init__(self, recording):
        self.recording, self.graph = recording, recording.graph
        self.now = START
        self.stores = {}
        """What each memory id holds, as (text, user)."""
        self._numbers = itertools.count(1)

    def wait(self, seconds):
        self.now += int(seconds * SECOND)

    def add(self, kind, detail, *, user=None, **fields):
        started, self.now = self.now, self.now + 20_000
        operation = Operation(
            f"op{next(self._numbers)}.0", kind, "test", started, started + 10_000, detail, scope=Scope(user), **fields
        )
        self.see(operations=(operation,))
        return operation.id

    def see(self, **parts):
        with self.graph.writing():
            add_reading(self.graph, Reading("test", **parts), self.now)

    def gap(self, seconds=5):
        self.recording.journal.append([Gap(self.now, self.now + seconds * SECOND, "overflow", 3)])
        self.wait(seconds)

    # Single calls

    def create(self, place=STORE, width=8):
        self.see(collections=(CollectionSeen(place, place.collection, empty=True, width=width),))

    def embed(self, text, model="small", **fields):
        return self.add("embed", Embedding(model, text, vector(text) if fields.get("ok", True) else None), **fields)

    def chat(self, messages, reply, *, kind="generate", user=None, **call):
        reply = Message("assistant", reply) if isinstance(reply, str) else reply
        return self.add(kind, ModelCall("model", tuple(messages), reply, **call), user=user)

    def tool_call(self, messages, name, **arguments):
        """Returns the call's id, and the message that asks for the tool."""
        asks = Message(
            "assistant", "", tool_calls=(ToolCall(f"call{next(self._numbers)}", name, json.dumps(arguments)),)
        )
        return self.chat(messages, asks), asks

    def write(self, user, memory, text, *, mode="insert", place=STORE, embed=True, ok=True, fields=None, **change):
        if embed:
            self.embed(text)
        fields = ({"user_id": user} if user else {}) | (fields or {})
        change = Change(place, mode, memory, text, Scope(user), fields, **{"vector": vector(text)} | change)
        kind, error = "update" if mode == "patch" else "write", None if ok else "HTTP 500"
        if ok and (mode != "insert" or memory not in self.stores):
            self.stores[memory] = (text, user)
        return self.add(kind, change, user=user, ok=ok, error=error)

    def delete(self, memory=None, *, mode="delete", place=STORE, **change):
        self.stores.pop(memory, None)
        return self.add("delete", Change(place, mode, memory, **change))

    def hits(self, memories):
        return tuple(Hit(m, self.stores[m][0], 0.1 * i, Scope(self.stores[m][1])) for i, m in enumerate(memories, 1))

    def search(self, user, query, memories=(), *, place=STORE, model="small", ok=True, **search):
        if place.collection:
            self.embed(query, model)
        how = {"vector": vector(query)} if place.collection else {"query": query, "final": True}
        search = Search(place, self.hits(memories), **{"filter": by_user(user), "limit": 10} | how | search)
        return self.add("retrieve", search, user=user, ok=ok, error=None if ok else "HTTP 503")

    def listing(self, user, memories=(), *, place=STORE):
        return self.add("read", Search(place, self.hits(memories), filter=by_user(user), exhaustive=True), user=user)

    def extract(self, messages, candidates, *, step="add", instructions="Extract memories.", ok=True, **extraction):
        candidates = tuple(Candidate(c) if isinstance(c, str) else c for c in candidates)
        extraction = Extraction(step, tuple(messages), candidates=candidates, **extraction)
        call = ModelCall("model", (Message("system", instructions),), Message("assistant", "{}"), extraction=extraction)
        return self.add("extract", call, ok=ok, error=None if ok else "HTTP 500")

    def submit(self, user, text, event="event"):
        return self.add("write", Change(HOSTED, "submit", messages=said(text), event=event, deferred=True), user=user)

    # What Mem0 and an agent do

    def begin_add(self, user, messages, candidates, **extraction):
        """Mem0 2.x up to its model call."""
        existing = [memory for memory, (_, owner) in self.stores.items() if owner == user][:10]
        self.search(user, "".join(f"{m.role}: {m.text} " for m in messages), existing)
        return self.extract(messages, candidates, existing=tuple(self.stores[m][0] for m in existing), **extraction)

    def remember(self, user, text, **memories):
        """A whole add. Returns the extraction's id, then each write's."""
        extraction = self.begin_add(user, said(text), memories.values())
        return extraction, *(self.write(user, memory, fact) for memory, fact in memories.items())

    def answer(self, question, reply, texts=(), **call):
        return self.chat([notes(texts), Message("user", question)], reply, **call)

    def ask(self, user, question, reply, hits=(), used=None, **search):
        """A search, then an answer whose prompt holds `used`, by default every hit. Returns both ids."""
        found = self.search(user, question, hits, **search)
        return found, self.answer(question, reply, [self.stores[m][0] for m in (hits if used is None else used)])

    # What came of it

    def __getitem__(self, operation):
        return self.graph.operations[operation]

    def sources(self, operation):
        return {link.other.id: link.edge.evidence for link in self.graph.links.into(operation)}

    def beliefs(self, user, at=None):
        return {version.memory: version.text for version in self.graph.memories.live(at or self.now, user=user)}

    def explain(self, answer, expected=None, **options):
        return explain(self.graph, self[answer], expected=expected, **options)

    def blame(self, answer, expected, **options):
        verdict = self.explain(answer, expected, **options)
        return verdict.stage, verdict.cause and verdict.cause.id
