"""A store's record as a memory: its text, whom it is filed under, and its other fields.

Vector stores give metadata no meaning, so this goes by the keys that memory and RAG libraries use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from ..filters import Fields, Filter, Scalar
from ..model import Hit, Micros, Scope, to_micros
from ..text import words
from .amem import note_text
from .payload import NULL, Json, parse

_TEXT_KEYS = (
    *("data", "page_content", "pageContent", "text", "memory", "content"),
    *("chunk", "chunk_text", "document", "_node_content"),
)
_TEXT_COPIES = ("text_lemmatized", "textLemmatized", "hash", "_node_content")
UNKEPT_KEYS = frozenset(_TEXT_KEYS + _TEXT_COPIES)
"""Keys that a record may have although its fields do not, so a filter on one cannot be evaluated."""

_SCOPE_KEYS = [
    [prefix + key for key in keys for prefix in ("", "metadata.", "meta.")]
    for keys in (
        ("user_id", "userId", "user"),
        ("agent_id", "agentId"),
        ("run_id", "runId", "session_id", "sessionId"),
    )
]

_PROSE_WORDS = 4
"""Under an unknown key, a string with fewer words is a label, not the text."""
_PROSE_LEAD = 2
"""How many times longer than every other string the text must be."""
_DEEPEST_FIELD = 16


class Record(NamedTuple):
    text: str | None
    scope: Scope
    fields: dict[str, Scalar | tuple[Scalar, ...]]

    def hit(self, id: str, score: float | None = None) -> Hit:
        created = self.fields.get("created_at") or self.fields.get("createdAt")
        return Hit(id, self.text, score, self.scope, _moment(created) if isinstance(created, str) else None)


def record(metadata: Json, document: str | None = None, *, partial: bool = False) -> Record:
    """`partial` metadata may lack the text, so none of its strings is taken for the text by length alone."""
    fields = flatten(metadata)
    text = note_text(metadata) or document or None
    if text is None:
        key, text = _named_text(fields) or (None if partial else _longest_prose(fields)) or ("", document)
        fields.pop(key, None)
    for copy in _TEXT_COPIES:
        fields.pop(copy, None)
    return Record(text, fields_scope(fields), fields)


def flatten(metadata: Json) -> dict[str, Scalar | tuple[Scalar, ...]]:
    """Nested keys are joined with dots. The values below a list become a tuple."""
    fields: dict[str, Scalar | tuple[Scalar, ...]] = {}
    listed: dict[str, list[Scalar]] = {}
    for name, member in metadata.items():
        for key, value, in_list in _leaves(member, name, _DEEPEST_FIELD, in_list=False):
            if in_list:
                listed.setdefault(key, []).append(value)
            else:
                fields[key] = value
    return fields | {key: tuple(values) for key, values in listed.items()}


def fields_scope(fields: Fields) -> Scope:
    return _scope(fields.get)


def filter_scope(filter: Filter | None) -> Scope:
    return Scope() if filter is None else _scope(filter.required)


def is_bookkeeping_collection(name: str) -> bool:
    """Mem0 keeps its telemetry id and its entity index in collections of their own. They hold no memories."""
    return name == "mem0migrations" or name.endswith("_entities")


def is_bookkeeping_row(metadata: Json) -> bool:
    """A row of one of those collections, for stores whose data calls do not give the collection's name."""
    return ("entity_type" in metadata and "linked_memory_ids" in metadata) or metadata["type"].text == "user_identity"


def _leaves(node: Json, key: str, depth: int, *, in_list: bool) -> Iterator[tuple[str, Scalar, bool]]:
    if (value := node.scalar) is not None:
        yield key, value, in_list
    elif depth:
        for name, member in node.items():
            yield from _leaves(member, f"{key}.{name}", depth - 1, in_list=in_list)
        for element in node:
            yield from _leaves(element, key, depth - 1, in_list=True)


def _named_text(fields: Fields) -> tuple[str, str] | None:
    for key in _TEXT_KEYS:
        value = fields.get(key)
        if key == "_node_content" and isinstance(value, str):
            value = (parse(value) or NULL)["text"].text  # LlamaIndex stores the whole node as JSON.
        if isinstance(value, str) and value:
            return key, value
    return None


def _longest_prose(fields: Fields) -> tuple[str, str] | None:
    prose = [(key, value) for key, value in fields.items() if isinstance(value, str) and _is_prose(value)]
    prose.sort(key=lambda found: -len(found[1]))
    if not prose or (len(prose) > 1 and len(prose[0][1]) < _PROSE_LEAD * len(prose[1][1])):
        return None
    return prose[0]


def _is_prose(value: str) -> bool:
    # An id, a URL or a timestamp has many words too, but no spaces; nor has Chinese, which is not ASCII.
    pieces = value.split() if value.isascii() else words(value)
    return len(pieces) >= _PROSE_WORDS and not value.startswith(('{"', '["', "[{"))


def _scope(value_of: Callable[[str], object]) -> Scope:
    return Scope(*(_first_name(map(value_of, keys)) for keys in _SCOPE_KEYS))


def _first_name(values: Iterable[object]) -> str | None:
    for value in values:
        if value is not None and (name := Json(value).name):
            return name
    return None


def _moment(written: str) -> Micros | None:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        return None
    return to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
