"""Never an open proxy. A `bystander` is a server of the test's own that no call may reach."""

import asyncio
import socket
from base64 import b64encode
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from memtap.errors import ServeError
from memtap.proxy.admission import Fence
from memtap.proxy.hosts import Host
from memtap.proxy.interception import prepare
from memtap.proxy.listeners import listen
from memtap.proxy.routes import climbs_out, parse_route

from tests.proxy.intercepting import authority, intercepting, needs_mitmproxy, plain, tls_upstream, trust_of
from tests.proxy.wire import closed_port, connect, exchanges, recorded, running_upstream
from tests.support.proxy import running_proxy
from tests.support.residue import residue

PASSWORD = "swordfish:ünd-more"
CREDENTIALS = b64encode(f"anyone:{PASSWORD}".encode())
ADMITTED = [(b"Proxy-Authorization", b"Basic " + CREDENTIALS)]


@pytest.fixture(scope="module")
def bystander():
    with running_upstream() as server:
        server.visits = []
        server.verify_request = lambda _, address: server.visits.append(address)
        yield server


@pytest.fixture(autouse=True)
def _nothing_reaches_the_bystander(bystander):
    yield
    assert bystander.visits == []


@pytest.fixture(scope="module")
def relay(shared_upstream, tmp_path_factory):
    routes = {"up": f"{shared_upstream.url}@0", "based": f"{shared_upstream.url}/tenant/a@0"}
    with running_proxy(tmp_path_factory.mktemp("relay") / "memtap.db", routes) as proxy:
        proxy.ports = {"main": proxy.port} | {name: urlsplit(proxy.root_url(name)).port for name in routes}
        yield proxy


def send(relay, port, line, bystander, *fields):
    with connect(relay.ports[port]) as client:
        head = "\r\n".join([f"{line} HTTP/1.1", "Host: THERE", *fields, "", ""])
        client.send(head.replace("THERE", authority(bystander)).encode())
        return client.head().status


@pytest.mark.parametrize("port", ["main", "up", "based"])
@pytest.mark.parametrize("line", ["GET http://THERE/up/x", "CONNECT THERE", "GET @THERE/x", "GET up://THERE/x"])
def test_a_request_that_names_another_host_goes_nowhere(relay, upstream, bystander, port, line):
    assert send(relay, port, line, bystander) in (400, 404)
    assert upstream.requests == []


@pytest.mark.parametrize("line", ["GET //THERE/x", "GET /up@THERE/x", "POST /.hook/", "POST /.hook/../up/x"])
def test_the_main_port_knows_only_its_routes(relay, upstream, bystander, line):
    assert send(relay, "main", line, bystander) in (403, 404)
    assert upstream.requests == []


@pytest.mark.parametrize("path", ["/x", "//THERE/x", "/@THERE/x", "/http://THERE/x", "/../x"])
@pytest.mark.parametrize("fields", [(), ("Connection: Upgrade", "Upgrade: websocket"), ("X-Forwarded-Host: THERE",)])
def test_whatever_else_names_a_host_goes_to_the_routes_upstream(relay, upstream, bystander, path, fields):
    assert send(relay, "main", f"GET /up{path}", bystander, *fields) == 200
    assert send(relay, "up", f"GET {path}", bystander, *fields) == 200
    sent = f"GET {path} HTTP/1.1".replace("THERE", authority(bystander)).encode(), authority(upstream).encode()
    assert [(head.line, head.get(b"host")) for head, _ in upstream.requests] == [sent] * 2


def test_a_redirect_is_not_followed(relay, upstream, bystander):
    upstream.replies(b"", [(b"Location", bystander.url.encode())], b"302 Found")
    assert send(relay, "main", "GET /up/x", bystander) == 302


def test_a_call_stays_below_its_routes_base_path(relay, upstream, bystander):
    assert send(relay, "main", "GET /based/../b/secrets", bystander) == 400
    assert send(relay, "based", "GET /%2e%2e/b/secrets", bystander) == 400
    assert send(relay, "based", "OPTIONS *", bystander) == 400
    assert send(relay, "based", "GET /x/../y?up=../..", bystander) == 200
    assert [head.line for head, _ in upstream.requests] == [b"GET /tenant/a/x/../y?up=../.. HTTP/1.1"]


def test_every_spelling_of_a_step_up_counts():
    out = r"/.. /x/../.. /./.. //.. /%2E. /..%2fb /..\b /..%5cb /..;x/b /%252e%252e/b /a%2fb/../.. /%2e/.. /..#"
    out += " /%%32e%%32e /%2%65%2%65"
    within = "/ /v1.0/a..b /... /x/.. /x/%2e%2e/y /models/a%2Fb /?to=/../.. /100% /u/zo%C3%AB%40a.b/.x /bge..m3"
    assert [target for target in out.split() if not climbs_out(target.encode())] == []
    assert [target for target in within.split() if climbs_out(target.encode())] == []


def test_no_route_may_lead_to_the_ui():
    port = closed_port()
    with (
        pytest.raises(ServeError, match="memtap itself"),
        listen("127.0.0.1", 0, port, [parse_route(f"ui=http://localhost:{port}")]),
    ):
        pass


# Interception


