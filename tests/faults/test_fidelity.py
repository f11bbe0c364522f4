"""Any sequence of calls, cut up on the wire in any way: what one side sends the other gets, and the journal holds."""

from dataclasses import dataclass
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.faults.ways import over_http1
from tests.proxy.wire import LAST_CHUNK, chunk

OF_THE_CONNECTION = {b"host", b"connection", b"content-length", b"transfer-encoding"}
examples = settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


def spelled(alphabet, **sizes):
    return st.lists(st.sampled_from(list(alphabet)), **sizes).map(bytes)


methods = st.sampled_from(b"GET POST PUT PATCH DELETE HEAD OPTIONS PROPFIND QUERY".split())
segments = st.sampled_from(b"/ // /. /.. a Z %2F %2f %00 %zz % ? & = + ; : @ , * ~ [0] {} | ' ^ \\".split())
targets = st.lists(segments, max_size=8).map(lambda parts: b"/" + b"".join(parts))
names = st.sampled_from([b"Accept", b"accept", b"ETag", b"Date", b"Server", b"User-Agent", b"Via", b"Set-Cookie"]) | (
    spelled(b"aAbB-_.!#$%&'*+^`|~1", max_size=4).map(b"x".__add__)
)
values = spelled([9, *range(32, 127), *range(128, 256)], max_size=12).map(lambda value: value.strip(b" \t"))
fields = st.lists(st.tuples(names, values), max_size=6)
LOOKALIKES = [b"\r\n", LAST_CHUNK, b"HTTP/1.1 200 OK\r\n\r\n", b"GET / HTTP/1.1\r\n\r\n", b"long " * 4000]
"""What a careless parser takes for framing, and something that needs more than one TLS record."""
# The start keeps a body from looking like UTF-16, which is not recorded.
bodies = st.just([]) | st.lists(st.binary(min_size=1, max_size=40) | st.sampled_from(LOOKALIKES), max_size=3).map(
    lambda pieces: [b"body", *pieces]
)


@dataclass
class Message:
    fields: list
    pieces: list
    framing: str
    cuts: list

    @property
    def body(self):
        return b"".join(self.pieces)

    @property
    def all_fields(self):
        length, chunks = (b"Content-Length", b"%d" % len(self.body)), (b"Transfer-Encoding", b"chunked")
        return self.fields + {"length": [length], "chunks": [chunks]}.get(self.framing, [])

    @property
    def framed(self):
        return b"".join(map(chunk, self.pieces)) + LAST_CHUNK if self.framing == "chunks" else self.body

    def send(self, peer, data):
        for start, end in pairwise([0, *sorted(cut % len(data) for cut in self.cuts), len(data)]):
            peer.send(data[start:end])


@dataclass
class Call:
    method: bytes
    target: bytes
    request: Message
    interim: bytes
    status: int
    response: Message

    @property
    def bodiless(self):
        return self.method == b"HEAD" or self.status in (204, 304)

    @property
    def answer(self):
        return b"" if self.bodiless else self.response.body

    @property
    def ends_the_connection(self):
        return self.response.framing == "close" and not self.bodiless


def messages(framings, pieces=bodies):
    return st.builds(Message, fields, pieces, st.sampled_from(framings), st.lists(st.integers(0, 400), max_size=6))


calls = st.builds(
    Call,
    methods,
    targets,
    messages(["length", "chunks"]) | messages(["none"], st.just([])),
    st.sampled_from([b"", b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"]),
    st.sampled_from([200, 200, 201, 204, 206, 304, 400, 404, 418, 500, 599]),
    messages(["length", "chunks", "close"]),
)


def end_to_end(way, fields):
    """HTTP/2 has only lower-case names."""
    kept = [(name, value) for name, value in fields if name.lower() not in OF_THE_CONNECTION]
    return [(name.lower(), value) for name, value in kept] if way.http2 else kept


def send(way, client, call):
    request = call.request
    if not way.http2:
        request.send(client.peer, client.request_head(call.target, request.all_fields, call.method) + request.framed)
        return
    client.begin(call.target, request.all_fields, call.method, bodiless=request.framing == "none")
    if request.framing != "none":
        for piece in request.pieces:
            client.write(piece)
        client.end()


def serve(way, call):
    server, seen = way.backend.next_call()
    assert seen.line == b"%s %s HTTP/1.1" % (call.method, call.target)
    assert end_to_end(way, seen.headers) == end_to_end(way, call.request.fields)
    assert server.body(seen) == call.request.body
    head = [b"HTTP/1.1 %d Some Reason" % call.status, *(b": ".join(field) for field in call.response.all_fields)]
    body = b"" if call.bodiless else call.response.framed
    call.response.send(server, call.interim + b"\r\n".join([*head, b"", body]))
    if call.ends_the_connection:
        server.close()


def receive(way, client, call):
    head = client.head()
    assert (head.status, client.body()) == (call.status, call.answer)
    assert end_to_end(way, head.headers) == end_to_end(way, call.response.fields)
    assert way.http2 or head.line.endswith(b" Some Reason")


def check_journal(way, call):
    exchange = way.recorded()
    assert (exchange.method.encode(), exchange.target.encode()) == (call.method, call.target)
    assert (exchange.status, exchange.outcome) == (call.status, "complete")
    assert (exchange.request_body, exchange.response_body) == (call.request.body, call.answer)


@examples
@given(sequence=st.lists(calls, min_size=1, max_size=4))
def test_calls_made_in_turn(way, sequence):
    with way.afresh() as way:
        client = way.connect()
        for call in sequence:
            send(way, client, call)
            serve(way, call)
            receive(way, client, call)
            if call.ends_the_connection:
                client = way.connect()
        for call in sequence:
            check_journal(way, call)


@over_http1
@examples
@given(sequence=st.lists(calls.filter(lambda call: not call.ends_the_connection), min_size=2, max_size=4))
def test_calls_sent_ahead_are_answered_in_order(way, sequence):
    with way.afresh() as way:
        client = way.connect()
        for call in sequence:
            send(way, client, call)
        for call in sequence:
            serve(way, call)
            receive(way, client, call)
        for call in sequence:
            check_journal(way, call)
