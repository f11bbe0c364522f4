"""`python -m memtap.web DESCRIPTOR`, as the relay starts it for the first visitor to the UI port.

The options come on standard input, because a judge's endpoint may hold a password. When that input ends, so does this.
"""

from __future__ import annotations

import json
import os
import socket
import sys
import threading

from ..recorder.processes import leave_with_parent, log_to_stderr
from .options import Options
from .server import server_for

_NICENESS = 5
"""Traffic comes first, and deriving last."""

if __name__ == "__main__":
    os.nice(_NICENESS)
    log_to_stderr()
    options = Options(**json.loads(sys.stdin.buffer.readline()))
    threading.Thread(target=leave_with_parent, daemon=True).start()
    server_for(options).run([socket.socket(fileno=int(sys.argv[1]))])
