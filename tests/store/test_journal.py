import base64
import json
import random
import stat
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.errors import StoreBusyError, StoreError
from memtap.model import Gap
from memtap.store import Journal, Recording, database, migrations
from msgspec.structs import replace

from tests.interceptors.wire import exchange
from tests.store.conftest import files_only


@pytest.fixture
def journal(address):
    with Journal.open(address, create=True) as opened:
        yield opened


def call(number, request=b"", response=b""):
    return replace(exchange("POST /v1/chat/completions", request, response), id=f"x{number}")


def stored_bytes(journal):
    sql = "SELECT (SELECT coalesce(sum(length(data)), 0) FROM chunks) + sum(length(request_body)) FROM exchanges"
    return journal._db.value(sql)


PIECES = st.one_of(st.binary(max_size=900), st.sampled_from([b"\\n", b"}, {", b"\n", b'"' + b"QUJD" * 200 + b'"']))


def test_any_body_comes_back_as_it_went_in(journal):
    @given(st.lists(PIECES, max_size=120).map(b"".join))
    def comes_back(body):
        sent = call(journal.last_seq() + 1, body, body)
        journal.append([sent])
        assert journal.get(sent.id) == sent

    comes_back()


def test_one_vector_is_stored_once_in_all_its_spellings(journal):
    rng = random.Random(1)
    packed = struct.pack("<1536f", *(rng.gauss(0, 0.03) for _ in range(1536)))
    widened = list(struct.unpack("<1536f", packed))
    spellings = [base64.b64encode(packed).decode(), widened, [float(f"{number:.9g}") for number in widened]]

    journal.append([call(i, {"vector": spelling}) for i, spelling in enumerate(spellings)])

    assert stored_bytes(journal) < len(packed) * 1.1
    assert [json.loads(journal.get(f"x{i}").request_body)["vector"] for i in range(3)] == [*spellings[:2], widened]


@pytest.mark.parametrize("numbers", [list(range(500)), [1772366400.25 + i for i in range(500)], [0.1] * 100])
def test_ids_times_and_scores_are_not_taken_for_vectors(journal, numbers):
    sent = call(1, {"values": numbers})
    journal.append([sent])
    assert journal.get("x1") == sent


def test_a_chat_that_resends_its_history_grows_linearly(journal):
    rng, history, sizes = random.Random(2), [], []
    for turn in range(600):
        history.append({"role": "user", "content": rng.randbytes(100).hex()})
        journal.append([call(turn, {"messages": [{"role": "system", "content": f"Turn {turn}"}, *history]})])
        if turn in (299, 599):
            sizes.append(stored_bytes(journal))

    assert sizes[1] < sizes[0] * 2.4
    assert json.loads(journal.get("x599").request_body)["messages"][1:] == history


def test_an_exchange_that_is_sent_twice_is_kept_once(journal):
    journal.append([call(1), Gap(5, 9, "overflow", 2), call(1)])
    assert (journal.count(), journal.gaps()) == (1, [Gap(5, 9, "overflow", 2)])


@files_only
def test_a_run_that_dies_becomes_a_gap_and_one_that_stops_a_pause(journal):
    with journal.recording_run():
        pass
    with pytest.raises(KeyboardInterrupt), journal.recording_run():
        raise KeyboardInterrupt
    assert journal.gaps() == []

    with journal.recording_run():
        assert [gap.reason for gap in journal.gaps()] == ["unclean_stop"]
        assert len(journal.pauses()) == 2


def test_a_locked_journal_says_so_and_loses_nothing(journal, monkeypatch):
    monkeypatch.setattr(database.Database.writing.__wrapped__, "__defaults__", (0.01,))
    with Journal.open(journal.path) as other, other.writing(), pytest.raises(StoreBusyError, match="locked by another"):
        journal.append([call(1)])
    journal.append([call(1)])
    assert journal.count() == 1


def test_only_its_owner_may_read_a_recording(tmp_path):
    with Recording.open(tmp_path / "memtap.db", create=True):
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


def test_an_older_journal_is_migrated_whole(journal, monkeypatch):
    journal.append([call(1, b"kept")])
    later = [*migrations.MIGRATIONS, lambda db: db.run("ALTER TABLE exchanges ADD COLUMN note TEXT")]
    monkeypatch.setattr(migrations, "MIGRATIONS", later)

    with Journal.open(journal.path) as migrated:
        assert migrated.get("x1").request_body == b"kept"

    monkeypatch.undo()
    with pytest.raises(StoreError, match="newer memtap"):
        Journal.open(journal.path)


def test_a_migration_that_fails_changes_nothing(journal, monkeypatch):
    def broken(db):
        db.run("DROP TABLE gaps")
        raise StoreError("no space")

    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, broken])
    with pytest.raises(StoreError, match="no space"):
        Journal.open(journal.path)

    monkeypatch.undo()
    with Journal.open(journal.path) as reopened:
        assert reopened.gaps() == []
