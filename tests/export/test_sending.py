import base64
import json
import ssl
import threading
import time
from contextlib import closing
from email.utils import formatdate

import pytest
import trustme
from memtap.export import otlp
from memtap.export.environment import find_endpoint
from memtap.export.sender import Sender, SendError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.export.support import HANG_UP, Receiver, error_of, exported, run, spans_in, values

KEY = "sk-lf-0123456789abcdef"
SPANS = [Span(name=name) for name in "abcd"]


def send(receiver, *script, **options):
    """Returns the sender, the seconds that it would have waited, and its warnings."""
    receiver.script.extend(script)
    waits, warnings = [], []
    with closing(Sender(find_endpoint(receiver.url), warnings.append, pause=waits.append, **options)) as sender:
        sender.send(SPANS)
    return sender, waits, warnings


def test_a_receiver_gets_in_batches_what_a_file_holds(db, story, receiver):
    report = json.loads(exported(db, "otlp", "--endpoint", receiver.url, "--batch-size=10", "--json"))
    assert receiver.spans == spans_in(exported(db, "otlp"))
    assert [len(spans_in(body)) for _, _, body in receiver.requests] == [10, 10, 1]
    assert report == {"format": "otlp", "to": f"{receiver.url}/v1/traces", "operations": 17, "spans": 21, "rejected": 0}


def test_a_batch_is_bounded_in_bytes_and_a_file_of_many_is_one_message(db, story, monkeypatch):
    whole = spans_in(exported(db, "otlp"))
    monkeypatch.setattr(otlp, "BATCH_BYTES", 3000)
    data = exported(db, "otlp")
    assert len(ExportTraceServiceRequest.FromString(data).resource_spans) > 3
    assert spans_in(data) == whole


def test_the_standard_variables_are_read(db, story, receiver):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{receiver.url}/api/public/otel/",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=for other signals",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "Authorization=Basic%20a2V5==, Langsmith-Project = my agent",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "concierge",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=staging",
    }
    exported(db, "otlp", env=env)
    assert receiver.requests == [], "a variable alone sends nothing"
    exported(db, "otlp", "--send", env=env)
    [(path, headers, body)] = receiver.requests
    assert path == "/api/public/otel/v1/traces"
    assert (headers["authorization"], headers["langsmith-project"]) == ("Basic a2V5==", "my agent")
    assert (headers["content-type"], headers["content-encoding"]) == ("application/x-protobuf", "gzip")
    assert values(ExportTraceServiceRequest.FromString(body).resource_spans[0].resource) == {
        "service.name": "concierge",
        "openinference.project.name": "concierge",
        "deployment.environment.name": "staging",
    }


def test_the_path_is_added_once_and_never_to_the_variable_for_traces(monkeypatch):
    assert find_endpoint("http://host/otel/v1/traces/?a=b").url == "http://host/otel/v1/traces?a=b"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://host/spans")
    assert find_endpoint(None).url == "http://host/spans"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("ENDPOINT", f"{KEY}@localhost:4318", "is not an HTTP URL"),
        ("ENDPOINT", f"http://user:{KEY}", "is not an HTTP URL"),
        ("HEADERS", f"a=b,{KEY}", "Entry 2"),
        ("HEADERS", f"x-api-key={KEY}%0d%0aevil: 1", "no header may"),
        ("HEADERS", f"x-api-key=“{KEY}”", "no header may"),
        ("TIMEOUT", "10s", "milliseconds"),
        ("COMPRESSION", "zstd", "gzip or none"),
        ("PROTOCOL", "grpc", "asks for gRPC"),
        ("CERTIFICATE", "/nowhere.pem", "not a PEM file"),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(db, traffic, receiver, name, value, cause):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, f"OTEL_EXPORTER_OTLP_{name}": value}
    error = error_of(run(db, "otlp", "--send", env=env))
    assert f"OTEL_EXPORTER_OTLP_{name}" in error
    assert cause in error
    assert KEY not in error


