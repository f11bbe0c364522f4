"""Remove a secret that a token stream splits across its events.

A model that repeats a key sends a few characters at a time. No event holds the key, but the reply that is later put
together does. So the pieces are joined here too, field by field, and what is found is taken out of each piece.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, islice

from .scrubbing import JSON_TEXT, REDACTED, Span, TooManySecretsError, secret_spans
from .signs import LANES, PIECE_NAMES, signs_in

MAX_PIECES = 250_000
"""In one field of one stream. The longest replies have about 130,000 tokens."""

_SMALL_STREAM_BYTES = 1024 * 1024
# `re` skips to a pattern's first byte, and a quote would stop it at every field.
_PIECES = {name: re.compile(rf'{name}"(?<="{name}")\s*+:\s*+"({JSON_TEXT})'.encode()) for name in PIECE_NAMES}
_INDEX = re.compile(rb'index"\s*+:\s*+(\d++)')
_INDEX_REACH_BYTES = 1024


def scrub_stream(stream: bytes, secrets: Collection[bytes]) -> bytes:
    """The piece in which such a secret starts gets the `[redacted]`, and the later ones lose their part."""
    signs = signs_in(stream, "stream")
    for name, pattern in _PIECES.items():
        if name not in signs:
            continue
        if LANES not in signs and len(stream) <= _SMALL_STREAM_BYTES:
            joined = b"".join(pattern.findall(stream))
            if next(secret_spans(joined, secrets), None) is None:
                continue
        pieces = [match.span(1) for match in islice(pattern.finditer(stream), MAX_PIECES + 1)]
        if len(pieces) > MAX_PIECES:
            raise TooManySecretsError
        lanes = [pieces, *_lanes(stream, pieces)] if LANES in signs else [pieces]
        stream = _without(stream, [part for lane in lanes for part in _secret_parts(stream, lane, secrets)])
    return stream


def _lanes(stream: bytes, pieces: list[Span]) -> list[list[Span]]:
    """The pieces of each choice and tool call, if there are several. The indexes on a piece's line tell them apart."""
    lanes: defaultdict[tuple[bytes, ...], list[Span]] = defaultdict(list)
    for start, end in pieces:
        before, after = max(0, start - _INDEX_REACH_BYTES), end + _INDEX_REACH_BYTES
        line_start, line_end = stream.rfind(b"\n", before, start), stream.find(b"\n", end, after)
        indexes = _INDEX.findall(stream, max(before, line_start), after if line_end < 0 else line_end)
        lanes[tuple(indexes[:2])].append((start, end))
    return list(lanes.values()) if len(lanes) > 1 else []


def _secret_parts(stream: bytes, lane: list[Span], secrets: Collection[bytes]) -> Iterator[tuple[int, int, bool]]:
    """Start and end in the stream, and whether a secret begins there."""
    joined = b"".join([stream[start:end] for start, end in lane])
    found = list(islice(secret_spans(joined, secrets), MAX_PIECES + 1))
    if len(found) > MAX_PIECES:
        raise TooManySecretsError
    if not found:
        return
    offsets = list(accumulate((end - start for start, end in lane), initial=0))
    touched: set[int] = set()
    for start, end in _merged(found):
        first, last = bisect_right(offsets, start) - 1, bisect_right(offsets, end - 1) - 1
        for number in range(first, last + 1):
            shift = lane[number][0] - offsets[number]
            yield max(start, offsets[number]) + shift, min(end, offsets[number + 1]) + shift, number == first
            touched.add(number)
    # A piece may hold what is a secret only by itself, and it would not be known again once a part is gone.
    for start, end in (lane[number] for number in touched):
        yield from ((start + left, start + right, True) for left, right in secret_spans(stream[start:end], secrets))


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _without(stream: bytes, parts: list[tuple[int, int, bool]]) -> bytes:
    if not parts:
        return stream
    beginnings = {start for start, _, begins in parts if begins}
    kept, position = bytearray(), 0
    for start, end in _merged((start, end) for start, end, _ in parts):
        kept += stream[position:start]
        kept += REDACTED if start in beginnings else b""
        position = end
    return b"".join((kept, memoryview(stream)[position:]))
