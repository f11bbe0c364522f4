"""Asks each real client for one hit out of four, and prints how many it got. It knows nothing of memtap."""

import asyncio
import json
import os
import sys

import chromadb
import mem0
from qdrant_client import AsyncQdrantClient, QdrantClient, models

FACTS = ["I like green tea.", "I like black tea.", "I like mint tea.", "I like iced tea."]
VECTORS = [[1.0, float(n)] for n in range(4)]
POINTS = [models.PointStruct(id=n, vector=vector) for n, vector in enumerate(VECTORS)]
SHAPE = models.VectorParams(size=2, distance=models.Distance.COSINE)
ADA = {"filters": {"user_id": "ada"}}
config, platform = json.loads(sys.argv[1]), sys.argv[2]
got = {}

notes = chromadb.EphemeralClient().create_collection("notes", embedding_function=None)
notes.add(list("abcd"), VECTORS)
got["chroma"] = [len(notes.query([VECTORS[0]], n_results=n)["ids"][0]) for n in (1, 2)]

qdrant = QdrantClient(":memory:")
qdrant.create_collection("notes", SHAPE)
qdrant.upsert("notes", POINTS)
requests = [models.QueryRequest(query=VECTORS[0], limit=n) for n in (1, 4)]
got["qdrant"] = len(qdrant.query_points("notes", VECTORS[0], limit=1).points)
got["qdrant batch"] = [len(found.points) for found in qdrant.query_batch_points("notes", requests)]
got["own requests"] = [request.limit for request in requests]

memory = mem0.Memory.from_config(config)
for fact in FACTS:
    memory.add(fact, user_id="ada", infer=False)
memory.add("I live in Paris.", user_id="bob")
got["library"] = len(memory.search("Which tea do I like?", top_k=1, **ADA)["results"])
got["library by default"] = len(memory.search("Do I like tea?", **ADA)["results"])

relayed = os.environ["OPENAI_BASE_URL"].removesuffix("/openai") + "/mem0"
for name, host in (("hosted", platform), ("relayed", relayed)):
    client = mem0.MemoryClient(api_key=os.environ["MEM0_API_KEY"], host=host)
    got[name] = len(client.search(f"{name} tea", top_k=1, **ADA)["results"])


async def asynchronously():
    qdrant = AsyncQdrantClient(":memory:")
    await qdrant.create_collection("notes", SHAPE)
    await qdrant.upsert("notes", POINTS)
    got["async qdrant"] = len((await qdrant.query_points("notes", VECTORS[0], limit=1)).points)
    config["vector_store"]["config"]["path"] += "-async"
    memory = mem0.AsyncMemory.from_config(config)
    for fact in FACTS:
        await memory.add(fact, user_id="ada", infer=False)
    got["async library"] = len((await memory.search("Any tea I like?", top_k=1, **ADA))["results"])
    client = mem0.AsyncMemoryClient(api_key=os.environ["MEM0_API_KEY"], host=platform)
    got["async hosted"] = len((await client.search("tea", top_k=1, **ADA))["results"])


asyncio.run(asynchronously())
print(json.dumps(got))
