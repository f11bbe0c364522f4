"""Processes that the benchmark started, as Linux's /proc shows them."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .wire import BenchError

_TICKS = os.sysconf("SC_CLK_TCK")


def start(command: Sequence[object], log: Path, variables: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
    """In the log's folder, and without the caller's memtap and proxy settings.

    It stays in the caller's session, since Linux may share the cores by session, whatever a process's priority.
    """
    inherited = {n: v for n, v in os.environ.items() if not n.startswith("MEMTAP_") and "_proxy" not in n.lower()}
    with log.open("ab") as output:
        return subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**inherited, **(variables or {})},
            cwd=log.parent,
        )


def family(pid: int) -> list[int]:
    """The process and its living descendants, parents first."""
    found = [pid] if is_alive(pid) else []
    with suppress(FileNotFoundError, ProcessLookupError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                found += family(int(child))
    return found


def is_alive(pid: int) -> bool:
    return _stat(pid)[:1] not in ([], ["Z"])


def arguments(pid: int) -> list[str]:
    return _read(pid, "cmdline").split("\0")


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time of all threads."""
    return sum(int(ticks) for pid in pids for ticks in _stat(pid)[11:13]) / _TICKS


def resident_bytes(pid: int, field: str = "VmRSS") -> int:
    """With `VmHWM`, the most that it has ever been."""
    lines = (line.split() for line in _read(pid, "status").splitlines())
    return sum(int(words[1]) * 1024 for words in lines if words[0] == f"{field}:")


def kill(pids: Sequence[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def end(process: subprocess.Popen[bytes]) -> None:
    """With all its descendants, so that none works on into the next measurement."""
    if process.poll() is None:
        pids = family(process.pid)
        kill(pids)
        process.wait()
        wait_for(lambda: not any(map(is_alive, pids)), "killed processes to end")


def wait_for(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    if not happens(condition, seconds):
        raise BenchError(f"Waited {seconds:g} seconds for {what}.")


def happens(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _stat(pid: int) -> list[str]:
    return _read(pid, "stat").rpartition(")")[2].split()


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""
