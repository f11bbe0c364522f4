"""Recorded text, made unable to break a document or to drive the terminal that the document is printed on."""

from __future__ import annotations

import html
from urllib.parse import quote

import msgspec

from ..controls import printable_json, printable_lines
from ..store.sweep import VersionName
from ..text import key


def as_json(value: object) -> bytes:
    """On one line, with every character kept. A number that is not finite becomes null."""
    data = msgspec.json.encode(value)
    if data.isascii() and b"\x7f" not in data:  # Several times quicker than the search for what to escape.
        return data
    return printable_json(data.decode()).encode()


def visible(text: str) -> str:
    """With control characters spelled out, as in `\\x1b`, and all else that XML forbids even as a reference."""
    return printable_lines(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")


def as_xml(text: str) -> str:
    """An element's content."""
    return html.escape(visible(text), quote=False)


def memory_name(version: VersionName) -> str:
    """Needs no quoting anywhere. It ends in a hash of the place, since two collections may use one id."""
    place = key(version.place.store, version.place.collection) & 0xFFFF_FFFF
    return f"memory:{quote(version.memory, safe='')}:{place:08x}"


def version_id(version: VersionName) -> str:
    return f"{memory_name(version)}@{version.ordinal}"
