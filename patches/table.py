"""One table of a patch file, read key by key. Each error names the file, the table and the key."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NoReturn, cast

from ..errors import InputError

_SHOWN = 40
_LARGEST = 2**31 - 1
"""Servers keep a count in 32 bits."""


class Table:
    def __init__(self, where: str, values: object, keys: Sequence[str]) -> None:
        self.where = where
        if not isinstance(values, dict):
            self.fail("this must be a table of keys and values.")
        self._values = cast("dict[str, object]", values)
        for key in self._values:
            if key not in keys:
                self.fail(f"there is no key {key!r}.{_guess(key, keys)} The keys here are {', '.join(keys)}.")

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self.where}: {problem}")

    def _refusal(self, key: str, wanted: str) -> InputError:
        given = repr(self._values[key])
        shown = given if len(given) <= _SHOWN else given[: _SHOWN - 1] + "…"
        return InputError(f"{self.where}: {key!r} must be {wanted}, and it is {shown}.")

    def missing(self, key: str, purpose: str) -> NoReturn:
        self.fail(f"{key!r} is missing. {purpose}")

    def text(self, key: str, *, may_be_blank: bool = False) -> str | None:
        value = self._values.get(key)
        if value is None or (isinstance(value, str) and (may_be_blank or value.strip())):
            return value
        raise self._refusal(key, "some text in quotes")

    def choice(self, key: str, choices: Sequence[str]) -> str | None:
        value = self._values.get(key)
        if value is None or (isinstance(value, str) and (value := value.strip().lower()) in choices):
            return value
        raise self._refusal(key, " or ".join(f'"{choice}"' for choice in choices))

    def count(self, key: str, least: int = 1) -> int | None:
        value = self._values.get(key)
        if value is None or (type(value) is int and least <= value <= _LARGEST):
            return value
        raise self._refusal(key, f"a whole number from {least} to {_LARGEST:,}, with no quotes")

    def number(self, key: str, within: tuple[float, float] | None = None) -> float | None:
        value = self._values.get(key)
        if value is None:
            return None
        least, most = within or (-1e300, 1e300)
        if (type(value) is int or (type(value) is float and math.isfinite(value))) and least <= value <= most:
            return float(value)
        bounds = f" from {least:g} to {most:g}" if within else ""
        raise self._refusal(key, f"a number{bounds}, with no quotes")

    def pairs(self, key: str) -> dict[str, str]:
        value = self._values.get(key, {})
        if isinstance(value, dict):
            pairs = cast("dict[str, object]", value)
            if all(old and isinstance(new, str) for old, new in pairs.items()):
                return cast("dict[str, str]", pairs)
        raise self._refusal(key, 'a table of texts, both sides in quotes, as in { "old text" = "new text" }')

    def table(self, key: str, keys: Sequence[str]) -> Table | None:
        return Table(f"{self.where}, [{key}]", self._values[key], keys) if key in self._values else None

    def tables(self, key: str, keys: Sequence[str]) -> list[Table]:
        """`[prompt]` is as good as `[[prompt]]` where there is only one."""
        value = self._values.get(key, [])
        listed = cast("list[object]", value) if isinstance(value, list) else [value]
        return [Table(f"{self.where}, {key} {number}", each, keys) for number, each in enumerate(listed, 1)]


def _guess(key: str, keys: Sequence[str]) -> str:
    from difflib import get_close_matches

    known = {"top_k": "hits", "limit": "hits", "n_results": "hits", "score_threshold": "threshold"}.get(key)
    matches = [known] if known in keys else get_close_matches(key.lower(), keys, n=1)
    return "".join(f" Did you mean {match!r}?" for match in matches)
