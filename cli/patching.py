"""What `serve` and `run` do and say about a patch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypedDict

import click
import msgspec

from ..controls import printable
from ..patches import Edit, Patch, PromptChange, describe, digest, labelled, read_patch
from ..proxy.hook.patching import SEARCHES_VARIABLE
from ..proxy.patching import Patcher
from ..proxy.routes import REPORTS_KEY_VARIABLE
from ..text import counted, shorten
from .settings import Settings

_NOTE_CHARS = 300
_INSIDE = {"chroma": "an embedded Chroma", "qdrant": "an embedded Qdrant", "mem0": "the Mem0 library"}
_NO_HOOK = {"off": "--no-hook left it out", "not_loaded": "it did not load"}


class PatchShape(TypedDict):
    name: str
    digest: str
    verified: bool
    changes: dict[str, str]
    """A description of each, by its label."""


class PatchFile(NamedTuple):
    name: str
    patch: Patch

    def patcher(self) -> Patcher:
        return Patcher(self.patch, self.name)

    def shape(self) -> PatchShape:
        changes = {label: describe(change) for label, change in labelled(self.patch).items()}
        return {"name": self.name, "digest": digest(self.patch), "verified": self.patch.verified, "changes": changes}

    def hook_variables(self) -> dict[str, str]:
        searches = [msgspec.structs.replace(change, why="") for change in self.patch.searches]
        return {SEARCHES_VARIABLE: msgspec.json.encode(searches).decode()} if searches else {}


def load(settings: Settings) -> PatchFile | None:
    return settings.patch and PatchFile(click.format_filename(settings.patch.name), read_patch(settings.patch))


def announce(file: PatchFile) -> None:
    for line in _opening(file, hooked=REPORTS_KEY_VARIABLE in os.environ):
        click.echo(f"memtap: {printable(line)}", err=True)


def _opening(file: PatchFile, *, hooked: bool) -> Iterator[str]:
    name, patch = file
    if not (changes := labelled(patch)):
        yield f"Warning: the patch {name} has no changes, so all traffic passes untouched."
        return
    yield f"Applying the {'verified ' if patch.verified else ''}patch {name}:"
    yield from (f"  {label}. {describe(change)}" for label, change in changes.items())
    if not patch.verified:
        why = shorten(patch.note, _NOTE_CHARS) or "No trial on held-out cases has shown that it helps."
        yield f"Warning: this patch is unverified. {why}"
    if not hooked and (inside := dict.fromkeys(_INSIDE[change.backend] for change in patch.searches)):
        yield f"Only searches that come over HTTP are changed. For {' or '.join(inside)}, use `memtap run --patch`."


def outcome(file: PatchFile, calls: Mapping[str, int], hook: str) -> Iterator[str]:
    """`calls` is by label, and `hook` is `off`, `loaded` or `not_loaded`."""
    if calls:
        counts = ", ".join(f"{label} changed {counted(count, 'call')}" for label, count in calls.items())
        yield f"The patch {file.name}: {counts}."
    for label, change in labelled(file.patch).items():
        if not calls[label]:
            yield f"Warning: {label} changed nothing. {_why_not(change, hook)}"


def _why_not(change: Edit, hook: str) -> str:
    if isinstance(change, PromptChange):
        return "Either no call's instructions held its `when`, or those calls were already as it wants them."
    if hook in _NO_HOOK:
        return f"A search of {_INSIDE[change.backend]} can be changed only by the hook, and {_NO_HOOK[hook]}."
    asking = "" if change.when_hits is None else f" that asks for {counted(change.when_hits, 'hit')}"
    return f"Either memtap saw no {change.backend} search{asking}, or those were already as it wants them."
