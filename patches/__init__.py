"""Patches: the one exception to untouched traffic."""

from .changes import Edit, Patch, PromptChange, SearchChange, Trial

__all__ = ["Edit", "Patch", "PromptChange", "SearchChange", "Trial"]
