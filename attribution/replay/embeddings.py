"""Other texts in a recorded embedding call, and the numbers that come back."""

from __future__ import annotations

import base64
import struct
from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from ...interceptors.payload import NULL, Json, parse
from ...model import Exchange
from .bodies import dump, load

_BATCH = 64
"""Under the limit of every provider that takes a list; Gemini's, 100, is the lowest."""


def batches(like: Exchange, texts: Sequence[str]) -> list[tuple[bytes, int]]:
    """Each request's body, and the number of texts in it."""
    request = load(like.request_body)
    size = _BATCH if {"input", "requests", "instances"} & request.keys() else 1
    groups = [texts[at : at + size] for at in range(0, len(texts), size)]
    return [(dump(request | _asking(like, request, group)), len(group)) for group in groups]


def _asking(like: Exchange, request: dict[str, Any], texts: Sequence[str]) -> dict[str, object]:
    contents = [{"parts": [{"text": text}]} for text in texts]
    match request:
        case {"input": _}:
            return {"input": list(texts)}
        case {"requests": [first, *_]}:
            return {"requests": [{**first, "content": content} for content in contents]}
        case {"instances": [first, *_]}:
            return {"instances": [{**first, "content": text} for text in texts]}
        case {"content": _}:
            return {"content": contents[0]}
        case {"prompt": _}:
            return {"prompt": texts[0]}
        case _:
            raise InputError(f"{like.id} is not an embedding call.")


def vectors(response: bytes) -> list[Sequence[float]]:
    """Of a response in which the interceptors found a vector for each text."""
    sent = parse(response) or NULL
    rows = sent.first("data", "embeddings", "predictions")
    found = list(rows) if rows.is_list else [sent["embedding"]]
    if len({row["index"].integer for row in found} - {None}) == len(found):
        found.sort(key=lambda row: row["index"].integer or 0)
    return [_numbers(row) for row in found]


def _numbers(row: Json) -> Sequence[float]:
    while row.is_object:
        row = row.first("embedding", "embeddings", "values")
    if row.text is None:
        return [number.number or 0.0 for number in row]
    return unpacked(row.text)


def unpacked(text: str) -> Sequence[float]:
    """A vector that came as base64."""
    packed = base64.b64decode(text)
    return list(struct.unpack(f"<{len(packed) // 4}f", packed))
