"""Each provider's real client, through the proxy to a scripted stand-in, with a real Chroma server as the store."""

import json
import sys
import uuid
from types import SimpleNamespace

import chromadb
import httpx
import openai
import pytest
from mem0 import Memory
from memtap.demo.loopback import json_response
from memtap.demo.openai_server import Reply
from memtap.model import ToolCall

from tests.e2e.model_clients import CLIENTS, EMBEDDER, KEYS, MODEL, SYSTEM, Gemini, Ollama, Responses, refusals
from tests.support.agents import Agent, on_chroma
from tests.support.fake_models import READ, THOUGHT, WRITTEN, FakeModels
from tests.support.fake_openai import answer_from_notes
from tests.support.recording import Recording, moment

WARRANTY, SHIPPING = "The warranty on laptops lasts three years.", "Shipping to Norway costs twelve euros."
QUERY = "laptop warranty length"
RUNS = [(client, stream) for client in CLIENTS for stream in (False, True)]
PROVIDERS = ("anthropic", "azure_openai", "gemini", "ollama")
TURN = [
    {"role": "user", "content": "I love Thai food, but I am allergic to peanuts."},
    {"role": "assistant", "content": "Noted."},
]


def search_first(prompt):
    if prompt.text("tool"):
        return answer_from_notes(prompt)
    return Reply("Let me check.", (ToolCall(f"call_{uuid.uuid4().hex}", "search", json.dumps({"query": QUERY})),))


def refuse_the_key(request):
    """Servers repeat the key that they refuse."""
    key = next(key for key in KEYS.values() if key in " ".join(request.headers.values()))
    return json_response({"error": {"message": f"Wrong key: {key}"}}, 401)


def consult_handbook(client, embed, chroma, stream):
    pages = chroma.create_collection(f"pages-{uuid.uuid4().hex}", embedding_function=None)
    pages.add(["warranty", "shipping"], embed([WARRANTY, SHIPPING]), documents=[WARRANTY, SHIPPING])

    def search(query):
        return f"- {pages.query(embed([query]), n_results=1)['documents'][0][0]}"

    return client.ask("How long is my laptop covered?", search, stream)


@pytest.fixture(scope="module")
def day(tmp_path_factory, chroma):
    recording, spans, replies = Recording(tmp_path_factory.mktemp("apis")), {}, {}
    with FakeModels(answerer=search_first) as model, recording.proxy(llm=model.url, store=chroma) as proxy:
        url, store = proxy.url("llm"), chromadb.HttpClient(proxy.url("store"), proxy.port)
        for api, stream in RUNS:
            client, began = api(url), moment()
            replies[api, stream] = consult_handbook(client, client.embed or Responses(url).embed, store, stream)
            spans[api, stream] = began, moment()

        began = moment()
        content = {"parts": [{"text": "Hello"}]}
        for method, body in (
            ("streamGenerateContent", {"contents": [content]}),
            ("embedContent", {"content": content}),
        ):
            httpx.post(f"{url}/v1beta/models/{MODEL}:{method}?key={KEYS['url']}", json=body).raise_for_status()
        azure = openai.AzureOpenAI(azure_endpoint=url, azure_deployment="prod", api_key=KEYS["azure"], api_version="1")
        azure.chat.completions.create(model="ignored", messages=[{"role": "user", "content": "Hello"}])
        azure.embeddings.create(model="ignored", input="Hello")
        Ollama(url).client.embeddings(EMBEDDER, "Hello")
        spans["others"] = began, moment()

        began = moment()
        model.respond = refuse_the_key
        for api in CLIENTS:
            with pytest.raises(refusals()):
                api(url).ask("Anyone there?", None, stream=True)
        spans["refused"] = began, moment()
    operations = [recording.show(operation["id"]) for operation in recording.ops()]
    during = {name: [o for o in operations if a <= o["started_at"] <= b] for name, (a, b) in spans.items()}
    return SimpleNamespace(recording=recording, during=during, replies=replies)


def of_kind(kind, operations):
    return [operation for operation in operations if operation["kind"] == kind]


each_run = pytest.mark.parametrize(("api", "stream"), RUNS)


@each_run
def test_a_call_is_recorded_as_the_client_read_it(day, api, stream):
    calls = of_kind("generate", day.during[api, stream])
    assert [(call["backend"], call["ok"]) for call in calls] == [(api.backend, True)] * 2
    asks, answer = (call["detail"] for call in calls)
    [tool] = asks["reply"]["tool_calls"]
    assert (tool["name"], json.loads(tool["arguments"])) == ("search", {"query": QUERY})
    assert (asks["finish_reason"], answer["finish_reason"]) == ("tool_calls", "stop")
    assert answer["reply"]["text"] == day.replies[api, stream] == f"From my notes: {WARRANTY}."
    assert (answer["model"], answer["reasoning"], answer["streamed"]) == (MODEL, THOUGHT, stream)
    assert (answer["prompt_tokens"], answer["completion_tokens"]) == (READ, WRITTEN)
    first, *_, last = ((message["role"], message["text"]) for message in answer["messages"])
    assert (first, last) == (("system", SYSTEM), ("tool", f"- {WARRANTY}"))


@each_run
def test_an_answer_traces_through_its_tool_call_to_the_embedding_of_the_page(day, api, stream):
    operations = day.during[api, stream]
    (asks, answer), [search] = of_kind("generate", operations), of_kind("retrieve", operations)
    page, write = of_kind("embed", operations)[0], of_kind("write", operations)[0]
    edges = {(edge["from"], edge["to"]): edge["evidence"] for edge in day.recording.trace(answer["id"])["edges"]}
    path = [(page, write), (write, search), (asks, search), (search, answer), (asks, answer)]
    turns_by = "id" if api is Responses else "text"
    assert [edges.get((a["id"], b["id"])) for a, b in path] == ["vector", "id", "text", "text", turns_by]
    assert (page["detail"]["text"], page["detail"]["model"], search["detail"]["query"]) == (WARRANTY, EMBEDDER, QUERY)


