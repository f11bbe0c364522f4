"""How agents paste a memory into a prompt. `Prompt` edits around one such place, and a `Layout` repeats it."""

from __future__ import annotations

import html
import json
from collections.abc import Callable

BULLET = "- "
"""For a list that memtap starts itself."""


def as_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: as_json(text)[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: repr(text)[1:-1],
    lambda text: " ".join(text.split()),
    html.escape,
)


def line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def line_before(text: str, at: int) -> str:
    return text[line_start(text, at) : at]
