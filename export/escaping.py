"""Recorded text, made unable to break a document or to drive the terminal that the document is printed on."""

from __future__ import annotations

import re
from urllib.parse import quote

import msgspec

from ..store.sweep import VersionName
from ..text import key

_NOT_IN_XML = "\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_UNRULY = "\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
"""Legal in JSON and XML, but these end a line, start an escape sequence or reorder text."""

_FORBIDDEN = re.compile(f"[{_NOT_IN_XML}]")
_INVISIBLE = re.compile(f"[\r{_NOT_IN_XML}{_UNRULY}]")
_XML_SPECIAL = re.compile(f"[&<>\r{_UNRULY}]")
_JSON_SPECIAL = re.compile(f"[{_UNRULY}]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def as_json(value: object) -> bytes:
    """On one line, with every character kept. A number that is not finite becomes null."""
    data = msgspec.json.encode(value)
    if data.isascii() and b"\x7f" not in data:
        return data
    return _JSON_SPECIAL.sub(lambda match: f"\\u{ord(match[0]):04x}", data.decode()).encode()


def as_xml(text: str) -> str:
    """An element's content. What XML forbids even as a reference is spelled out, as in `\\x1b`."""
    legal = _FORBIDDEN.sub(_spelled_out, text)
    return _XML_SPECIAL.sub(lambda match: _ENTITIES.get(match[0]) or f"&#{ord(match[0])};", legal)


def visible(text: str) -> str:
    """For a tool that prints values as they are."""
    return _INVISIBLE.sub(_spelled_out, text.replace("\r\n", "\n"))


def memory_name(version: VersionName) -> str:
    """Needs no quoting anywhere. It ends in a hash of the place, since two collections may use one id."""
    place = key(version.place.store, version.place.collection) & 0xFFFF_FFFF
    return f"memory:{quote(version.memory, safe='')}:{place:08x}"


def version_id(version: VersionName) -> str:
    return f"{memory_name(version)}@{version.ordinal}"


def _spelled_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
