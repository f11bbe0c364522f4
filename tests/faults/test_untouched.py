"""What a proxy is tempted to tidy: encodings, spellings, paths, redirects, cookies and keys."""

import gzip
import zlib

import brotli
import openai
import pytest
import requests
import zstandard
from memtap.proxy.call import MAX_BODY_BYTES

from tests.faults.peers import MEGABYTE
from tests.faults.ways import in_each_mode, only, over_http1
from tests.proxy.wire import LAST_CHUNK, PATIENCE, chunk

JSON = (b"Content-Type", b"application/json")
PACKERS = {b"gzip": gzip.compress, b"deflate": zlib.compress, b"br": brotli.compress, b"zstd": zstandard.compress}


@pytest.mark.parametrize("encoding", PACKERS)
def test_compressed_bodies_pass_packed_and_are_recorded_plain(way, client, backend, encoding):
    question, refusal = b'{"q": "where?"}', b'{"error": "slow down, slow down"}'
    asked, answered = PACKERS[encoding](question), PACKERS[encoding](refusal)
    client.ask(b"/packed", asked, [JSON, (b"Content-Encoding", encoding)])
    server, seen = backend.next_call()
    assert (server.body(seen), seen.get(b"content-encoding"), seen.get(b"accept-encoding")) == (asked, encoding, None)

    server.send(b"HTTP/1.1 429 Slow\r\nContent-Encoding: %s\r\nTransfer-Encoding: chunked\r\n\r\n" % encoding)
    head = client.head()
    for piece in (answered[:7], answered[7:]):
        server.send(chunk(piece))
        assert client.piece() == piece
    server.send(LAST_CHUNK)

    assert (head.status, head.get(b"content-encoding"), client.piece()) == (429, encoding, b"")
    exchange = way.recorded()
    assert (exchange.request_body, exchange.response_body, exchange.flaws) == (question, refusal, ())


@pytest.mark.parametrize(
    ("body", "label"), [(b"\xff\xfe", JSON), (b"not zstd at all", (b"Content-Encoding", b"zstd"))], ids=["json", "zstd"]
)
def test_a_body_that_belies_its_label_is_forwarded_and_marked(way, client, backend, body, label):
    client.ask(b"/mislabelled", body, [label])
    server, seen = backend.next_call()
    server.answer(server.body(seen), [label])

    assert client.reply() == (200, body)
    assert way.recorded().flaws == ("request_unreadable", "response_unreadable")


def test_json_keeps_its_spelling(way, client, backend):
    body = rb'{"z":1.0,  "a":"\u00e9<", "z": 1E2}' + b"\n"
    client.ask(b"/spelling", body, [JSON])
    server, seen = backend.next_call()
    server.answer(server.body(seen), [JSON])

    exchange = way.recorded()
    assert client.reply()[1] == exchange.request_body == exchange.response_body == body


@only("intercepted-http2")
def test_an_upload_of_unknown_length_passes_whole_and_only_its_recording_is_cut(way, backend, meanwhile):
    megabytes = MAX_BODY_BYTES // len(MEGABYTE) + 1
    upload = meanwhile(way.httpx().post, f"{way.url}/huge", content=(MEGABYTE for _ in range(megabytes)))
    server, seen = backend.next_call()
    whole = server.body(seen) == MEGABYTE * megabytes
    server.answer()

    assert (whole, upload.result(PATIENCE).status_code) == (True, 200)
    exchange = way.recorded()
    assert (len(exchange.request_body), exchange.flaws) == (MAX_BODY_BYTES, ("request_cut",))


def test_a_rate_limit_reaches_the_sdk_with_its_headers_and_is_not_retried(way, backend, meanwhile):
    asking = meanwhile(way.openai().models.list)
    headers = [JSON, (b"Retry-After", b"7"), (b"X-Hint", b"a"), (b"x-hint", b"b")]
    backend.take().answer(b'{"error": {"message": "slow down"}}', headers, b"429 Too Many Requests")

    with pytest.raises(openai.RateLimitError, match="slow down") as refusal:
        asking.result(PATIENCE)
    got = refusal.value.response.headers
    assert (got["retry-after"], got.get_list("x-hint"), way.recorded().status) == ("7", ["a", "b"], 429)
    assert backend.is_quiet()


