"""What `apply` makes of a request, as the interceptors then read it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memtap.interceptors.patched import as_written
from memtap.patches import Patch, PromptChange, SearchChange, apply
from memtap.proxy.hook import patching
from memtap.proxy.patching import Patcher
from msgspec import to_builtins

from tests.interceptors.wire import body, operation, operations, turns

CHAT = "/v1/chat/completions"
ORDERS, ASKED = "You are brief.", {"role": "user", "content": "You are brief?"}
CHANGE = PromptChange("You are brief", "First.", "Last.", {"brief": "brief and exact"}, 99, 0)
PARTS = [{"type": "text", "text": "You are brief."}, {"type": "image_url"}]
GEMINI = "/v1beta/models/m:streamGenerateContent?alt=sse"
CALLS = {
    "chat": (CHAT, {"messages": [{"role": "system", "content": ORDERS}, ASKED], "max_completion_tokens": 5}),
    "chat-parts": (CHAT, {"messages": [{"role": "developer", "content": PARTS}, ASKED]}),
    "chat-user": ("/openai/deployments/d/chat/completions?api-version=1", {"messages": turns(("user", ORDERS))}),
    "responses": ("/v1/responses", {"instructions": ORDERS, "input": [ASKED]}),
    "responses-bare": ("/v1/responses", {"input": ORDERS}),
    "responses-items": ("/v1/responses", {"input": [{"role": "system", "content": PARTS}, ASKED]}),
    "anthropic": ("/v1/messages", {"model": "m", "system": PARTS, "messages": [ASKED], "max_tokens": 5}),
    "anthropic-user": ("/v1/messages?beta=true", {"model": "m", "messages": [{"role": "user", "content": PARTS}]}),
    "gemini": (GEMINI, {"systemInstruction": {"parts": [{"text": ORDERS}]}, "contents": [{"parts": [{"text": "Hi"}]}]}),
    "gemini-snake": (GEMINI, {"contents": {"parts": {"text": ORDERS}}, "generation_config": {"max_output_tokens": 5}}),
    "ollama": ("/api/chat", {"model": "m", "messages": turns(("system", ORDERS), ("user", "Hi")), "options": None}),
    "ollama-generate": ("/api/generate", {"model": "m", "prompt": ORDERS, "options": {}}),
}


def recorded(patch, target, request):
    sent, mark = Patcher(patch, "patch.toml").patched(target, body(request))
    return operations(f"POST {target}", sent, patch=mark)


@pytest.mark.parametrize("api", CALLS)
def test_each_model_api_has_its_instructions_cap_and_temperature_changed_once(api):
    target, request = CALLS[api]
    patch, before = Patch((CHANGE,)), operation(f"POST {target}", request).detail

    [after] = (one.detail for one in recorded(patch, target, request))

    assert after.messages[0].text == "First.\n\nYou are brief and exact.\n\nLast."
    assert (after.messages[1:], after.max_tokens, after.temperature) == (before.messages[1:], 99, 0)
    assert as_written(after).messages == before.messages
    assert apply(patch, target, apply(patch, target, body(request)).body) is None


def test_all_else_keeps_its_bytes():
    sent = b'\xef\xbb\xbf{ "n" : 1.10,"big":1e400,\n"s":"\\u00e9\\/", "messages":[ {"content" : %s} ],"n":-0 }'
    patched = apply(Patch((PromptChange("Hi", append="é"),)), CHAT, sent % b'"Hi \\ud83d"')
    assert patched.body == sent % '"Hi \\ud83d\\n\\né"'.encode()


@pytest.mark.parametrize(("model", "name"), [("llama3", "max_tokens"), ("gpt-5-mini", "max_completion_tokens")])
def test_a_new_cap_takes_the_name_that_the_model_accepts(model, name):
    request = {"model": model, "messages": turns(("user", ORDERS))}
    patched = apply(Patch((PromptChange(ORDERS, max_tokens=7),)), CHAT, body(request))
    assert json.loads(patched.body) == request | {name: 7}


def test_a_user_who_quotes_the_instructions_picks_nothing():
    assert apply(Patch((CHANGE,)), CHAT, body({"messages": [{"role": "system", "content": "Other."}, ASKED]})) is None


TEXT = st.text("ab\n", max_size=6)
WORD = st.text("ab", min_size=1, max_size=2)
CHANGES = st.builds(PromptChange, st.just("go"), TEXT, TEXT, st.dictionaries(WORD, TEXT, max_size=2))


@settings(max_examples=150)
@given(st.lists(CHANGES, min_size=1, max_size=3), st.lists(TEXT, max_size=3))
def test_what_the_agent_wrote_can_always_be_told_from_the_recording(changes, texts):
    parts = [{"text": f"go{text}."} for text in texts or [""]]
    patch, request = Patch((*changes, PromptChange("go", max_tokens=1))), {"messages": [{"content": parts}]}
    [after] = recorded(patch, CHAT, request)
    assert as_written(after.detail).messages == operation(f"POST {CHAT}", request).detail.messages


JSON = st.recursive(
    st.none() | st.integers(0, 5) | st.just(ORDERS),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["messages", "content", "options", "searches", "query", "prompt"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=100)
@given(JSON, st.sampled_from([CHAT, "/api/chat", "/api/generate", "/collections/c/points/query/batch"]), st.booleans())
def test_a_body_of_any_shape_comes_out_as_json_or_not_at_all(value, target, cut):
    sent = json.dumps(value).encode()
    patched = apply(Patch((CHANGE,), (SearchChange("qdrant", hits=3),)), target, sent[:-1] if cut else sent)
    assert patched is None or (not cut and json.loads(patched.body) != value)


CHROMA = "/api/v2/tenants/t/databases/d/collections/c/query"
SEARCHES = [
    ("chroma", CHROMA, {"query_embeddings": [[1.0]]}),
    ("qdrant", "/collections/c/points/query?timeout=3", {"query": {"nearest": [1.0]}, "limit": 10}),
    ("qdrant", "/collections/c/points/search", {"vector": [1.0], "limit": 10, "score_threshold": 0.9}),
    ("mem0", "/v3/memories/search/", {"query": "tea"}),
    ("mem0", "/search", {"query": "tea", "filters": {"user_id": "ada"}, "limit": 10}),
]


@pytest.mark.parametrize(("backend", "target", "request_"), SEARCHES)
def test_a_search_is_picked_by_its_backend_and_its_hits_default_included(backend, target, request_):
    [search] = recorded(Patch(searches=(SearchChange(backend, 10, 25, 0.25),)), target, request_)
    assert (search.detail.limit, search.detail.threshold) == (25, None if backend == "chroma" else 0.25)
    others = [SearchChange(other, hits=25) for other in {"chroma", "qdrant", "mem0"} - {backend}]
    assert apply(Patch(searches=(SearchChange(backend, 3, 25), *others)), target, body(request_)) is None


def test_only_the_searches_of_a_batch_that_changed_are_marked():
    searches = [{"query": [1.0], "limit": 3}, {"query": [1.0], "limit": 5}, {"query": {"order_by": "a"}, "limit": 5}]
    patch = Patch(searches=(SearchChange("qdrant", 5, 8),))
    found = recorded(patch, "/collections/c/points/query/batch", {"searches": searches})
    assert [(one.detail.limit, one.patch is not None) for one in found] == [(3, False), (8, True), (5, False)]


def test_another_api_s_search_is_not_taken_for_mem0_s():
    assert apply(Patch(searches=(SearchChange("mem0", hits=3),)), "/search", body({"query": "tea"})) is None


HITS, THRESHOLDS = st.sampled_from([None, 1, 2, 3]), st.sampled_from([None, 0.0, 0.5])


@settings(max_examples=100)
@given(st.lists(st.builds(SearchChange, st.just("qdrant"), HITS, HITS, THRESHOLDS), max_size=3), THRESHOLDS)
def test_the_hook_and_the_relay_change_a_search_alike(changes, threshold):
    request = {"query": [1.0], "limit": 2, "score_threshold": threshold}
    patched = apply(Patch(searches=tuple(changes)), "/collections/c/points/query", body(request))
    patching.load(json.dumps(to_builtins(changes)))
    by_hook = request | patching.settings("qdrant", ("limit", 2), ("score_threshold", threshold))
    patching.load(None)
    assert by_hook == (json.loads(patched.body) if patched else request)
