"""The schema is an interface: its page lists every column, and a journal of each format still opens."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from memtap.recorder.derive import catch_up
from memtap.store import Recording
from memtap.store.migrations import MIGRATIONS

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs/schema.md").read_text()


@pytest.mark.parametrize("part", ["journal", "graph"])
def test_every_table_and_column_is_documented(address, part):
    with Recording.open(address, create=True) as recording:
        tables = getattr(recording, part)._db.columns()
    assert len(tables) > 5
    for table, columns in tables.items():
        rows = "".join(re.findall(rf"^\| `{table}` \|.*", PAGE, re.MULTILINE))
        assert [f"{table}.{name}" for name in columns if f"`{name}`" not in rows] == []


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_journal_of_each_format_opens_whole(tmp_path, version):
    """Each file is a dump of a write, a search and an answer, as a memtap of that format stored them."""
    with closing(sqlite3.connect(tmp_path / "memtap.db")) as db:
        db.executescript((HERE / f"formats/{version}.sql").read_text())

    with Recording.open(tmp_path / "memtap.db") as recording:
        catch_up(recording)
        graph = recording.graph
        [answer] = graph.operations.newest(kinds=["generate"])
        [memory] = graph.memories.live(answer.started_at, user="ada")
        [use] = graph.links.uses_in(answer.id)
        assert (memory.text, use.written_by) == ("User is allergic to peanuts", memory.written_by)
        assert recording.status().unrecognised == 0
        flags = {id: flag.expected for id, flag in recording.journal.feedback.flags().items()}
        assert flags == ({answer.id: "No peanuts"} if version >= 3 else {})
