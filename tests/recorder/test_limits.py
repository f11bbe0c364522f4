"""Past a limit a call is still recorded, and marked."""

import gzip
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.errors import StoreError
from memtap.model import Gap
from memtap.recorder import decoding, nesting, scrubbing
from memtap.recorder.exchanges import to_exchange
from memtap.recorder.journalling import Scribe
from memtap.recorder.nesting import MAX_NESTING
from memtap.recorder.secrets import MAX_SECRETS, Keyring
from memtap.store import Journal
from msgspec import msgpack

from tests.recorder.captures import capture


def cleaned(*args, **fields):
    return to_exchange(capture(*args, **fields), Keyring())


def nested(levels):
    return b"[" * levels + b"]" * levels


def test_json_is_cut_where_it_nests_too_deeply():
    assert cleaned(nested(MAX_NESTING), nested(MAX_NESTING)).flaws == ()
    exchange = cleaned(nested(MAX_NESTING + 1), b"data: {}\n\ndata: " + nested(100_000) + b"\n\n")
    assert exchange.flaws == ("request_cut", "response_cut")
    assert exchange.request_body == b"[" * MAX_NESTING
    assert exchange.response_body == b"data: {}\n\ndata: " + b"[" * MAX_NESTING


def test_an_event_cannot_hide_its_depth_by_spanning_lines():
    stream = b"data: [\ndata: 1,\n" * 300
    assert cleaned(response=stream).flaws == ("response_cut",)


@pytest.mark.parametrize(
    "body",
    [
        json.dumps([{"a": [1]}] * 5000).encode(),
        json.dumps(['"[' * 5000]).encode(),
        b"data: {}\n\n" * 500,
        b"x" + b"[" * 500,
    ],
    ids=["siblings", "in a string", "events", "no JSON"],
)
def test_many_brackets_are_not_depth(body):
    exchange = cleaned(body, body)
    assert (exchange.request_body, exchange.response_body, exchange.flaws) == (body, body, ())


@given(st.text('"\\[]{}a', max_size=6), st.integers(MAX_NESTING - 1, MAX_NESTING + 2), st.integers(1, 40))
def test_strings_neither_add_depth_nor_hide_it(text, levels, window):
    opening = b"[%s," % json.dumps(text).encode()
    body = opening * levels + b"0" + b"]" * levels
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nesting, "_WINDOW_BYTES", window * 7)
        assert nesting.within_nesting_limit(body) == (body if levels <= MAX_NESTING else opening * MAX_NESTING)


def test_a_call_with_too_many_secrets_keeps_none_of_them():
    fields = json.dumps([{"password": f"Secret-number-{number:06}"} for number in range(MAX_SECRETS + 2)]).encode()
    last = f"Secret-number-{MAX_SECRETS + 1:06}"
    exchange = cleaned(fields, last.encode(), received={"X-Request-Id": last}, target=f"/v1/x?q={last}")
    assert "Secret" not in repr(exchange)
    assert (exchange.target, exchange.flaws) == ("/v1/x", ("request_unreadable", "response_unreadable"))


def test_a_search_that_would_take_too_long_drops_the_bodies(monkeypatch):
    monkeypatch.setattr(scrubbing, "MAX_SEARCH_BYTES", 1_000_000)
    exchange = cleaned(b"a1b2c3d4 " * 1000, sent={"api-key": "a1b2c3d4"})
    assert (exchange.request_body, exchange.flaws) == (b"", ("request_unreadable", "response_unreadable"))


def test_layers_and_members_of_compression_are_bounded(monkeypatch):
    body = b"a"
    for _ in range(decoding.MAX_ENCODINGS + 1):
        body = gzip.compress(body)
    with pytest.raises(decoding.UndecodableError):
        decoding.decode(body, "gzip," * (decoding.MAX_ENCODINGS + 1))
    monkeypatch.setattr(decoding, "MAX_MEMBERS", 3)
    assert decoding.decode(gzip.compress(b"a") * 5, "gzip") == (b"aaa", False)


class CountingJournal:
    def __init__(self):
        self.full = False
        self.attempts = []

    def append(self, records):
        self.attempts.append([record.dropped if isinstance(record, Gap) else "call" for record in records])
        if self.full:
            raise StoreError("The disk is full.")


def test_bombs_in_one_batch_are_written_one_at_a_time():
    bomb = msgpack.encode(capture(gzip.compress(bytes(5_000_000)), sent={"Content-Encoding": "gzip"}))
    journal = CountingJournal()
    Scribe(journal).write([bomb] * 3)
    assert journal.attempts == [["call"]] * 3


def test_a_full_disk_costs_one_attempt_for_a_batch():
    journal = CountingJournal()
    journal.full = True
    scribe = Scribe(journal)
    scribe.write([msgpack.encode(capture())] * 50)
    journal.full = False
    scribe.write([msgpack.encode(capture())])
    assert journal.attempts == [["call"] * 50, [50], ["call"], [50]]
    assert scribe.unwritten is None


def test_a_journal_that_cannot_grow_counts_what_it_loses_and_resumes(tmp_path):
    rng = random.Random(1)
    prompt = "\n".join(rng.randbytes(40).hex() for _ in range(500)).encode()
    with Journal.open(tmp_path / "memtap.db", create=True) as journal:
        scribe = Scribe(journal)
        journal._db.run("PRAGMA max_page_count = 1")  # SQLite takes the present size as the least.
        for _ in range(3):
            scribe.write([msgpack.encode(capture(prompt)) for _ in range(10)])
        journal._db.run("PRAGMA max_page_count = 1000000")
        scribe.write([msgpack.encode(capture(prompt))])

        assert sum(gap.dropped for gap in journal.gaps()) == 30
        assert (journal.count(), journal.after(0)[1].request_body) == (1, prompt)
