"""Ages, sizes and shares as people write them. `none` lifts a limit that a mode sets."""

from __future__ import annotations

import re

from ..errors import InputError
from ..model import SECOND, Micros

_NO_LIMIT = ("none", "off", "never", "forever", "unlimited", "false", "0")
_AMOUNT = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?)\s*([a-z%]*)")
_SECONDS = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
        ("y year years", 31_557_600),
    )
    for name in names.split()
}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_LONGEST = 1000 * _SECONDS["y"]
_SMALLEST_SIZE = 100_000
"""An empty recording takes more. A smaller number has most likely lost its unit."""


def age(value: object) -> Micros:
    seconds = _limit(value, _SECONDS, "an age. Give a number with its unit, such as 30m, 12h or 7d")
    if seconds and re.fullmatch(r"[0-9. ]+M", str(value).strip()):
        raise InputError(f"{value!r} could be minutes or months. Write minutes as m, and months in days.")
    return round(min(seconds, _LONGEST) * SECOND)


def spell_age(span: Micros) -> str:
    """In the largest unit that divides it."""
    unit = next((unit for unit in "dhm" if span % (_SECONDS[unit] * SECOND) == 0), "s")
    return f"{span / (_SECONDS[unit] * SECOND):g}{unit}"


def size(value: object) -> int:
    read = round(_limit(value, _BYTES, "a size. Give one such as 500MB or 2GiB"))
    if 0 < read < _SMALLEST_SIZE:
        raise InputError(f"{value!r} is less than an empty recording takes. Give a size such as 500MB.")
    return read


def share(value: object) -> float:
    found = _AMOUNT.fullmatch(str(value).strip())
    read = float(found[1]) / (100 if found[2] else 1) if found and found[2] in ("", "%") else 0
    if not 0 < read <= 1:
        raise InputError(f"{value!r} is not a share. Give one above 0 and up to 1, such as 0.1 or 10%.")
    return read


def _limit(value: object, units: dict[str, int], what: str) -> float:
    written = str(value).strip().lower()
    if written in _NO_LIMIT:
        return 0
    found = _AMOUNT.fullmatch(written)
    if not found or found[2] not in units or not float(found[1]):
        raise InputError(f"{value!r} is not {what}, or `none`.")
    return float(found[1]) * units[found[2]]
