"""The settings that the UI needs. `serve` imports this, so it stays light."""

from __future__ import annotations

from ..model import Value


class Options(Value, frozen=True):
    db: str
    judge: str = "local"
    judge_endpoint: str | None = None
    judge_model: str | None = None
