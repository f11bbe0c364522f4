"""What a patch says."""

from __future__ import annotations

import hashlib
import json
from typing import Literal

from ..model import Value


class PromptChange(Value, frozen=True, forbid_unknown_fields=True):
    """A change to the model calls that share one set of instructions.

    A call's instructions are its system prompt, or else its first message.
    """

    when: str
    """Text that the instructions hold. It picks the calls to change."""
    prepend: str | None = None
    """Goes before the instructions, with a blank line between."""
    append: str | None = None
    """Goes after them, likewise."""
    replace: dict[str, str] = {}
    """Each key, wherever the instructions hold it, gives way to its value."""
    max_tokens: int | None = None
    temperature: float | None = None
    why: str = ""


class SearchChange(Value, frozen=True, forbid_unknown_fields=True):
    """A change to searches by similarity."""

    backend: Literal["chroma", "qdrant", "mem0"]
    """`mem0` is the library's or the API's own search, not the one that it makes in its store."""
    when_hits: int | None = None
    """Only searches that ask for this many hits, which tells an answer's search from others."""
    hits: int | None = None
    threshold: float | None = None
    why: str = ""


Edit = PromptChange | SearchChange


class Trial(Value, frozen=True, forbid_unknown_fields=True):
    """How a patch fared on cases that had no part in choosing it."""

    cases: int
    passed_before: int
    fixed: int
    broken: int
    added_tokens: float | None = None
    """Prompt tokens for each answer, on average."""
    model: str | None = None


class Patch(Value, frozen=True):
    prompts: tuple[PromptChange, ...] = ()
    searches: tuple[SearchChange, ...] = ()
    verified: bool = False
    note: str = ""
    """Why it is verified, or why not."""
    held_out: Trial | None = None


def labelled(patch: Patch) -> dict[str, Edit]:
    """Each change under the name that messages and recordings give it."""
    prompts = {f"prompt {number}": change for number, change in enumerate(patch.prompts, 1)}
    return prompts | {f"search {number}": change for number, change in enumerate(patch.searches, 1)}


def digest(patch: Patch) -> str:
    """Of what the patch does. Its reasons, its status and the layout of its file have no part in it."""
    effects = [_effect(change) for change in labelled(patch).values()]
    return hashlib.sha256(json.dumps(effects, sort_keys=True).encode()).hexdigest()[:16]


def _effect(change: Edit) -> dict[str, object]:
    """A field that is not set is left out, so that a new field leaves the digests of old files as they are."""
    values = {name: getattr(change, name) for name in change.__struct_fields__ if name != "why"}
    return {name: float(v) if isinstance(v, int) else v for name, v in values.items() if v not in (None, "", {})}
