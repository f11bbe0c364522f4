"""What goes into the graph comes out again, and what repeats is kept once."""

import random
import sqlite3
from contextlib import closing

import pytest
from memtap.errors import StoreError
from memtap.model import Extraction, Hit, Message, ModelCall, Scope, Search, Statement
from memtap.store import Recording, statements
from memtap.store.grants import Grant
from memtap.store.graph_schema import GRAPH_APPLICATION_ID
from memtap.store.primers import TRAINING_SAMPLES
from memtap.web.masks import Mask

from tests.store.conftest import files_only
from tests.support.traffic import STORE, said


def noise(seed, words=8):
    rng = random.Random(seed)
    return " ".join(f"{rng.getrandbits(32):x}" for _ in range(words))


INSTRUCTIONS = Message("system", "\n".join(noise(line) for line in range(100)))
HITS = tuple(Hit(f"m{n}", noise(n, 40), n / 7, Scope("ada"), n) for n in range(40))


def extraction(text):
    return ModelCall("model", (INSTRUCTIONS, *said(text)), extraction=Extraction("add", said(text)))


@pytest.mark.parametrize(
    ("kind", "detail"),
    [
        ("retrieve", Search(STORE, (*HITS, Hit("bare"), HITS[0]), query="é한🙂")),
        ("retrieve", Search(STORE)),
        ("extract", extraction("I keep bees.")),
        ("extract", extraction(noise("long", 5000))),
        ("generate", ModelCall("model", said("Hello"))),
        ("generate", ModelCall("model", (INSTRUCTIONS, *said("Hello")))),
    ],
)
def test_another_process_reads_a_payload_as_it_was_written(traffic, kind, detail):
    ids = [traffic.add(kind, detail), traffic.add(kind, detail)]

    with Recording.open(traffic.recording.journal.path) as other:
        assert [other.graph.operations[id].detail for id in ids] == [detail, detail]


def graph_bytes(path):
    return path.with_suffix(".db.graph").stat().st_size


@files_only
def test_a_memory_is_kept_once_however_often_it_is_returned(traffic):
    searches, path = 200, traffic.recording.journal.path
    for _ in range(searches):
        traffic.add("retrieve", Search(STORE, HITS))
    traffic.recording.close()

    assert graph_bytes(path) < 0.25 * searches * sum(len(hit.text) for hit in HITS)


def found(graph, user):
    texts = [statement.text for statement in graph.statements.search([user], ["bee"], ["user"], limit=5)]
    return texts, graph.statements.corpus([user]).size


@pytest.mark.parametrize("already_indexed", [False, True])
def test_a_statement_moves_to_its_user_in_the_index_too(traffic, already_indexed):
    graph, operation = traffic.graph, traffic.embed("anything")
    with graph.writing():
        graph.statements.add(Statement(operation, "user", "I keep bees.", 0, "ada"))
        if already_indexed:
            assert found(graph, "ada") == (["I keep bees."], 1)
        graph.statements.move(operation, "bob")

    assert (found(graph, "ada"), found(graph, "bob")) == (([], 0), (["I keep bees."], 1))


def test_a_failed_block_leaves_nothing_in_the_index_and_a_reader_nothing_to_write(traffic):
    graph, operation = traffic.graph, traffic.embed("anything")

    def fail():
        with graph.writing():
            graph.statements.add(Statement(operation, "user", "Bees scare me.", 0, "ada"))
            found(graph, "ada")
            raise KeyError

    with graph.writing():
        graph.statements.add(Statement(operation, "user", "I keep bees.", 0, "ada"))
        with pytest.raises(KeyError):
            fail()

    with Recording.open(traffic.recording.journal.path) as other, graph.writing():
        assert found(other.graph, "ada") == (["I keep bees."], 1)


def test_in_a_long_history_a_search_still_ranks_by_rarity_then_by_brevity(traffic, monkeypatch):
    monkeypatch.setattr(statements, "_RANKED_IN_FULL", 10)
    graph, operation = traffic.graph, traffic.embed("anything")
    best = ["I keep bees.", "My sister loves music.", f"My sister loves music, {noise('tail', 2)}"]
    with graph.writing():
        for n in range(40):
            for text in (f"My sister is {n}.", f"Music number {n}."):
                graph.statements.add(Statement(operation, "user", text, 0, "ada"))
            graph.statements.add(Statement(operation, "memory", "Sister, music and bees", 0, "bob"))
            graph.statements.add(Statement(operation, "memory", "Sister and music", 0, "ada"))
            graph.statements.add(Statement(operation, "user", "Later, sister and music.", 9, "ada"))
        for text in reversed(best):
            graph.statements.add(Statement(operation, "user", text, 0, "ada"))

    matches = graph.statements.search(["ada"], ["sister", "music", "bee", "absent"], ["user"], until=5, limit=3)

    assert [statement.text for statement in matches] == best


@files_only
def test_a_deriver_of_version_3_cannot_go_on_in_this_graph(traffic):
    older = sqlite3.connect(f"{traffic.recording.journal.path}.graph")
    with closing(older), pytest.raises(sqlite3.IntegrityError, match="a newer memtap"):
        older.execute("UPDATE progress SET seq = ?, exchange = ?", [1, "an id"])


def test_a_graph_that_another_version_has_taken_over_is_not_written_to(traffic):
    with Recording.open(traffic.recording.journal.path) as newer:
        newer.graph._db.set_stamp(GRAPH_APPLICATION_ID, 999)
    with pytest.raises(StoreError, match="Another version of memtap"):
        traffic.embed("anything")


def test_payloads_from_before_and_after_training_come_back_whole(traffic):
    texts = [f"User keeps {number} hives near the orchard" for number in range(TRAINING_SAMPLES + 20)]
    ids = [traffic.embed(text) for text in texts]

    with Recording.open(traffic.recording.journal.path) as other:
        assert [other.graph.operations[id].detail.text for id in ids] == texts
        assert other.graph._db.rows("SELECT (SELECT count(*) FROM primers), count(*) FROM samples") == [(2, 0)]


def test_a_text_that_comes_again_is_kept_once_and_in_its_own_spelling(traffic):
    graph, operation, text = traffic.graph, traffic.embed("anything"), "I keep bees behind the old orchard."
    said = [
        Statement(operation, "user", text, 0, "ada"),
        Statement(operation, "user", text, 1, "ada"),
        Statement(operation, "user", text.upper(), 2, "ada"),
        Statement(operation, "assistant", "Nice.", 3, "ada", before=text),
    ]
    with graph.writing():
        for statement in said:
            graph.statements.add(statement)

    assert graph.statements.of(operation) == said
    assert graph.statements.search(["ada"], ["bee"], ["user"], limit=9) == said[:3]
    assert graph._db.value("SELECT count(*) FROM statements WHERE ? IN (text, replies_to)", [text]) == 1


def test_a_limited_reader_outlasts_a_rebuild_and_stays_limited(traffic):
    with Recording.open(traffic.recording.journal.path) as limited:
        limited.confine(Grant("read", ("ada",)), Mask)
        assert limited.graph.memories.live(traffic.now) == []

        traffic.graph.clear()
        traffic.write("ada", "m1", "Keeps bees")
        traffic.write("bo", "m2", "Owns a yacht")

        assert [version.text for version in limited.graph.memories.live(traffic.now)] == ["Keeps bees"]
