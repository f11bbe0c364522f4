"""The scale benchmark at a tiny size. It checks each verdict that it times, so a run that ends well got them right."""

import subprocess
import sys

import pytest

from scripts.scale import measures, queries, recordings
from scripts.scale.plants import History
from tests.support.source import ROOT

TINY = "--operations 400 500 --memories 65 70 --turns 20 30 --users 1 --rounds 1 --no-commands"


def test_every_table_is_printed(tmp_path):
    command = [sys.executable, ROOT / "scripts/bench_scale.py", tmp_path, *TINY.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert len(done.stdout.strip().split("\n\n")) == 4
    assert "| Deriving one more exchange |" in done.stdout


def test_a_wrong_verdict_is_not_timed(tmp_path):
    db, history = tmp_path / "memtap.db", History("ada", recordings.START, memories=4)
    recordings.record(db, history.turns())
    plant = history.plants[-1]
    right, wrong = queries.explaining([plant, plant._replace(stage="storage")])

    assert measures.whole_command(db, right) > 0
    with pytest.raises(RuntimeError, match="wrong"):
        measures.whole_command(db, wrong)


def test_a_chat_that_resends_its_history_takes_linear_room(tmp_path):
    short, long = (measures.stored(tmp_path / f"{turns}.db", recordings.long_chat(1, turns)) for turns in (40, 160))

    assert long.relayed > 14 * short.relayed
    assert long.journal < 6 * short.journal
    assert long.graph < 6 * short.graph
