"""However a connection's bytes are split, the same messages come out."""

from itertools import pairwise

import pytest
from httptools import HttpParserError
from hypothesis import given
from hypothesis import strategies as st
from memtap.proxy.messages import MAX_HEAD_BYTES, HeadTooLongError, RequestReader, ResponseReader

H2C = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
REQUESTS = (
    b"GET /first?a=1 HTTP/1.1\r\nEmpty:\r\nName: value\r\n\r\n"
    b"POST /sized HTTP/1.1\r\n" + H2C + b"Content-Length: 5\r\n\r\nhello"
    b"PUT /chunked HTTP/1.1\r\n" + H2C + b"Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\nSum: 1\r\n\r\n"
    b"GET /offer HTTP/1.1\r\n" + H2C + b"\r\n"
    b"GET /socket HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x00"
)


@given(st.sets(st.integers(0, len(REQUESTS))))
def test_requests_are_read_alike_from_any_pieces(cuts):
    reader = RequestReader()
    for start, end in pairwise([0, *sorted(cuts), len(REQUESTS)]):
        reader.feed(REQUESTS[start:end])

    assert [(r.method, r.target, len(r.headers), b"".join(r.pieces), r.trailers) for r in reader.messages] == [
        (b"GET", b"/first?a=1", 2, b"", []),
        (b"POST", b"/sized", 3, b"hello", []),
        (b"PUT", b"/chunked", 3, b"hi", [(b"Sum", b"1")]),
        (b"GET", b"/offer", 2, b"", []),
        (b"GET", b"/socket", 2, b"", []),
    ]
    assert reader.messages[0].headers == [(b"Empty", b""), (b"Name", b"value")]
    assert [(r.complete, r.upgrades) for r in reader.messages] == [(True, False)] * 4 + [(True, True)]
    assert reader.foreign == b"\x81\x00"


def test_what_followed_a_declined_upgrade_is_read_as_http():
    reader = RequestReader()
    reader.feed(b"GET /a HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nGET /b HTTP/1.1\r\n\r\n")
    assert len(reader.messages) == 1
    reader.decline_upgrade()
    assert [request.target for request in reader.messages] == [b"/a", b"/b"]


@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: 1\r\nTransfer-Encoding: chunked",
        b"Content-Length: 1\r\nContent-Length: 2",
        b"Transfer-Encoding: xchunked",
        b"Content-Length : 1",
    ],
)
def test_a_request_whose_end_is_ambiguous_is_refused(framing):
    with pytest.raises(HttpParserError):
        RequestReader().feed(b"POST / HTTP/1.1\r\n%b\r\n\r\n0\r\n\r\n" % framing)


@pytest.mark.parametrize("start", [b"Name: ", b"Transfer-Encoding: chunked\r\n\r\n0\r\nTrailer: "])
def test_an_endless_header_is_not_held(start):
    reader = ResponseReader()
    reader.feed(b"HTTP/1.1 200 OK\r\n" + start + b"a" * (MAX_HEAD_BYTES // 2))
    with pytest.raises(HeadTooLongError):
        reader.feed(b"a" * (MAX_HEAD_BYTES + 1))
