"""A peer that is slow, silent or one of very many. Its call waits; memory and the other calls do not pay."""

import io
import socket
import sqlite3
import time
from concurrent.futures import wait
from contextlib import closing

import pytest

from tests.faults.peers import MEGABYTE, STALL_SECONDS, Backend, Http1Client, is_held_back
from tests.faults.ways import in_each_mode, only
from tests.proxy.intercepting import authority, plain
from tests.proxy.wire import CHUNKED, LAST_CHUNK, PATIENCE, chunk


def test_a_client_that_does_not_read_holds_the_backend_back_and_no_other_client(way, client, backend):
    client.ask(b"/flood")
    server = backend.take()
    server.send(CHUNKED)
    assert is_held_back(server, lambda data: server.send(chunk(data)))

    other = way.connect()
    other.ask(b"/other")
    backend.take().answer(b"served")
    assert other.reply() == (200, b"served")


def test_a_client_that_reads_late_gets_everything(client, backend, meanwhile):
    client.ask(b"/big")
    server = backend.take()
    sending = meanwhile(server.answer, MEGABYTE * 8)
    wait([sending], STALL_SECONDS)

    assert client.reply() == (200, MEGABYTE * 8)


class Slow(io.RawIOBase):
    def __init__(self, connection):
        self._connection = connection

    def readable(self):
        return True

    def readinto(self, buffer):
        time.sleep(0.002)
        return self._connection.recv_into(buffer, min(len(buffer), 65536))


@only("base-url", "base-url-to-tls")
@pytest.mark.parametrize("length", [b"", b"Content-Length: %d\r\n" % (8 * len(MEGABYTE))], ids=["unsized", "sized"])
def test_a_slow_client_gets_everything_from_a_backend_that_has_closed(client, backend, meanwhile, length):
    client.peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    client.peer.file.close()
    client.peer.file = io.BufferedReader(Slow(client.peer.socket), 65536)
    client.ask(b"/big")
    server = backend.take()
    meanwhile(lambda: (server.send(b"HTTP/1.1 200 OK\r\n%b\r\n%b" % (length, MEGABYTE * 8)), server.close()))

    status, body = client.reply()
    assert (status, len(body), body == MEGABYTE * 8) == (200, 8 * len(MEGABYTE), True)


def test_a_backend_that_does_not_read_holds_the_client_back_and_can_still_talk(client, backend):
    client.begin(b"/flood")
    client.write(b"begun")
    server, _ = backend.next_call()
    assert is_held_back(client, client.write)

    server.send(CHUNKED)
    assert client.head().status == 200
    for piece in (b"one", b"two"):
        server.send(chunk(piece))
        assert client.piece() == piece


@only("base-url-to-tls", "intercepted", "intercepted-http2")
def test_an_upload_waits_for_a_backend_that_is_slow_to_shake_hands(client):
    client.begin(b"/flood")
    assert is_held_back(client, client.write)


@in_each_mode
def test_requests_that_are_sent_ahead_wait_in_the_client(client, backend):
    client.ask(b"/first")
    server = backend.take()
    client.begin(b"/ahead")
    assert is_held_back(client, client.write)

    server.answer()
    assert backend.next_call()[1].line == b"POST /ahead HTTP/1.1"


@only("intercepted")
def test_open_streams_never_make_another_call_wait(way, world):
    backend, streams = world.backends["plain"], []  # So many TLS handshakes would take long.
    way.callback(backend.hang_up)
    for _ in range(110):  # Pools are commonly capped at 100.
        (client := Http1Client(way.enter_context(plain(way.proxy)), backend.url.encode())).ask(b"/open")
        (server := backend.take()).send(CHUNKED)
        streams.append((client, server))

    for client, server in reversed(streams):
        server.send(chunk(b"served") + LAST_CHUNK)
        assert client.reply() == (200, b"served")


@only("intercepted")
def test_a_locked_journal_stops_no_call_and_loses_none(way, client, backend):
    with closing(sqlite3.connect(way.proxy.db, timeout=PATIENCE)) as outsider:
        outsider.execute("BEGIN IMMEDIATE")
        for n in range(20):
            client.ask(b"/locked/%d" % n)
            backend.take().answer()
            assert client.reply() == (200, b"{}")

    assert [way.recorded().target for _ in range(20)] == [f"/locked/{n}" for n in range(20)]


@only("intercepted")
def test_a_tunnel_to_a_host_that_is_not_read_holds_back_each_direction_by_itself(way):
    bystander = way.enter_context(closing(Backend()))
    client = way.enter_context(plain(way.proxy))
    assert client.call(authority(bystander).encode(), method=b"CONNECT")[0].status == 200
    server = bystander.accept()
    assert is_held_back(client, client.send)

    for piece in (b"one", b"two"):
        server.send(piece)
        assert client.file.read(3) == piece
    assert is_held_back(server, server.send)
