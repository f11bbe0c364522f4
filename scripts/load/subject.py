"""memtap from outside: its commands, its processes and its documented tables."""

from __future__ import annotations

import json
import signal
import sqlite3
import sys
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from . import processes
from .client import Target
from .wire import BenchError

ROLES = ("relay", "recorder", "deriver")
_MEMTAP = [sys.executable, "-P", "-m", "memtap"]


class Files:
    """A recording in a folder of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.journal = folder / "memtap.db"
        self.graph = folder / "memtap.db.graph"

    def counts(self) -> tuple[int, int]:
        """The calls in the journal, and those that it knows to be lost."""
        return rows(self.journal, "SELECT count(*), (SELECT coalesce(sum(dropped), 0) FROM gaps) FROM exchanges")[0]

    def flawed(self) -> int:
        return rows(self.journal, "SELECT count(*) FROM exchanges WHERE outcome != 'complete' OR flaws != ''")[0][0]

    def derived(self) -> int:
        return rows(self.graph, "SELECT coalesce(max(seq), 0) FROM progress")[0][0]

    def await_journal(self, calls: int) -> int:
        """Until that many calls are accounted for. Returns how many of them were dropped."""
        processes.wait_for(lambda: sum(self.counts()) >= calls, f"the journal to account for {calls} calls")
        return self.counts()[1]

    def status(self, *flags: str) -> dict[str, int]:
        log = self.folder / "status.log"
        log.unlink(missing_ok=True)
        if processes.start([*_MEMTAP, "status", "--json", f"--db={self.journal}", *flags], log).wait():
            raise BenchError(f"memtap status failed:\n{log.read_text()}")
        text = log.read_text()
        return json.loads(text[text.index("{") :])

    def sizes(self) -> tuple[int, int]:
        """The bytes of the journal and of the graph, each with its side files."""
        sizes = {path.name: path.stat().st_size for path in self.folder.glob(f"{self.journal.name}*")}
        graph = sum(size for name, size in sizes.items() if name.startswith(self.graph.name))
        return sum(sizes.values()) - graph, graph


def rows(database: Path, sql: str) -> list[Any]:
    """Read-only, so that looking neither repairs nor tidies a file."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
        return connection.execute(sql).fetchall()


class Memtap:
    """`memtap serve` with its defaults, and two routes to the upstream."""

    def __init__(self, files: Files, upstream: int, *flags: str) -> None:
        self.files = files
        self._log = files.folder / "serve.log"
        self._log.unlink(missing_ok=True)
        routes = [f"--route={name}=http://127.0.0.1:{upstream}" for name in ("llm", "store")]
        command = [*_MEMTAP, "serve", "--json", "--port=0", "--ui-port=0", f"--db={files.journal}", *routes, *flags]
        self.process = processes.start(command, self._log)
        try:
            processes.wait_for(lambda: self._greeting() or self.process.poll() is not None, "memtap to start")
            if not (greeting := self._greeting()):
                raise BenchError(f"memtap serve did not start:\n{self._log.read_text()}")
        except BaseException:
            processes.end(self.process)
            raise
        self.target = Target(json.loads(greeting)["port"])

    def pids(self) -> dict[str, list[int]]:
        """By role. Any process that is neither the recorder nor the deriver counts as the relay's."""
        found: dict[str, list[int]] = {role: [] for role in ROLES}
        for pid in processes.family(self.process.pid):
            words = processes.arguments(pid)
            found["deriver" if "derive" in words else "recorder" if "record" in words else "relay"].append(pid)
        return found

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        if status := self.process.wait(120):
            raise BenchError(f"memtap serve ended with status {status}:\n{self._log.read_text()}")

    def _greeting(self) -> str | None:
        return next((line for line in self._log.read_text().splitlines() if line[:1] + line[-1:] == "{}"), None)


@contextmanager
def running_memtap(files: Files, upstream: int, *flags: str) -> Generator[Memtap]:
    memtap = Memtap(files, upstream, *flags)
    try:
        yield memtap
    finally:
        processes.end(memtap.process)
