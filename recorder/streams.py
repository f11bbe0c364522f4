"""Remove a secret that a token stream splits across its events.

A model that repeats a key sends a few characters at a time. No event holds the key, but the reply that is later put
together does. So the pieces are joined here too, field by field, and what is found is taken out of each piece.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, chain, islice

from .scrubbing import JSON_TEXT, REDACTED, Span, TooManySecretsError, secret_spans
from .signs import LANES, PIECE_NAMES, signs_in

MAX_PIECES = 250_000
"""In one field of one stream. The longest replies have about 130,000 tokens."""
MAX_LANES = 20_000

_SMALL_STREAM_BYTES = 1024 * 1024
# `re` skips to a pattern's first byte, and a quote would stop it at every field.
_PIECES = {name: re.compile(rf'{name}"(?<="{name}")\s*+:\s*+"({JSON_TEXT})'.encode()) for name in PIECE_NAMES}
_INDEX = re.compile(rb'index"\s*+:\s*+(\d{1,9})')
_INDEXES_THAT_MAY_COUNT = (slice(0, 0), slice(1, 2), slice(0, 2), slice(2, 3), slice(2, 4), slice(1, 3))
"""Of the two before a piece and the two after it."""
_THOUGHT = re.compile(rb'"thought"\s*+:\s*+true')
_THOUGHT_REACH_BYTES = 128

_Setting = tuple[bool, tuple[bytes, ...]]
"""Whether a piece is a thought, and the indexes around it."""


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
    """Every way in which the pieces may belong to several choices, tool calls or thoughts.

    Servers put one or two indexes before or after a piece. Trying each order is cheaper than parsing the events.
    """
    marks = [(match.start(), match[1]) for match in islice(_INDEX.finditer(stream), 2 * MAX_PIECES)]
    places, indexes = [place for place, _ in marks], [b"", b"", *(index for _, index in marks), b"", b""]
    has_thoughts = b'"thought"' in stream
    alike: defaultdict[_Setting, list[Span]] = defaultdict(list)
    for piece in pieces:
        at = bisect_right(places, piece[0])
        alike[has_thoughts and _is_thought(stream, piece), tuple(indexes[at : at + 4])].append(piece)
    lanes: set[tuple[_Setting, ...]] = set()
    for chosen in _INDEXES_THAT_MAY_COUNT:
        settings: defaultdict[_Setting, list[_Setting]] = defaultdict(list)
        for thought, around in alike:
            settings[thought, around[chosen]].append((thought, around))
        lanes.update(tuple(lane) for lane in settings.values() if len(lane) < len(alike))
    if len(lanes) > MAX_LANES:
        raise TooManySecretsError
    return [sorted(chain.from_iterable(alike[setting] for setting in lane)) for lane in lanes]


def _is_thought(stream: bytes, piece: Span) -> bool:
    start, end = piece
    before = stream[max(0, start - _THOUGHT_REACH_BYTES) : start].rpartition(b"{")[2]
    return bool(_THOUGHT.search(before + stream[end : end + _THOUGHT_REACH_BYTES].partition(b"}")[0]))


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
