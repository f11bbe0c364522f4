"""From the replies to an outcome. A verdict stands or falls only where the control still fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ...model import Stage
from .grading import Grade
from .plans import ArmName, Plan, Result, Test

Outcome = Literal["confirmed", "refuted", "inconclusive"]


class Conclusion(NamedTuple):
    outcome: Outcome
    ground: str
    """The name of the rule that decided, which scripts may count."""
    reason: str
    not_shown: str | None = None


class _Rule(NamedTuple):
    when: dict[ArmName, Grade]
    """An arm that the plan does not have counts as `wrong`."""
    outcome: Outcome
    ground: str
    reason: str


_UNABLE = _Rule(
    {"alone": "wrong"},
    "inconclusive",
    "model_unable",
    "The model is wrong even when it is given the fact alone, so its replies cannot test the verdict.",
)
_NOT_THE_FACT = _Rule(
    {"changed": "right", "alone": "wrong"},
    "inconclusive",
    "model_unable",
    "The changed prompt is answered rightly, but the fact alone is not, so the fact may not be what rescued it.",
)
_RULES: dict[Test, tuple[_Rule, ...]] = {
    "loss": (
        _Rule(
            {"changed": "right", "alone": "right"},
            "confirmed",
            "rescued",
            "The call fails as it was, and succeeds with the lost fact put back: the loss mattered.",
        ),
        _Rule(
            {"changed": "wrong", "alone": "right"},
            "refuted",
            "not_rescued",
            "The model can answer from the fact alone, yet fails with it put back: undoing the loss is not enough.",
        ),
        _NOT_THE_FACT,
        _UNABLE,
    ),
    "rival": (
        _Rule(
            {"changed": "right", "alone": "right"},
            "confirmed",
            "rescued",
            "The call fails as it was, and succeeds with the right memory in place of the wrong one.",
        ),
        _Rule(
            {"changed": "wrong", "alone": "right"},
            "refuted",
            "not_rescued",
            "The model can answer from the fact alone, yet still fails with the blamed memory gone.",
        ),
        _NOT_THE_FACT,
        _UNABLE,
    ),
    "response": (
        _Rule(
            {"alone": "right"},
            "confirmed",
            "fact_suffices",
            "The call fails again, and succeeds on the prompt's own copy of the fact alone: the model had enough.",
        ),
        _Rule(
            {"alone": "wrong", "source": "right"},
            "refuted",
            "copy_lacking",
            "The model can answer from the words first said, and not from the prompt's copy: memory lost something.",
        ),
        _UNABLE._replace(when={"alone": "wrong", "source": "wrong"}),
    ),
    "cap": (
        _Rule({"changed": "right"}, "confirmed", "rescued", "The call fails as it was, and succeeds with more room."),
        _Rule({"changed": "wrong"}, "inconclusive", "model_unable", "The model is wrong with more room too."),
    ),
    "supplier": (
        _Rule(
            {"changed": "right"},
            "confirmed",
            "claim_gone",
            "The claim comes back as the call was, and goes when the suspect is removed: the suspect supplied it.",
        ),
        _Rule(
            {"changed": "wrong", "all_removed": "right"},
            "inconclusive",
            "other_suppliers",
            "The claim goes only when other texts that give it are removed too, so the suspect is not its only source.",
        ),
        _Rule(
            {"changed": "wrong", "all_removed": "wrong"},
            "refuted",
            "claim_stays",
            "The model makes the claim without the suspect too.",
        ),
    ),
    "invention": (
        _Rule({"changed": "wrong"}, "confirmed", "claim_stays", "The model makes the claim with no memory at all."),
        _Rule({"changed": "right"}, "refuted", "claim_gone", "The claim goes with the memories, so they had a part."),
    ),
}
"""The first rule whose arms came out so decides."""

_NOT_SHOWN: dict[Test, str] = {
    "loss": "Where the fact was lost. That rests on the recording, since no store or search was run again.",
    "rival": "Which operation let that memory in. That rests on the recording.",
    "response": "What in the rest of the prompt misled the model. --ablate scores its memories.",
    "cap": "That the new cap is enough for other answers.",
    "supplier": "That the new reply is right, or where the suspect was born. The latter rests on the recording.",
    "invention": "That memory did not lose the right answer. Give --expected to follow that.",
}


def conclude(plan: Plan, results: Sequence[Result]) -> Conclusion:
    if plan.test is None:
        return Conclusion("inconclusive", "untestable", plan.untestable or "")
    control = results[0]
    if control.count("right") and control.grade != "wrong":
        times = f"{control.count('right')} of {len(control.samples)} times" if control.samples[1:] else "this time"
        reason = f"The call as it was did not fail {times}, so a change has no steady failure to cure."
        return Conclusion("inconclusive", "not_reproduced", reason)
    grades: dict[ArmName, Grade] = {result.arm.name: result.grade for result in results}
    for rule in _RULES[plan.test] if control.grade == "wrong" else ():
        if all(grades.get(name, "wrong") == grade for name, grade in rule.when.items()):
            not_shown = _NOT_SHOWN[plan.test] if rule.outcome == "confirmed" else None
            return Conclusion(rule.outcome, rule.ground, rule.reason, not_shown)
    if any(result.grade == "unsure" and result.count("unsure") for result in results):
        reason = "Some replies are blank, ask for a tool, or leave the judge unsure. Read them, or try --judge model."
        return Conclusion("inconclusive", "judge_unsure", reason)
    return Conclusion("inconclusive", "mixed", "The replies to one prompt disagree too much. Try more --samples.")


class Trial(NamedTuple):
    """The test of one case's verdict. In a dry run it has only its plan."""

    line: int
    plan: Plan
    results: Sequence[Result] | None = None
    conclusion: Conclusion | None = None


class Tally(NamedTuple):
    verdicts: int
    confirmed: int
    refuted: int
    inconclusive: int
    """Of those for which calls were sent."""
    untestable: int

    @property
    def tested(self) -> int:
        return self.verdicts - self.untestable

    @property
    def rate(self) -> float | None:
        """An inconclusive test counts against it."""
        return self.confirmed / self.tested if self.tested else None


def tally(trials: Iterable[Trial]) -> Tally:
    concluded = (trial.conclusion for trial in trials if trial.conclusion)
    counts = Counter("untestable" if each.ground == "untestable" else each.outcome for each in concluded)
    return Tally(counts.total(), *(counts[name] for name in Tally._fields[1:]))


def tally_by_stage(trials: Sequence[Trial]) -> dict[Stage, Tally]:
    """The commonest stage first."""
    by_stage: dict[Stage, list[Trial]] = {}
    for trial in trials:
        if trial.plan.verdict and trial.conclusion:
            by_stage.setdefault(trial.plan.verdict.stage, []).append(trial)
    return {stage: tally(its) for stage, its in sorted(by_stage.items(), key=lambda item: -len(item[1]))}


def grounds(trials: Iterable[Trial]) -> dict[str, int]:
    """Why tests were inconclusive, the commonest reason first."""
    concluded = (trial.conclusion for trial in trials if trial.conclusion and trial.plan.arms)
    return dict(Counter(each.ground for each in concluded if each.outcome == "inconclusive").most_common())
