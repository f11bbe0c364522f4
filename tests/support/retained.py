"""A recording of real clients, put through production mode's retention."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from memtap.attribution import explain
from memtap.attribution.lookup import find_operation
from memtap.model import END_OF_TIME, SECOND, Feedback, now
from memtap.recorder.derive import catch_up
from memtap.recorder.policy import Retention
from memtap.recorder.retention.pruning import prune
from memtap.store import Recording

_HOUR = 3600 * SECOND


@contextmanager
def _copy_of(db):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(
            db.parent, folder, dirs_exist_ok=True, ignore=lambda _, names: [n for n in names if db.name not in n]
        )
        with Recording.open(Path(folder, db.name)) as recording:
            catch_up(recording)
            yield recording


def assert_survives_retention(db, expected=None):
    """`expected` is by answer. Each is flagged with no word on what was wrong, and must keep its verdict."""
    expected = expected or {}
    with _copy_of(db) as recording:
        graph = recording.graph

        def beliefs():
            return {(v.scope.user, v.memory, v.text, v.written_by) for v in graph.memories.live(END_OF_TIME - 1)}

        def blame():
            verdicts = {id: explain(graph, find_operation(graph, id), expected=text) for id, text in expected.items()}
            return {id: (verdict.stage, verdict.cause and verdict.cause.id) for id, verdict in verdicts.items()}

        held, blamed, later = beliefs(), blame(), now() + 2 * _HOUR
        for answer in expected:
            recording.journal.feedback.add(Feedback(find_operation(graph, answer).id, now()))
        prune(recording, Retention(max_age=_HOUR, keep=("flagged",)), moment=later)
        assert (beliefs(), blame()) == (held, blamed)
        prune(recording, Retention(max_age=_HOUR, keep=()), moment=later)
        assert beliefs() == held != set()
        assert not graph.operations.has("generate"), "A user had to be spared"
