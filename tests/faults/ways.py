"""The ways from a client through memtap to a backend. A test that takes `way` runs on each."""

import json
import os
from contextlib import ExitStack

import httpx
import openai
import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.model import now

from tests.faults.peers import Http1Client, Http2Client
from tests.proxy.intercepting import needs_mitmproxy, through, trust_of
from tests.proxy.wire import PATIENCE, connect, eventually

WAYS = {
    "base-url": (),
    "base-url-to-tls": (),
    "intercepted": needs_mitmproxy,
    "intercepted-http2": needs_mitmproxy,
}


def only(*names):
    return pytest.mark.parametrize("way", [pytest.param(name, marks=WAYS[name]) for name in names], indirect=True)


over_http1 = only("base-url", "base-url-to-tls", "intercepted")
in_each_mode = only("base-url", "intercepted")


class Tail:
    """Reads a journal once, in order."""

    def __init__(self, journal):
        self._journal, self._seq = journal, 0

    def next_since(self, moment):
        while True:
            self._seq, exchange = eventually(lambda: self._journal.after(self._seq))
            if exchange.started_at >= moment:
                return exchange


class Way(ExitStack):
    def __init__(self, name, proxy, backend, route, tail):
        super().__init__()
        self.proxy, self.backend, self._route, self._tail = proxy, backend, route, tail
        self._name = name
        self.intercepted, self.http2 = name.startswith("intercepted"), name.endswith("http2")
        self.url = backend.url if self.intercepted else proxy.url(route)
        self._since = now()
        self.callback(backend.hang_up)

    def afresh(self):
        """For one example of a property."""
        return Way(self._name, self.proxy, self.backend, self._route, self._tail)

    def connect(self):
        if not self.intercepted:
            return Http1Client(self.enter_context(connect(self.proxy.port)), f"/{self._route}".encode())
        trust = trust_of(self.proxy)
        trust.set_alpn_protocols(["h2", "http/1.1"] if self.http2 else ["http/1.1"])
        peer = self.enter_context(through(self.proxy, self.backend, trust))
        return Http2Client(peer) if self.http2 else Http1Client(peer, b"")

    @property
    def environment(self):
        """That of a program which takes this way."""
        return os.environ | (self.proxy.intercept["env"] if self.intercepted else {})

    def httpx(self, kind=httpx.Client):
        options = {"proxy": self.proxy.intercept["url"], "verify": trust_of(self.proxy)} if self.intercepted else {}
        return self.enter_context(kind(http2=self.http2, timeout=PATIENCE, **options))

    def openai(self):
        client = self.httpx(openai.DefaultHttpxClient)
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="made-up", max_retries=0, http_client=client)

    def recorded(self):
        """The next of this test's exchanges, in the order in which they ended."""
        return self._tail.next_since(self._since)

    def shown(self):
        """What `memtap show --json` gives for the next exchange."""
        operation = f"{self.recorded().id}.0"
        self.command("status", "--wait")
        return self.command("show", operation)

    def command(self, *args):
        done = CliRunner().invoke(cli, [*args, "--json", f"--db={self.proxy.db}"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)