@pytest.fixture(scope="module")
def world(shared_upstream, tmp_path_factory):
    folder, ui_port = tmp_path_factory.mktemp("remote"), closed_port()
    (folder.parent / "password").write_text(PASSWORD + "\n", "utf-8")
    flags = ["--intercept-bind=0.0.0.0", "--host=0.0.0.0", f"--ui-port={ui_port}", "--intercept-host=localhost"]
    flags.append(f"--intercept-host=localhost:{ui_port}")
    routes = {"store": shared_upstream.url.replace("//", "//user:store-password@")}
    env = {"MEMTAP_INTERCEPT_PASSWORD_FILE": folder.parent / "password"}
    with tls_upstream() as model, intercepting(folder, model, routes=routes, env=env, args=flags) as proxy:
        yield SimpleNamespace(proxy=proxy, model=model, folder=folder)
        assert "bug in memtap" not in proxy.log()


@needs_mitmproxy
@pytest.mark.parametrize(
    ("variables", "password", "message"),
    [({}, None, "open proxy"), ({"HTTPS_PROXY": "http://localhost:3128"}, PASSWORD, "on this machine")],
)
def test_interception_does_not_start_as_an_open_proxy(variables, password, message):
    with (
        listen("127.0.0.1", 0, 0, [], 0, intercept_bind="0.0.0.0") as listeners,
        pytest.raises(ServeError, match=message),
    ):
        prepare(listeners, [], [], variables, password)


@needs_mitmproxy
@pytest.mark.parametrize(
    "given", [None, b"Basic " + b64encode(b"memtap:wrong"), b"Basic " + b64encode(b":"), b"Basic \xff", b"Bearer x"]
)
def test_without_the_password_nothing_is_relayed_or_recorded(world, upstream, given):
    fields = [(b"Proxy-Authorization", given)] if given else []
    for target, method in ((f"{upstream.url}/refused", b"POST"), (authority(upstream), b"CONNECT")):
        with plain(world.proxy) as client:
            head, _ = client.call(target.encode(), b"body" if method == b"POST" else None, fields, method)
            assert (head.status, head.get(b"proxy-authenticate")) == (407, b'Basic realm="memtap"')
            assert client.file.read() == b""
    assert upstream.requests == []
    assert "/refused" not in [exchange.target for exchange in exchanges(world.proxy.db)]


@needs_mitmproxy
def test_each_request_of_a_connection_needs_the_password(world, upstream):
    with plain(world.proxy) as client:
        assert client.call(f"{upstream.url}/first".encode(), headers=ADMITTED)[0].status == 200
        assert client.call(f"{upstream.url}/second".encode())[0].status == 407


@needs_mitmproxy
def test_the_password_is_not_passed_on_recorded_or_printed(world, upstream):
    via = httpx.Proxy(world.proxy.intercept["url"], auth=("anyone", PASSWORD))
    with httpx.Client(proxy=via, verify=trust_of(world.proxy)) as client:
        assert [client.get(f"{server.url}/admitted").status_code for server in (upstream, world.model)] == [200, 200]
        client.get(f"{upstream.url}/last")
    recorded(world.proxy, "/last")
    assert [head.get(b"proxy-authorization") for head, _ in (upstream.requests[0], *world.model.requests)] == [None] * 2
    assert residue(world.folder, ["/admitted"])
    assert residue(world.folder, ["swordfish", CREDENTIALS.decode(), "proxy-authorization"]) == []
    assert "swordfish" not in world.proxy.log() + str(world.proxy.intercept)


@needs_mitmproxy
@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "127.1", "2130706433", "0.0.0.0", "[::ffff:127.0.0.1]"])
def test_the_password_does_not_lead_to_this_machines_other_ports(world, bystander, name):
    for port in (world.proxy.ui_port, world.proxy.port, bystander.server_address[1]):
        with plain(world.proxy) as client:
            head, body = client.call(f"http://{name}:{port}/healthz".encode(), headers=ADMITTED)
            assert (head.status, b"own machine" in body) == (502, True)
        with plain(world.proxy) as client:
            head, body = client.call(f"{name}:{port}".encode(), headers=ADMITTED, method=b"CONNECT")
            if head.status == 200:  # A watched host is connected only for a call.
                head, body = client.call(b"/healthz")
            assert (head.status, b"own machine" in body) == (502, True)


@needs_mitmproxy
def test_a_name_that_turns_local_after_its_check_is_sent_nothing(upstream, tmp_path, monkeypatch):
    import uvloop
    from memtap.proxy.mitm import Interceptor, _Fenced

    async def call(interception):
        async with await Interceptor(interception, lambda _: None).start():
            reader, writer = await asyncio.open_connection("127.0.0.1", interception.listener.getsockname()[1])
            writer.write(b"GET %b/x HTTP/1.1\r\n%b\r\n\r\n" % (upstream.url.encode(), b": ".join(ADMITTED[0])))
            line = await reader.readline()
            writer.close()
            return line

    monkeypatch.delattr(_Fenced, "server_connect")
    with listen("127.0.0.1", 0, 0, [], 0, intercept_bind="0.0.0.0") as listeners:
        interception = prepare(listeners, [], [], {"MEMTAP_CA_DIR": str(tmp_path)}, PASSWORD)
        assert (b" 502 " in uvloop.run(call(interception)), upstream.requests) == (True, [])


def test_link_local_addresses_are_fenced_off_too(monkeypatch):
    monkeypatch.delattr(socket, "socket")  # They are told by their form alone.
    fence = Fence([Host("localhost", 8000)], own_ports=[])
    assert [fence.bars("any.test", 8000, address) for address in ("169.254.7.7", "fe80::7")] == [True, True]
    assert not fence.bars("localhost", 8000, "127.0.0.1")


@needs_mitmproxy
def test_a_routes_password_on_an_open_port_is_warned_of(world, relay):
    assert "The route 'store' holds a password" in world.proxy.log()
    assert "store-password" not in world.proxy.log()
    assert "holds a password" not in relay.log()
