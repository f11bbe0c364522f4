"""What a patch says."""

from __future__ import annotations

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
