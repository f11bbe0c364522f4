"""Two agents with ordinary settings: `agent.py rag|mem0 FOLDER`.

Each line of input is {"user", "date", "turns"} to remember or {"user", "question"} to answer, and each answer is a
line of output. OPENAI_BASE_URL serves answers and embeddings. Mem0 extracts with the model at MEMTAP_ROUTE_EXTRACTOR.
"""

# mem0ai has no type annotations.
# pyright: basic

import json
import os
import sys
import uuid

from openai import OpenAI

MODEL, EMBEDDING_MODEL, WIDTH = "flan-t5-base", "all-MiniLM-L6-v2", 384
HITS = 5
INSTRUCTIONS = "You are a helpful assistant. Answer the question based on the memories.\n\nMemories:\n"


class Rag:
    """Every turn is a record in Chroma."""

    def __init__(self, folder: str, llm: OpenAI) -> None:
        import chromadb

        self.llm = llm
        self.turns = chromadb.PersistentClient(folder).get_or_create_collection("turns", embedding_function=None)

    def embed(self, texts: list[str]) -> list:
        return [item.embedding for item in self.llm.embeddings.create(model=EMBEDDING_MODEL, input=texts).data]

    def remember(self, user: str, date: str, turns: list[str]) -> None:
        texts = [f"[{date}] {turn}" for turn in turns]
        ids = [str(uuid.uuid4()) for _ in texts]
        self.turns.add(ids, self.embed(texts), documents=texts, metadatas=[{"user_id": user}] * len(texts))

    def recall(self, user: str, question: str) -> list[str]:
        found = self.turns.query(self.embed([question]), n_results=HITS, where={"user_id": user})
        return (found["documents"] or [[]])[0]


class Mem0:
    """mem0ai on its default store, with one add for each session."""

    def __init__(self, folder: str, llm: OpenAI) -> None:
        from mem0 import Memory

        extractor = {"model": "stand-in", "openai_base_url": f"{os.environ['MEMTAP_ROUTE_EXTRACTOR']}/v1"}
        store = {"path": folder, "on_disk": True, "embedding_model_dims": WIDTH}
        self.memory = Memory.from_config(
            {
                "llm": {"provider": "openai", "config": extractor},
                "embedder": {"provider": "openai", "config": {"model": EMBEDDING_MODEL}},
                "vector_store": {"provider": "qdrant", "config": store},
                "history_db_path": ":memory:",
            }
        )

    def remember(self, user: str, date: str, turns: list[str]) -> None:
        messages = [{"role": "user", "content": f"[{date}] {turn}"} for turn in turns]
        self.memory.add(messages, user_id=user, metadata={"date": date})

    def recall(self, user: str, question: str) -> list[str]:
        found = self.memory.search(question, filters={"user_id": user}, top_k=HITS)
        return [f"[{hit['metadata']['date']}] {hit['memory']}" for hit in found["results"]]


def answer(llm: OpenAI, question: str, memories: list[str]) -> dict[str, object]:
    system = INSTRUCTIONS + "\n".join(f"- {memory}" for memory in memories)
    completion = llm.chat.completions.create(
        model=MODEL,
        messages=[{"role": "system", "content": system}, {"role": "user", "content": question}],
        temperature=0,
    )
    tokens = completion.usage and completion.usage.prompt_tokens
    return {"id": completion.id, "reply": completion.choices[0].message.content, "prompt_tokens": tokens}


def main(kind: str, folder: str) -> None:
    llm = OpenAI()
    memory = {"rag": Rag, "mem0": Mem0}[kind](folder, llm)
    for line in map(json.loads, sys.stdin):
        if question := line.get("question"):
            print(json.dumps(answer(llm, question, memory.recall(line["user"], question))), flush=True)
        else:
            memory.remember(line["user"], line["date"], line["turns"])


if __name__ == "__main__":
    main(*sys.argv[1:])
