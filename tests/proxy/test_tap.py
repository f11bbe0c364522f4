"""The addon, driven event by event, for an order that sockets would show only now and then."""

import socket
from types import SimpleNamespace

import pytest
from memtap.proxy.hosts import Host, Watchlist
from memtap.proxy.onward import Onward
from memtap.proxy.routes import DEFAULT_ROUTES

http = pytest.importorskip("mitmproxy.http")


@pytest.mark.parametrize("pieces", [[], [b"whole"], [b"in ", b"two"]])
def test_a_call_is_handed_over_before_its_client_has_the_whole_response(pieces):
    from memtap.proxy.tap import Tap
    from mitmproxy.test.tflow import tflow

    captures, body = [], b"".join(pieces)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        onward = Onward({}, Host.of("http://127.0.0.1:1"))
        settings = SimpleNamespace(listener=listener, watchlist=Watchlist(DEFAULT_ROUTES, [], own=[]), onward=onward)
        tap = Tap(settings, captures.append)
    flow = tflow(req=http.Request.make("POST", "https://api.mem0.ai/v3/memories/search/"))
    tap.requestheaders(flow)
    tap.request(flow)
    flow.response = http.Response.make(200, body)
    tap.responseheaders(flow)
    for piece in pieces:
        assert captures == []
        assert flow.response.stream(piece) == [piece]
    assert [(capture.outcome, capture.response_body) for capture in captures] == [("complete", body)]
    tap.response(flow)
    assert len(captures) == 1
