"""The mitmproxy addon: it steers each request, streams it, and copies it into a `Call` if its host is watched."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mitmproxy import http, tcp, tls
from mitmproxy.connection import Client
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from ..model import Capture, Outcome
from . import faults
from .admission import FENCED_OFF
from .call import Call
from .faults import Fault
from .hosts import Host, authority_of
from .interception import Interception
from .listeners import url_of
from .patching import Held, Patcher, resized
from .routes import Route

_LOOP = "that is the intercepting port itself"


@dataclass(eq=False)
class Passage:
    """One request on its way, recorded or not."""

    origin: str
    watched: bool
    proxy: Route | None
    call: Call | None = None
    fault: Fault | None = None
    upstream_broke: bool = False
    request_ended: bool = False
    unsent: int | None = None
    """Bytes of the response that are still to come, where its length was announced."""
    held: Held | None = None
    """The body so far, while a patch waits for the rest."""

    def release(self, request: http.Request, *, whole: bool) -> list[bytes]:
        assert self.held
        assert self.call
        (pieces, self.call.patch), self.held = self.held.release(whole=whole), None
        if self.call.patch:
            request.headers.fields = tuple(resized(request.headers.fields, pieces[0]))
            self.call.request_headers = resized(self.call.request_headers, pieces[0])
        return pieces

    def refuse(self, error: str, connected: bool) -> http.Response:
        where = self.origin + (f" through the proxy {self.proxy.upstream}" if self.proxy else "")
        self.fault = _unanswered(where) if connected else _unreachable(where, error)
        own = self.fault.respond()
        return http.Response.make(own.status, own.body, own.headers)

    def pass_on(self, chunk: bytes) -> None:
        """mitmproxy tells of a response's end only after the client has it. By then the hook's report of this very
        call, or the agent's next one, could be ahead in the journal."""
        assert self.call
        self.call.got_chunk(chunk)
        if self.unsent is not None:
            self.unsent -= len(chunk)
            if self.unsent == 0 and self.request_ended:
                self.end()

    def end(self, outcome: Outcome = "complete", error: str | None = None) -> None:
        if self.held:
            self.held.release()
        if self.call and self.fault:
            self.call.end(self.fault.outcome, self.fault.cause)
        elif self.call:
            self.call.end(outcome, error)


def passage_of(flow: http.HTTPFlow) -> Passage:
    return flow.metadata["memtap"]


