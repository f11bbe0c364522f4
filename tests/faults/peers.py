"""A client and a backend that one thread plays in turn, so that a test reads in the order of the wire."""

import select
import socket
import ssl
import struct
from collections import defaultdict, deque
from contextlib import suppress
from itertools import chain

import h2.config
import h2.connection
import h2.errors
import h2.events

from tests.proxy.intercepting import PUBLIC
from tests.proxy.wire import LAST_CHUNK, PATIENCE, Head, Peer, chunk

MEGABYTE = bytes(range(256)) * 4096
FLOOD_MEGABYTES = 100
"""Far more than the kernel's buffers and the proxy's hold together."""
STALL_SECONDS = 0.3


class Server(Peer):
    def chunk(self):
        data = super().chunk()
        assert data is not None, "The request broke off."
        return data


class Backend:
    def __init__(self, tls=False, protocol="http/1.1"):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        if self._tls:
            PUBLIC.issue_cert("127.0.0.1", "localhost").configure_cert(self._tls)
            self._tls.set_alpn_protocols([protocol])
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._listener.getsockname()[1]}"
        self._peers = []

    def accept(self):
        self._listener.settimeout(PATIENCE)
        connection, _ = self._listener.accept()
        connection.settimeout(PATIENCE)
        self._peers.append(peer := Server(self._tls.wrap_socket(connection, True) if self._tls else connection))
        return peer

    def next_call(self):
        """The connection and head of the next request, whose body is still to be read."""
        while True:
            ready = self._readable(PATIENCE)
            assert ready, "No request reached the backend."
            peer = ready[0]
            with suppress(ConnectionError, ssl.SSLError):
                if peer is self._listener:
                    peer = None
                    self.accept()
                elif head := peer.head():
                    return peer, head
            if peer:
                peer.close()

    def take(self):
        """The connection of the next request, once all of that has come."""
        peer, head = self.next_call()
        peer.body(head)
        return peer

    def is_quiet(self):
        return not self._readable(0)

    def _readable(self, seconds):
        self._peers = [peer for peer in self._peers if not peer.file.closed]
        owners = {self._listener.fileno(): self._listener} | {peer.socket.fileno(): peer for peer in self._peers}
        poll = select.poll()
        for number in owners:
            poll.register(number, select.POLLIN)
        return [owners[number] for number, _ in poll.poll(seconds * 1000)]

    def hang_up(self):
        while self._listener in self._readable(0):
            self._listener.accept()[0].close()
        for peer in self._peers:
            peer.close()

    def close(self):
        self.hang_up()
        self._listener.close()


def reset(peer):
    """Close as a process that is killed does, with unread data."""
    peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def sees_the_end(peer):
    """Reads until the proxy closes the connection. It is a timeout if the proxy does not."""
    with suppress(ConnectionError, ssl.SSLError):
        while peer.file.read1():
            pass
    return True


def is_held_back(peer, send):
    """Whether `send` is made to wait before it has got rid of a flood."""
    peer.socket.settimeout(STALL_SECONDS)
    try:
        for _ in range(FLOOD_MEGABYTES):
            send(MEGABYTE)
    except TimeoutError:
        return True
    finally:
        peer.socket.settimeout(PATIENCE)
    return False


class Client:
    """One call at a time. `piece` gives b"" at the end of a body, and None if it broke off."""

    def ask(self, target, body=None, headers=(), method=None):
        length = [] if body is None else [(b"Content-Length", b"%d" % len(body))]
        self.begin(target, [*headers, *length], method or (b"GET" if body is None else b"POST"), bodiless=not body)
        if body:
            self.write(body)
            self.end()

    def body(self):
        pieces = []
        while piece := self.piece():
            pieces.append(piece)
        assert piece is not None, "The response broke off."
        return b"".join(pieces)

    def read(self, size):
        data = b""
        while len(data) < size and (piece := self.piece()):
            data += piece
        return data

    def head(self):
        """The final one."""
        while (head := self.any_head()) and head.status < 200 and head.status != 101:
            pass
        return head

    def reply(self):
        return self.head().status, self.body()


