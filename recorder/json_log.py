"""The log as JSON: one object a line on standard error, with `time`, `level`, `process`, `pid` and `message`.

An exception is given by its type and its stack. Its own words are left out, because they can quote a request.
"""

from __future__ import annotations

import io
import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from typing import TextIO

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_FRAMES = 20
"""The innermost. Processes share the stream, and a pipe keeps a write whole only up to 4,096 bytes."""
_NAMES = {"memtap.web.__main__": "ui", "memtap.web.aside": "ui", "memtap.recorder.apart": "derive"}


def take_over(log: logging.Logger) -> None:
    """From here on, whatever Python writes to standard error in this process is a line of `log`."""
    if isinstance(sys.stderr, _Strays):
        return
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Lines(_process_name()))
    log.handlers = [handler]
    logging.getLogger().addHandler(_LibraryFailures(log))

    def uncaught(error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            log.critical("An exception was not caught. This is a bug in memtap; please report it.", exc_info=error)

    def warned(message: object, category: type[Warning], filename: str, lineno: int, *_: object) -> None:
        log.warning("Python gave a %s at %s:%d.", category.__name__, filename, lineno)

    sys.excepthook = lambda kind, error, stack: uncaught(error)
    sys.unraisablehook = lambda failure: uncaught(failure.exc_value)
    threading.excepthook = lambda failure: uncaught(failure.exc_value)
    warnings.showwarning = warned
    sys.stderr = _Strays(log, sys.stderr)


def _process_name() -> str:
    """The command, such as `serve`, or the role that the recorder's process was started in."""
    module = getattr(sys.modules["__main__"].__spec__, "name", "")
    return _NAMES.get(module) or next(iter(sys.argv[1:]), "memtap")


class _Lines(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "level": record.levelname.lower(),
            "process": self._process,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = list(traceback.walk_tb(error.__traceback__))[-_FRAMES:]
            line["exception"] = type(error).__name__
            line["stack"] = [f"{frame.f_code.co_filename}:{at} in {frame.f_code.co_name}" for frame, at in frames]
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD and name not in line}
        return json.dumps(line | extra, default=str)


class _LibraryFailures(logging.Handler):
    """asyncio and uvicorn catch what a task or a page raises, and only log it."""

    def __init__(self, log: logging.Logger) -> None:
        super().__init__(logging.ERROR)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and isinstance(error := record.exc_info[1], Exception):
            self._log.error("%s caught an exception.", record.name, exc_info=error)


class _Strays(io.TextIOBase):
    """Stands in for `sys.stderr`, for code that prints."""

    def __init__(self, log: logging.Logger, stream: TextIO) -> None:
        self._log, self._stream, self._unfinished = log, stream, ""
        # A handler that fails says so on `sys.stderr`, and would be called again.
        logging.raiseExceptions = False

    def write(self, text: str, /) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in filter(str.strip, lines):
            message = line.removeprefix("memtap: ")
            self._log.log(logging.WARNING if message.startswith("Warning") else logging.INFO, "%s", message)
        return len(text)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()
