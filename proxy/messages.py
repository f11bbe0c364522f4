"""HTTP/1.x messages, as llhttp finds them in a connection's bytes. No I/O.

A reader parses all of one read before anybody acts on it. So a head and its body leave in one
write, and no callback of the parser ever touches a socket.
"""

from __future__ import annotations

import re
from collections import deque
from typing import Generic, TypeVar

from httptools import (
    HttpParserError,
    HttpParserInvalidURLError,
    HttpParserUpgrade,
    HttpRequestParser,
    HttpResponseParser,
)

Header = tuple[bytes, bytes]

MAX_HEAD_BYTES = 2 * 1024 * 1024
"""Also for trailers. Nothing else has to be held whole before it is passed on."""

_UNESCAPED_TARGET = re.compile(rb"([A-Z-]+ )([!-~]*[\x80-\xff][!-~\x80-\xff]*) ")


class HeadTooLongError(HttpParserError):
    pass


class Message:
    """It fills as its bytes arrive."""

    __slots__ = ("by_name", "chunked", "complete", "headers", "keep_alive", "pieces", "trailers")

    def __init__(self) -> None:
        self.headers: list[Header] = []
        self.by_name: dict[bytes, bytes] = {}
        """Each header's last value, by its name in lower case."""
        self.pieces: list[bytes] = []
        """The body, without its chunked framing. Whoever takes the pieces empties the list."""
        self.trailers: list[Header] = []
        self.chunked = self.keep_alive = self.complete = False

    def take_pieces(self) -> list[bytes]:
        pieces, self.pieces = self.pieces, []
        return pieces


class Request(Message):
    __slots__ = ("is_http_1_1", "method", "target", "upgrades")

    def __init__(self) -> None:
        super().__init__()
        self.method = self.target = b""
        self.is_http_1_1 = True
        self.upgrades = False
        """It offers another protocol, and the offer is passed on."""


class Response(Message):
    __slots__ = ("reason", "status")

    def __init__(self) -> None:
        super().__init__()
        self.status = 0
        self.reason = b""


M = TypeVar("M", Request, Response)


class _Reader(Generic[M]):
    """llhttp calls the `on_` methods."""

    def __init__(self, message: M) -> None:
        self.messages: deque[M] = deque()
        """Those whose head is complete. Only the last can still grow."""
        self.foreign: bytearray | None = None
        """After an upgrade: the bytes that followed it, which may be in another protocol."""
        self.amid_head = False
        self._message: M = message
        self._fields: list[Header] = message.headers
        self._undelivered = 0
        self._parser = self._new_parser()

    def feed(self, data: bytes) -> None:
        """Raises `HttpParserError`. What came before the fault is in `messages` by then."""
        while data and self.foreign is None:
            self._undelivered += len(data)
            try:
                self._parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                data = self._upgraded(data[upgrade.args[0] :])
                continue
            if self._undelivered > MAX_HEAD_BYTES:
                raise HeadTooLongError
            return
        if self.foreign is not None:
            self.foreign += data

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name, value))

    def on_body(self, piece: bytes) -> None:
        self._message.pieces.append(piece)
        self._undelivered = 0

    def on_message_complete(self) -> None:
        self._message.complete = True

    def _begin(self, message: M) -> None:
        self._message, self._fields, self.amid_head = message, message.headers, True

    def _end_head(self) -> M:
        message = self._message
        message.by_name = by_name = {name.lower(): value for name, value in message.headers}
        if codings := by_name.get(b"transfer-encoding"):
            message.chunked = codings.rpartition(b",")[2].strip().lower() == b"chunked"
        message.keep_alive = self._parser.should_keep_alive()
        self.messages.append(message)
        self._fields, self.amid_head, self._undelivered = message.trailers, False, 0
        return message

    def _new_parser(self) -> HttpRequestParser | HttpResponseParser:
        raise NotImplementedError

    def _upgraded(self, rest: bytes) -> bytes:
        """Returns what is still to be fed."""
        self.foreign = bytearray()
        return rest


class RequestReader(_Reader[Request]):
    """Strict, since a request that two parsers read differently can smuggle another."""

    _parser: HttpRequestParser

    def __init__(self) -> None:
        super().__init__(Request())
        self._message.complete = True
        self._skipping_head = False

    def feed(self, data: bytes) -> None:
        starts_a_request, before = self._message.complete, len(self.messages)
        try:
            super().feed(data)
        except HttpParserInvalidURLError:
            # curl leaves `?q=café` as it is and most servers take it, so the target is led around llhttp.
            if not (starts_a_request and len(self.messages) == before and (line := _UNESCAPED_TARGET.match(data))):
                raise
            self._parser = self._new_parser()
            super().feed(line[1] + b"/ ")
            self._message.target = line[2]
            super().feed(data[line.end() :])

    def decline_upgrade(self) -> None:
        """Go on in HTTP, with what the client has sent meanwhile."""
        rest, self.foreign, self._parser = self.foreign or b"", None, self._new_parser()
        self.feed(bytes(rest))

    def on_message_begin(self) -> None:
        if self._skipping_head:
            self._fields = []
        else:
            self._begin(Request())

    def on_url(self, part: bytes) -> None:
        if not self._skipping_head:
            self._message.target += part

    def on_headers_complete(self) -> None:
        if self._skipping_head:
            self._fields, self._skipping_head = self._message.trailers, False
            return
        request = self._end_head()
        request.method = self._parser.get_method()
        request.is_http_1_1 = self._parser.get_http_version() == "1.1"

    def _new_parser(self) -> HttpRequestParser:
        return HttpRequestParser(self)

    def _upgraded(self, rest: bytes) -> bytes:
        """An offer of HTTP/2, or one that comes with a body, is declined, so that the calls stay readable."""
        request = self._message
        length = request.by_name.get(b"content-length", b"0")
        if not request.chunked and not int(length) and b"h2c" not in request.by_name.get(b"upgrade", b""):
            request.upgrades = True
            return super()._upgraded(rest)
        # httptools ends an upgrading request at its head. A new parser, given only the framing, reads the body.
        request.complete, self._skipping_head, self._parser = False, True, self._new_parser()
        framing = b"Transfer-Encoding: chunked" if request.chunked else b"Content-Length: " + length
        return b"POST / HTTP/1.1\r\n%b\r\n\r\n%b" % (framing, rest)


class ResponseReader(_Reader[Response]):
    """As forgiving as clients are. The response is framed anew, so what it forgives goes no further."""

    _parser: HttpResponseParser

    def __init__(self) -> None:
        super().__init__(Response())

    def on_message_begin(self) -> None:
        self._begin(Response())

    def on_status(self, part: bytes) -> None:
        self._message.reason += part

    def on_headers_complete(self) -> None:
        self._end_head().status = self._parser.get_status_code()

    def _new_parser(self) -> HttpResponseParser:
        parser = HttpResponseParser(self)
        parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        return parser


def chunks(pieces: list[bytes], message: Message) -> bytes:
    """The pieces in chunked framing, and the end of the body if the message is complete.

    Each piece is a chunk of its own, because some clients take a chunk for one event.
    """
    framed = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces if piece]
    if message.complete:
        framed.append(head(b"0", message.trailers))
    return b"".join(framed)


def head(first_line: bytes, headers: list[Header]) -> bytes:
    return b"\r\n".join([first_line, *map(b": ".join, headers), b"\r\n"])
