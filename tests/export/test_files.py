import errno
import json
import os
import pty
import stat
import subprocess

import pytest
from memtap.export import jsonl

from tests.export.support import error_of, exported, run
from tests.support.proxy import MEMTAP


def test_a_file_is_private_and_holds_what_standard_output_would(db, story, tmp_path):
    output = tmp_path / "memtap.db.graphml"
    output.write_text("old")
    output.chmod(0o644)
    report = json.loads(exported(db, "graphml", "--output", output, "--user=bob", "--json"))
    assert (report["to"], report["operations"]) == (str(output), 5)
    assert output.read_bytes() == exported(db, "graphml", "--user=bob") == exported(db, "graphml", "--user=bob", "-o-")
    assert stat.S_IMODE(output.stat().st_mode) == 0o600


def test_a_failure_halfway_leaves_the_old_file_and_no_other(db, story, tmp_path, monkeypatch):
    def disk_fills(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(jsonl, "version_shape", disk_fills)
    (folder := tmp_path / "out").mkdir()
    (folder / "graph.jsonl").write_text("old")
    assert "No space left" in error_of(run(db, "jsonl", "--output", folder / "graph.jsonl"))
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"graph.jsonl": "old"}


@pytest.mark.parametrize("suffix", ["", "-wal", ".graph", ".graph-shm", ".graph.lock", ".rulings", ".mappings/a.toml"])
def test_the_recordings_own_files_are_refused_by_any_name(db, story, tmp_path, suffix):
    before = exported(db, "jsonl")
    (tmp_path / "link").symlink_to(f"{db}{suffix}")
    for output in (f"{db}{suffix}", tmp_path / "link"):
        assert "the recording's own files" in error_of(run(db, "jsonl", "--output", output))
    assert exported(db, "jsonl") == before


def test_another_database_a_folder_and_a_missing_folder_are_refused(db, story, tmp_path):
    (tmp_path / "other").write_bytes(b"SQLite format 3\0")
    assert "is a database" in error_of(run(db, "jsonl", "--output", tmp_path / "other"))
    assert "Is a directory" in error_of(run(db, "jsonl", "--output", tmp_path))
    assert "does not exist" in error_of(run(db, "jsonl", "--output", tmp_path / "nowhere/out"))


def test_a_pipe_is_written_and_not_replaced(db, story, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        exported(db, "jsonl", story.cat, "--output", pipe)
        assert reader.read() == exported(db, "jsonl", story.cat)
    assert pipe.is_fifo()


def test_protobuf_is_not_printed_on_a_terminal(db, story):
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "wb") as terminal:
        command = [*MEMTAP, "export", "--format=otlp", f"--db={db}", story.cat]
        done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True, timeout=120)
    assert done.returncode == 2
    assert "this is a terminal" in done.stderr
