"""What the writer remembers makes the journal small, and never makes it wrong."""

import base64
import json
import random
import sqlite3
import struct
import sys
from contextlib import closing

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.store import Journal, spelled
from msgspec.structs import replace

from tests.store.conftest import files_only
from tests.store.test_journal import call


@pytest.fixture
def journal(address):
    with Journal.open(address, create=True) as opened:
        yield opened


def vector(rng, width=1536):
    return struct.pack(f"<{width}f", *(rng.gauss(0, 0.03) for _ in range(width)))


def floats(packed):
    return list(struct.unpack(f"<{len(packed) // 4}f", packed))


def repetitive(number):
    """With a prompt, a vector and headers that every such call shares."""
    rng = random.Random(1)
    request = {"prompt": "\n".join(rng.randbytes(40).hex() for _ in range(200)), "n": number}
    sent = call(number, request, {"embedding": base64.b64encode(vector(rng)).decode()})
    return replace(sent, response_headers={"server": "a server with a long name" * 3, "x-request-id": str(number)})


def change(journal, script):
    with Journal.open(journal.path) as other:
        other._db.run_script(script)


def size(journal):
    with closing(sqlite3.connect(journal.path)) as db:
        return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def test_chunks_that_were_rolled_back_are_stored_again(journal):
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
        journal.append([repetitive(1), repetitive(2), replace(repetitive(3), route=None)])
    journal.append([repetitive(4)])
    assert (journal.count(), journal.get("x4")) == (1, repetitive(4))


@pytest.mark.parametrize(
    "erasure", ["DELETE FROM chunks", "UPDATE chunks SET data = substr(data, 1, 1), digest = substr(digest, 2)"]
)
def test_chunks_that_another_process_erased_are_stored_again(journal, erasure):
    journal.append([repetitive(number) for number in range(3)])
    assert journal.get("x2") == repetitive(2)
    change(journal, f"DELETE FROM exchanges;\n{erasure}")

    later = [call(3, random.Random(3).randbytes(9000)), *map(repetitive, range(4, 8))]
    journal.append(later)

    assert [journal.get(sent.id) for sent in later] == later


def test_two_writers_share_one_journal(journal):
    with Journal.open(journal.path) as other:
        for number in range(8):
            (journal, other)[number % 2].append([repetitive(number)])
        assert [other.get(f"x{number}") for number in range(8)] == list(map(repetitive, range(8)))


LINES = [
    random.Random(seed).randbytes(seed * 9).hex().encode() + end for seed in range(40) for end in (b"\\n", b"}, {")
]


@given(st.lists(st.lists(st.sampled_from(LINES), max_size=30), min_size=2, max_size=6))
def test_bodies_that_resemble_each_other_come_back_as_they_went_in(tmp_path_factory, changes):
    with Journal.open(tmp_path_factory.getbasetemp() / "alike.db", create=True) as journal:
        first, bodies = journal.last_seq() + 1, [b"".join(changes[0] + lines) for lines in changes]
        sent = [call(first + number, body, body[:2000]) for number, body in enumerate(bodies)]
        journal.append(sent)
        assert [journal.get(each.id) for each in sent] == sent


@given(st.binary(min_size=4, max_size=4), st.integers(0, 40))
def test_every_bit_of_a_vector_survives(tmp_path_factory, odd_one, indent):
    with Journal.open(tmp_path_factory.getbasetemp() / "bits.db", create=True) as journal:
        packed = vector(random.Random(indent), 200) + odd_one
        sent = call(journal.last_seq() + 1, b" " * indent + b'["%s"]' % base64.b64encode(packed))
        journal.append([sent])
        assert journal.get(sent.id) == sent


@pytest.mark.parametrize("with_simdjson", [True, False])
def test_decimals_are_read_alike_with_and_without_simdjson(monkeypatch, with_simdjson):
    if not with_simdjson:
        monkeypatch.setitem(sys.modules, "simdjson", None)
    monkeypatch.setattr(spelled, "_decimal_reader", spelled._decimal_reader.__wrapped__)
    numbers = [*floats(vector(random.Random(1))), 0, -0.0, 1e-45, 999.5, -7]

    def read(*more):
        return spelled.read(json.dumps([*numbers, *more], indent=1).encode(), as_base64=False)

    assert read() == struct.pack(f"<{len(numbers)}f", *numbers)
    assert [read(odd) for odd in (1000.5, 1e300, 10**30, None, True, "1", float("nan"))] == [None] * 7


@pytest.mark.parametrize("indent", [None, 2])
def test_every_vector_of_a_batch_is_found(indent):
    rng = random.Random(1)
    vectors = [vector(rng, 128) for _ in range(40)]
    body = json.dumps([[*map(floats, vectors)], [base64.b64encode(each).decode() for each in vectors]], indent=indent)
    places = spelled.likely_vectors(body.encode())
    assert [spelled.read(body[start:end].encode(), as_base64=kind) for start, end, kind in places] == vectors * 2


@files_only
def test_searches_that_return_the_same_records_store_them_seldom(journal):
    rng = random.Random(1)
    records = {
        user: [{"id": rng.randbytes(16).hex(), "text": rng.randbytes(90).hex()} for _ in range(60)] for user in "abc"
    }
    before = size(journal)
    for number, user in enumerate("abc" * 40):
        hits = [record | {"score": round(rng.random(), 6)} for record in rng.sample(records[user], 50)]
        journal.append([call(number, {"vector": floats(vector(rng)), "user": user}, {"hits": hits})])
        assert json.loads(journal.get(f"x{number}").response_body) == {"hits": hits}
    # Stored whole, a vector takes 6,144 bytes and these hits 5,300 at the least.
    assert (size(journal) - before) / 120 < 8500


@files_only
def test_a_chat_of_a_thousand_turns_takes_linear_room(journal):
    rng, history, sizes = random.Random(2), [], [size(journal)]
    for turn in range(1, 1001):
        history.append(b'{"role":"user","content":"%s"}' % rng.randbytes(150).hex().encode())
        journal.append([call(turn, b'{"messages":[%s]}' % b",".join(history))])
        if turn % 250 == 0:
            sizes.append(size(journal))
    assert sizes[4] - sizes[3] < (sizes[1] - sizes[0]) * 1.3
    assert journal.get("x1000").request_body == b'{"messages":[%s]}' % b",".join(history)
