"""Forgetting in a process of its own, since deriving needs a main thread. The ids go by a pipe, not as arguments."""

from __future__ import annotations

import subprocess
import sys

import msgspec

from ...address import Address
from ...errors import MemtapError, StoreError
from ...model import Value
from ...store import Recording
from ..processes import log_to_stderr, with_own_imports
from .outcome import Outcome


class Request(Value, frozen=True):
    users: list[str]
    unattributed: bool
    dry_run: bool


def forget_apart(db: Address, request: Request) -> Outcome:
    command = [sys.executable, "-P", "-m", __name__, str(db)]
    ended = subprocess.run(
        command, input=msgspec.json.encode(request), stdout=subprocess.PIPE, env=with_own_imports(db)
    )
    if ended.returncode:
        raise StoreError(f"Forgetting stopped with status {ended.returncode}. Ask again, which finishes it.")
    result: Outcome | str = msgspec.json.decode(ended.stdout, type=Outcome | str)
    if isinstance(result, str):
        raise StoreError(result)
    return result


def main(db: str) -> None:
    from .forget import forget

    log_to_stderr()
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=Request)
    answer, sys.stdout = sys.stdout.buffer, sys.stderr  # A plug-in may print.
    try:
        with Recording.open(db) as recording:
            result = forget(recording, request.users, unattributed=request.unattributed, dry_run=request.dry_run)
    except MemtapError as error:
        result = str(error)
    answer.write(msgspec.json.encode(result))
    answer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
