"""HTTP that is legal, or common enough, and that few clients or servers speak."""

import shutil
import subprocess
from urllib.parse import unquote_to_bytes

import pytest

from tests.faults.peers import MEGABYTE, sees_the_end
from tests.faults.ways import only, over_http1
from tests.proxy.wire import CHUNKED, LAST_CHUNK, PATIENCE, chunk

HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n"
REFUSALS = {
    "sized": b"HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\ntoo big",
    "chunked": b"HTTP/1.1 413 Too Large\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"too big") + LAST_CHUNK,
}


def still_works(client, backend):
    client.ask(b"/next", b"again")
    server, seen = backend.next_call()
    server.answer(server.body(seen))
    return client.reply() == (200, b"again")


@pytest.mark.parametrize("interim", [HINTS, b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 102 Processing\r\n\r\n" * 3])
def test_an_interim_response_is_not_the_answer(way, client, backend, interim):
    client.ask(b"/hinted", b"a question")
    server = backend.take()
    server.send(interim)
    server.answer(b"the answer")

    assert client.reply() == (200, b"the answer")
    exchange = way.recorded()
    assert (exchange.status, exchange.response_body) == (200, b"the answer")
    assert still_works(client, backend)


@only("intercepted", "intercepted-http2")
def test_early_hints_come_early(client, backend):
    client.ask(b"/hinted")
    backend.take().send(HINTS)
    head = client.any_head()
    assert (head.status, head.get(b"link")) == (103, b"</a.css>; rel=preload")


def test_a_client_that_expects_100_continue_is_not_left_waiting(way, client, backend):
    client.begin(b"/careful", [(b"Expect", b"100-continue"), (b"Content-Length", b"6")])
    assert client.any_head().status == 100
    client.write(b"a fact")
    client.end()
    server, seen = backend.next_call()
    server.answer(server.body(seen))

    assert (client.reply(), way.recorded().request_body) == ((200, b"a fact"), b"a fact")


def test_trailers_and_chunk_extensions_end_a_response_like_any_other(way, client, backend):
    client.ask(b"/trailed")
    backend.take().send(CHUNKED + b"4;note=1\r\nbody\r\n0\r\nX-Checksum: 1\r\n\r\n")

    assert (client.reply(), way.recorded().outcome) == ((200, b"body"), "complete")
    assert still_works(client, backend)


@over_http1
def test_trailers_end_a_request_like_any_other(way, client, backend):
    client.begin(b"/trailed")
    client.peer.send(b"4;note=1\r\nbody\r\n0\r\nX-Checksum: 1\r\n\r\n")
    server, _ = backend.next_call()
    assert (server.chunk(), server.file.readline()) == (b"body", b"0\r\n")
    server.answer()

    assert (client.reply(), way.recorded().flaws) == ((200, b"{}"), ())


@pytest.mark.parametrize("framing", REFUSALS)
def test_an_answer_before_the_end_of_the_upload_is_whole_at_once(way, client, backend, framing):
    client.begin(b"/early")
    client.write(b"begun")
    backend.next_call()[0].send(REFUSALS[framing])

    assert client.reply() == (413, b"too big")
    exchange = way.recorded()
    assert (exchange.status, exchange.outcome, exchange.flaws) == (413, "complete", ("request_cut",))


def test_a_client_that_reads_only_after_its_upload_still_gets_the_refusal(way, backend, meanwhile):
    upload = meanwhile(way.httpx().post, f"{way.url}/early", content=MEGABYTE * 12)
    server, _ = backend.next_call()
    server.send(REFUSALS["sized"])
    server.close()

    assert (upload.result(PATIENCE).status_code, upload.result().text) == (413, "too big")


def test_a_backend_that_answers_first_and_reads_afterwards_gets_the_whole_upload(client, backend):
    client.begin(b"/accepted")
    client.write(b"a fa")
    server, seen = backend.next_call()
    server.answer(b"queued", status=b"202 Accepted")
    assert client.reply() == (202, b"queued")
    client.write(b"ct")
    client.end()

    assert server.body(seen) == b"a fact"


@pytest.mark.parametrize("extra", [b"\r\n", b"garbage", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstale"])
def test_bytes_after_a_response_never_answer_the_next_call(client, backend, extra):
    client.ask(b"/first")
    backend.take().send(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody" + extra)
    assert client.reply() == (200, b"body")
    assert still_works(client, backend)


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.1 200\r\nContent-Length: 4\r\n\r\nbody",
        b"HTTP/1.1 200 OK\nContent-Length: 4\n\nbody",
        b"HTTP/1.1 200 OK\r\nX-Folded: a\r\n b\r\nContent-Length:4\r\n\r\nbody",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n0004 \r\nbody\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\nbody",
    ],
    ids=["no reason", "bare LF", "folded", "length and chunks", "padded size", "HTTP/1.0"],
)
def test_a_sloppy_response_that_httpx_takes_directly_it_takes_through_memtap(way, backend, meanwhile, response):
    asking = meanwhile(way.httpx().get, f"{way.url}/sloppy")
    backend.take().send(response)
    assert (asking.result(PATIENCE).status_code, asking.result().text) == (200, "body")


@over_http1
def test_an_http_1_0_client_gets_no_interim_response_and_a_close(way, client, backend):
    client.peer.send(client.request_head(b"/old", [(b"Content-Length", b"2")], b"POST", b"HTTP/1.0") + b"hi")
    server, seen = backend.next_call()
    server.send(HINTS)
    server.answer(server.body(seen))

    assert (client.any_head().status, client.body(), sees_the_end(client.peer)) == (200, b"hi", True)


@over_http1
def test_a_blank_line_after_a_request_is_passed_over(client, backend):
    client.peer.send(client.request_head(b"/first", [(b"Content-Length", b"2")], b"POST") + b"hi\r\n")
    backend.take().answer()
    assert client.reply() == (200, b"{}")
    assert still_works(client, backend)


@pytest.mark.parametrize("target", ["/café?q=한".encode(), b"/caf\xe9", b'/?filter={"a":[1]}'])
def test_a_target_that_the_client_did_not_escape(way, client, backend, target):
    """curl sends a query as it was typed."""
    client.ask(target)
    server, seen = backend.next_call()
    server.answer()
    assert (seen.line, client.reply()) == (b"GET %s HTTP/1.1" % target, (200, b"{}"))
    assert unquote_to_bytes(way.recorded().target) == target


def test_a_backend_that_advertises_another_protocol_on_a_200(client, backend):
    """Apache does."""
    client.ask(b"/first")
    backend.take().answer(b"body", [(b"Upgrade", b"h2,h2c"), (b"Connection", b"Upgrade")])
    assert client.reply() == (200, b"body")
    assert still_works(client, backend)


@over_http1
def test_an_upgrade_that_is_refused_leaves_the_connection_to_http(client, backend):
    client.ask(b"/realtime", headers=[(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")])
    backend.take().answer(b"no key", status=b"401 Unauthorized")
    assert client.reply() == (401, b"no key")
    assert still_works(client, backend)


@over_http1
@pytest.mark.parametrize("field", [b"No colon hunter2", b"Content-Length: hunter2"])
def test_a_malformed_request_gets_memtaps_error_and_goes_no_further(way, client, backend, field):
    client.peer.send(client.request_head(b"/malformed", [(field,)], b"POST"))
    head = client.head()

    assert (head.status, head.get(b"x-memtap-error")) == (400, b"malformed_request")
    assert "hunter2" not in client.body().decode() + way.proxy.log()
    assert (sees_the_end(client.peer), backend.is_quiet()) == (True, True)


def test_a_long_target_and_a_long_header(client, backend):
    target, field = b"/long?q=" + b"q" * 20_000, (b"x-long", b"v" * 20_000)
    client.ask(target, headers=[field])
    server, seen = backend.next_call()
    server.answer(headers=[field])
    assert (seen.line.split()[1], field in seen.headers, field in client.head().headers) == (target, True, True)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_uploads_from_a_pipe(way, backend, meanwhile):
    version = [] if way.http2 else ["--http1.1"]
    command = ["curl", "--disable", "--silent", "--show-error", *version, "--upload-file", "-", f"{way.url}/piped"]
    curl = meanwhile(subprocess.run, command, input=MEGABYTE, capture_output=True, env=way.environment)
    server, seen = backend.next_call()
    server.answer(server.body(seen))

    assert (curl.result(PATIENCE).stderr, curl.result().stdout == MEGABYTE) == (b"", True)
