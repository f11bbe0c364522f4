"""POST /api/feedback."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from memtap.recorder.derive import catch_up, rebuild
from memtap.store import Recording, database
from memtap.store.grants import Grant
from memtap.web.endpoints import feedback

from tests.support import journalled
from tests.support.web import Api, served
from tests.web.stories import dropped_fact


def test_an_answer_is_flagged_by_any_of_its_names_and_the_latest_word_stands(traffic, api):
    answer = traffic.answer("Where do I live?", "Porto.", completion_id="chatcmpl-1")
    for number, name in enumerate(
        ({"operation": "chatcmpl-1"}, {"operation": "last"}, {"question": "Where do I live"})
    ):
        assert api.write("/feedback", **name, note=str(number))["operation"] == answer
    assert [flag["note"] for flag in api.read("/feedback")] == ["2"]
    api.write("/feedback", operation=answer, wrong=False)
    assert api.read("/feedback") == []


def test_a_flag_outlives_a_rebuild(tmp_path):
    journalled.append(db := tmp_path / "own.db", journalled.answer("Where do I live?", "Porto."))
    with Recording.open(db) as recording, served(db) as url, Api(url) as api:
        catch_up(recording)
        api.write("/feedback", operation="last", expected="Lisbon")
        rebuild(recording)
        assert api.read("/answers/last")["asked"]["expected"] == "Lisbon"


@pytest.mark.parametrize("name", ["last", "x001.0"])
def test_a_graph_that_is_behind_never_gets_the_wrong_answer_flagged(tmp_path, monkeypatch, name):
    monkeypatch.setattr(feedback, "_ARRIVAL_SECONDS", 0.0)
    journalled.append(db := tmp_path / "own.db", journalled.answer("One?", "1"))
    with Recording.open(db) as recording, served(db) as url, Api(url) as api:
        catch_up(recording)
        journalled.append(db, journalled.answer("Two?", "2"))
        refused = api.post("/api/feedback", json={"operation": name})
        assert (refused.status_code, "behind" in refused.text, api.read("/feedback")) == (503, True, [])


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    """One answer, and a client with a token. Every ordinary wait is over long before `held` lets go."""
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.02)
    monkeypatch.setattr(feedback, "_ARRIVAL_SECONDS", 0.4)
    journalled.append(db := tmp_path / "own.db", journalled.answer("One?", "1"))
    with Recording.open(db) as recording, served(db) as url, Api(url) as api, ThreadPoolExecutor() as pool:
        catch_up(recording)
        api.headers["Authorization"] = f"Bearer {recording.journal.access.create('ops', Grant())}"
        yield recording, api, pool.submit


@contextmanager
def held(file):
    """As an erasure or a VACUUM holds it."""
    with file._db.writing():
        yield
        time.sleep(1)


def test_a_flag_and_a_read_wait_for_an_erasure_to_end(guarded):
    recording, api, begin = guarded
    with held(recording.journal):
        calls = begin(api.post, "/api/feedback", json={"operation": "x000.0"}), begin(api.get, "/api/answers")
    assert [call.result().status_code for call in calls] == [200, 200]
    assert (list(recording.journal.feedback.flags()), len(recording.journal.access.entries())) == (["x000.0"], 2)


@pytest.mark.parametrize("file", ["journal", "graph"])
def test_a_flag_waits_for_an_answer_that_an_erasure_holds_up(guarded, file):
    recording, api, begin = guarded
    with recording.journal.recording_run():
        with held(getattr(recording, file)):
            call = begin(api.post, "/api/feedback", json={"operation": "x001.0"})
        journalled.append(recording.journal.path, journalled.answer("Two?", "2"))
        catch_up(recording)
        assert call.result().status_code == 200


def test_a_flag_that_waited_while_its_answer_was_erased_leaves_no_words_behind(guarded):
    recording, api, begin = guarded
    with recording.journal.erasing.lock():
        with held(recording.journal):
            recording.journal.erase(["x000"], [], [])
            call = begin(api.post, "/api/feedback", json={"operation": "x000.0", "expected": "My diagnosis"})
        assert (call.result().status_code, recording.journal.feedback.all()) == (404, [])


def test_a_key_in_a_note_is_not_stored(traffic, api):
    key = "sk-proj-Zq81hTw0pLm4Xc7Vb2Nn5Kd9"
    api.write("/feedback", operation=dropped_fact(traffic).answer, note=f"It failed with {key}", expected=key)
    with closing(sqlite3.connect(traffic.recording.journal.path)) as db:
        [(note, expected)] = db.execute("SELECT note, expected FROM feedback")
    assert note.startswith("It failed with")
    assert key[8:] not in note + expected


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "one JSON object"),
        (b"[]", 400, "one JSON object"),
        (b"operation=last", 400, "one JSON object"),
        (b'{"operation": "\xff"}', 400, "UTF-8"),
        (b'{"operation": "\\ud800"}', 400, "one JSON object"),
        (b'{"a":' * 50_000, 400, "one JSON object"),
        (b"{}", 400, "Name the answer"),
        (b'{"operation": "last", "question": "Why?"}', 400, "not by both"),
        (b'{"operation": 7}', 400, "'operation'"),
        (b'{"operation": "last", "expect": "x"}', 400, "no parameter 'expect'"),
        (b'{"operation": "op1.0"}', 400, "not an answer"),
        (b'{"operation": "nope"}', 404, "'nope'"),
        (b'{"note": "%b"}' % (b"x" * 2**20), 413, "shorter"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_body_is_refused_with_its_cause(traffic, api, body, status, cause):
    dropped_fact(traffic)
    response = api.post("/api/feedback", content=body)
    assert (response.status_code, api.read("/feedback")) == (status, [])
    assert cause in response.json()["error"]


def test_a_body_saved_on_windows_and_sent_by_curl_is_taken(traffic, api):
    dropped_fact(traffic)
    body, form = '\ufeff{\r\n"operation": "last",\r\n"note": "é"}\r\n', "application/x-www-form-urlencoded"
    assert api.post("/api/feedback", content=body.encode(), headers={"Content-Type": form}).json()["note"] == "é"
