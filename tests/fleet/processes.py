"""A fleet of real processes, and a load balancer in front of it."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
from memtap.demo.loopback import Response
from memtap.errors import StoreDownError

from tests.support.double import Double
from tests.support.proxy import MEMTAP, TIMEOUT, running_proxy

_OF_ONE_HOP = {"host", "connection", "content-length", "content-type", "transfer-encoding", "date", "server"}


def eventually(condition):
    """Returns its first true value. A store that is down counts as false."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        with suppress(StoreDownError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "It never came about."
        time.sleep(0.1)


@contextmanager
def running_worker(store, *args):
    """`memtap worker`, in a process group of its own. It must stop cleanly unless the test ended it."""
    command = [*MEMTAP, "worker", "--json", f"--db={store}", *args]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, start_new_session=True) as process,
    ):
        worker = SimpleNamespace(process=process, log=lambda: os.pread(log.fileno(), 1 << 24, 0).decode())
        try:
            assert process.stdout.readline(), worker.log()
            yield worker
            if process.returncode is None:
                process.terminate()
                assert process.wait(TIMEOUT) == 0, worker.log()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            sys.stderr.write(worker.log())


def kill(member):
    """With every process that it has started, as the loss of its machine would."""
    os.killpg(member.process.pid, signal.SIGKILL)
    member.process.wait()


@contextmanager
def running_fleet(store, folder, routes, *, sidecars=3, workers=2):
    with ExitStack() as stack:
        yield SimpleNamespace(
            workers=[stack.enter_context(running_worker(store)) for _ in range(workers)],
            sidecars=[
                stack.enter_context(running_proxy(store, routes, args=[f"--outbox={folder}/outbox-{n}"]))
                for n in range(sidecars)
            ],
        )


class Balancer(Double):
    """Sends each request to one of the addresses, at random."""

    def __init__(self, urls):
        super().__init__()
        self.sent = dict.fromkeys(urls, 0)
        self._random, self._lock = random.Random(9), threading.Lock()
        self._client = httpx.Client(verify=False, timeout=TIMEOUT)  # Loading certificates would take longest.

    def __exit__(self, *error):
        self._client.close()
        super().__exit__(*error)

    def respond(self, request):
        with self._lock:
            self.sent[url := self._random.choice(list(self.sent))] += 1
        headers = {name: value for name, value in request.headers.items() if name not in ("host", "content-length")}
        target = url + request.path + f"?{urlencode(request.query)}" * bool(request.query)
        reply = self._client.request(request.method, target, headers=headers, content=request.body)
        kept = {name: value for name, value in reply.headers.items() if name not in _OF_ONE_HOP}
        return Response(reply.content, reply.status_code, reply.headers.get("content-type", "text/plain"), kept)
