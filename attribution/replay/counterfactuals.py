"""The calls that test a verdict. Each stands beside a control, which is the call as it was.

    a fact was lost on its way     the fact put back                    and the fact alone
    stale, or another user's       that memory out, the right one in    and the fact alone
    response                       the prompt's copy alone              and the user's own words alone
    response, cut off              a higher token cap
    a text supplied the claim      that text out                        and every other supplier out too
    nothing supplied the claim     every memory out

A fact is only ever put in as it was recorded. The expected answer never is: any model would repeat it.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...model import Step, Verdict
from ...text import plain
from ..judges import Fact, Passage
from ..verdicts.finding import quoted
from ..verdicts.suppliers import SUPPLIES, support
from .changes import with_settings
from .grading import Goal
from .plans import Arm, Plan, Test, control, samples_for
from .prompt import Prompt, Slot

_UNTESTABLE = {
    "none": "The answer already agrees with what was expected, so there is no failure to test.",
    "not_seen": "No recorded message holds the fact, so there is nothing to put back. --restore tries your own words.",
    "undetermined": "The verdict names no cause, so there is nothing to undo. --restore and --remove try a guess.",
}
_COPIES = ("said", "extracted", "stored", "in_prompt")
_ROOMIER, _ROOMY_CAP = 4, 256

_Design = tuple[Test, list[Arm]] | str
"""The arms beside the control, or why there can be none."""


def plan_test(prompt: Prompt, verdict: Verdict, goal: Goal, samples: int | None = None) -> Plan:
    if verdict.origin is not None:
        goal, design = Goal(claim=verdict.fact), _backward(prompt, verdict)
    elif verdict.stage == "scope" and _rival(verdict) and not wordings([verdict]):
        # The right fact is not on record, so all that can be asked is whether the wrong answer goes.
        goal, design = Goal(claim=goal.claim or prompt.case.reply), _supplier(prompt, _rival(verdict) or "", [])
    else:
        design = _UNTESTABLE.get(verdict.stage) or _forward(prompt, verdict)
    if isinstance(design, str):
        return Plan(prompt, goal, (), 0, verdict, untestable=design)
    test, arms = design
    return Plan(prompt, goal, (control(prompt), *arms), samples or samples_for([prompt.as_recorded]), verdict, test)


def lost_facts(verdict: Verdict) -> list[str]:
    """Of each fact that did not reach the prompt, the copy that got furthest."""
    parts = verdict.facts or (verdict,)
    return wordings([part for part in parts if part.stage != "none" and not _held(part, "in_prompt")])


def wordings(verdicts: Sequence[Verdict], steps: Sequence[str] = _COPIES) -> list[str]:
    furthest = ([step.quote for step in _held(verdict, *steps) if step.quote][-1:] for verdict in verdicts)
    return list({plain(text): text for texts in furthest for text in texts}.values())


def _held(verdict: Verdict, *names: str) -> list[Step]:
    return [step for step in verdict.steps if step.status == "ok" and step.name in names]


def _rival(verdict: Verdict) -> str | None:
    """The memory that the answer follows in place of the fact."""
    last = verdict.steps[-1]
    return last.quote if verdict.stage in ("stale", "scope") and last.name == "used" else None


def _forward(prompt: Prompt, verdict: Verdict) -> _Design:
    parts = verdict.facts or (verdict,)
    answered = _answered(prompt, parts)
    facts = list(dict.fromkeys([*wordings(parts), *answered]))
    if not wordings(parts):
        return "No recorded copy of the fact is at hand, so there is nothing to put back."
    alone = Arm("alone", prompt.edited(prompt.leaving_only(facts)), _each("only", facts))
    if verdict.stage == "response":
        return _response(prompt, alone, facts, [*wordings(parts, ["said"]), *answered])
    rivals = [slot for part in parts if (text := _rival(part)) for slot in prompt.holding(text)]
    if any(slot.is_foreign for slot in rivals):  # The filter that would keep out one keeps out all.
        rivals += [slot for slot in prompt.slots if slot.is_foreign]
    lost = lost_facts(verdict)
    if (_rival(verdict) and not rivals) or not (lost or rivals):
        return "What the verdict blames is not in the part of the prompt that the agent sent, so it cannot be changed."
    edits = [*prompt.adding(lost), *prompt.removing(rivals)]
    changes = (*_each("removed", [slot.text for slot in rivals]), *_each("restored", lost))
    return "rival" if _rival(verdict) else "loss", [Arm("changed", prompt.edited(edits), changes), alone]


def _answered(prompt: Prompt, parts: Sequence[Verdict]) -> list[str]:
    """The memories behind those items of a list that the answer did give. A right answer needs them too."""
    case, found = prompt.case, list[str]()
    passages = [Passage(slot.text, "memory") for slot in prompt.slots]
    for part in parts:
        if part.stage == "none" and part.fact:
            rulings = case.rule(Fact(part.fact, case.question), passages)
            found += [p.text for p, ruling in zip(passages, rulings, strict=True) if ruling.outcome == "carries"][:1]
    return found


def _response(prompt: Prompt, alone: Arm, facts: list[str], told: list[str]) -> _Design:
    if prompt.call.finish_reason == "length" and (cap := prompt.call.max_tokens):
        cap = max(cap * _ROOMIER, _ROOMY_CAP)
        return "cap", [Arm("changed", with_settings(prompt.as_recorded, max_tokens=cap), (f"token cap {cap}",))]
    arms = [alone]
    if told and not all(any(plain(text) in plain(fact) for fact in facts) for text in told):
        arms.append(Arm("source", prompt.edited(prompt.leaving_only(told)), _each("only", told)))
    return "response", arms


def _backward(prompt: Prompt, verdict: Verdict) -> _Design:
    if verdict.origin and verdict.origin.source == "model":
        if not prompt.slots:
            return "The prompt holds no memory, so there is none to take out."
        return "invention", [Arm("changed", prompt.edited(prompt.removing(prompt.slots)), ("removed every memory",))]
    if not (supplier := next((step.quote for step in _held(verdict, "in_prompt")), None)):
        return "The claim may come from a part of the prompt that only the provider has."
    texts = [suspect.quote for suspect in verdict.suspects if suspect.quote and suspect.quote != supplier]
    scores = support(prompt.case, verdict.fact or "", texts)
    return _supplier(prompt, supplier, [text for text, score in zip(texts, scores, strict=True) if score >= SUPPLIES])


def _supplier(prompt: Prompt, text: str, others: Sequence[str]) -> _Design:
    def without(slots: list[Slot]) -> tuple[str, ...]:
        return _each("removed", [slot.text for slot in slots])

    if not (suspect := prompt.holding(text)):
        return "The suspect is not in the part of the prompt that the agent sent, so it cannot be removed."
    arms = [Arm("changed", prompt.edited(prompt.removing(suspect)), without(suspect))]
    every = list(dict.fromkeys([*suspect, *(slot for other in others for slot in prompt.holding(other))]))
    if every != suspect:
        arms.append(Arm("all_removed", prompt.edited(prompt.removing(every)), without(every)))
    return "supplier", arms


def _each(verb: str, texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{verb} {quoted(text)}" for text in dict.fromkeys(texts))
