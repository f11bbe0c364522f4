"""What encryption costs: the CPU time of the same work with no key, a raw key and a passphrase.

Usage: bench_encryption.py RECORDING [--rounds N]

RECORDING is a plain journal. Its calls are journalled and derived anew, in a temporary folder. The three ways take
turns, and the least time of each is kept.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from memtap.model import Exchange
from memtap.recorder import derive
from memtap.store import Journal, Recording

KEYS = {"no key": "", "raw key": os.urandom(32).hex(), "passphrase": "a passphrase for this benchmark"}
CALLS_PER_COMMIT = 10
OPENINGS = 50


def calls_of(path: Path) -> Iterator[Exchange]:
    with Journal.open(path) as journal:
        seq = 0
        while entry := journal.after(seq):
            seq, exchange = entry
            yield exchange


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process and of those that it waits for."""

    def spent() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    before = spent()
    work()
    return spent() - before


def one_round(calls: Sequence[Exchange], db: Path) -> dict[str, float]:
    def journal() -> None:
        for start in range(0, len(calls), CALLS_PER_COMMIT):
            recording.journal.append(calls[start : start + CALLS_PER_COMMIT])

    def reopen() -> None:
        for _ in range(OPENINGS):
            Recording.open(db).close()

    def command(*words: str) -> None:
        done = subprocess.run([sys.executable, "-P", "-m", "memtap", *words, f"--db={db}"], capture_output=True)
        if done.returncode > 1:
            sys.exit(done.stderr.decode())

    with Recording.open(db, create=True) as recording:
        figures = {"journalling, s": cpu_seconds(journal)}
        figures["deriving, s"] = cpu_seconds(lambda: derive.catch_up_here(recording, None, None))
    return figures | {
        "opening again, ms": cpu_seconds(reopen) / OPENINGS * 1000,
        "memtap trace last, s": cpu_seconds(lambda: command("trace", "last", "--json")),
        "memtap check, s": cpu_seconds(lambda: command("check", "--json")),
        "size, MB": (db.stat().st_size + Path(f"{db}.graph").stat().st_size) / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    calls = list(calls_of(arguments.recording))
    least: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for _ in range(arguments.rounds):
        for way, key in KEYS.items():
            os.environ.pop("MEMTAP_ENCRYPTION_KEY", None)
            os.environ.update({"MEMTAP_ENCRYPTION_KEY": key} if key else {})
            with tempfile.TemporaryDirectory() as folder:
                for name, figure in one_round(calls, Path(folder, "memtap.db")).items():
                    least[name][way] = min(figure, least[name].get(way, figure))
    print(f"{len(calls):,} calls\n\n| | {' | '.join(KEYS)} |\n|---|---|---|---|")
    for name, figures in least.items():
        plain, *encrypted = figures.values()
        print(f"| {name} | {plain:.2f} | {' | '.join(f'{each / plain:.2f} times' for each in encrypted)} |")


if __name__ == "__main__":
    main()