def test_a_refusal_is_explained_without_the_keys_that_it_quotes(db, story, receiver):
    basic = base64.b64encode(f"public:{KEY}".encode()).decode()
    receiver.script.append((401, {}, f"\x1b[2JBad key {KEY} in {basic}, url-password, query-token".encode()))
    url = receiver.url.replace("//", "//me:url-password@") + "?token=query-token"
    result = run(db, "otlp", "--endpoint", url, env={"OTEL_EXPORTER_OTLP_HEADERS": f"x-key=Basic {basic}"})
    assert error_of(result) == (
        f"Error: {receiver.url}/v1/traces answered HTTP 401 ([2JBad key [removed] in [removed], [removed], [removed]). "
        "Check the key in OTEL_EXPORTER_OTLP_HEADERS."
    )
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("rest", "quoted"),
    [
        ("?token=c2VjcmV0IQ==", "c2VjcmV0IQ=="),
        ("?token=secret/word", r"secret\/word"),
        ("?token=secret/word", "secret%2Fword"),
        (f"/{KEY}", KEY),
    ],
)
def test_a_key_in_the_url_is_printed_in_no_spelling(db, traffic, receiver, rest, quoted):
    traffic.answer("Hello?", "Hello.")
    receiver.script.append((401, {}, f"Bad key {quoted}".encode()))
    error = error_of(run(db, "otlp", "--endpoint", receiver.url + rest))
    assert "(Bad key [removed])" in error
    assert quoted not in error


def test_passing_failures_are_retried_when_the_receiver_says(receiver):
    in_a_day = {"retry-after": formatdate(time.time() + 86_400, usegmt=True)}
    _, waits, warnings = send(receiver, HANG_UP, (429, {"retry-after": "7"}, b""), (503, in_a_day, b""))
    assert receiver.spans == SPANS
    assert waits == [pytest.approx(0.5, rel=0.21), 7, 300]
    assert len(warnings) == 1


def test_one_export_gives_up_and_a_follower_does_not(receiver):
    with pytest.raises(SendError, match="answered HTTP 502, in 5 attempts"):
        send(receiver, *[(502, {}, b"")] * 5)
    sender, waits, _ = send(receiver, *[(500, {}, b"")] * 20, persistent=True)
    assert (sender.accepted, len(waits)) == (4, 20)
    assert waits[-1] == pytest.approx(30, rel=0.21)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((400, {}, b"\x08\x03\x12\x08bad span"), r"HTTP 400 \(bad span\)"),
        ((307, {"location": "/elsewhere"}, b""), "Give the final URL"),
        ((200, {"content-type": "text/html"}, b"<html>"), "a web page"),
    ],
)
def test_lasting_failures_are_not_retried(receiver, answer, cause):
    with pytest.raises(SendError, match=cause):
        send(receiver, answer)
    assert len(receiver.requests) == 1


def test_a_request_that_is_too_large_is_halved_down_to_the_span_at_fault(receiver):
    sender, _, [warning] = send(receiver, *[(413, {}, b"")] * 3)
    assert (receiver.spans, sender.rejected) == (SPANS[1:], 1)
    assert "too large" in warning


@pytest.mark.parametrize("as_json", [False, True])
def test_a_partial_success_is_reported_and_not_sent_again(db, story, receiver, as_json):
    body = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})
    spelled = b'{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "too old"}}'
    answer = ({"content-type": "application/json"}, spelled) if as_json else ({}, body.SerializeToString())
    receiver.script.append((200, *answer))
    result = run(db, "otlp", "--endpoint", receiver.url, "--batch-size=20")
    assert (result.exit_code, len(receiver.requests)) == (2, 2)
    assert "rejected 2 of 20 spans: too old" in result.stderr


def test_a_private_authority_is_trusted_only_when_named(db, story, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Receiver() as receiver:
        receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        flag = f"--endpoint={receiver.url.replace('http', 'https')}"
        refused = run(db, "otlp", flag)
        trusted = run(db, "otlp", flag, env={"OTEL_EXPORTER_OTLP_CERTIFICATE": str(tmp_path / "ca.pem")})
        receiver.shutdown()
    assert "is not trusted" in error_of(refused)
    assert (trusted.exit_code, len(receiver.requests)) == (0, 1)
