"""The difference between two texts, word by word, at a bounded cost and in a bounded size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import regex
from msgspec import Struct
from rapidfuzz.distance import Indel, Postfix, Prefix

from ...text import WORD

PieceKind = Literal["same", "removed", "added"]

_TOKEN = regex.compile(rf"{WORD.pattern}|\s+|\X", regex.V1)
"""A word, a gap, or one whole grapheme, so that an emoji made of several code points is never torn apart."""
_SENTENCE = regex.compile(r"[^\n.!?。！？]*[\n.!?。！？]+\s*|.+", regex.DOTALL)
_BY_WORD_CHARS, _BY_SENTENCE_CHARS = 20_000, 400_000
_MOST_TOKENS = 12_000
"""Of both texts together. Time and memory grow with the product of the two counts."""
_MARGIN = 200
"""Of the characters that both texts begin or end with, so many are compared all the same, to find the word's edge."""
_CONTEXT, _CHANGED, _SHOWN = 240, 1000, 8000
"""Characters kept at each end of an unchanged stretch, at each end of a changed one, and in all."""


class Piece(Struct):
    """A stretch of a diff. Without the `added` ones they spell the old text, and without the `removed` the new."""

    kind: PieceKind
    text: str
    omitted: int = 0
    """How many more characters of this kind follow `text`, and are left out for length."""


def diff(old: str, new: str) -> list[Piece]:
    start = max(0, Prefix.similarity(old, new) - _MARGIN)
    end = max(0, Postfix.similarity(old[start + _MARGIN :], new[start + _MARGIN :]) - _MARGIN)
    pieces = [Piece("same", old[:start])]
    pieces += _compared(old[start : len(old) - end], new[start : len(new) - end])
    pieces.append(Piece("same", old[len(old) - end :]))
    return list(_bounded(_joined(pieces)))


def _compared(old: str, new: str) -> Iterator[Piece]:
    before, after = _split(old, new)
    numbers: dict[str, int] = {}
    blocks = Indel.opcodes(*([numbers.setdefault(token, len(numbers)) for token in side] for side in (before, after)))
    removed = added = ""
    for position, block in enumerate(blocks):
        was, now = "".join(before[block.src_start : block.src_end]), "".join(after[block.dest_start : block.dest_end])
        # A gap between two changes joins them: one replaced phrase reads better than five replaced words.
        if block.tag == "equal" and not (was.isspace() and 0 < position < len(blocks) - 1):
            yield from (Piece("removed", removed), Piece("added", added), Piece("same", was))
            removed = added = ""
        else:
            removed, added = removed + was, added + now
    yield from (Piece("removed", removed), Piece("added", added))


def _split(old: str, new: str) -> tuple[list[str], list[str]]:
    """Into the finest parts that are few enough to compare."""
    for pattern, longest in ((_TOKEN, _BY_WORD_CHARS), (_SENTENCE, _BY_SENTENCE_CHARS)):
        if max(len(old), len(new)) <= longest:
            before, after = pattern.findall(old), pattern.findall(new)
            if len(before) + len(after) <= _MOST_TOKENS:
                return before, after
    return [old], [new]


def _joined(pieces: list[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in pieces:
        if joined and joined[-1].kind == piece.kind:
            joined[-1].text += piece.text
        elif piece.text:
            joined.append(piece)
    return joined


def _bounded(pieces: list[Piece]) -> Iterator[Piece]:
    room = _SHOWN
    for position, piece in enumerate(pieces):
        if room <= 0:
            rest = pieces[position:]
            yield Piece("removed", "", sum(len(later.text) for later in rest if later.kind != "added"))
            yield Piece("added", "", sum(len(later.text) for later in rest if later.kind != "removed"))
            return
        kept = _CONTEXT if piece.kind == "same" and len(pieces) > 1 else _CHANGED
        if len(piece.text) > 3 * kept:
            yield Piece(piece.kind, piece.text[:kept], len(piece.text) - 2 * kept)
            yield Piece(piece.kind, piece.text[-kept:])
        else:
            yield piece
        room -= min(len(piece.text), 3 * kept)
