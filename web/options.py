"""How the UI's process is started, and its settings. `serve` imports this, so it stays light."""

from __future__ import annotations

import json
import sys

import msgspec

from ..model import Value

COMMAND = (sys.executable, "-P", "-m", "memtap.web")


class Options(Value, frozen=True):
    db: str
    judge: str = "local"
    judge_endpoint: str | None = None
    judge_model: str | None = None
    needs_token: bool = False
    """From every visitor. Without this, one on this machine needs none until a token exists."""
    tls: bool = False
    relay_key: str | None = None
    """Behind the relay: what a request must show to have come through it."""

    def encoded(self) -> bytes:
        """As JSON in ASCII, which can spell a path that is not UTF-8."""
        return json.dumps(msgspec.structs.asdict(self)).encode()
