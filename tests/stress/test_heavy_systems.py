"""The optional adapters against small fakes, which follow each project's source. They test the adapters' own logic."""

import json
import os
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import httpx
import pytest
from memtap.demo.loopback import json_response, serving
from memtap.demo.openai_server import OpenAIServer, Reply
from memtap.errors import InputError, MemtapError
from memtap.stress.systems import Service, Setup, choose, evermemos, registry
from memtap.stress.systems.amem import AMem
from memtap.stress.systems.simplemem import SimpleMem
from memtap.stress.systems.structmem import StructMem

BEES = [{"role": "user", "content": "I keep bees."}]


@pytest.fixture(scope="module")
def service():
    with serving(OpenAIServer(lambda _: Reply(""), lambda _: [3.0, 4.0])) as url:
        yield Service(f"{url}/v1", "stand-in", "no-key")


@pytest.fixture
def given(service, tmp_path):
    return Setup("ada", tmp_path, service, service)


def fake(monkeypatch, package, *modules):
    root = MagicMock(name=package)
    monkeypatch.setitem(sys.modules, package, root)
    for module in modules:
        monkeypatch.setitem(sys.modules, f"{package}.{module}", getattr(root, module))
    return root


@pytest.mark.parametrize(("name", "how"), [("amem", "a-mem"), ("simplemem", "simplemem"), ("structmem", "git")])
def test_a_missing_library_says_how_to_get_it(monkeypatch, name, how):
    monkeypatch.setattr(registry, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=f"pip install {how}"):
        choose(name).require()


class SlowEveros:
    """Each listing finds ten more episodes indexed."""

    def __init__(self):
        self.stored, self.indexed = [], 0

    def __call__(self, request):
        if request.path == "/health":
            return json_response({"cascade": {"pending": 0}})
        body = json.loads(request.body)
        match request.path.removeprefix("/api/v2/memory/"):
            case "add":
                self.stored += [{"episode": message["content"]} for message in body["messages"]]
                data = {"status": "accumulated"}
            case "flush":
                data = {"status": "extracted"}
            case _:
                self.indexed = min(len(self.stored), self.indexed + 10)
                start = (body["page"] - 1) * body["page_size"]
                page = self.stored[: self.indexed][start : start + body["page_size"]]
                data = {"episodes": page, "total_count": self.indexed}
        return json_response({"data": data})


def test_evermemos_waits_until_every_episode_is_indexed_and_lists_every_page(monkeypatch, service, tmp_path):
    monkeypatch.setattr(evermemos, "_POLL_SECONDS", 0)
    monkeypatch.setattr(evermemos, "_MOST", 25)
    facts = [f"Fact {number}" for number in range(60)]
    with serving(SlowEveros()) as url:
        system = evermemos.EverMemOS(Setup("ada", tmp_path, service, service, url))
        for fact in facts:
            system.store_conversation([{"role": "user", "content": fact}])
        system.finalize()
        assert system.get_all_memories() == facts
        system.close()


def test_evermemos_names_a_server_that_is_something_else(service, tmp_path):
    with serving(lambda _: json_response({}, 404)) as url, pytest.raises(MemtapError, match="an everos server"):
        evermemos.EverMemOS(Setup("ada", tmp_path, service, service, url))


def test_amem_reads_the_text_that_its_search_leaves_out(monkeypatch, given):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    fake(monkeypatch, "chromadb").EmbeddingFunction = object
    library = fake(monkeypatch, "agentic_memory", "memory_system")
    memory = library.memory_system.AgenticMemorySystem.return_value
    memory.search.return_value = [{"id": "n1"}]
    memory.read = {"n1": SimpleNamespace(content="I keep bees.", context="Hobbies")}.get
    assert AMem(given).retrieve_memories("Pets?", [], 1) == ["I keep bees. (context: Hobbies)"]
    assert library.retrievers.SentenceTransformerEmbeddingFunction("any")(["bees"]) == [[3.0, 4.0]]


def test_simplemem_gets_unit_vectors_and_does_not_take_a_failed_search_for_an_empty_one(monkeypatch, given):
    library = fake(monkeypatch, "simplemem").system
    system = SimpleMem(given)
    assert library.EmbeddingModel().encode_single("bees").tolist() == [0.6, 0.8]

    def search(query):
        with pytest.raises(httpx.ConnectError):
            library.EmbeddingModel().encode_single(query)
        return []

    monkeypatch.setattr(Setup, "embed", MagicMock(side_effect=httpx.ConnectError("refused")))
    library.SimpleMemSystem.return_value.hybrid_retriever.retrieve = search
    with pytest.raises(httpx.ConnectError):
        system.retrieve_memories("Pets?", [], 5)


def test_structmem_stays_on_the_named_endpoint_and_ranks_summaries_with_entries(monkeypatch, given):
    monkeypatch.setenv("OPENROUTER_API_KEY", "made-up")
    memory = fake(monkeypatch, "lightmem", "memory").memory.lightmem.LightMemory.from_config.return_value
    entries = [{"score": score, "payload": {"memory": text}} for score, text in ((0.9, "Bees"), (0.2, "Hens"))]
    memory.embedding_retriever.search.return_value = entries
    memory.summary_retriever.search.return_value = [{"score": 0.5, "payload": {"summary": "A farm"}}]
    system = StructMem(given)
    system.store_conversation(BEES)
    assert [message["role"] for message in memory.add_memory.call_args.args[0]] == ["user", "assistant"]
    assert system.retrieve_memories("Pets?", [], 2) == ["Bees", "A farm"]
    assert ("OPENROUTER_API_KEY" in os.environ, memory.manager.config.model) == (False, "stand-in")
