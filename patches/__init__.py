"""Patches: the one exception to untouched traffic.

Patch       a few changes, and whether a trial verified them; `read_patch` and `write_patch` keep it as TOML
Edit        one change, to the model calls that share some instructions or to one backend's searches
Document    a JSON body in which a value can be set while every other byte stays
Patched     what `apply` makes of a request: the new body, and an Alteration for each change that touched it

Every change is matched against the request as the agent sent it, so one change never sets off another.
"""

from .applying import Patched, apply, may_change
from .changes import Edit, Patch, PromptChange, SearchChange, Trial, digest, labelled
from .file import mark_patch, read_patch, write_patch
from .wording import describe

__all__ = [
    "Edit",
    "Patch",
    "Patched",
    "PromptChange",
    "SearchChange",
    "Trial",
    "apply",
    "describe",
    "digest",
    "labelled",
    "mark_patch",
    "may_change",
    "read_patch",
    "write_patch",
]
