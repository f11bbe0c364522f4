"""A repair for a person: its leads, each attempt as it ends, and the outcome."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from ..attribution.fix import Outcome
from ..attribution.fix.leads import Lead
from ..attribution.fix.rounds import Attempt, Fate
from ..attribution.fix.trials import Comparison
from ..patches import describe
from ..text import counted
from .render import console, grid, safe, section

_FATES: dict[Fate, str] = {
    "kept": "kept",
    "outdone": "helped, but less than another",
    "no_effect": "made no difference to the guilty calls",
    "no_gain": "no clear gain",
    "regresses": "broke right answers",
    "out_of_reach": "could not be tried",
    "over_budget": "not tried in full, for want of budget",
}
_STYLES = {"verified": "bold green", "unverified": "bold yellow", "rejected": "bold red"}
_BROKEN, _QUOTE_CHARS = 5, 120


def attempt_line(attempt: Attempt) -> str:
    trial = attempt.comparison
    tally = f" (fixed {trial.fixed}, broke {trial.broken})" if trial and trial.pairs else ""
    return f"Round {attempt.round}. {describe(attempt.edit)}\n  {_FATES[attempt.fate]}{tally}"


def print_leads(leads: Sequence[Lead]) -> None:
    table = grid("")
    for lead in leads:
        note = safe(f"\n{lead.obstacle}", "dim") if lead.obstacle else ""
        table.add_row(counted(len(lead.suspects), "answer"), Text.assemble(safe(lead.label), note))
    if leads:
        section("Guilty operations, in the tuning half", table)


def print_outcome(outcome: Outcome, file: Path | None) -> None:
    console.print(Text.assemble((f"{outcome.status}: ", _STYLES[outcome.status]), safe(outcome.reason, "bold")))
    changes = grid()
    for edit in (*outcome.patch.searches, *outcome.patch.prompts):
        changes.add_row(Text.assemble(safe(describe(edit)), safe(f"\n{edit.why}".rstrip(), "dim")))
    if changes.rows:
        section("Changes", changes)
    if outcome.held_out and outcome.held_out.pairs:
        _print_trial(outcome.held_out)
    if outcome.caveats:
        section("Caveats", safe("\n".join(outcome.caveats), "yellow"))
    if file:
        section("Next", safe(f"memtap run --patch {shlex.quote(str(file))} -- YOUR AGENT'S COMMAND"))


def _print_trial(trial: Comparison) -> None:
    table, cases = grid("bold"), len(trial.pairs)
    for name, passed in (("Before", trial.passed_before), ("After", trial.passed_before + trial.net)):
        table.add_row(name, f"{passed} of {cases} right ({passed / cases:.1%})")
    table.add_row("Gain", f"{trial.gain:+.1f} points, give or take {trial.margin:.1f}")
    if trial.added_tokens is not None:
        table.add_row("Tokens", f"{trial.added_tokens:+,.0f} in each answer's prompt")
    broken = [pair for pair in trial.pairs if pair.before.passed and not pair.after.passed]
    for position, (rerun, _, after) in enumerate(broken[:_BROKEN]):
        now = safe(f"now: {after.reply or 'no reply'}", "italic", _QUOTE_CHARS)
        asked = Text.assemble(safe(rerun.case.question, limit=_QUOTE_CHARS), (f" {rerun.case.answer.id}\n", "dim"))
        table.add_row("" if position else "Broken", asked + now)
    section("Held out", table)
