"""The command in this process, a receiver on loopback, and spans as plain values."""

import gzip
import json
import threading
from collections import deque
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from click.testing import CliRunner
from memtap.cli.main import cli
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

HANG_UP = object()


def run(db, format_, *arguments, env=None):
    command = ["export", "--format", format_, "--db", str(db), *map(str, arguments)]
    return CliRunner().invoke(cli, command, catch_exceptions=False, env=env)


def exported(db, format_, *arguments, **options):
    result = run(db, format_, *arguments, **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes


def error_of(result):
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr.splitlines()[-1]


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def records(db, type_, *arguments):
    lines = exported(db, "jsonl", *arguments).decode().splitlines()
    return [record for record in map(strict_json, lines) if record["type"] == type_]


def spans_in(body):
    request = ExportTraceServiceRequest.FromString(body)
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


def values(holder):
    def plain(value):
        held = getattr(value, value.WhichOneof("value"))
        return [plain(item) for item in held.values] if value.HasField("array_value") else held

    return {pair.key: plain(pair.value) for pair in holder.attributes}


def by_operation(spans):
    return {id: span for span in spans if (id := values(span).get("memtap.operation.id"))}


def traces(spans):
    """Each root's name and the kinds of the operations under it."""
    return [
        (root.name, " ".join(values(s)["memtap.operation.kind"] for s in spans if s.parent_span_id == root.span_id))
        for root in spans
        if "memtap.operation.id" not in values(root)
    ]


class Receiver(ThreadingHTTPServer):
    """Gives the `script`'s answers, each (status, headers, body) or HANG_UP, and then accepts all."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.spans = deque(), [], []
        self.arrival = threading.Condition()

    def wait_for(self, condition):
        with self.arrival:
            assert self.arrival.wait_for(condition, timeout=120)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        with receiver.arrival:
            answer = receiver.script.popleft() if receiver.script else (200, {}, b"")
            receiver.requests.append((self.path, self.headers, body))
            if answer is not HANG_UP and answer[0] == 200:
                receiver.spans += spans_in(body)
            receiver.arrival.notify_all()
        if answer is not HANG_UP:
            status, headers, reply = answer
            self.send_response(status)
            for name, value in {"content-length": len(reply), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
