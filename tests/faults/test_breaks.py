"""One side goes away, at each stage of a call. The other side learns of it, and so does the journal."""

import json
import socket
import ssl
import time

import openai
import pytest

from tests.faults.peers import is_held_back, reset, sees_the_end
from tests.faults.ways import in_each_mode, only, over_http1
from tests.proxy.wire import CHUNKED, PATIENCE, chunk

endings = pytest.mark.parametrize("end", [lambda peer: peer.close(), reset], ids=["closes", "resets"])
HALVES = {
    "chunked": CHUNKED + chunk(b"half"),
    "sized": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf",
}


@endings
@pytest.mark.parametrize("said", [b"", b"HTTP/1.1 200 OK\r\nContent-Le", b"SSH-2.0-OpenSSH\r\n\r\n"])
def test_a_backend_that_gives_no_answer_is_not_asked_again(way, client, backend, said, end):
    client.ask(b"/write", b"a fact")
    server = backend.take()
    server.send(said)
    end(server)

    head = client.head()
    assert (head.status, head.get(b"x-memtap-error")) == (502, b"upstream_aborted")
    assert json.loads(client.body())["error"]["message"].startswith("memtap: ")
    exchange = way.recorded()
    assert (exchange.outcome, exchange.status, exchange.request_body) == ("upstream_aborted", None, b"a fact")
    assert backend.is_quiet()


@endings
def test_a_backend_that_goes_during_an_upload(way, client, backend, end):
    client.begin(b"/write")
    client.write(b"a fa")
    server, _ = backend.next_call()
    assert server.chunk() == b"a fa"
    end(server)
    client.write(b"ct")
    client.end()

    assert client.head().get(b"x-memtap-error") == b"upstream_aborted"
    exchange = way.recorded()
    assert (exchange.outcome, exchange.request_body) == ("upstream_aborted", b"a fact")


def test_memtaps_own_error_has_no_body_for_a_head_request(way, client, backend):
    client.ask(b"/probe", method=b"HEAD")
    backend.take().close()
    assert client.reply() == (502, b"")

    client.ask(b"/next")
    backend.take().answer(b"fine")
    assert client.reply() == (200, b"fine")


def test_the_sdk_shows_that_an_error_is_memtaps(way, backend, meanwhile):
    asking = meanwhile(way.openai().models.list)
    backend.take().close()
    with pytest.raises(openai.InternalServerError, match=r"memtap: .* may have arrived"):
        asking.result(PATIENCE)


@endings
@pytest.mark.parametrize("framing", HALVES)
def test_half_a_response_is_never_passed_off_as_whole(way, client, backend, framing, end):
    client.ask(b"/half")
    server = backend.take()
    server.send(HALVES[framing])
    assert (client.head().status, client.piece()) == (200, b"half")
    end(server)

    assert client.piece() is None
    exchange = way.recorded()
    assert (exchange.outcome, exchange.response_body) == ("upstream_aborted", b"half")


def test_a_reset_is_not_the_end_of_a_body_that_runs_until_the_close(way, client, backend):
    if way.intercepted:
        client.socket.suppress_ragged_eofs = False
    client.ask(b"/half")
    server = backend.take()
    server.send(b"HTTP/1.1 200 OK\r\n\r\nhalf")
    assert (client.head().status, client.piece()) == (200, b"half")
    reset(server)

    assert (client.piece(), way.recorded().outcome) == (None, "upstream_aborted")


def test_a_broken_chunk_breaks_the_response(way, client, backend):
    client.ask(b"/garbled")
    backend.take().send(CHUNKED + chunk(b"half") + b"no size\r\n")

    assert (client.head().status, client.piece(), client.piece()) == (200, b"half", None)
    assert way.recorded().outcome == "upstream_aborted"


@endings
def test_a_client_that_leaves_during_its_upload(way, client, backend, end):
    client.begin(b"/write")
    client.write(b"a fa")
    server, _ = backend.next_call()
    assert server.chunk() == b"a fa"
    end(client)

    assert server.file.peek()[:1] != b"0", "The backend must not take the part for the whole."
    exchange = way.recorded()
    assert (exchange.outcome, exchange.request_body, exchange.flaws) == ("client_left", b"a fa", ("request_cut",))


@endings
@pytest.mark.parametrize("said", [b"", HALVES["chunked"]], ids=["waiting", "reading"])
def test_a_client_that_leaves_stops_the_backend(way, client, backend, said, end):
    client.ask(b"/slow", b"a question")
    server = backend.take()
    server.send(said)
    if said:
        assert (client.head().status, client.piece()) == (200, b"half")
    end(client)

    assert sees_the_end(server)
    exchange = way.recorded()
    assert (exchange.outcome, exchange.response_body) == ("client_left", b"half" if said else b"")


def test_a_backend_that_only_writes_learns_that_the_client_has_left(way, client, backend):
    client.ask(b"/tokens")
    server = backend.take()
    server.send(HALVES["chunked"])
    assert (client.head().status, client.piece()) == (200, b"half")
    client.close()
    assert way.recorded().outcome == "client_left"

    def talk_on():
        for _ in range(1000):
            server.send(chunk(b"token"))
            time.sleep(0.01)

    with pytest.raises((ConnectionError, ssl.SSLError)):
        talk_on()


@only("base-url-to-tls")
def test_a_write_is_not_sent_long_after_its_client_gave_up(way, client, backend):
    client.ask(b"/write", b"a fact")
    client.close()
    assert way.recorded().outcome == "client_left"
    time.sleep(1)

    with pytest.raises((ConnectionError, ssl.SSLError)):
        backend.accept()  # Its handshake comes too late.


def test_a_client_that_leaves_while_the_backend_is_held_back(way, client, backend):
    client.ask(b"/flood")
    server = backend.take()
    server.send(CHUNKED)
    assert is_held_back(server, lambda data: server.send(chunk(data)))
    client.close()

    assert (sees_the_end(server), way.recorded().outcome) == (True, "client_left")


@in_each_mode
def test_a_write_whose_client_gave_up_has_an_unknown_outcome(way, client, backend):
    point = {"id": 1, "vector": [0.5, 0.5], "payload": {"data": "Lives in Oslo"}}
    client.ask(b"/collections/notes/points?wait=true", json.dumps({"points": [point]}).encode(), method=b"PUT")
    backend.take()
    client.close()

    shown = way.shown()
    assert (shown["kind"], shown["ok"], shown["outcome_unknown"]) == ("write", False, True)


@over_http1
@pytest.mark.parametrize("farewell", [b"", b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"])
def test_an_idle_connection_that_the_backend_closes_costs_no_call(client, backend, farewell):
    client.ask(b"/first")
    server = backend.take()
    server.answer()
    client.reply()
    server.send(farewell)
    server.socket.shutdown(socket.SHUT_WR)
    assert sees_the_end(server)

    client.ask(b"/second", b"a fact")
    backend.take().answer(b"fine")
    assert client.reply() == (200, b"fine")
