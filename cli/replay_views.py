"""Replays for a person."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from ..attribution.replay.ablation import Ablation, Scores
from ..attribution.replay.conclusions import Conclusion, Tally, Trial, grounds, tally, tally_by_stage
from ..attribution.replay.grading import Goal, Sample, said
from ..attribution.replay.plans import Arm, Plan, Result
from ..model import ModelCall, Verdict
from ..text import counted
from .render import console, grid, indented, label, safe, section

_REPLY_CHARS, _MEMORY_CHARS, _BAR = 600, 200, 10
_OUTCOMES = {"confirmed": "bold green", "refuted": "bold red", "inconclusive": "bold yellow"}
_MARKS = {"right": ("✓", "green"), "wrong": ("✗", "red"), "unsure": ("?", "yellow"), None: ("", "")}
_TITLES = {
    "control": "As it was",
    "changed": "Changed",
    "alone": "The fact alone",
    "source": "The words first said, alone",
    "all_removed": "Without any text that gives the claim",
}
_AGREEMENTS = {
    "same": "the same as recorded",
    "agrees": "agrees with the recorded reply",
    "differs": "differs from the recorded reply",
    "unsure": "may differ from the recorded reply",
}
_GROUNDS = {
    "model_unable": "the model is wrong even with the fact alone",
    "not_reproduced": "the call no longer fails",
    "judge_unsure": "the judge is unsure of a reply",
    "mixed": "the replies disagree",
    "other_suppliers": "other texts give the claim too",
}


def print_results(plan: Plan, results: Sequence[Result], conclusion: Conclusion | None) -> None:
    if conclusion:
        outcome = (f"{conclusion.outcome}: ", _OUTCOMES[conclusion.outcome])
        console.print(Text.assemble(outcome, safe(conclusion.reason, "bold")), end="\n\n")
    console.print(_heading(plan))
    for result in results:
        body = grid("", "dim")
        for change in result.arm.changes:
            body.add_row("", "", safe(change, "cyan"))
        for sample, times in _distinct(result.samples):
            lines = [_reply(sample.call, sample.carriers), Text(_AGREEMENTS[sample.agreement], "dim")]
            body.add_row(Text(*_MARKS[sample.grade]), f"{times}×", Text("\n").join(lines[: 1 if conclusion else 2]))
        section(_TITLES[result.arm.name] + _score(plan.goal, result), body)
    if conclusion and conclusion.not_shown:
        closing = grid("bold")
        closing.add_row("Not shown", conclusion.not_shown)
        console.print("", closing)


def print_unsent(plan: Plan) -> None:
    console.print(_heading(plan))
    recorded = _lines(plan.prompt.call)
    for arm in plan.arms:
        title = f"{_TITLES[arm.name]}, {counted(plan.samples, 'time')}"
        section(title, Text("\n").join(_difference(arm, recorded, is_only=len(plan.arms) == 1)))


def _difference(arm: Arm, recorded: list[str], *, is_only: bool) -> list[Text]:
    if arm.name == "control":
        return list(map(safe, recorded)) if is_only else [Text("the recorded request", "dim")]
    styles = {"+": "green", "-": "red", " ": "dim"}
    lines = list(difflib.unified_diff(recorded, _lines(arm.request.call()), lineterm="", n=2))[3:]
    shown = (safe(line, styles[line[0]]) if line[0] in styles else Text("…", "dim") for line in lines)
    return [*(safe(change, "cyan") for change in arm.changes), *shown]


def _lines(call: ModelCall) -> list[str]:
    return [line for message in call.messages for line in (f"[{message.role}]", *message.text.splitlines())]


def _heading(plan: Plan) -> Table:
    table, prompt = grid("bold"), plan.prompt
    table.add_row("Call", label(prompt.operation))
    if plan.verdict:
        table.add_row("Verdict", _verdict(plan.verdict))
    if plan.goal.wanted:
        table.add_row("Expected", safe(plan.goal.wanted, limit=_REPLY_CHARS))
    elif plan.goal.claim:
        table.add_row("Claim", safe(plan.goal.claim, limit=_REPLY_CHARS))
    error = prompt.operation.error
    table.add_row("Recorded", safe(f"failed: {error}", "red") if error else _reply(prompt.call))
    return table


def _verdict(verdict: Verdict) -> Text:
    return Text.assemble((f"{verdict.stage}: ", "bold"), safe(verdict.summary))


def _score(goal: Goal, result: Result) -> str:
    if result.samples[0].grade is None:
        return ""
    what, grade = ("right", "right") if goal.wanted else ("makes the claim", "wrong")
    return f": {what} {result.count(grade)} of {counted(len(result.samples), 'time')}"


def _distinct(samples: Sequence[Sample]) -> list[tuple[Sample, int]]:
    first = {said(sample.call): sample for sample in reversed(samples)}
    return [(first[text], times) for text, times in Counter(said(sample.call) for sample in samples).most_common()]


def _reply(call: ModelCall, carriers: Sequence[str] = ()) -> Text:
    extraction = call.extraction
    if extraction and (extraction.candidates or not extraction.flaw):
        lines = [
            Text.assemble(
                (f"{each.action} ", "dim"),
                safe(each.text, limit=_REPLY_CHARS),
                ("  (carries it)" if each.text in carriers else "", "green"),
            )
            for each in extraction.candidates
        ] or [Text("(no candidates)", "dim")]
    else:
        lines = [safe(said(call), limit=_REPLY_CHARS) or Text("(blank)", "dim")]
    if extraction and extraction.flaw:
        lines.append(Text(f"the reply is {extraction.flaw.replace('_', ' ')}", "yellow"))
    elif call.finish_reason == "length":
        lines.append(Text("cut off at the token cap", "yellow"))
    return Text("\n").join(lines)


def print_ablation(ablation: Ablation, scores: Scores | None) -> None:
    heading = grid("bold")
    heading.add_row("Call", label(ablation.prompt.operation))
    heading.add_row("Answer", safe(ablation.answer, limit=_REPLY_CHARS))
    if scores is None:
        console.print(heading)
        memories = (safe(slot.text, limit=_MEMORY_CHARS) for slot in ablation.scored)
        section("To be left out, one at a time", Text("\n").join(memories))
        return
    heading.add_row("As it was", _reply(_distinct(scores.control)[0][0].call))
    table = grid("", "cyan", "dim")
    for each in scores.contributions:
        lines = [safe(each.slot.text, limit=_MEMORY_CHARS)]
        if each.role == "needed" or each.misleads:
            reply = safe(said(_distinct(each.without)[0][0].call), "italic", _MEMORY_CHARS)
            lines.append(Text.assemble(("without it: ", "dim"), reply, (" ✓" * each.misleads, "green")))
        if each.role in ("needed", "redundant") and (each.slot.memory or each.slot.written_by):
            names = {"memory": each.slot.memory, "written by": each.slot.written_by}
            lines.append(safe(", ".join(f"{what} {name}" for what, name in names.items() if name), "dim"))
        score = "" if each.score is None else f"{each.score:5.2f}"
        table.add_row(score, "#" * round(_BAR * (each.score or 0)), each.role, Text("\n").join(lines))
    console.print(heading)
    section("Contributions", table)
    if scores.note:
        console.print(f"\n{scores.note}", style="yellow")


def print_trials(trials: Sequence[Trial], right: int, left: int) -> None:
    rows = grid("dim", "", "")
    for line, plan, _, conclusion in trials:
        if conclusion:
            outcome, about = Text(conclusion.outcome, _OUTCOMES[conclusion.outcome]), conclusion.reason
        else:
            outcome = Text(counted(len(plan.arms) * plan.samples, "call"))
            about = plan.untestable or "; ".join(plan.arms[1].changes)
        where = Text.assemble(safe(about), (f"\nanswer {plan.prompt.operation.id}", "dim"))
        rows.add_row(f"line {line}", plan.verdict and plan.verdict.stage, outcome, where)
    if trials:
        console.print(rows, end="\n")
    if stages := tally_by_stage(trials):
        section("Confirmed, by stage", _rates([*stages.items(), ("all", tally(trials))]))
    notes = [f"{count:,} inconclusive: {_GROUNDS[ground]}." for ground, count in grounds(trials).items()]
    notes += [f"{counted(right, 'answer is', 'answers are')} right, with no verdict to test."] * bool(right)
    notes += [f"{counted(left, 'other verdict was', 'other verdicts were')} not tested."] * bool(left)
    if notes:
        console.print("", indented(Text("\n".join(notes))))


def _rates(rows: Sequence[tuple[str, Tally]]) -> Table:
    table = Table("stage", box=None, header_style="dim", pad_edge=False)
    for name in (*Tally._fields, "rate"):
        table.add_column(name, justify="right")
    for stage, counts in rows:
        rate = "" if counts.rate is None else f"{counts.rate:.0%}"
        table.add_row(stage, *(f"{count:,}" for count in counts), rate, style="bold" if stage == "all" else None)
    return table
