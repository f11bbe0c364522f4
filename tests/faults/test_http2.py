"""HTTP/2 on both sides, as with a hosted API: calls share a connection, and must not share a fate."""

import h2.events
import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame

from tests.faults.peers import MEGABYTE, Http2, is_held_back
from tests.faults.ways import only
from tests.proxy.wire import PATIENCE

pytestmark = only("intercepted-http2")
OK = [(b":status", b"200")]


@pytest.fixture
def route():
    return "http2"


def accept(backend):
    """The backend's end of a new connection, once its first call, stream 1, has begun."""
    server = Http2(backend.accept(), client_side=False)
    assert isinstance(server.event(1), h2.events.RequestReceived)
    return server


def answer(server, stream, body):
    server.send_head(stream, OK)
    server.send_data(stream, body, end=True)


def another_call_is_served(client, server):
    client.ask(b"/other")
    server.event(3)
    answer(server, 3, b"served")
    return client.reply() == (200, b"served")


def test_a_call_that_is_not_read_holds_back_only_itself(client, backend):
    client.ask(b"/flood")
    server = accept(backend)
    server.send_head(1, OK)

    assert is_held_back(server, lambda data: server.send_data(1, data))
    assert another_call_is_served(client, server)


def test_an_upload_that_is_not_read_holds_back_only_itself(client, backend):
    client.begin(b"/flood")
    server = accept(backend)

    assert is_held_back(client, client.write)
    assert another_call_is_served(client, server)


def test_bodies_of_many_windows_pass_whole(client, backend, meanwhile):
    def echo():
        server = accept(backend)
        answer(server, 1, b"".join(iter(lambda: server.piece_of(1), b"")))

    serving = meanwhile(echo)
    client.ask(b"/echo", MEGABYTE * 4)
    assert client.reply() == (200, MEGABYTE * 4)
    serving.result(PATIENCE)


def test_a_cancelled_call_is_cancelled_at_the_backend(way, client, backend):
    client.begin(b"/slow")
    server = accept(backend)
    client.cancel()

    assert (server.event(1).error_code, way.recorded().outcome) == (ErrorCodes.CANCEL, "client_left")
    assert another_call_is_served(client, server)


def test_a_call_that_the_backend_resets_breaks_off_alone(way, client, backend):
    client.ask(b"/half")
    server = accept(backend)
    server.send_head(1, [(b":status", b"103")])
    server.send_head(1, OK)
    server.send_data(1, b"half")
    assert (client.any_head().status, client.head().status, client.piece()) == (103, 200, b"half")
    server.session.reset_stream(1, ErrorCodes.INTERNAL_ERROR)
    server.flush()

    assert (client.piece(), way.recorded().outcome) == (None, "upstream_aborted")
    assert another_call_is_served(client, server)


def test_a_backend_that_retires_its_connection_finishes_what_it_took(way, client, backend):
    client.ask(b"/taken")
    server = accept(backend)
    client.ask(b"/too-late")
    server.event(3)
    server.socket.sendall(GoAwayFrame(last_stream_id=1).serialize())
    assert client.head().get(b"x-memtap-error") == b"upstream_aborted"

    client.ask(b"/afterwards")
    answer(accept(backend), 1, b"on a new connection")
    assert client.reply() == (200, b"on a new connection")
    answer(server, 1, b"finished")
    client.stream = 1
    assert client.reply() == (200, b"finished")


def test_a_call_that_waits_for_a_free_stream_fails_with_the_connection(way, client, backend):
    client.ask(b"/first")
    server = accept(backend)
    server.session.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: 1})
    server.send_head(1, OK)
    client.head()
    client.begin(b"/waiting")
    assert is_held_back(client, client.write)
    server.close()

    assert client.head().get(b"x-memtap-error") == b"upstream_aborted"