def test_a_key_in_the_url_an_array_stream_a_deployment_and_single_embeddings(day):
    calls, embeds = (of_kind(kind, day.during["others"]) for kind in ("generate", "embed"))
    assert [(c["backend"], c["detail"]["model"], c["detail"]["reply"]["text"]) for c in calls] == [
        ("gemini", MODEL, "Let me check."),
        ("openai", "prod", "Let me check."),
    ]
    assert [(e["backend"], e["detail"]["model"]) for e in embeds] == [
        ("gemini", MODEL),
        ("openai", "prod"),
        ("ollama", EMBEDDER),
    ]
    assert len({embed["detail"]["vector"]["digest"] for embed in embeds}) == 1


def test_a_refused_call_keeps_its_prompt_and_the_reason(day):
    refused = [(o["backend"], o["error"], o["detail"]["messages"][-1]["text"]) for o in day.during["refused"]]
    assert refused == [(api.backend, "HTTP 401: Wrong key: [redacted]", "Anyone there?") for api in CLIENTS]


def test_no_key_is_stored(day):
    day.recording.assert_holds_none_of(KEYS.values())


def mem0_models(provider, url):
    """Mem0's settings for its model and its embedder."""
    azure = {"azure_kwargs": {"api_key": KEYS["azure"], "azure_endpoint": url, "api_version": "1"}}
    llm, embedder = {
        "anthropic": ({"api_key": KEYS["anthropic"], "anthropic_base_url": url}, {"ollama_base_url": url}),
        "azure_openai": (azure, azure),
        "gemini": ({"api_key": KEYS["gemini"]}, {"api_key": KEYS["gemini"]}),
        "ollama": ({"ollama_base_url": url}, {"ollama_base_url": url}),
    }[provider]
    return {
        "llm": {"provider": provider, "config": {"model": MODEL, **llm}},
        "embedder": {"provider": provider.replace("anthropic", "ollama"), "config": {"model": EMBEDDER, **embedder}},
    }


@pytest.fixture(scope="module")
def mem0_day(tmp_path_factory, chroma):
    """Each provider has a user of its own name."""
    recording, answers = Recording(tmp_path_factory.mktemp("mem0")), {}
    with (
        FakeModels() as model,
        recording.proxy(llm=model.url, store=chroma) as proxy,
        pytest.MonkeyPatch.context() as patch,
    ):
        url = proxy.url("llm")
        patch.setenv("GOOGLE_GEMINI_BASE_URL", url)
        patch.delenv("GOOGLE_GENAI_USE_VERTEXAI", raising=False)
        # Mem0 imports these two, and has no use for them when it is given a key.
        unused = SimpleNamespace(DefaultAzureCredential=None, get_bearer_token_provider=None)
        patch.setitem(sys.modules, "azure.identity", unused)
        for provider in PROVIDERS:
            store = {"vector_store": on_chroma(proxy.url("store")), "history_db_path": ":memory:"}
            agent = Agent(Memory.from_config(mem0_models(provider, url) | store), Responses(url).client)
            agent.memory.add(TURN, user_id=provider)
            answers[provider] = agent.ask(provider, "Which food am I allergic to?")
    return recording, answers


@pytest.mark.parametrize("provider", PROVIDERS)
def test_mem0s_extraction_is_blamed_on_any_api(mem0_day, provider):
    recording, answers = mem0_day
    [extraction] = recording.ops("--kind", "extract", "--user", provider)
    verdict = recording.explain(answers[provider], "peanuts")
    assert (verdict["stage"], verdict["cause"]["id"]) == ("extraction", extraction["id"])
    given = recording.show(extraction["id"])["detail"]["extraction"]["new"]
    assert [(message["role"], message["text"]) for message in given] == [tuple(turn.values()) for turn in TURN]
    assert extraction["backend"] == provider.removeprefix("azure_")
    assert list(recording.beliefs(provider).values()) == ["User loves Thai food"]


def chat_on_responses(url, lines):
    client, previous = Responses(url), openai.omit
    for line in lines:
        previous = client.respond(False, input=line, previous_response_id=previous).id


def chat_on_ollamas_context(url, lines):
    client, context = Ollama(url).client, None
    for line in lines:
        *_, last = client.generate(MODEL, line, context=context, stream=True)
        context = last.context


def chat_on_geminis_pieces(url, lines):
    client = Gemini(url).client
    chat = client.chats.create(model=MODEL)
    for line in lines:
        list(chat.send_message_stream(line))


@pytest.mark.parametrize("chat", [chat_on_responses, chat_on_ollamas_context, chat_on_geminis_pieces])
def test_what_was_said_two_turns_ago_is_in_the_prompt(recording, chat):
    with FakeModels() as model, recording.proxy(llm=model.url) as proxy:
        chat(proxy.url("llm"), ["I am allergic to peanuts.", "Any plans for today?", "What am I allergic to?"])
    first, second, answer = (operation["id"] for operation in recording.ops())
    assert {edge[:2] for edge in recording.edges()} == {(first, second), (second, answer)}
    verdict = recording.explain(answer, "peanuts")
    assert (verdict["stage"], verdict["cause"]["id"]) == ("response", answer)
    recording.assert_rebuild_changes_nothing()