class Http1Client(Client):
    def __init__(self, peer, prefix):
        self.peer, self.prefix = peer, prefix
        self.socket, self.close = peer.socket, peer.close
        self._methods = deque()

    def request_head(self, target, headers, method, version=b"HTTP/1.1"):
        self._methods.append(method)
        fields = [b": ".join(field) for field in [(b"Host", b"backend.test"), *headers]]
        return b"\r\n".join([b"%s %s%s %s" % (method, self.prefix, target, version), *fields, b"", b""])

    def begin(self, target, headers=(), method=b"POST", bodiless=False):
        self._chunked = not bodiless and not Head(b"", headers).get(b"content-length")
        framing = [(b"Transfer-Encoding", b"chunked")] if self._chunked else []
        self.peer.send(self.request_head(target, [*headers, *framing], method))

    def write(self, data):
        self.peer.send(chunk(data) if self._chunked else data)

    def end(self):
        if self._chunked:
            self.peer.send(LAST_CHUNK)

    def any_head(self):
        head = self.peer.head()
        if head and head.status >= 200:
            bodiless = self._methods.popleft() == b"HEAD" or head.status in (204, 304)
            self._pieces = chain(() if bodiless else self._body(head), [b""])
        return head

    def piece(self):
        try:
            return next(self._pieces)
        except (ConnectionError, ssl.SSLError):
            return None

    def _body(self, head):
        if head.get(b"transfer-encoding"):
            while (line := self.peer.file.readline()) and (size := int(line, 16)):
                yield self.peer.file.read(size + 2)[:size]
            if not line:
                yield None
            while self.peer.file.readline().strip():  # Trailers.
                pass
        elif length := head.get(b"content-length"):
            left = int(length)
            while left:
                yield (piece := self.peer.file.read1(min(left, len(MEGABYTE)))) or None
                left -= len(piece)
        else:
            yield from iter(self.peer.file.read1, b"")


class Http2:
    """Either end of an HTTP/2 connection. It gives a stream's window back only as the test reads that stream."""

    def __init__(self, peer, client_side):
        self.socket, self.close = peer.socket, peer.close
        config = h2.config.H2Configuration(client_side, header_encoding=None, normalize_inbound_headers=False)
        self.session = h2.connection.H2Connection(config)
        self.session.initiate_connection()
        self.session.increment_flow_control_window(2**30)
        self._events = defaultdict(deque)
        self.flush()

    def flush(self):
        self.socket.sendall(self.session.data_to_send())

    def send_head(self, stream, fields, end=False):
        self.session.send_headers(stream, fields, end_stream=end)
        self.flush()

    def send_data(self, stream, data, end=False):
        rest = memoryview(data)
        while rest:
            while not (room := min(self.session.local_flow_control_window(stream), 16384)):
                self._receive()
            self.session.send_data(stream, bytes(rest[:room]))
            self.flush()
            rest = rest[room:]
        if end:
            self.session.end_stream(stream)
            self.flush()

    def event(self, stream):
        """None once the connection has ended."""
        with suppress(ConnectionError):
            while not self._events[stream]:
                self._receive()
            return self._events[stream].popleft()

    def piece_of(self, stream):
        while isinstance(event := self.event(stream), h2.events.DataReceived | h2.events.TrailersReceived):
            if data := getattr(event, "data", None):
                self.session.acknowledge_received_data(event.flow_controlled_length, stream)
                self.flush()
                return data
        return b"" if isinstance(event, h2.events.StreamEnded) else None

    def _receive(self):
        if not (data := self.socket.recv(65536)):
            raise ConnectionResetError
        for event in self.session.receive_data(data):
            if not isinstance(event, h2.events.WindowUpdated):
                self._events[getattr(event, "stream_id", 0)].append(event)
        self.flush()


class Http2Client(Http2, Client):
    """`stream` is the call that is meant; a test may set it back to an earlier one."""

    def __init__(self, peer):
        super().__init__(peer, client_side=True)

    def begin(self, target, headers=(), method=b"POST", bodiless=False):
        self.stream = self.session.get_next_available_stream_id()
        pseudo = [(b":method", method), (b":scheme", b"https"), (b":authority", b"backend.test"), (b":path", target)]
        self.send_head(self.stream, [*pseudo, *headers], end=bodiless)

    def write(self, data):
        self.send_data(self.stream, data)

    def end(self):
        self.send_data(self.stream, b"", end=True)

    def cancel(self):
        self.session.reset_stream(self.stream, h2.errors.ErrorCodes.CANCEL)
        self.flush()

    def any_head(self):
        fields = getattr(self.event(self.stream), "headers", None)
        return fields and Head(b"HTTP/2 " + fields[0][1], [tuple(field) for field in fields[1:]])

    def piece(self):
        return self.piece_of(self.stream)
