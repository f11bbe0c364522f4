"""What an exchange holds, whatever its protocol: texts, vectors, and the places where it names a user."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from ...interceptors.vectors import STAND_IN
from ...model import Exchange
from ..redaction.escapes import JSON
from ..redaction.leaves import Holder, Leaf, as_bytes, as_text, edited, leaves
from ..redaction.rewriting import KEY, NUMBER, Rewriter
from ..redaction.vectors import without_vectors

USER_FIELD = re.compile(r"(?i)(?:^|\.)(?:x-memtap-user|(?:end_?)?user(?:_?ids?)?|safety_identifier)$")
_OPERATOR = re.compile(r"\$?(?:eq|ne|in|nin)|match|value|any|except")
_MAY_BE_ENCODED = re.compile(r"\\|%[0-9A-Fa-f]{2}|\A\s*[\[{]")
_NUMBER = re.compile(r"[0-9.eE+-]+")
_RECORD_IDS = ("id", "vector_id", "memory_id")


def pieces(text: str) -> set[str]:
    """The text as a rewrite meets it: unescaped, and if it is JSON, string by string."""
    if not _MAY_BE_ENCODED.search(text):
        return {text}
    found: set[str] = set()
    _collector(found).text(text)
    return found


def texts_in(exchange: Exchange) -> set[str]:
    """Every text that a rewrite would meet, and more. A body that is plain JSON takes a way that is far quicker."""
    found: set[str] = set()
    strings: set[str] = set()
    bodies = {"request_body": exchange.request_body, "response_body": exchange.response_body}
    for name, body in bodies.items():
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            document = msgspec.json.decode(body)
            if name == "request_body" or b"stream" not in exchange.target.encode():  # Gemini streams a JSON list.
                _gather(document, strings)
                bodies[name] = b""
    _collector(found).exchange(msgspec.structs.replace(exchange, **bodies))
    return found.union(*map(pieces, strings))


def _collector(found: set[str]) -> Rewriter:
    def note(text: str, field: str) -> tuple[()]:
        if not field.startswith(NUMBER):
            found.add(text)
        return ()

    return Rewriter(note)


def _gather(node: Any, strings: set[str]) -> None:
    if type(node) is str:
        strings.add(node)
    elif type(node) is dict:
        strings.update(node)  # pyright: ignore[reportUnknownArgumentType]
        for member in node.values():  # pyright: ignore[reportUnknownVariableType]
            _gather(member, strings)
    elif type(node) is list and node and not type(node[0]) is type(node[-1]) is float:  # pyright: ignore[reportUnknownArgumentType]
        for element in node:  # pyright: ignore[reportUnknownVariableType]
            _gather(element, strings)


def vectors_in(exchange: Exchange) -> set[str]:
    """Their digests."""
    bare = without_vectors(exchange)
    return {found[1] for body in (bare.request_body, bare.response_body) for found in STAND_IN.finditer(as_text(body))}


def users_in(exchange: Exchange) -> set[str]:
    """The ids that stand where a user's id does: in a header, a parameter, a record or a filter."""
    found: set[str] = set()

    def note(text: str, field: str) -> tuple[()]:
        if field != KEY and USER_FIELD.search(field.removeprefix(NUMBER)):
            found.add(text)
        return ()

    Rewriter(note).exchange(msgspec.structs.replace(exchange, request_body=b"", response_body=b""))
    for body in map(as_text, (exchange.request_body, exchange.response_body)):
        found.update(value for _, value in _naming(body))
    return found


def renamed(body: bytes, ids: Mapping[str, str]) -> bytes:
    text = as_text(body)
    edits = [
        (leaf.start, leaf.end, f'"{ids[value]}"' if leaf.kind == "number" else ids[value])
        for leaf, value in _naming(text)
        if value in ids
    ]
    return as_bytes(edited(text, edits)) if edits else body


def record_values(exchange: Exchange, is_wanted: Callable[[str], bool]) -> tuple[set[str], set[str]]:
    """The strings of the records that are filed under a wanted user, and those of all other records."""
    wanted: set[str] = set()
    others: set[str] = set()
    for body in map(as_text, (exchange.request_body, exchange.response_body)):
        every = list(leaves(body))
        records = {
            leaf.holder: wanted if is_wanted(_value(body, leaf)) else others
            for leaf in every
            if leaf.kind in ("string", "number") and leaf.holder.path[1:] and USER_FIELD.search(leaf.field)
        }
        for leaf in every:
            if leaf.kind == "string" and leaf.field not in _RECORD_IDS and not USER_FIELD.search(leaf.field):
                record = next((holder for holder in _outward(leaf.holder) if holder in records), None)
                if record:
                    records[record].update(pieces(_value(body, leaf)))
    return wanted, others


def _naming(body: str) -> Iterator[tuple[Leaf, str]]:
    """Through a filter's operators too, as in `{"user_id": {"$in": […]}}` and `{"key": "user_id", "match": …}`."""
    every = [leaf for leaf in leaves(body) if leaf.kind != "key"] if "user" in body.lower() else []
    keys = {leaf.holder: _value(body, leaf) for leaf in every if leaf.field == "key"}
    for leaf in every:
        holder, field = leaf.holder, leaf.field
        while _OPERATOR.fullmatch(field) and holder.parent:
            holder, field = holder.parent, keys.get(holder) or holder.path[-1]
        if not USER_FIELD.search(field):
            continue
        if leaf.kind == "numbers":
            for number in _NUMBER.finditer(body, leaf.start, leaf.end):
                yield leaf._replace(kind="number", start=number.start(), end=number.end()), number[0]
        elif leaf.kind in ("string", "number") and (value := _value(body, leaf)) not in ("", "true"):
            yield leaf, value


def _value(body: str, leaf: Leaf) -> str:
    return JSON.read(body[leaf.start : leaf.end])


def _outward(holder: Holder | None) -> Iterator[Holder]:
    while holder:
        yield holder
        holder = holder.parent
