"""An input's parts, and mutations that keep enough of their structure to get past the outer parser."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tests.interceptors.test_mutations import ODD

LONGEST = 128 * 1024
_BETWEEN_PARTS = b"\n\xff\n"
_AWKWARD = ["\0", "\ud83d", "\u2028", "\x85", "\r", "\n", "\n\n", " ", "\\", '"', "```", "İ", "²", "🙂", "[", "{"]


class Target(NamedTuple):
    seeds: Callable[[], Iterable[bytes]]
    check: Callable[[bytes], None]


def whole(*parts: bytes) -> bytes:
    return _BETWEEN_PARTS.join(parts)


def parts(data: bytes, count: int) -> list[bytes]:
    return (data.split(_BETWEEN_PARTS) + [b""] * count)[:count]


class Mutator:
    """`blind` is the engine's own mutation of bytes, which uses the comparisons that it saw the code make."""

    def __init__(self, seeds: Sequence[bytes], blind: Callable[[bytes, int], bytes]) -> None:
        self._seeds, self._blind, self._rng = seeds, blind, random.Random()

    def __call__(self, data: bytes, longest: int, seed: int) -> bytes:
        self._rng.seed(seed)
        pieces = data.split(_BETWEEN_PARTS)
        [n] = self._rng.choices(range(len(pieces)), [min(len(piece), 200) + 1 for piece in pieces])
        donor = parts(self._rng.choice(self._seeds), n + 1)[n]
        pieces[n] = self._part(pieces[n], donor)
        return whole(*pieces)[:longest]

    def _part(self, data: bytes, donor: bytes) -> bytes:
        rng = self._rng
        if rng.random() < 0.8:
            if (mutated := self._json(data, donor)) is not None:
                return mutated
            # An event of a stream, or a row of JSON Lines.
            if lines := list(re.finditer(rb"\{.*\}", data)):
                line = rng.choice(lines)
                if (mutated := self._json(line[0], donor)) is not None:
                    return data[: line.start()] + mutated + data[line.end() :]
        if rng.random() < 0.5:
            return self._blind(data, len(data) + 64)
        return self._text(data.decode("latin-1"), donor.decode("latin-1")).encode("latin-1", "backslashreplace")

    def _json(self, data: bytes, donor: bytes) -> bytes | None:
        try:
            value = self._value(json.loads(data), _loaded(donor))
            return json.dumps(value, ensure_ascii=self._rng.random() < 0.5).encode(errors="backslashreplace")
        except (ValueError, RecursionError):
            return None

    def _value(self, value: Any, donor: Any) -> Any:
        rng = self._rng
        if isinstance(value, dict | list) and value and rng.random() < 0.9:
            key = rng.choice(_keys(value))
            if (choice := rng.random()) < 0.05:
                del value[key]
            elif choice < 0.1 and isinstance(value, list):
                value += [value[key]] * rng.choice([1, 2, 30])
            elif choice < 0.1 and isinstance(donor, dict):
                value |= donor
            else:
                value[key] = self._value(value[key], donor)
            return value
        while isinstance(donor, dict | list) and donor and rng.random() < 0.8:
            donor = donor[rng.choice(_keys(donor))]
        if isinstance(value, str) and rng.random() < 0.8:
            nested = self._json(value.encode(errors="replace"), b"") if rng.random() < 0.5 else None
            return nested.decode() if nested else self._text(value, str(donor))
        return rng.choice([rng.choice(ODD), donor, [value], {"": value}])

    def _text(self, text: str, donor: str) -> str:
        rng = self._rng
        start, taken = rng.randint(0, len(text)), rng.randint(0, len(donor))
        end = start + rng.choice([1, 2, 5, 20, 80, 400])
        if rng.random() < 0.04:
            # A long run, with or without what follows, is what makes a careless pattern take quadratic time.
            run = rng.choice([text[start:end] or " ", " ", "\n"])
            return text[:start] + run * (LONGEST // 3 // len(run)) + rng.choice([text[end:], ""])
        put = rng.choice(["", text[start:end] * 2, donor[taken : taken + end - start], rng.choice(_AWKWARD)])
        return text[:start] + put + text[rng.choice([start, end, end, len(text)]) :]


def _keys(container: dict[str, Any] | list[Any]) -> Sequence[Any]:
    return list(container) if isinstance(container, dict) else range(len(container))


def _loaded(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        return data.decode(errors="replace")
