import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from memtap.store import Journal

from tests.faults.peers import Backend
from tests.faults.ways import WAYS, Tail, Way
from tests.proxy.intercepting import trusting
from tests.support.proxy import running_proxy


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """One memtap for every fault, which must leave it fit for the next."""
    folder = tmp_path_factory.mktemp("faults")
    with ExitStack() as stack:
        backends = {"plain": Backend(), "tls": Backend(tls=True), "http2": Backend(tls=True, protocol="h2")}
        for backend in backends.values():
            stack.enter_context(closing(backend))
        routes = {name: backend.url for name, backend in backends.items()}
        args = ["--intercept-port=0"] if sys.version_info >= (3, 12) else []
        proxy = stack.enter_context(running_proxy(folder / "memtap.db", routes, args=args, env=trusting(folder)))
        journal = stack.enter_context(Journal.open(proxy.db))
        yield SimpleNamespace(proxy=proxy, backends=backends, tail=Tail(journal))


@pytest.fixture
def route(request):
    return "plain" if request.node.callspec.params["way"] == "base-url" else "tls"


@pytest.fixture(params=[pytest.param(name, marks=marks) for name, marks in WAYS.items()])
def way(request, world, route):
    earlier = len(world.proxy.log())
    with Way(request.param, world.proxy, world.backends[route], route, world.tail) as way:
        yield way
    logged = world.proxy.log()[earlier:]
    assert "Traceback" not in logged
    assert "bug in memtap" not in logged


@pytest.fixture
def backend(way):
    return way.backend


@pytest.fixture
def client(way):
    return way.connect()


@pytest.fixture
def meanwhile():
    """Runs a call that blocks, such as a real client's, while the test plays the other end."""
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)
