import base64
import json
import threading
from urllib.parse import urlsplit

import pytest
from memtap.attribution.replay.changes import with_settings
from memtap.attribution.replay.endpoint import KEY_VARIABLE, Endpoint, EndpointError, Spent, embedding_call
from memtap.attribution.replay.requests import caveats, outgoing
from memtap.demo import stand_in
from memtap.demo.loopback import Response, json_response, serving
from memtap.errors import InputError, StoreError
from memtap.model import now
from memtap.store import Replies
from memtap.store.replies import LIFETIME

from tests.interceptors.wire import completion, turns

from .protocols import CALLS, CHAT, GEMINI, RESPONSES, request

KEY = "quince-harbour-lantern"
TEA = "From my notes: Likes tea."
AZURE = CALLS["azure"][0]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)


@pytest.fixture
def replies(tmp_path):
    return Replies(tmp_path / "memtap.db")


def send(url, sent=None, **options):
    with Endpoint(url, **options) as endpoint:
        return endpoint.send(sent or request())


@pytest.mark.parametrize("name", CALLS)
def test_a_call_goes_byte_for_byte_in_its_own_protocol(models, name):
    target, body, key_header = CALLS[name]
    recorded = request(target, json.dumps(body, indent=3).encode())
    assert send(models.url, recorded).text == TEA
    [(seen, _)] = models.calls
    assert (seen.path, seen.body) == (urlsplit(target).path, recorded.body)
    assert [header for header, value in seen.headers.items() if KEY in value] == [key_header]


@pytest.mark.parametrize("name", CALLS)
def test_the_model_and_the_settings_are_set_where_the_protocol_keeps_them(name):
    changed = with_settings(request(*CALLS[name][:2]), temperature=0, max_tokens=7)
    sent = outgoing(changed, urlsplit("http://new.test"), "small")
    call = request(sent.url.removeprefix("http://new.test"), sent.body).call()
    assert (call.model, call.temperature, call.max_tokens) == ("small", 0, 7)


@pytest.mark.parametrize(
    ("recorded", "base", "path"),
    [
        ("/v1/chat/completions", "/v1/", "/v1/chat/completions"),
        ("/v1/chat/completions", "/api/v1/chat/completions", "/api/v1/chat/completions"),
        ("/v1/chat/completions", "/v1beta/openai", "/v1beta/openai/chat/completions"),
        ("/openai/v1/chat/completions", "", "/v1/chat/completions"),
        ("/v1/messages?beta=true", "/anthropic/v1", "/anthropic/v1/messages?beta=true"),
        ("/api/chat", "/v1", "/api/chat"),
        ("/api/chat", "/api", "/api/chat"),
        ("/v1beta/models/m:generateContent?key=[redacted]", "/v1beta", "/v1beta/models/m:generateContent"),
        ("/v1beta/models/m:generateContent", "/v1", "/v1/models/m:generateContent"),
        (AZURE, "/openai", AZURE),
        (AZURE, "/openai/deployments/other?api-version=1", "/openai/deployments/other/chat/completions?api-version=1"),
        (AZURE, "/v1", "/v1/chat/completions"),
    ],
)
def test_the_base_url_is_taken_as_a_client_would_take_it(recorded, base, path):
    assert outgoing(request(recorded), urlsplit(f"https://new.test{base}"), None).url == f"https://new.test{path}"


def test_a_redirect_is_not_followed(models):
    elsewhere = {"location": f"{models.url}/v1/chat/completions"}
    with (
        serving(lambda _: Response(b"", 307, headers=elsewhere)) as url,
        pytest.raises(EndpointError, match="redirect"),
    ):
        send(url)
    assert models.calls == []


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("/v1/responses", {"model": "big", "input": "Hello", "background": True}),
        ("/v1/chat/completions", CHAT | {"store": True, "metadata": {"run": "1"}}),
    ],
)
def test_the_provider_is_told_to_keep_nothing(models, target, body):
    send(models.url, request(target, body))
    sent = json.loads(models.calls[0][0].body)
    assert sent["store"] is False
    assert not {"background", "metadata"} & sent.keys()


@pytest.mark.parametrize(
    ("refused", "why"),
    [
        (request("/v1/responses", RESPONSES | {"conversation": "conv_1"}), "would add to it"),
        (request("/v1/responses", RESPONSES | {"tools": [{"type": "mcp"}]}), "may write to a store"),
        (request(flaws=("request_cut",)), "is cut"),
        (request("/collections/notes/points", {"points": []}), "not a call to a model"),
    ],
)
def test_what_could_write_or_is_not_whole_is_never_sent(models, refused, why):
    with pytest.raises(InputError, match=why):
        send(models.url, refused)
    assert models.calls == []


def test_a_scrubbed_prompt_is_said_to_be_so():
    assert caveats(request()) == []
    [caveat] = caveats(request(body={"messages": turns(("user", "My key is [redacted]"))}))
    assert "secret was removed" in caveat


def test_a_passing_failure_is_tried_again_after_the_pause_that_was_asked_for(pauses):
    responses = [Response(b"", 429, headers={"retry-after": "7"}), Response(b"", 503), json_response(completion("Hi"))]
    with serving(lambda _: responses.pop(0)) as url:
        assert send(url).text == "Hi"
    assert pauses == [7, 3]


