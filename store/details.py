"""An operation's payload in the graph, with what comes again and again kept once.

Hits           searches return the same memories time after time, so each is a chunk, less its score
Instructions   an extractor's never change, and are kept apart from its input
History        a long prompt is cut into chunks, which the next turn shares
The rest       is too short to compress well alone, so earlier payloads of its type prime the compressor
"""

from __future__ import annotations

from collections import OrderedDict

import msgspec
from msgspec.structs import replace

from ..model import Detail, Hit, Message, ModelCall, Search
from .chunks import Chunks
from .database import Database
from .primers import Primers

_CACHE_BYTES = 2 << 20
"""Of JSON. A count would not do, since one turn of a long chat is as large as a thousand searches."""
_SHORT_BYTES = 2000
"""A longer prompt is likely to repeat much of an earlier one."""
_SHORT_EXTRACTION_BYTES = 32_000
"""An extraction holds its input twice, as sent and as understood, which only compression in one piece undoes."""

_encode = msgspec.json.encode
_decode_detail: msgspec.json.Decoder[Detail] = msgspec.json.Decoder(Detail)
_decode_hits = msgspec.json.Decoder(tuple[Hit, ...]).decode
_decode_message = msgspec.json.Decoder(Message).decode


class _Recipe(msgspec.Struct, array_like=True, omit_defaults=True):
    rest: bytes
    primer: int | None = None
    """None if the rest is a packed value."""
    instructions: bytes | None = None
    hits: list[int] = []
    scores: list[float | None] = []


_decode_recipe = msgspec.msgpack.Decoder(_Recipe).decode


class Details:
    def __init__(self, db: Database) -> None:
        self._chunks = Chunks(db)
        self._primers = Primers(db)
        self._cache: OrderedDict[tuple[str, bytes], tuple[Detail, int]] = OrderedDict()
        """The id is part of the key: after a rebuild, another operation may have this recipe."""
        self._cached_bytes = 0

    def pack(self, operation: str, detail: Detail) -> bytes:
        whole = _encode(detail)
        packed = msgspec.msgpack.encode(self._recipe(detail, whole))
        # Lineage is about to read it. Decoded afresh, so that a cached detail cannot differ from a loaded one.
        self._keep((operation, packed), _decode_detail.decode(whole), len(whole))
        return packed

    def unpack(self, operation: str, packed: bytes) -> Detail:
        if cached := self._cache.get((operation, packed)):
            self._cache.move_to_end((operation, packed))
            return cached[0]
        detail, size = self._load(_decode_recipe(packed))
        self._keep((operation, packed), detail, size)
        return detail

    def _recipe(self, detail: Detail, whole: bytes) -> _Recipe:
        match detail:
            case Search(hits=hits) if hits:
                numbers = self._chunks.put([_encode(replace(hit, score=None)) for hit in hits])
                recipe = self._primed("Search", _encode(replace(detail, hits=())))
                return replace(recipe, hits=numbers, scores=[hit.score for hit in hits])
            case ModelCall(messages=(Message(role="system") as instructions, given)) if detail.extraction and (
                len(rest := _encode(replace(detail, messages=(given,)))) <= _SHORT_EXTRACTION_BYTES
            ):
                packed = self._chunks.pack(_encode(instructions), shared=True)
                return replace(self._primed("Extraction", rest), instructions=packed)
            case ModelCall() if len(whole) > _SHORT_BYTES:
                return _Recipe(self._chunks.pack(whole, shared=True))
            case _:
                return self._primed(type(detail).__name__, whole)

    def _primed(self, shape: str, data: bytes) -> _Recipe:
        return _Recipe(*self._primers.compress(shape, data))

    def _load(self, recipe: _Recipe) -> tuple[Detail, int]:
        if recipe.primer is None:
            rest = self._chunks.unpack(recipe.rest)
        else:
            rest = self._primers.decompress(recipe.rest, recipe.primer)
        detail = _decode_detail.decode(rest)
        if isinstance(detail, Search) and recipe.hits:
            listed = b"[%s]" % b",".join(self._chunks.get(recipe.hits))
            hits = (replace(hit, score=score) for hit, score in zip(_decode_hits(listed), recipe.scores, strict=True))
            return replace(detail, hits=tuple(hits)), len(rest) + len(listed)
        if isinstance(detail, ModelCall) and recipe.instructions:
            instructions = self._chunks.unpack(recipe.instructions)
            messages = (_decode_message(instructions), *detail.messages)
            return replace(detail, messages=messages), len(rest) + len(instructions)
        return detail, len(rest)

    def _keep(self, key: tuple[str, bytes], detail: Detail, size: int) -> None:
        _, replaced = self._cache.pop(key, (None, 0))
        self._cache[key] = detail, size
        self._cached_bytes += size - replaced
        while self._cached_bytes > _CACHE_BYTES and len(self._cache) > 1:
            _, (_, dropped) = self._cache.popitem(last=False)
            self._cached_bytes -= dropped
