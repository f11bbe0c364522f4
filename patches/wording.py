"""A change in one line, for people."""

from __future__ import annotations

from ..controls import counted, printable, shorten
from .changes import Edit, PromptChange

_QUOTED = 60
_BACKENDS = {"chroma": "Chroma", "qdrant": "Qdrant", "mem0": "Mem0"}


def describe(edit: Edit) -> str:
    if isinstance(edit, PromptChange):
        subject = f"Model calls whose instructions hold {_quote(edit.when)}"
        effects = [
            *(f"replace {_quote(old)} with {_quote(new)}" for old, new in edit.replace.items()),
            edit.prepend and f"begin with {_quote(edit.prepend)}",
            edit.append and f"end with {_quote(edit.append)}",
            edit.max_tokens is not None and f"allow {counted(edit.max_tokens, 'token')}",
            edit.temperature is not None and f"set the temperature to {edit.temperature:g}",
        ]
    else:
        which = "" if edit.when_hits is None else f" for {counted(edit.when_hits, 'hit')}"
        subject = f"{_BACKENDS[edit.backend]} searches{which}"
        effects = [
            edit.hits is not None and f"ask for {counted(edit.hits, 'hit')}",
            edit.threshold is not None and f"set the threshold to {edit.threshold:g}",
        ]
    said = ", ".join(effect for effect in effects if isinstance(effect, str) and effect)
    return f"{subject}: {said or 'change nothing'}"


def _quote(text: str) -> str:
    line = " ".join(text.split())  # `shorten` reads only the start, which in a prompt may be all indentation.
    return f'"{printable(shorten(line, _QUOTED))}"'
