"""Follows the Dockerfile without Docker, starts the result, and checks it as a container engine would.

python3.12 scripts/check_image.py [--build-arg EXTRAS=onnx] [--keep FOLDER]

It needs bubblewrap (`bwrap`), and a Python that has a folder of its own, as those of pyenv and conda do.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from image.sandbox import Stage, build

ROOT = Path(__file__).resolve().parent.parent
_PATIENCE_SECONDS = 60


class _SlowModel(BaseHTTPRequestHandler):
    """A stand-in whose answer comes after memtap was told to stop."""

    asked = threading.Event()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.asked.set()
        time.sleep(1)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant", "content": "Hello."}}]}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def expect(holds: object, claim: str) -> None:
    print(f"{'ok    ' if holds else 'FAILED'} {claim}", flush=True)
    if not holds:
        sys.exit(1)


def check(image: Stage) -> None:
    model = HTTPServer(("127.0.0.1", 0), _SlowModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, ui_port = (str(listener.getsockname()[1]) for listener in (one, other))
    # The sandbox shares this machine's network, where the usual ports may be taken.
    ports = {"MEMTAP_PORT": port, "MEMTAP_UI_PORT": ui_port, "MEMTAP_INTERCEPT_PORT": "0"}
    inside = image.entering(ports | {"MEMTAP_ROUTES": f"openai=http://127.0.0.1:{model.server_port}"})

    def run(*command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*inside, *command], capture_output=True, text=True, timeout=_PATIENCE_SECONDS)

    expect(run("id", "-u").stdout.strip() not in ("0", ""), "It does not run as root.")
    expect(all(run("touch", f"{path}/x").returncode for path in ("/tmp", "/opt")), "The root is read-only.")
    expect(run(*image.commands["HEALTHCHECK"]).returncode == 1, "The health check fails before the start.")

    command = [*inside, *image.commands["ENTRYPOINT"], *image.commands["CMD"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as container:
        try:
            first = container.stdout.readline()
            expect("listening" in first, f"It starts: {first.strip()}")
            expect(run(*image.commands["HEALTHCHECK"]).returncode == 0, "The health check passes.")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            expect(b"<html" in direct.open(f"http://127.0.0.1:{ui_port}/").read(), "The UI shows its first page.")

            [init] = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text().split()
            threading.Thread(target=_stop_once_asked, args=[int(init)], daemon=True).start()
            body = json.dumps({"model": "stand-in", "messages": [{"role": "user", "content": "Hi."}]}).encode()
            url = f"http://127.0.0.1:{port}/openai/v1/chat/completions"
            reply = direct.open(urllib.request.Request(url, body, {"Content-Type": "application/json"})).read()
            expect(b"Hello." in reply, "A call that is open when PID 1 gets SIGTERM is answered.")
            log = [first, *container.communicate(timeout=_PATIENCE_SECONDS)[0].splitlines()]
        finally:
            container.kill()
    expect(container.returncode == 0, "It exits with status 0.")
    expect({json.loads(line)["level"] for line in log} == {"info"}, "Every line of its log is JSON, and none warns.")
    status = json.loads(run(*image.commands["ENTRYPOINT"], "status", "--wait", "--json").stdout)
    expect((status["operations"], status["gaps"]) == (1, 0), "The call is in the volume's recording, with no gap.")


def _stop_once_asked(pid: int) -> None:
    _SlowModel.asked.wait()
    os.kill(pid, signal.SIGTERM)


def megabytes(folder: Path, pattern: str = "*") -> str:
    return f"{sum(path.lstat().st_size for path in folder.rglob(pattern) if not path.is_dir()) / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build-arg", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Build in this new folder, and leave it.")
    options = parser.parse_args()
    python = Path(sys.base_prefix)
    if not shutil.which("bwrap") or python == Path("/usr") or os.geteuid() == 0:
        parser.error("Install bubblewrap, and run this as a user other than root, with a Python outside /usr/bin.")
    with tempfile.TemporaryDirectory() as scratch:
        given = dict(pair.partition("=")[::2] for pair in options.build_arg)
        image = build(ROOT, (options.keep or Path(scratch)).absolute(), python, given)
        installed, bytecode = megabytes(image.path("/opt")), megabytes(image.path("/usr/local"), "*.pyc")
        print(f"On top of the base image: {installed} in /opt, and {bytecode} of bytecode for Python itself.")
        check(image)


if __name__ == "__main__":
    main()