@over_http1
def test_a_write_that_is_redirected_is_followed_through_memtap(way, backend, meanwhile):
    session = way.enter_context(requests.Session())
    if way.intercepted:
        session.proxies, session.trust_env = {"https": way.environment["HTTPS_PROXY"]}, False
        session.verify = way.environment["REQUESTS_CA_BUNDLE"]
    writing = meanwhile(session.post, f"{way.url}/a%2Fb?x=1&x=2", b"a fact", timeout=PATIENCE)
    backend.take().answer(b"", [(b"Location", f"{backend.url}/a%2Fb/?x=1&x=2".encode())], b"307 Moved")
    server, seen = backend.next_call()
    server.answer(server.body(seen))

    assert (seen.line, writing.result(PATIENCE).content) == (b"POST /a%2Fb/?x=1&x=2 HTTP/1.1", b"a fact")
    first, second = way.recorded(), way.recorded()
    assert (first.status, second.status, second.target) == (307, 200, "/a%2Fb/?x=1&x=2")


@over_http1
def test_an_upgraded_connection_carries_any_bytes_both_ways_until_one_side_closes(way, client, backend):
    upgrade = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    client.ask(b"/realtime", headers=[*upgrade, (b"Sec-WebSocket-Version", b"13")])
    server = backend.take()
    server.send(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x02hi")
    assert (client.head().status, client.peer.file.read(4)) == (101, b"\x81\x02hi")
    client.peer.send(b"0\r\n\r\nGET / HTTP/1.1\r\n\r\n")
    server.send(server.file.read(23))
    server.close()

    assert client.peer.file.read() == b"0\r\n\r\nGET / HTTP/1.1\r\n\r\n"
    assert way.recorded().status == 101


def test_a_cookie_goes_to_its_client_and_to_nobody_else(client, backend):
    client.ask(b"/login")
    backend.take().answer(headers=[(b"Set-Cookie", b"a=1; Domain=localhost"), (b"Set-Cookie", b"b=2")])
    cookies = [value for name, value in client.head().headers if name.lower() == b"set-cookie"]
    client.body()
    client.ask(b"/next")

    assert (cookies, backend.next_call()[1].get(b"cookie")) == ([b"a=1; Domain=localhost", b"b=2"], None)


@in_each_mode
def test_a_key_reaches_the_backend_and_nothing_else_wherever_it_is_put(way, client, backend):
    places = [b"authorization", b"x-api-key", b"api-key", b"x-chroma-token", b"cookie", b"?key"]
    keys = {place: b"Made0Up%dKey4815162342x%d" % (n, way.intercepted) for n, place in enumerate(places)}
    for place, key in keys.items():
        value = {b"authorization": b"Bearer ", b"cookie": b"session="}.get(place, b"") + key
        target, headers = (b"/v1/models?key=" + key, []) if place == b"?key" else (b"/v1/models", [(place, value)])
        client.ask(target, headers=headers)
        server, seen = backend.next_call()
        assert key in (seen.get(place) or seen.line)
        refusal = b'{"error": {"message": "Incorrect key: %s"}}' % key
        server.answer(refusal, [JSON, (b"WWW-Authenticate", key), (b"X-Request-Id", key)], b"401 Unauthorized")
        assert client.reply() == (401, refusal)

    traces = [repr(way.recorded()).encode() for _ in keys]
    way.command("status", "--wait")
    traces += [way.proxy.log().encode(), *(path.read_bytes() for path in way.proxy.db.parent.glob("memtap.db*"))]
    assert [key for key in keys.values() if any(key in trace for trace in traces)] == []
