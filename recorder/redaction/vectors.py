"""Putting a digest in the place of each vector. A vector can be turned back into much of its text."""

from __future__ import annotations

import binascii
import hashlib
import re
from array import array

import pybase64
from msgspec import DecodeError, json
from msgspec.structs import replace

from ...interceptors.vectors import identify, stand_in
from ...model import Exchange
from ...store.spelled import looks_like_floats
from .leaves import Edit, Leaf, as_bytes, as_text, edited, leaves

_HOLDS_VECTORS = re.compile(r"(?i)(?:embedding|vector)s?$")
_IS_A_VECTOR = frozenset({"query", "nearest", "indices", "values"})
_IN_A_QUERY = frozenset({"query", "positive", "negative", "target", "context"})
"""Whole numbers below these are the ids of points."""
_USERS_OWN = frozenset({"metadata", "metadatas", "payload", "payloads", "filter", "filters", "where"})
_SCORES = re.compile(r"(?i)(?:distance|score|similaritie)s?$")
_UNNAMED_WIDTH = 16
"""Under a name that says nothing, fewer decimals are taken for data, such as a place's coordinates."""
_UNNAMED_BASE64_WIDTH = 32
"""Other bytes look like this many floats once in a billion times."""
_SIGNS = [re.compile(sign) for sign in (rb"\[\s*+-?[0-9]", b"mbedding", b"ector", rb'"[A-Za-z0-9+/\\]{170}')]
"""Apart, each is ten times as fast as all are together."""
_decode_floats = json.Decoder(list[float]).decode


def without_vectors(exchange: Exchange, key: bytes | None = None) -> Exchange:
    """With no key, a digest is the one that the whole vector has, so it still joins calls that kept theirs."""
    secret = hashlib.blake2b(key, person=b"memtap vectors").digest() if key else b""
    request, response = (body_without_vectors(body, secret) for body in (exchange.request_body, exchange.response_body))
    return replace(exchange, request_body=request, response_body=response)


def body_without_vectors(body: bytes, key: bytes = b"") -> bytes:
    if not any(sign.search(body) for sign in _SIGNS):
        return body
    text = as_text(body)
    edits: list[Edit] = []
    for leaf in leaves(text):
        if leaf.kind == "numbers" and (packed := _from_decimals(text[leaf.start : leaf.end], leaf)):
            edits.append((leaf.start, leaf.end, f'["{stand_in(identify(packed, key))}"]'))
        elif leaf.kind == "string" and (packed := _from_base64(text[leaf.start : leaf.end], leaf)):
            edits.append((leaf.start, leaf.end, stand_in(identify(packed, key))))
    return as_bytes(edited(text, edits)) if edits else body


def _from_decimals(spelled: str, leaf: Leaf) -> bytes | None:
    if not _is_vector(spelled, (*leaf.holder.path, leaf.field)):
        return None
    try:
        # The last number of an array that was cut may be half of one.
        whole = spelled if spelled.endswith("]") else spelled[: max(1, spelled.rfind(","))] + "]"
        return array("f", _decode_floats(whole)).tobytes()
    except DecodeError:
        return spelled.encode()


def _is_vector(spelled: str, path: tuple[str, ...]) -> bool:
    decimal = "." in spelled or "e" in spelled
    if _USERS_OWN.isdisjoint(path):
        in_a_query = not _IN_A_QUERY.isdisjoint(path)
        if any(map(_HOLDS_VECTORS.search, path)) or path[-1] == "indices":
            return True
        if in_a_query and (decimal or path[-1] in _IS_A_VECTOR):
            return True
    return decimal and not _SCORES.search(path[-1]) and spelled.count(",") >= _UNNAMED_WIDTH - 1


def _from_base64(spelled: str, leaf: Leaf) -> bytes | None:
    if len(spelled) % 4 and "\\" not in spelled:
        return None
    named = bool(_HOLDS_VECTORS.search(leaf.field)) and _USERS_OWN.isdisjoint(leaf.holder.path)
    wide = len(spelled) * 3 >= _UNNAMED_BASE64_WIDTH * 16
    if not (named or wide):
        return None
    try:
        packed = pybase64.b64decode(spelled.replace("\\/", "/"), validate=True)
    except (binascii.Error, ValueError):
        return None
    # A short word under such a name may be a vector's name, and is valid base64 by chance.
    return packed if (named and wide) or (len(packed) > 4 and looks_like_floats(packed)) else None
