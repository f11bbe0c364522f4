"""The real `memtap` command."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

REDACTION_KEY = "the benchmark's data is public"
_MEMTAP = [sys.executable, "-P", "-c", "from memtap.cli.main import main; main()"]


def memtap(*arguments: str, db: Path) -> bytes:
    """Its standard output. The caller's settings are left out, so that the default judge is the one measured."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MEMTAP_")}
    environment["MEMTAP_REDACTION_KEY"] = REDACTION_KEY
    done = subprocess.run([*_MEMTAP, *arguments, "--db", str(db)], capture_output=True, env=environment, check=False)
    if done.returncode:
        raise RuntimeError(
            f"memtap {arguments[0]} on {db} ended with status {done.returncode}:\n{done.stderr.decode()}"
        )
    return done.stdout
