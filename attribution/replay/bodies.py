"""Changing the text of a request's messages, in any protocol.

The interceptors made each message's text by joining strings of the body. This finds those strings again by their
content, so it needs to know of a protocol only the names under which it keeps text.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from ...errors import InputError
from ...interceptors.payload import Json, parse
from ...model import ModelCall

_PROMPT = (
    "system",
    "systemInstruction",
    "system_instruction",
    "instructions",
    "prompt",
    "messages",
    "contents",
    "input",
)
"""A request's fields, in the order in which their texts become messages."""
_TEXT = ("content", "parts", "text", "refusal", "output", "source", "data", "functionResponse", "function_response")


class Splice(NamedTuple):
    """`text` takes the place of `call.messages[message].text[start:end]`."""

    message: int
    start: int
    end: int
    text: str = ""


@dataclass(eq=False)
class _Piece:
    """A string of the body. `as_json` marks a tool's result that was sent as an object."""

    holder: Any
    key: str | int
    text: str
    as_json: bool = False

    def set(self, text: str) -> None:
        self.holder[self.key] = text
        if self.as_json:
            parsed = parse(text)
            self.holder[self.key] = parsed.raw if parsed is not None and parsed.is_object else {"result": text}


def load(body: bytes) -> dict[str, Any]:
    parsed = parse(body)
    if parsed is None or not parsed.is_object:
        raise InputError("The recorded request is not a JSON object, so it cannot be changed.")
    return cast("dict[str, Any]", parsed.raw)


def dump(request: dict[str, Any]) -> bytes:
    # A lone surrogate has no UTF-8, and this handler spells it just as JSON does.
    return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def spliced(text: str, edits: Sequence[Splice]) -> str:
    """Edits may overlap: what any of them covers goes, and their texts stand in the order of their starts."""
    kept: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        kept += [text[position : max(position, edit.start)], edit.text]
        position = max(position, edit.end)
    return "".join([*kept, text[position:]])


def rewrite(body: bytes, call: ModelCall, edits: Sequence[Splice]) -> bytes:
    """`call` is what the interceptors read from `body`. All else in the request keeps its value."""
    if not edits:
        return body
    request = load(body)
    unused = [piece for name in _PROMPT if name in request for piece in _pieces(request, name) if piece.text]
    by_message: dict[int, list[Splice]] = defaultdict(list)
    for edit in edits:
        if not (0 <= edit.message < len(call.messages)) or not (
            0 <= edit.start <= edit.end <= len(call.messages[edit.message].text)
        ):
            raise ValueError(f"{edit[:3]} is outside the prompt")
        by_message[edit.message].append(edit)
    for number, message in enumerate(call.messages[: max(by_message) + 1]):
        placed = _take(unused, message.text)
        if number in by_message:
            if not placed:
                raise InputError(f"Message {number + 1} is not plain text in the request, so it cannot be changed.")
            _edit(placed, by_message[number])
    for name in _PROMPT:
        _drop_empty_parts(request.get(name))
    return dump(request)


def _pieces(holder: Any, key: str | int) -> Iterator[_Piece]:
    value = Json(holder[key])
    if value.text is not None:
        yield _Piece(holder, key, value.text)
    elif value.is_list:
        for at in range(len(value)):
            yield from _pieces(value.raw, at)
    elif value.is_object and not value["thought"] and value["type"].text not in ("base64", "reasoning"):
        for name in filter(value.__contains__, _TEXT):
            yield from _pieces(value.raw, name)
        for name, _ in value["variables"].items():
            yield from _pieces(value["variables"].raw, name)
        if (result := value["response"]).is_object:
            members = list(result.items())
            if len(members) == 1 and members[0][1].text:
                yield from _pieces(result.raw, members[0][0])
            else:
                yield _Piece(value.raw, "response", result.dumps(), as_json=True)


def _take(unused: list[_Piece], text: str) -> list[tuple[int, _Piece]]:
    """The first run of pieces that makes up the text, each with its offset. They are used up."""
    for first in range(len(unused) if text else 0):
        placed: list[tuple[int, _Piece]] = []
        position = 0
        for piece in unused[first:]:
            starts = (position, position + 1) if placed and text[position] == "\n" else (position,)
            start = next((at for at in starts if text.startswith(piece.text, at)), None)
            if start is None and not placed:
                break
            if start is not None:
                placed.append((start, piece))
                if (position := start + len(piece.text)) == len(text):
                    for _, taken in placed:
                        unused.remove(taken)
                    return placed
    return []


def _edit(placed: list[tuple[int, _Piece]], edits: list[Splice]) -> None:
    """An edit's text goes into the piece in which it starts. It cuts from every piece that it covers."""
    homes = [max(start for start, _ in placed if start <= edit.start) for edit in edits]
    for start, piece in placed:
        own = [
            Splice(0, max(edit.start - start, 0), edit.end - start, edit.text if home == start else "")
            for edit, home in zip(edits, homes, strict=True)
            if home == start or edit.start < start < edit.end
        ]
        if own:
            piece.set(spliced(piece.text, own))


def _drop_empty_parts(value: object) -> None:
    """Anthropic and Gemini refuse a part with no text."""
    node = Json(value)
    if node.is_list:
        parts = cast("list[object]", value)
        parts[:] = [part.raw for part in node if part["text"].text != "" or _has_more_than_text(part)] or parts
    for child in [*node, *(node[name] for name in ("content", "parts"))]:
        if child.is_list or child.is_object:
            _drop_empty_parts(child.raw)


def _has_more_than_text(part: Json) -> bool:
    return any(name not in ("type", "text", "cache_control") for name, _ in part.items())
