"""No key is kept, and nothing else is harmed."""

import gzip
import json
import random
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.recorder.exchanges import to_exchange
from memtap.recorder.secrets import Keyring

from tests.recorder.captures import capture

KEY = "Zq81/made+up/Key77aa"
TAIL = "Ab1" * 12


def cleaned(*args, **fields):
    return to_exchange(capture(*args, **fields), Keyring())


def as_json(value):
    return json.dumps(value).encode()


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": f"Bearer {KEY}"},
        {"Authorization": f"Token {KEY}"},
        {"Authorization": "Basic " + b64encode(f"user:{KEY}".encode()).decode()},
        {"Authorization": "Basic " + b64encode(f"{KEY}:".encode()).decode()},
        {"Cookie": f"theme=dark; session={KEY}"},
        *(
            {name: KEY}
            for name in ("x-api-key", "api-key", "apikey", "X-Chroma-Token", "Mem0-User-ID", "X-Memtap-Key", "X-Auth")
        ),
    ],
    ids=lambda headers: next(iter(headers)),
)
def test_a_key_from_a_header_is_removed_wherever_it_is_echoed(headers):
    exchange = cleaned(
        as_json({"content": f"my key:\n{KEY}"}),
        gzip.compress(as_json({"error": f"bad key {KEY}"}).replace(b"/", b"\\/")),
        sent=headers | {"User-Agent": f"tool/{KEY}"},
        received={"Content-Encoding": "gzip", "X-Request-Id": KEY},
        error=f"refused {KEY}",
    )
    assert "Key77aa" not in repr(exchange)
    assert json.loads(exchange.request_body) == {"content": "my key:\n[redacted]"}
    assert json.loads(exchange.response_body) == {"error": "bad key [redacted]"}


def test_a_key_in_the_query_goes_and_the_other_parameters_stay():
    exchange = cleaned(response=b"bad key k3y/value", target="/v1/?user_id=a&api_key=k3y%2Fvalue&page_token=7")
    assert exchange.target == "/v1/?user_id=a&api_key=[redacted]&page_token=7"
    assert exchange.response_body == b"bad key [redacted]"


def test_a_cookie_that_the_upstream_sets_is_removed():
    assert KEY not in repr(cleaned(response=as_json([KEY]), received={"Set-Cookie": f"id={KEY}; Path=/"}))


def test_only_harmless_headers_keep_their_values():
    kept = {"content-type": "a/b", "x-memtap-session": "s", "traceparent": "00", "x-ratelimit-remaining-tokens": "9"}
    exchange = cleaned(sent=kept | {"X-Tenant": "acme"})
    assert exchange.request_headers == kept | {"x-tenant": "[redacted]"}


def test_a_key_seen_in_one_call_is_removed_from_the_next():
    keyring = Keyring()
    to_exchange(capture(sent={"Authorization": f"Bearer {KEY}"}), keyring)
    assert to_exchange(capture(as_json({"data": KEY})), keyring).request_body == b'{"data": "[redacted]"}'


@pytest.mark.parametrize("word", ["test", "ollama", "anything", "EMPTY", "x", "123", "message", "null"])
def test_a_placeholder_key_is_removed_from_errors_only(word):
    sent = {"Authorization": f"Bearer {word}"}
    said = as_json({"message": f"I say {word}, not {word}s", "n": 123, "code": None})

    assert cleaned(said, said, sent).response_body == said
    refused = cleaned(said, said, sent, status=401)
    assert refused.request_body == said
    assert json.loads(refused.response_body) == {"message": f"I say [redacted], not {word}s", "n": 123, "code": None}


def test_a_key_of_digits_leaves_numbers_alone():
    exchange = cleaned(b'{"vector": [0.12345678, 12345678], "pin": "12345678"}', sent={"api-key": "12345678"})
    assert exchange.request_body == b'{"vector": [0.12345678, 12345678], "pin": "[redacted]"}'


