import json
import os
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest
from memtap.export import follow
from memtap.export.environment import find_endpoint
from memtap.export.sender import Sender, SendError
from memtap.model import SECOND, Scope
from memtap.recorder.derive import rebuild
from memtap.store import Recording
from memtap.store.sweep import Selection

from tests.export.support import HANG_UP, by_operation, error_of, exported, run, spans_in, traces, values
from tests.interceptors.wire import exchange
from tests.support.journalled import answer, append
from tests.support.proxy import MEMTAP
from tests.support.traffic import said

EVERYTHING = Selection()


@pytest.fixture
def catch_up(db, traffic, receiver, monkeypatch):
    """Starts a follower, on the traffic's clock, and stops it once nothing more is ready."""
    monkeypatch.setattr(follow, "now", lambda: traffic.now)

    def catch_up(selection=EVERYTHING, batch_size=512):
        with closing(Sender(find_endpoint(receiver.url), print)) as sender:
            file = follow.default_checkpoint(db, sender, selection.scope)
            follower = follow.Follower(sender, selection, file, settle=30 * SECOND, batch_size=batch_size)
            while follower.step(lambda: Recording.open(db)):
                pass

    return catch_up


def assert_got_each_span_once(receiver, db, *selection):
    def ordered(spans):
        return sorted(spans, key=lambda span: span.span_id)

    assert ordered(receiver.spans) == ordered(spans_in(exported(db, "otlp", *selection)))


def test_a_search_waits_for_its_slow_answer_and_holds_up_no_other(db, traffic, receiver, catch_up):
    traffic.search("ada", "Where do I live?")
    traffic.ask("bob", "Who am I?", "Bob.")
    catch_up()
    assert receiver.spans == []
    traffic.wait(90)
    catch_up()
    assert {values(span)["user.id"] for span in receiver.spans} == {"bob"}
    traffic.answer("Where do I live?", "No idea.")
    catch_up()
    assert len(receiver.spans) == 4
    traffic.wait(31)
    catch_up()
    assert traces(receiver.spans) == [("turn", "embed retrieve generate")] * 2
    assert_got_each_span_once(receiver, db)


def test_a_search_that_feeds_nothing_goes_in_the_end(traffic, receiver, catch_up):
    traffic.search("ada", "Where do I live?")
    traffic.wait(301)
    catch_up()
    assert traces(receiver.spans) == [("search", "embed retrieve")]


def test_a_call_that_learns_its_user_later_is_in_that_users_export(db, traffic, receiver, catch_up):
    ada = Selection(Scope("ada"))
    turn = traffic.answer("I moved to Lisbon", "Noted, Lisbon it is.")
    traffic.wait(5)
    catch_up(ada)
    assert traffic[turn].scope.user is None
    traffic.begin_add("ada", said("I moved to Lisbon", "Noted, Lisbon it is."), [])
    traffic.ask("bob", "Who am I?", "Bob.")
    traffic.wait(31)
    catch_up(ada)
    assert turn in by_operation(receiver.spans)
    assert_got_each_span_once(receiver, db, "--user=ada")


def test_what_was_refused_is_sent_by_the_next_run(db, story, traffic, receiver, catch_up):
    traffic.wait(31)
    receiver.script.extend([(200, {}, b""), (401, {}, b"")])
    with pytest.raises(SendError):
        catch_up(batch_size=5)
    catch_up(batch_size=5)
    assert_got_each_span_once(receiver, db)


def test_a_later_since_opens_no_gap_on_resuming(traffic, receiver, catch_up):
    traffic.answer("Before?", "Yes.")
    catch_up(Selection(since=traffic.now))
    during_the_stop = traffic.answer("During?", "Yes.")
    traffic.wait(3600)
    catch_up(Selection(since=traffic.now))
    assert list(by_operation(receiver.spans)) == [during_the_stop]


def test_a_place_that_left_the_graph_is_found_by_its_time(db, story, traffic, receiver, catch_up):
    traffic.wait(31)
    catch_up()
    [file] = db.parent.glob("*.follow-*")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"last": "gone.0", "held": ["gone.1"]}))
    receiver.spans.clear()
    later = traffic.answer("And now?", "Still here.")
    traffic.wait(31)
    catch_up()
    assert later in by_operation(receiver.spans)
    assert story.home not in by_operation(receiver.spans)


def test_a_graph_that_is_derived_anew_makes_it_neither_skip_nor_repeat(db, traffic, receiver, catch_up):
    embedding = {"data": [{"index": 0, "embedding": [0.5]}]}
    append(db, exchange("POST /v1/embeddings", {"input": "Feeds nothing"}, embedding), answer("One?", "1"))
    traffic.wait(60)
    rebuild(traffic.recording)
    catch_up()
    assert [name for name, _ in traces(receiver.spans)] == ["turn"]
    traffic.graph.clear()
    catch_up()
    rebuild(traffic.recording)
    traffic.wait(300)
    catch_up()
    assert_got_each_span_once(receiver, db)


def test_a_file_that_is_no_checkpoint_is_left_alone(db, traffic, receiver, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    result = run(db, "otlp", "--follow", "--endpoint", receiver.url, "--checkpoint", notes)
    assert "is not a checkpoint" in error_of(result)
    assert notes.read_text() == "mine"


@contextmanager
def following(db, receiver):
    command = [*MEMTAP, "export", "--format=otlp", f"--db={db}", f"--endpoint={receiver.url}", "--follow", "--settle=0"]
    env = os.environ | {"OTEL_EXPORTER_OTLP_HEADERS": "x-api-key=hunter2hunter2"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def stop(process, number):
    process.send_signal(number)
    _, said = process.communicate(timeout=120)
    assert process.returncode == 0, said
    return said


def test_the_command_outlasts_an_outage_and_a_rebuild_and_resumes_after_a_signal(db, receiver):
    append(db, answer("One?", "1"))
    receiver.script.append(HANG_UP)
    with following(db, receiver) as process:
        receiver.wait_for(lambda: len(receiver.spans) == 2)
        with Recording.open(db) as recording:
            rebuild(recording)
        append(db, answer("Two?", "2"))
        receiver.wait_for(lambda: len(receiver.spans) == 4)
        receiver.script.append((503, {"retry-after": "200"}, b""))
        append(db, answer("Three?", "3"))
        receiver.wait_for(lambda: not receiver.script)
        assert "Sent 4 spans" in stop(process, signal.SIGTERM)
    with following(db, receiver) as process:
        receiver.wait_for(lambda: len(receiver.spans) == 6)
        said = stop(process, signal.SIGINT)
    assert "Going on from" in said
    assert_got_each_span_once(receiver, db)
    assert "hunter2" not in said + "".join(path.read_text("latin-1") for path in db.parent.iterdir())
