"""The quick look that spares most bodies the slow patterns never spares one that they would change."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.recorder.exchanges import to_exchange
from memtap.recorder.scrubbing import scrub_fields, scrub_shapes, scrub_values
from memtap.recorder.secrets import Keyring
from memtap.recorder.signs import FIELD, SHAPE, signs_in

from tests.recorder.captures import capture

TAIL = "Ab1" * 12
PREFIXES = [
    *("sk-", "m0-", "ck-", "xai-", "pplx-", "nvapi-", "xoxa-", "xoxb-", "xoxp-", "Bearer "),
    *("sk_", "gsk_", "pcsk_", "hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
]
SHAPES = [
    *(prefix + TAIL[:length] for prefix in PREFIXES for length in (20, 36)),
    *(f"AIza{TAIL[:35]}", "AKIA" + "AB12" * 4, f"eyJ{TAIL}.eyJ{TAIL}.", "x://:p@", "x://app:é:%40@"),
    "memtap_" + "5a" * 32,
]
NAMES = [
    *(f"{kind}{mark}key" for kind in ("api", "secret", "private", "access", "subscription") for mark in ("", "_", "-")),
    *(f"{kind}_token" for kind in ("access", "refresh", "id", "auth", "api", "bearer", "session")),
    *("password", "passwd", "secret", "authorization"),
]
NOISE = st.lists(st.sampled_from([*'"\\\n\t\v :,/+-_.=é{[a0', "\\n", "sk-", "key", '":"', TAIL]), max_size=5).map(
    "".join
)


@pytest.mark.parametrize("kind", ["request", "response"])
def test_every_shape_and_field_has_a_sign(kind):
    rng = random.Random(1)
    for shape in SHAPES:
        assert scrub_shapes(shape.encode()) != shape.encode()
        assert SHAPE in signs_in(shape.encode(), kind), shape
    for name in ["token", *("".join(rng.choice((c, c.upper())) for c in name) for name in NAMES)]:
        for space in ("", " ", "\t\v\f\r\n"):
            for quote in ('"', '\\"'):
                field = f"{quote}{name}{quote}{space}:{space}{quote}{TAIL[:24]}{quote}".encode()
                assert scrub_fields(field, lambda _: None) != field
                assert FIELD in signs_in(field, kind), field


@given(
    st.lists(NOISE | st.sampled_from(SHAPES) | st.sampled_from(NAMES).map('"{}": "'.format), max_size=6).map("".join)
)
def test_a_body_is_scrubbed_as_if_every_pattern_had_run(text):
    key = b"Zq81-made-up-Key77aa"
    body = text.encode() + key + text.encode()
    found = [key]
    slowly = scrub_fields(body, lambda value: len(value) >= 16 and b" " not in value and found.append(value))

    exchange = to_exchange(capture(body, sent={"api-key": key.decode()}), Keyring())

    assert exchange.request_body == scrub_shapes(scrub_values(slowly, found))


@pytest.mark.parametrize("key", ["Zq81-made-up-Key77aa", "nq81-made-up-Key77aa", "00e9-made-up-Key77aa"])
@pytest.mark.parametrize("before", ["\\", "\\u"])
def test_a_backslash_does_not_shield_a_key(key, before):
    exchange = to_exchange(capture(f'{{"path": "C:{before}{key}"}}'.encode(), sent={"api-key": key}), Keyring())
    assert b"Key77aa" not in exchange.request_body


def test_a_key_inside_what_looks_like_a_vector_goes():
    key = "Zq81madeupKey77aaZq81madeupKey77"
    body = json.dumps({"embedding": "QUJD" * 500 + key + "QUJD" * 500}).encode()
    assert key.encode() not in to_exchange(capture(body, sent={"api-key": key}), Keyring()).request_body
