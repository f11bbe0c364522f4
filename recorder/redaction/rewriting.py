"""Changing what an exchange's texts say. JSON stays valid, and every other byte stays as it was."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import accumulate, chain, groupby

from msgspec import DecodeError, Raw, json
from msgspec.structs import replace

from ...model import Alteration, Exchange, PatchMark
from ..signs import PIECE_NAMES, STREAM, signs_in
from .escapes import FORM, JSON, PATH, QUOTED, Escaping
from .leaves import Edit, Holder, Leaf, apart, as_bytes, as_text, edited, leaves, opens_as_json

Find = Callable[[str], Iterable[Edit]]
FindInField = Callable[[str, str], Iterable[Edit]]
"""Gets a text, and the name of the member, parameter or header that holds it: empty for none, KEY for a name."""

KEY = "\0key"
SEGMENT = "\0segment"
"""A part of a URL's path."""
NUMBER = "\0number "
"""Stands before the field's name for a JSON number or a list of them. One that is changed becomes a string."""

_DEEPEST_ESCAPING = 8
_PIECE_FIELDS = frozenset({*PIECE_NAMES, "transcript", "summary", "completion", "token"})
_LANE_FIELDS = frozenset({"index", "output_index", "content_index", "summary_index", "thought"})
_WHOLE_VALUES = frozenset({"args", "arguments", "input", "metadata", "payload", "error"})
"""An object under such a name arrives in one event, whatever its members are called."""
_REPLYING = ("model", "assistant")
_PARTS = (("parts",), ("content",))
_OPERATOR = re.compile(r"\$?(?:eq|ne|n?in|i?contains)|value|any|except")
_SEGMENT = re.compile(r"[^/]+")
_PARAMETER = re.compile(r"([^&=]*+)=?([^&]*+)")


def rewritten(exchange: Exchange, find: Find) -> Exchange:
    """`find` gets each decoded text, and gives (start, end, replacement) for the parts that must change."""
    return Rewriter(lambda text, field: () if field.startswith(NUMBER) else find(text)).exchange(exchange)


class Rewriter:
    """It remembers what `find` said, so it serves one exchange or one text."""

    def __init__(self, find: FindInField) -> None:
        self._find = find
        self._in_strings: dict[tuple[str, str], list[Edit]] = {}

    def exchange(self, exchange: Exchange) -> Exchange:
        sent, received = exchange.request_headers, exchange.response_headers
        return replace(
            exchange,
            target=self._target(exchange.target),
            request_headers={name: self.text(value, name) for name, value in sent.items()},
            request_body=self.body(exchange.request_body, sent.get("content-type", "")),
            response_headers={name: self.text(value, name) for name, value in received.items()},
            response_body=self.body(exchange.response_body, received.get("content-type", ""), may_stream=True),
            error=exchange.error and self.text(exchange.error),
            patch=exchange.patch and self._mark(exchange.patch),
        )

    def text(self, text: str, field: str = "") -> str:
        edits = self._in_text(text, field, 0)
        return edited(text, edits) if edits else text

    def body(self, body: bytes, content_type: str = "", *, may_stream: bool = False) -> bytes:
        text = as_text(body)
        if "x-www-form-urlencoded" in content_type.lower() and not opens_as_json(text):
            edits = list(self._in_form(text))
        else:
            stream = may_stream and (body.startswith(b"data:") or STREAM in signs_in(body, "response"))
            edits = self._in_document(text, 0, stream=stream)
        return as_bytes(edited(text, edits)) if edits else body

    def _target(self, target: str) -> str:
        path, mark, query = target.partition("?")
        in_path = [
            edit
            for part in _SEGMENT.finditer(path)
            for edit in _moved(self._in_escaped(part[0], PATH, SEGMENT), part.start())
        ]
        return edited(path, in_path) + mark + edited(query, self._in_form(query))

    def _mark(self, mark: PatchMark) -> PatchMark:
        def changed(one: Alteration) -> Alteration:
            rewordings = tuple(replace(r, old=self.text(r.old), new=self.text(r.new)) for r in one.rewordings)
            return replace(one, note=self.text(one.note), rewordings=rewordings)

        return replace(mark, alterations=tuple(map(changed, mark.alterations)))

    def _in_form(self, form: str) -> Iterator[Edit]:
        for pair in _PARAMETER.finditer(form):
            yield from _moved(self._in_escaped(pair[1], FORM, KEY), pair.start(1))
            field, value = FORM.read(pair[1]), pair[2]
            # A plus sign is a space, unless the client forgot to escape it.
            as_plus = self._in_escaped(value, PATH, field) if "+" in value else []
            yield from _moved(as_plus + self._in_escaped(value, FORM, field), pair.start(2))

    def _in_escaped(self, source: str, escaping: Escaping, field: str = "", depth: int = 0) -> list[Edit]:
        return escaping.in_source(source, self._in_text(escaping.read(source), field, depth + 1))

    def _in_text(self, text: str, field: str, depth: int) -> list[Edit]:
        if not text:
            return []
        if depth < _DEEPEST_ESCAPING and _is_json(text):
            return self._in_document(text, depth)
        found = apart(self._find(text, field))
        if depth < _DEEPEST_ESCAPING and ("\\" in text or "%" in text) and QUOTED.escape.search(text):
            # What looks like an escape may be none, so both readings count. Where they meet, the decoded one does.
            decoded = self._in_escaped(text, QUOTED, field, depth)
            return apart([*decoded, *_clear_of(found, decoded)])
        return found

    def _in_string(self, source: str, field: str, depth: int) -> list[Edit]:
        if (edits := self._in_strings.get((source, field))) is None:
            edits = self._in_strings[source, field] = self._in_escaped(source, JSON, field, depth)
        return edits

    def _in_document(self, document: str, depth: int, *, stream: bool = False) -> list[Edit]:
        edits: list[Edit] = []
        pieces: list[Leaf] = []
        turns: list[list[Leaf]] = [[]]
        for leaf in leaves(document):
            kind, start, end, field, holder = leaf
            source = document[start:end]
            if kind == "key":
                found = self._in_string(source, KEY, depth)
            elif kind in ("number", "numbers"):
                if field in _LANE_FIELDS and source != "0":
                    holder.scalars[field] = source
                found = self._in_number(source, _compared(field, holder))
            elif stream and (kind == "data" or (kind == "string" and field in _PIECE_FIELDS)):
                pieces.append(leaf)
                continue
            elif kind == "string" and field == "text" and holder.path[-1:] in _PARTS:
                turns[-1].append(leaf)
                continue
            elif kind == "string":
                if field == "role":
                    holder.role = source
                    turns += [] if source in _REPLYING else [[]]
                if field == "key" or (field == "type" and source.startswith("response.")):
                    holder.scalars[field] = source
                found = self._in_string(source, _compared(field, holder), depth)
            else:
                found = self._in_text(source, "", depth + 1)
            if found:
                edits += _moved(found, start)
        for lane in (*_lanes(pieces), *chain.from_iterable(map(_replies, turns))):
            edits += self._in_lane(document, lane, depth)
        return edits

    def _in_number(self, number: str, field: str) -> list[Edit]:
        edits = list(self._find(number, NUMBER + field))
        return [(0, len(number), f'"{JSON.write(edited(number, edits))}"')] if edits else []

    def _in_lane(self, document: str, lane: list[Leaf], depth: int) -> Iterator[Edit]:
        """The piece in which a part begins gets all of its replacement, and the later ones lose their share."""
        joined = "".join([document[piece.start : piece.end] for piece in lane])
        first_piece = lane[0]
        if first_piece.kind == "data":
            found = self._in_text(joined, "", 1)
        else:
            found = self._in_string(joined, first_piece.field, depth)
        offsets = list(accumulate((piece.end - piece.start for piece in lane), initial=0))
        for start, end, new in found:
            first, last = bisect_right(offsets, start) - 1, bisect_right(offsets, end - 1) - 1
            for number in range(first, last + 1):
                shift = lane[number].start - offsets[number]
                left, right = max(start, offsets[number]), min(end, offsets[number + 1])
                yield left + shift, right + shift, new if number == first else ""


