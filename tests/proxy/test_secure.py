"""TLS on memtap's own ports."""

import socket
import ssl
import threading
from types import SimpleNamespace

import httpx
import openai
import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from memtap.errors import InputError
from memtap.proxy.tls import server_context

from tests.proxy.wire import CHUNKED, LAST_CHUNK, PATIENCE, Peer, chunk, connect, eventually, recorded
from tests.support.proxy import running_proxy

AUTHORITY = trustme.CA()
TRUST = ssl.create_default_context(cadata=AUTHORITY.cert_pem.bytes().decode())


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, issued = tmp_path_factory.mktemp("tls"), AUTHORITY.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    return SimpleNamespace(cert=folder / "cert.pem", key=folder / "key.pem")


@pytest.fixture(scope="module")
def proxy(shared_upstream, pair):
    flags = [f"--tls-cert={pair.cert}", f"--tls-key={pair.key}", "--grace=600"]
    with running_proxy(pair.cert.with_name("memtap.db"), {"up": f"{shared_upstream.url}@0"}, args=flags) as proxy:
        yield proxy
        with secured(proxy) as idle:  # It never answers TLS's goodbye, and must not hold up the stop.
            idle.call(b"/nowhere")
            assert proxy.stop() == 0
        assert "Traceback" not in proxy.log()
        assert "bug in memtap" not in proxy.log()


def secured(proxy):
    raw = socket.create_connection(("127.0.0.1", proxy.port))
    return Peer(TRUST.wrap_socket(raw, server_hostname="127.0.0.1", suppress_ragged_eofs=False))


def test_every_port_speaks_https(proxy, upstream):
    urls = [f"{proxy.url('up')}/main", f"{proxy.root_url('up')}/root", f"https://127.0.0.1:{proxy.ui_port}/healthz"]
    with httpx.Client(verify=TRUST) as client:
        assert [(url[:8], client.get(url).status_code) for url in urls] == [("https://", 200)] * 3
    assert recorded(proxy, "/root").outcome == "complete"


def test_the_ui_answers_over_https(proxy):
    response = httpx.get(f"https://127.0.0.1:{proxy.ui_port}/", verify=TRUST, timeout=PATIENCE, follow_redirects=True)
    assert (response.status_code, "<html" in response.text) == (200, True)


def test_the_openai_client_gets_each_event_of_a_stream_as_it_comes(proxy, upstream):
    heard = threading.Event()

    def script(peer, head):
        peer.body(head)
        event = b'data: {"choices": [{"index": 0, "delta": {"content": "%b"}}]}\n\n'
        peer.send(CHUNKED + chunk(event % b"Lis"))
        if heard.wait(PATIENCE):
            peer.send(chunk(event % b"bon") + chunk(b"data: [DONE]\n\n") + LAST_CHUNK)

    upstream.runs(script)
    with openai.OpenAI(base_url=proxy.url("up"), api_key="k", http_client=httpx.Client(verify=TRUST)) as client:
        pieces = []
        for event in client.chat.completions.create(model="m", messages=[], stream=True):
            pieces.append(event.choices[0].delta.content)
            heard.set()
    assert pieces == ["Lis", "bon"]


def test_large_bodies_pass_whole_to_a_client_that_asked_to_close(proxy, upstream):
    body = bytes(range(256)) * 40_000
    upstream.replies(body)
    with secured(proxy) as client:
        client.ask(b"/up/large", body, [(b"Connection", b"close")])
        eventually(lambda: upstream.requests)
        assert client.body(client.head()) == upstream.requests[0][1] == body
        assert client.file.read() == b""


def test_a_redirect_stays_on_https(proxy, upstream):
    upstream.replies(b"", [(b"Location", f"{upstream.url}/there".encode())], b"307 Temporary Redirect")
    with secured(proxy) as client:
        assert client.call(b"/up/here")[0].get(b"location") == b"https://proxy.test/up/there"


def test_a_response_that_breaks_off_does_not_end_as_a_whole_one_does(proxy, upstream):
    upstream.runs(lambda peer, head: (peer.send(CHUNKED + chunk(b"part")), peer.close()))
    with secured(proxy) as client:
        client.send(b"GET /up/broken HTTP/1.0\r\n\r\n")
        with pytest.raises((ConnectionResetError, ssl.SSLEOFError)):
            client.file.read()


def test_a_client_that_leaves_is_recorded_as_such(proxy, upstream):
    upstream.runs(lambda peer, head: (peer.send(CHUNKED + chunk(b"part")), peer.file.read()))
    with secured(proxy) as client:
        client.ask(b"/up/left")
        client.head()
    assert recorded(proxy, "/left").outcome == "client_left"


def test_a_malformed_request_gets_its_error(proxy):
    with secured(proxy) as client:
        client.send(b"GET /up/a b c\r\n\r\n")
        assert client.head().get(b"x-memtap-error") == b"malformed_request"


def test_a_hello_may_come_in_pieces(proxy):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        TRUST.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1").do_handshake()
    with connect(proxy.port) as client:
        for byte in outgoing.read():
            client.send(bytes([byte]))
        assert client.file.read(1) == b"\x16"


def test_plain_http_is_told_to_use_https_and_is_not_relayed(proxy, upstream):
    with connect(proxy.port) as client:
        head, body = client.call(b"/up/plain")
    assert (head.status, b"https://" in body, upstream.requests) == (400, True, [])


def test_a_client_that_does_not_trust_the_certificate_is_logged(proxy):
    with pytest.raises(httpx.ConnectError):
        httpx.get(proxy.url("up"), verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    eventually(lambda: "TLS handshake failed" in proxy.log())


def test_one_file_may_hold_both(pair, tmp_path):
    (tmp_path / "both.pem").write_bytes((pair.key.read_bytes() + pair.cert.read_bytes()).replace(b"\n", b"\r\n"))
    assert server_context(tmp_path / "both.pem", None)


def locked(pem):
    key, form = serialization.load_pem_private_key(pem, None), serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.BestAvailableEncryption(b"secret"))


def shortened(pem):
    return b"\n".join(line for n, line in enumerate(pem.split(b"\n")) if n != 1)


def another(key_type):
    return lambda _: AUTHORITY.issue_cert("other.test", key_type=key_type).private_key_pem.bytes()


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("cert", None, "--tls-cert: cannot read"),
        ("key", None, "--tls-key: cannot read"),
        ("cert", lambda pem: ssl.PEM_cert_to_DER_cert(pem.decode()), "no certificate in PEM form"),
        ("cert", shortened, "certificate in .* is damaged"),
        ("key", lambda _: b"", "no private key"),
        ("key", shortened, "key in .* is damaged"),
        ("key", locked, "passphrase"),
        ("key", another(trustme.KeyType.ECDSA), "does not belong"),
        ("key", another(trustme.KeyType.RSA), "does not belong"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(pair, tmp_path, part, change, message):
    if change:
        (tmp_path / "bad").write_bytes(change(getattr(pair, part).read_bytes()))
    with pytest.raises(InputError, match=message):
        server_context(**vars(pair) | {part: tmp_path / "bad"})


def test_a_key_alone_does_not_leave_the_ports_plain(pair):
    with pytest.raises(InputError, match="without --tls-cert"):
        server_context(None, pair.key)
