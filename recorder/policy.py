"""What is recorded, and for how long. `serve` leaves it in the environment, where its processes find it."""

from __future__ import annotations

import os
from typing import Literal

import msgspec

from ..model import Kind, Micros, Value

_VARIABLE = "_MEMTAP_POLICY"
"""Not an argument, which every user of the machine could read: a pattern may spell out a name."""

Kept = Literal["origins", "flagged", "findings"]

DETECTORS = ("email", "phone", "card", "bank", "national_id", "secrets", "names")


class Redaction(Value, frozen=True):
    detectors: tuple[str, ...] = ()
    patterns: dict[str, str] = {}
    """The user's own regular expressions, by name."""


class Retention(Value, frozen=True):
    """Zero is no limit."""

    max_age: Micros = 0
    max_size: int = 0
    """In bytes, of the journal and the graph together."""
    keep: tuple[Kept, ...] = ("origins", "flagged", "findings")
    """What outlives the limits, besides the live memories."""
    keep_for: Micros = 0
    """How long the trace of a flag or a finding does."""
    sample: float = 1.0
    """The share of users whose calls are kept."""

    @property
    def removes(self) -> bool:
        return bool(self.max_age or self.max_size) or self.sample < 1


class Policy(Value, frozen=True):
    redaction: Redaction | None = None
    kinds: tuple[Kind, ...] = ()
    """Empty for all."""
    retention: Retention = Retention()
    check_every: Micros = 0

    # On a shared store
    outbox: str = "memtap.outbox"
    """A sidecar's folder."""
    outbox_size: int = 0
    retire_after: Micros = 0
    """How long a worker waits for a silent sidecar."""

    def hand_down(self) -> None:
        """To every process that this one starts from now on."""
        os.environ[_VARIABLE] = msgspec.json.encode(self).decode()


def inherited_policy() -> Policy:
    return msgspec.json.decode(os.environ.get(_VARIABLE, "{}"), type=Policy)
