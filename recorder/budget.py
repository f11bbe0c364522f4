"""What one exchange may cost to derive, and stopping one that costs more.

The stop is an exception raised by a signal handler, since nothing else interrupts a regular expression or a
sleep. Python runs handlers only in the main thread, so other threads derive in a process of their own.
"""

from __future__ import annotations

import mmap
import resource
import signal
import sys
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CPU_SECONDS = 120.0
"""An ordinary exchange takes milliseconds. A million-token prompt or an upsert of 10,000 records takes up to 30 s."""
MEMORY_BYTES = 2 << 30
"""How far the process may grow. A body of 64 MiB takes a few hundred as Python objects."""
PLUGIN_SECONDS = 30.0
"""By the clock, since a plug-in may also wait. Nothing else does, so a busy machine fails no other exchange."""

_TICK = signal.SIGVTALRM
_TICK_SECONDS = 0.1
_UNWIND_SECONDS = 1.0
"""A second Overrun would break the clean-up after the first. It comes only to code that has swallowed that one."""


class Overrun(BaseException):
    """Not an Exception, so that a plug-in's `except Exception` lets it through."""


@dataclass
class _Account:
    cpu_at_start: float
    size_at_first_tick: int | None = None
    waited: float = 0.0
    """Counted in ticks of the clock, so that a process that was suspended is not charged for that time."""
    may_wait: bool = False
    unwinding_until: float = 0.0


_account: _Account | None = None
"""Of the exchange that the main thread is deriving. A signal handler belongs to the process, and so does this."""


def is_enforceable() -> bool:
    """In this thread, and without taking a signal from a profiler."""
    return threading.current_thread() is threading.main_thread() and signal.getsignal(_TICK) == signal.SIG_DFL


@contextmanager
def enforced() -> Generator[None]:
    """Wraps a batch. Where that is not possible, the batch runs with no limits."""
    if not is_enforceable():
        yield
        return
    stopping = threading.Event()
    clock = threading.Thread(target=_time_waits, args=[stopping], daemon=True)
    clock.start()
    signal.signal(_TICK, _check)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, _TICK_SECONDS, _TICK_SECONDS)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        stopping.set()
        clock.join()
        signal.signal(_TICK, signal.SIG_IGN)  # This discards a tick that is on its way, which would end the process.
        signal.signal(_TICK, signal.SIG_DFL)


@contextmanager
def one_exchange() -> Generator[None]:
    """Overrun may be raised anywhere inside."""
    global _account
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        _account = _Account(time.thread_time())
        yield
    finally:
        _account = None


@contextmanager
def may_wait() -> Generator[None]:
    """Wraps code that is not memtap's."""
    account = _account or _Account(0)
    try:
        account.may_wait = True
        yield
    finally:
        account.may_wait = False


def _time_waits(stopping: threading.Event) -> None:
    while not stopping.wait(_TICK_SECONDS):
        if (account := _account) and account.may_wait:
            account.waited += _TICK_SECONDS
            if account.waited > PLUGIN_SECONDS:
                signal.pthread_kill(threading.main_thread().ident or 0, _TICK)


def _check(*_: object) -> None:
    if (account := _account) and time.monotonic() > account.unwinding_until and (excess := _excess(account)):
        account.unwinding_until = time.monotonic() + _UNWIND_SECONDS
        raise Overrun(f"reading it took more than {excess}")


def _excess(account: _Account) -> str | None:
    size = _resident_bytes()
    account.size_at_first_tick = account.size_at_first_tick or size
    if time.thread_time() - account.cpu_at_start > CPU_SECONDS:
        return f"{CPU_SECONDS:g} seconds of CPU time"
    if size - account.size_at_first_tick > MEMORY_BYTES:
        return f"{MEMORY_BYTES >> 20:,} MiB of memory"
    return f"{PLUGIN_SECONDS:g} seconds" if account.may_wait and account.waited > PLUGIN_SECONDS else None


def _resident_bytes() -> int:
    """Outside Linux only the peak is known."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def end_process_if_stuck() -> None:
    """For a process that only derives, before each batch: native code hears no handler, so the system ends it."""
    _, most = resource.getrlimit(resource.RLIMIT_CPU)
    limit = int(time.process_time() + 2 * CPU_SECONDS) + 2
    resource.setrlimit(resource.RLIMIT_CPU, (limit if most == resource.RLIM_INFINITY else min(limit, most), most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold what users said.