def _compared(field: str, holder: Holder) -> str:
    """A value in a store's filter goes by the field that it is compared with."""
    if not (holder.parent and _OPERATOR.fullmatch(field)):
        return field
    return holder.scalars.get("key") or holder.parent.scalars.get("key") or holder.path[-1]


def _replies(parts: list[Leaf]) -> Iterator[list[Leaf]]:
    """A client may send a reply back in the pieces in which it was streamed, as parts or as turns of their own."""

    def reply(part: Leaf) -> Hashable:
        role, path = part.holder.parent and part.holder.parent.role, part.holder.path
        # The Responses API's parts are whole paragraphs.
        is_piece = role in _REPLYING and "input" not in path and "output" not in path
        return (path, part.holder.scalars.get("thought")) if is_piece else part.start

    return (list(lane) for _, lane in groupby(parts, reply))


def _lanes(pieces: list[Leaf]) -> Iterable[list[Leaf]]:
    lanes: defaultdict[Hashable, list[Leaf]] = defaultdict(list)
    for piece in pieces:
        lanes[_lane(piece)].append(piece)
    return lanes.values()


def _lane(piece: Leaf) -> Hashable:
    """Equal for the pieces of one choice, block, thought or tool call."""
    path = piece.holder.path
    marks: list[tuple[int, str, str]] = []
    holder: Holder | None = piece.holder
    while holder:
        marks += [(len(holder.path), *scalar) for scalar in holder.scalars.items()]
        holder = holder.parent
    # The Responses API streams only `delta`. Its other events repeat whole texts.
    repeated = piece.field != "delta" and any(name == "type" for _, name, _ in marks)
    if repeated or not _WHOLE_VALUES.isdisjoint(path):
        return piece.start
    return piece.field, "message" in path, frozenset(marks)


def _is_json(text: str) -> bool:
    if text[0] not in "{[ \n" or not opens_as_json(text):
        return False
    try:
        json.decode(text, type=Raw)
    except (DecodeError, UnicodeError, RecursionError):
        return False
    return True


def _moved(edits: Iterable[Edit], by: int) -> list[Edit]:
    return [(start + by, end + by, new) for start, end, new in edits]


def _clear_of(edits: list[Edit], others: list[Edit]) -> Iterator[Edit]:
    """`others` are in order and apart."""
    ends = [end for _, end, _ in others]
    for edit in edits:
        following = bisect_right(ends, edit[0])
        if following == len(others) or others[following][0] >= edit[1]:
            yield edit
