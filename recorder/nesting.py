"""A limit on how deeply recorded JSON nests, so that nothing that reads it later runs out of stack."""

from __future__ import annotations

import re
from array import array
from itertools import accumulate

MAX_NESTING = 200
"""Levels of arrays and objects. The deepest real payloads, tool schemas and store filters, have under 30."""

_WINDOW_BYTES = 64 * 1024
_QUICK_STREAM_BYTES = 1024 * 1024
_STARTS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:[{\[]|(?:data|event|id|retry)?:)")
_MARK = re.compile(rb'["\[\]{}]')


def _all_but(kept: bytes) -> bytes:
    return bytes(byte for byte in range(256) if byte not in kept)


_ALL_BUT_OUTLINE = _all_but(b"[{:\n")
_STEPS, _ALL_BUT_MARKS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff"), _all_but(b'"[]{}')


def within_nesting_limit(body: bytes, *, stream: bool = False) -> bytes:
    """The body, up to the bracket that opens one level too many. `stream` says that it may hold many documents."""
    if _few_openers(body) or not _STARTS_AS_JSON.match(body) or (stream and _shallow_events(body)):
        return body
    start, depth, in_string = 0, 0, False
    while start < len(body):
        window = _without_escapes(body[start : start + _WINDOW_BYTES])
        parts = window.translate(_STEPS, _ALL_BUT_MARKS).split(b'"')
        steps = array("b", b"".join(parts[in_string::2]))
        if max(accumulate(steps, initial=depth)) > MAX_NESTING:
            return body[: start + _first_too_deep(window, depth, in_string)]
        depth, in_string = depth + sum(steps), in_string ^ (len(parts) % 2 == 0)
        start += len(window) + window.endswith(b"\\")
    return body


def _few_openers(body: bytes) -> bool:
    """`replace` finds a byte with memchr and stops at the count, which makes it ten times as fast as `count`."""
    if len(body) <= MAX_NESTING:
        return True
    braces = len(body) - len(body.replace(b"{", b"", MAX_NESTING + 1))
    return braces <= MAX_NESTING and braces + len(body) - len(body.replace(b"[", b"", MAX_NESTING + 1)) <= MAX_NESTING


def _shallow_events(body: bytes) -> bool:
    """Server-sent events, none of which has enough brackets. Its colon keeps a line from passing for a blank one."""
    if not body.startswith((b"data:", b"event:")) or len(body) > _QUICK_STREAM_BYTES:
        return False
    return max(map(len, body.translate(None, _ALL_BUT_OUTLINE).split(b"\n\n"))) <= MAX_NESTING


def _without_escapes(window: bytes) -> bytes:
    """Of the same length, with no quote left but those that start and end strings."""
    return window.replace(b"\\\\", b"  ").replace(b'\\"', b"  ") if b"\\" in window else window


def _first_too_deep(window: bytes, depth: int, in_string: bool) -> int:
    for mark in _MARK.finditer(window):
        if mark[0] == b'"':
            in_string = not in_string
        elif not in_string:
            depth += 1 if mark[0] in b"[{" else -1
            if depth > MAX_NESTING:
                return mark.start()
    return len(window)