@pytest.mark.parametrize("name", ["api_key", "apiKey", "openai_api_key", "PASSWORD", "client_secret", "access_token"])
def test_a_credential_field_is_emptied_at_any_depth_and_in_tool_arguments(name):
    def body(value):
        return {"config": [{name: value, "model": "m"}], "arguments": json.dumps({name: value, "city": "Oslo"})}

    assert json.loads(cleaned(as_json(body('a"b\\c\né'))).request_body) == body("[redacted]")


def test_a_form_loses_its_secrets():
    exchange = cleaned(b"id=app&client_secret=s3cr3t", sent={"Content-Type": "application/x-www-form-urlencoded"})
    assert exchange.request_body == b"id=app&client_secret=[redacted]"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"sk-proj-{TAIL}", "sk-[redacted]"),
        ("sk-proj-" + "*" * 30 + "Ab1z", "sk-[redacted]"),
        (f"m0-{TAIL}", "m0-[redacted]"),
        (f"ghp_{TAIL}", "ghp_[redacted]"),
        ("memtap_" + "5a" * 32, "memtap_[redacted]"),
        (f"AIza{TAIL[:35]}", "[redacted]"),
        ("AKIA" + "AB12" * 4, "[redacted]"),
        (f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}", "[redacted]"),
        (f"Bearer {TAIL}", "Bearer [redacted]"),
        ("postgres://app:pw@db/x", "postgres://app:[redacted]@db/x"),
    ],
)
def test_a_key_is_known_by_its_shape(text, left):
    assert json.loads(cleaned(as_json(f"use\n{text} or {text}")).request_body) == f"use\n{left} or {left}"


def test_ordinary_payloads_are_kept_byte_for_byte():
    noise = random.Random(7)
    body = as_json(
        {
            "text": "risk-tolerance-questionnaire-2026 sk-learn-compatible-estimators, the password: is http://a:80/@b",
            "filter": {"key": "user_id", "max_tokens": 5, "logprobs": [{"token": "Paris"}], "api_key": None},
            "schema": {"password": {"type": "string"}},
            "floats": [noise.uniform(-1, 1) for _ in range(5000)],
            "vectors": [b64encode(noise.randbytes(6144)).decode() for _ in range(100)],
            "unlucky": [f"AA/AKIA{'AB12' * 4}/AA", f"AA+AIza{TAIL[:35]}+A", "AA/test/AA"],
            "odd": "\x00 \ud83d",
        }
    )
    exchange = cleaned(body, body, {"Authorization": "Bearer test", "Content-Type": "application/json"})
    assert (exchange.request_body, exchange.response_body, exchange.flaws) == (body, body, ())


_TEXT = st.lists(st.sampled_from([*'"\\\n\t:,/nu01 é', "null", "password", "sk-", TAIL]), max_size=8).map("".join)
_JSON = st.recursive(
    st.none() | st.integers(0, 1111) | _TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner) | inner.map(json.dumps),
    max_leaves=8,
)


@given(_JSON, _TEXT)
def test_json_stays_json_whatever_the_key(value, key):
    exchange = cleaned(response=as_json([value, key]), sent={"x-api-key": key}, status=401)
    assert len(json.loads(exchange.response_body)) == 2


@pytest.mark.parametrize("path", ["/configure", "/auth/login", "/api-keys/7", "/mem0/api-keys?a=1"])
def test_calls_about_credentials_keep_no_body(path):
    exchange = cleaned(b'{"a": 1}', b'{"key": "k"}', target=path)
    assert (exchange.request_body, exchange.response_body) == (b"", b"")


def test_a_collection_may_be_named_auth():
    assert cleaned(b"{}", target="/collections/auth/points").request_body == b"{}"


def test_a_body_that_cannot_be_searched_is_dropped_and_flagged():
    exchange = cleaned(f'{{"k": "{KEY}"}}'.encode("utf-16"), KEY.encode(), received={"Content-Encoding": "gzip"})
    assert (exchange.request_body, exchange.response_body) == (b"", b"")
    assert exchange.flaws == ("request_unreadable", "response_unreadable")
