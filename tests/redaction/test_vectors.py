"""A vector gives way to its digest, and the call reads as it did."""

import json

import pytest
from memtap.interceptors import read
from memtap.recorder.redaction.vectors import without_vectors

from tests.interceptors.wire import exchange, packed

CHROMA = "POST /api/v2/tenants/t/databases/d/collections/c"
QDRANT = "/collections/c/points"
DONE = {"result": {"status": "completed", "points": []}, "status": "ok"}


def calls(vector):
    asked = {"model": "m", "input": "tea"}
    return [
        exchange("POST /v1/embeddings", asked, {"data": [{"embedding": vector}]}),
        exchange("POST /v1/embeddings", asked, {"data": [{"embedding": packed(vector)}]}),
        exchange("POST /api/embed", asked, {"embeddings": [vector]}),
        exchange("POST /v1beta/models/m:embedContent", {"content": "tea"}, {"embedding": {"values": vector}}),
        exchange(f"{CHROMA}/add", {"ids": ["1"], "embeddings": [packed(vector)], "documents": ["tea"]}, {}),
        exchange(f"{CHROMA}/query", {"query_embeddings": [vector]}, {"ids": [["1"]], "distances": [[0.5] * 40]}),
        exchange(f"PUT {QDRANT}", {"points": [{"id": 1, "vector": {"text": vector}, "payload": {}}]}, DONE),
        exchange(f"PUT {QDRANT}", {"batch": {"ids": [1], "vectors": [vector]}}, DONE),
        exchange(f"POST {QDRANT}/query", {"query": {"nearest": vector}}, DONE),
    ]


@pytest.mark.parametrize("width", [2, 8, 384])
def test_every_protocol_reads_the_same_without_the_numbers(width):
    vector = [0.125 + n / 1024 for n in range(width)]
    for call in calls(vector):
        bare = without_vectors(call)
        assert read(bare) == read(call)
        assert read(bare).operations[0].detail.vector.width == width
        assert not any(
            spelled.encode() in bare.request_body + bare.response_body for spelled in ("0.125", packed(vector))
        )
        assert without_vectors(bare) == bare


def test_keyed_digests_join_each_other_and_no_others():
    def digests(key):
        return {read(without_vectors(call, key)).operations[0].detail.vector for call in calls([0.5, 0.25, 1.0])}

    assert len(digests(b"one")) == 1
    assert len(digests(b"one") | digests(b"two") | digests(None)) == 3


@pytest.mark.parametrize(
    "body",
    [
        {"points": [{"vector": {"bm25": {"indices": [777], "values": [777]}}}]},
        {"query": {"indices": [777, 778], "values": [777.5, 1]}},
        {"query": {"recommend": {"positive": [[777.5, 0.5]]}}},
        {"vector": [[777.5, 0.5], [0.5, 777.5]]},
        {"anything": [777.5] * 16},
        b'{"embedding": [777.5, 777.25, 77',
    ],
)
def test_sparse_nested_unnamed_and_cut_vectors_go(body):
    assert b"777." not in (left := without_vectors(exchange("POST /x", body)).request_body)
    assert b"[777" not in left


def test_ids_scores_and_a_records_own_numbers_stay():
    body = {
        "ids": list(range(50)),
        "distances": [[0.5] * 50],
        "query": {"recommend": {"positive": [1, 2]}, "nearest": "0f8fad5bd9cb469fa16570867728950e"},
        "payload": {"place": [48.1, 11.5], "vector": [1, 2]},
        "vector": "text",
    }
    assert json.loads(without_vectors(exchange("POST /x", body)).request_body) == body
