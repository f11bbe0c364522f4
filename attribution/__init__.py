"""From operations to an explanation.

lineage      links each operation to those that fed it, as traffic arrives
judges       decide the one fuzzy question: does this text carry this fact?
verdicts     follow a fact forward, or a claim backward, and name the step that broke
checks       faults that need no expected answer; `drift` compares an extractor with its earlier self
report       many verdicts, counted by stage, guilty operation and system
replay       sends a recorded model call again, to test a verdict or a change
fix          finds a patch for the guilty operation, and tries it in a scratch copy
transport    the calls that memtap makes itself, for a judge or a replay
walk         all that flowed into an operation, or out of it
evolution    the few dozen operations that tell the story of an answer or a memory
composition  what a prompt is made of, span by span
beliefs      one user's memories over time, and each memory's versions
fates        what became of each candidate of an extraction
shapes       all of these as the JSON that users' scripts read

`explain` and `find_answer` load on first use, so that other queries start quickly.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .lookup import find_answer
    from .verdicts import explain

__all__ = ["explain", "find_answer"]

_HOMES = {"explain": ".verdicts", "find_answer": ".lookup"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name], __name__), name)
