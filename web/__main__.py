"""`python -m memtap.web DESCRIPTOR`, as the relay starts it for the first visitor to the UI port.

The options and the relay's key come on standard input, where no other user can read them. When that ends, so does this.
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
    given, key = json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.readline().decode().strip()
    options = Options(**given | {"relay_key": key})
    threading.Thread(target=leave_with_parent, daemon=True).start()
    server_for(options).run([socket.socket(fileno=int(sys.argv[1]))])
