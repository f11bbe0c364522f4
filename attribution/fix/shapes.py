"""What `fix --json` prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from ...patches import Edit, describe
from .leads import Lead
from .repair import Outcome
from .rounds import Attempt
from .trials import Comparison, Pair


def outcome_shape(outcome: Outcome, leads: Sequence[Lead]) -> dict[str, Any]:
    return {
        "status": outcome.status,
        "reason": outcome.reason,
        "changes": [_edit(edit) for edit in (*outcome.patch.prompts, *outcome.patch.searches)],
        "held_out": outcome.held_out and _held_out(outcome.held_out),
        "caveats": list(outcome.caveats),
        "leads": list(map(lead_shape, leads)),
        "attempts": list(map(_attempt, outcome.attempts)),
    }


def lead_shape(lead: Lead) -> dict[str, Any]:
    return {
        "label": lead.label,
        "answers": [rerun.case.answer.id for rerun in lead.suspects],
        "changes": list(map(_edit, lead.edits)),
        "obstacle": lead.obstacle or None,
    }


def _edit(edit: Edit) -> dict[str, Any]:
    return {"description": describe(edit), **msgspec.to_builtins(edit)}


def _attempt(attempt: Attempt) -> dict[str, Any]:
    trial = attempt.comparison and _counts(attempt.comparison)
    return {
        "round": attempt.round,
        "lead": attempt.lead,
        "change": _edit(attempt.edit),
        "fate": attempt.fate,
        "trial": trial,
    }


def _counts(trial: Comparison) -> dict[str, Any]:
    return {
        "cases": len(trial.pairs),
        "passed_before": trial.passed_before,
        "fixed": trial.fixed,
        "broken": trial.broken,
        "added_tokens": trial.added_tokens,
        "out_of_reach": dict(trial.unreached),
    }


def _held_out(trial: Comparison) -> dict[str, Any]:
    figures = {"gain": round(trial.gain, 1), "margin": round(trial.margin, 1), "by_chance": round(trial.by_chance, 4)}
    return {**_counts(trial), **figures, "answers": list(map(_pair, trial.pairs))}


def _pair(pair: Pair) -> dict[str, Any]:
    rerun, before, after = pair
    return {
        "operation": rerun.case.answer.id,
        "user": rerun.case.user,
        "question": rerun.case.question,
        "expected": rerun.expected,
        "before": {"passed": before.passed, "reply": before.reply},
        "after": {"passed": after.passed, "reply": after.reply},
    }
