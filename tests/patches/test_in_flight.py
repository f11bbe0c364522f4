"""A patch on each way through the real proxy, with both ends as plain sockets."""

import gzip
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from memtap.proxy import patching
from memtap.proxy.call import MAX_BODY_BYTES
from memtap.store import Journal

from tests.faults.peers import Backend, Http2
from tests.faults.ways import WAYS, Tail, Way, in_each_mode, only
from tests.proxy.intercepting import trusting
from tests.support.proxy import memtap, running_proxy

CHAT = b"/v1/chat/completions"
ASKED = b'{"messages": [{"role": "system", "content": "Be brief."}] }'
PATCHED = ASKED.replace(b"brief.", b"brief.\\n\\nBe exact.")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patched")
    (folder / "exact.toml").write_text('[[prompt]]\nwhen = "Be brief"\nappend = "Be exact."')
    (folder / "memtap.toml").write_text('patch = "exact.toml"')
    with ExitStack() as stack:
        backends = {"plain": Backend(), "tls": Backend(tls=True), "http2": Backend(tls=True, protocol="h2")}
        routes = {name: stack.enter_context(closing(backend)).url for name, backend in backends.items()}
        unheard = stack.enter_context(socket.socket())
        unheard.bind(("127.0.0.1", 0))
        routes["down"] = down = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        args = [f"--config={folder}/memtap.toml", *(["--intercept-port=0"] if sys.version_info >= (3, 12) else [])]
        proxy = stack.enter_context(running_proxy(folder / "memtap.db", routes, args=args, env=trusting(folder)))
        tail = Tail(stack.enter_context(Journal.open(proxy.db)))
        yield SimpleNamespace(proxy=proxy, backends=backends, tail=tail, down=down)
        assert "bug in memtap" not in proxy.log()
        assert "Traceback" not in proxy.log()


@pytest.fixture
def route(request):
    return "plain" if request.node.callspec.params["way"] == "base-url" else "tls"


@pytest.fixture(params=[pytest.param(name, marks=marks) for name, marks in WAYS.items() if "to-tls" not in name])
def way(request, world, route):
    with Way(request.param, world.proxy, world.backends[route], route, world.tail) as way:
        yield way


def arrival(way):
    server, head = way.backend.next_call()
    body = server.body(head)
    server.answer()
    return body


def test_start_up_says_what_is_applied_and_that_it_is_unverified(world):
    assert 'prompt 1. Model calls whose instructions hold "Be brief": end with "Be exact."' in world.proxy.log()
    assert "Warning: this patch is unverified" in world.proxy.log()


def test_a_bad_patch_stops_the_start(tmp_path):
    done = memtap("serve", "--port=0", "--ui-port=0", db=tmp_path / "db", env={"MEMTAP_PATCH": tmp_path / "absent"})
    assert (done.returncode, "Cannot read the patch" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_only_a_matching_request_is_changed_and_marked_and_the_connection_goes_on(way):
    client, other = way.connect(), ASKED.replace(b"brief", b"kind")
    for sent, expected in ((ASKED, PATCHED), (other, other), (b"{not JSON", b"{not JSON"), (PATCHED, PATCHED)):
        client.ask(CHAT, sent, [(b"x-memtap-patch", b'{"name": "forged"}')])
        assert arrival(way) == expected
        assert client.reply() == (200, b"{}")
        exchange = way.recorded()
        assert (exchange.request_body, exchange.flaws) == (expected, ())
        assert (exchange.patch and exchange.patch.name) == ("exact.toml" if sent is ASKED else None)


def test_a_body_that_comes_in_pieces_after_100_continue_is_patched(way):
    client = way.connect()
    client.begin(CHAT, [(b"expect", b"100-continue")])
    assert client.any_head().status == 100
    for start in range(0, len(ASKED), 7):
        client.write(ASKED[start : start + 7])
    client.end()
    assert arrival(way) == PATCHED
    assert client.reply() == (200, b"{}")


@pytest.mark.parametrize(
    ("target", "header"),
    [
        (b"/v1/embeddings", (b"accept", b"*/*")),
        (CHAT, (b"content-encoding", b"gzip")),
        (CHAT, (b"authorization", b"AWS4-HMAC-SHA256 Credential=made-up")),
        (CHAT, (b"x-memtap-patched", b"1")),
    ],
    ids=["no-candidate", "compressed", "signed", "patched-by-the-hook"],
)
def test_what_cannot_be_patched_is_not_held_back(way, target, header):
    client, sent = way.connect(), gzip.compress(ASKED) if header[1] == b"gzip" else ASKED
    client.begin(target, [header])
    client.write(sent)
    server, _ = way.backend.next_call()
    assert server.chunk() == sent


def test_an_oversized_body_passes_untouched(way):
    client, sent = way.connect(), ASKED + b" " * MAX_BODY_BYTES
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(client.ask, CHAT, sent)
        server, head = way.backend.next_call()
        is_whole = server.body(head) == sent
        asking.result()
    server.answer()
    assert is_whole
    assert client.reply() == (200, b"{}")
    assert way.recorded().patch is None
    assert "went on untouched, because its body is over 16 MiB" in way.proxy.log()


@in_each_mode
def test_a_body_with_a_trailer_passes_untouched(way):
    client = way.connect()
    client.begin(CHAT)
    client.write(ASKED)
    client.peer.send(b"0\r\nchecksum: 1\r\n\r\n")
    assert way.backend.next_call()[0].chunk() == ASKED


def test_a_client_that_leaves_halfway_sends_nothing_and_harms_nobody(way):
    leaver = way.connect()
    leaver.begin(CHAT)
    leaver.write(ASKED[:20])
    leaver.close()
    way.connect().ask(CHAT, ASKED)
    assert arrival(way) == PATCHED


def test_a_patched_call_that_gets_no_answer_is_refused_and_recorded(way):
    client = way.connect()
    client.ask(CHAT, ASKED)
    way.backend.take().close()
    status, body = client.reply()
    assert (status, json.loads(body)["error"]["code"]) == (502, "upstream_aborted")
    assert way.recorded().patch.alterations[0].change == "prompt 1"


@in_each_mode
def test_so_is_one_whose_upstream_is_down(way, world):
    client, url = way.httpx(), world.down if way.intercepted else way.proxy.url("down")
    for _ in range(2):
        assert client.post(url + CHAT.decode(), content=ASKED).json()["error"]["code"] == "upstream_unreachable"
        exchange = way.recorded()
        assert (exchange.outcome, exchange.request_body, exchange.patch.name) == ("unreachable", PATCHED, "exact.toml")


@only("intercepted-http2")
@pytest.mark.parametrize("route", ["http2"])
def test_an_http2_upstream_is_told_the_new_length(way):
    way.connect().ask(CHAT, ASKED)
    server = Http2(way.backend.accept(), client_side=False)
    assert dict(server.event(1).headers)[b"content-length"] == b"%d" % len(PATCHED)
    assert server.piece_of(1) == PATCHED


def test_a_failure_in_patching_lets_the_request_through_and_frees_its_room(monkeypatch):
    def failing(*_):
        raise RuntimeError

    monkeypatch.setattr(patching, "apply", failing)
    monkeypatch.setattr(patching.Held, "_spare", 150)
    first, second = (patching.Held(patching.Patcher(patching.Patch(), "p"), CHAT.decode()) for _ in range(2))

    assert (first.add([ASKED]), second.add([ASKED])) == (True, False)
    assert first.release(whole=True) == second.release() == ([ASKED], None)
    assert first.add([ASKED])