@pytest.mark.parametrize(
    ("response", "message", "retries"),
    [
        (Response(b"", 429), r"429 \(3 attempts\).*rate limit", 2),
        (Response(b"", 429, headers={"retry-after": "86400"}), "pause of 86,400 seconds", 0),
        (Response(b"", 500), "status 500", 2),
        (json_response({"error": {"message": f"Bad key {KEY}"}}, 401), KEY_VARIABLE, 0),
        (json_response({"error": {"message": "Too long for quin***tern"}}, 400), r"Too long for \[redacted\]", 0),
        (json_response({"error": f"No {base64.b64encode(KEY.encode()).decode()}"}, 404), r"No \[redacted\]", 0),
        (json_response({"error": {"message": f"Bad key {KEY}"}}), "no usable reply", 0),
        (Response(b"<html>"), "no usable reply", 0),
        (json_response({"choices": []}), "no usable reply", 0),
        (Response(b'data: {"choices": [{"delta": {"content": "Half a"}}]}\n\n'), "no finished reply", 0),
    ],
)
def test_a_failure_is_one_clear_error_with_no_key_and_is_not_kept(replies, pauses, response, message, retries):
    with serving(lambda _: response) as url, Endpoint(url, replies=replies) as endpoint:
        with pytest.raises(EndpointError, match=message) as raised:
            endpoint.send(request())
        assert not endpoint.has_kept(request())
    assert "quin" not in str(raised.value)
    assert (len(pauses), endpoint.spent) == (retries, Spent())


def test_a_silent_endpoint_times_out(pauses):
    finished = threading.Event()
    with serving(lambda _: finished.wait() and Response(b"")) as url:
        with pytest.raises(EndpointError, match=r"did not answer within 0.02 seconds \(3 attempts\)"):
            send(url, timeout=0.02)
        finished.set()


def test_an_interrupted_run_resumes_and_a_finished_one_calls_again(models, replies):
    asked = [request(body=CHAT | {"seed": seed}) for seed in range(6)]
    models.fail(lambda sent: b'"seed": 4' in sent.body, 500, times=3)
    with Endpoint(models.url, replies=replies) as first, pytest.raises(EndpointError):
        first.send_all(asked)
    with Endpoint(models.url, replies=replies, jobs=3) as second:
        assert [reply.call.seed for reply in second.send_all(asked)] == list(range(6))
        assert (first.spent.calls, second.spent.kept, second.spent.calls) == (4, 4, 2)
        second.finish()
        assert not any(map(second.has_kept, asked))


def test_equal_requests_share_a_call_unless_they_are_other_samples(models):
    with Endpoint(models.url, jobs=4) as endpoint:
        assert len(endpoint.send_all([request()] * 3, [0, 0, 1])) == 3
    assert len(models.calls) == 2


def test_kept_replies_are_private_hold_no_key_and_are_gone_after_a_day(replies, monkeypatch):
    with serving(lambda _: json_response(completion(f"Lives in Paris {KEY}"))) as url:
        send(url, replies=replies)
    assert replies.path.stat().st_mode & 0o777 == 0o600
    assert b"Lives in Paris [redacted]" in replies.path.read_bytes()
    monkeypatch.setattr("memtap.store.replies.now", lambda: now() + LIFETIME)
    Replies(replies.path.with_suffix("")).prepare()
    assert b"Paris" not in replies.path.read_bytes()


def test_nothing_is_paid_for_that_could_not_be_kept(models, replies):
    replies.path.write_text("Not a database, but long enough to be looked at. " * 9)
    with pytest.raises(StoreError, match="may be deleted"):
        send(models.url, replies=replies)
    assert models.calls == []


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("/v1/embeddings", {"model": "e", "input": "old", "encoding_format": "base64"}),
        ("/api/embed", {"model": "e", "input": ["old"]}),
        ("/api/embeddings", {"model": "e", "prompt": "old"}),
        ("/v1beta/models/e:embedContent", {"content": GEMINI["contents"][0]}),
        ("/v1beta/models/e:batchEmbedContents", {"requests": [{"content": GEMINI["contents"][0]}]}),
        ("/v1/projects/p/locations/l/publishers/google/models/e:predict", {"instances": [{"content": "old"}]}),
    ],
)
def test_other_texts_are_embedded_as_the_recorded_call_asked(models, target, body):
    with Endpoint(models.url, model="a-chat-model") as endpoint:
        vectors = endpoint.embed(request(target, body).exchange, ["Likes tea", "Has a cat"])
    assert vectors == [pytest.approx(stand_in.embed(text)) for text in ("Likes tea", "Has a cat")]
    assert not any("a-chat-model" in f"{seen.path} {seen.body}" for seen, _ in models.calls)


def test_calls_that_were_never_recorded(models):
    with Endpoint(models.url, model="small") as endpoint:
        reply = endpoint.chat(CHAT["messages"], temperature=0)
        assert (reply.text, reply.call.model, reply.call.temperature) == (TEA, "small", 0)
        assert len(endpoint.embed(embedding_call("e"), [f"text {n}" for n in range(70)])) == 70
    assert endpoint.spent.calls == 3


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://new.test", "http://new.test:port", "http://me:pw@new.test"])
def test_an_address_that_cannot_be_used_says_so(url):
    with pytest.raises(InputError, match="The endpoint"):
        Endpoint(url)