class Tap:
    """mitmproxy calls each method that is named after one of its events."""

    def __init__(
        self, interception: Interception, hand_over: Callable[[Capture], None], patcher: Patcher | None = None
    ) -> None:
        self._patcher = patcher
        self._watchlist = interception.watchlist
        self._onward = interception.onward
        self._itself = Host.of(url_of(interception.listener))
        self._hand_over = hand_over
        self._open: defaultdict[str, set[Passage]] = defaultdict(set)
        """By client connection."""

    def open_calls(self, client: Client) -> int:
        return len(self._open.get(client.id, ()))

    def cut(self) -> None:
        for passages in self._open.values():
            for passage in passages:
                passage.end("upstream_aborted", "memtap stopped before the response ended.")

    # Connections

    def http_connect(self, flow: http.HTTPFlow) -> None:
        proxy = self._begin(flow, "https").proxy
        flow.server_conn.via = ("http", proxy.address) if proxy else None

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        _authorize(flow.request, self._onward.proxies["https"])

    def server_connect(self, data: ServerConnectionHookData) -> None:
        if data.server.address and self._itself.covers(*data.server.address):
            data.server.error = _LOOP

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        """A client that offers HTTP/2 gets it, as it would from a hosted API."""
        if b"h2" in data.client_hello.alpn_protocols:
            data.context.client.alpn = b"h2"

    def tls_failed_client(self, data: tls.TlsData) -> None:
        if address := data.context.server.address:
            faults.warn(
                f"A client of {authority_of('https', *address)} gave up its TLS handshake, so its call was not made. "
                "It may not trust memtap's authority: give it the file that SSL_CERT_FILE names."
            )

    def tcp_message(self, flow: tcp.TCPFlow) -> None:
        flow.messages.clear()  # Those of a WebSocket, which would otherwise pile up.

    def client_disconnected(self, client: Client) -> None:
        for passage in self._open.pop(client.id, ()):
            passage.end("client_left", "The client left before the response ended.")

    # Calls

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        passage = self._begin(flow, request.scheme)
        self._open[flow.client_conn.id].add(passage)
        request.stream = True
        if passage.watched:
            route, target = self._watchlist.locate(request.scheme, request.host, request.port, request.path)
            passage.call = Call(
                route, request.method, target, request.headers.fields, flow.client_conn.id, self._hand_over
            )
            request.stream = partial(_copy, passage.call.request_body.add)
            if self._patcher:
                passage.held = self._patcher.hold(request.method, request.path, request.headers.fields)
        own = ("proxy-authorization", "proxy-connection", *(("x-memtap-",) if passage.watched else ()))
        for name in [name for name in request.headers if name.lower().startswith(own)]:
            del request.headers[name]
        if passage.proxy and request.scheme == "http" and not flow.server_conn.via:
            _readdress(request, passage.proxy)

    def request(self, flow: http.HTTPFlow) -> None:
        passage = passage_of(flow)
        passage.request_ended = True
        if passage.call:
            passage.call.request_whole = True
        if passage.fault:
            self._close(flow).end()

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        passage = passage_of(flow)
        if flow.response and not passage.fault:
            flow.response.stream = True
            if passage.call:
                passage.call.got_head(flow.response.status_code, flow.response.headers.fields)
                passage.unsent = _announced_length(flow.response)
                passage.pass_on(b"")
                flow.response.stream = partial(_copy, passage.pass_on)

    def response(self, flow: http.HTTPFlow) -> None:
        passage = passage_of(flow)
        if passage.request_ended or not passage.fault:  # A write that failed is recorded once its body has come.
            self._close(flow).end()

    def error(self, flow: http.HTTPFlow) -> None:
        passage = self._close(flow)
        if passage.upstream_broke:
            faults.warn(cause := f"{passage.origin} broke off its response.")
            passage.end("upstream_aborted", cause)
        else:
            passage.end("client_left", "The client left before the response ended.")

    def _begin(self, flow: http.HTTPFlow, scheme: str) -> Passage:
        name, port = flow.request.host, flow.request.port
        flow.metadata["memtap"] = passage = Passage(
            origin=f"{scheme}://{authority_of(scheme, name, port)}",
            watched=self._watchlist.watches(name, port),
            proxy=None if self._watchlist.is_own(name, port) else self._onward.proxy_for(scheme, name, port),
        )
        return passage

    def _close(self, flow: http.HTTPFlow) -> Passage:
        passage = passage_of(flow)
        self._open.get(flow.client_conn.id, set()).discard(passage)
        return passage


def _copy(keep: Callable[[bytes], None], chunk: bytes) -> list[bytes]:
    keep(chunk)
    return [chunk] if chunk else []  # An empty chunk would end an HTTP/1.1 body.


def _announced_length(response: http.Response) -> int | None:
    fields = {name.lower(): value for name, value in response.headers.fields}
    length = fields.get(b"content-length", b"")
    is_sized = re.fullmatch(rb"[0-9]{1,18}", length) and b"transfer-encoding" not in fields
    return 0 if response.status_code == 204 else int(length) if is_sized else None


def _readdress(request: http.Request, proxy: Route) -> None:
    """Plain HTTP goes to a proxy as a request for the whole URL. Most refuse a tunnel to port 80."""
    request.authority = authority_of("http", request.host, request.port)
    request.data.host, request.data.port = proxy.address
    _authorize(request, proxy)


def _authorize(request: http.Request, proxy: Route) -> None:
    if proxy.authorization:
        request.headers["Proxy-Authorization"] = proxy.authorization


def _unanswered(where: str) -> Fault:
    fix = "The request may have arrived, so it was not sent again. Check the upstream's log."
    return Fault(502, "upstream_aborted", f"{where} gave no valid answer.", fix)


def _unreachable(where: str, error: str) -> Fault:
    """mitmproxy gives only a sentence. Nothing of the request was sent yet, so it cannot quote a key."""
    reason, fix = error.rstrip("."), "Check that it is running, and that the address is right."
    if refusal := re.match(r"Certificate verify failed: (.*)", reason):
        reason = f"its certificate was refused ({refusal[1]})"
        fix = "For a private authority, start memtap with SSL_CERT_FILE naming its certificate."
    elif number := re.search(r"\[Errno ([0-9]+)\]", reason):
        reason = os.strerror(int(number[1])).lower()
    elif FENCED_OFF in reason:
        reason, fix = FENCED_OFF, "With --intercept-bind, only a route or --intercept-host HOST:PORT opens such a port."
    elif _LOOP in reason:
        reason, fix = _LOOP, "Give it to clients as HTTPS_PROXY, not as a base URL."
    return Fault(502, "upstream_unreachable", f"Cannot reach {where}: {reason}.", fix)
