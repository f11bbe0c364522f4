"""A replay as the JSON that users' scripts read."""

from __future__ import annotations

from collections.abc import Sequence

from ...model import ModelCall
from ..shapes import operation_shape, verdict_shape
from .ablation import Ablation, Scores
from .conclusions import Conclusion, Tally, Trial, grounds, tally, tally_by_stage
from .grading import Sample, said
from .plans import Arm, Plan, Result
from .prompt import Prompt
from .requests import caveats

Shape = dict[str, object]


def plan_shape(plan: Plan, results: Sequence[Result] | None, conclusion: Conclusion | None) -> Shape:
    """Without results, it is a dry run's: each arm has its messages in place of replies."""
    return {
        **_call_shape(plan.prompt, plan.samples),
        "arms": list(map(_unsent_shape, plan.arms)) if results is None else list(map(_result_shape, results)),
        "verdict": plan.verdict and verdict_shape(plan.verdict),
        **(conclusion._asdict() if conclusion else dict.fromkeys(Conclusion._fields)),
    }


def ablation_shape(ablation: Ablation, scores: Scores | None) -> Shape:
    contributions = [
        {
            "text": each.slot.text,
            "memory": each.slot.memory,
            "written_by": each.slot.written_by,
            "score": each.score,
            "role": each.role,
            "misleads": each.misleads,
            "without": list(map(_sample_shape, each.without)),
        }
        for each in (scores.contributions if scores else ())
    ]
    return {
        **_call_shape(ablation.prompt, ablation.samples),
        "answer": ablation.answer,
        "control": list(map(_sample_shape, scores.control if scores else ())),
        "contributions": contributions,
        "note": scores and scores.note,
    }


def trials_shape(trials: Sequence[Trial]) -> Shape:
    return {
        "total": _tally_shape(tally(trials)),
        "stages": {stage: _tally_shape(counts) for stage, counts in tally_by_stage(trials).items()},
        "inconclusive": grounds(trials),
        "cases": [{"line": line, **plan_shape(plan, results, end)} for line, plan, results, end in trials],
    }


def _tally_shape(counts: Tally) -> Shape:
    return {**counts._asdict(), "tested": counts.tested, "rate": counts.rate and round(counts.rate, 4)}


def _call_shape(prompt: Prompt, samples: int) -> Shape:
    return {
        "operation": operation_shape(prompt.operation),
        "recorded": _reply_shape(prompt.call),
        "caveats": caveats(prompt.as_recorded),
        "samples": samples,
    }


def _unsent_shape(arm: Arm) -> Shape:
    messages = [{"role": message.role, "text": message.text} for message in arm.request.call().messages]
    return {"name": arm.name, "changes": list(arm.changes), "messages": messages}


def _result_shape(result: Result) -> Shape:
    return {
        "name": result.arm.name,
        "changes": list(result.arm.changes),
        "grade": result.grade if result.samples[0].grade else None,
        "replies": list(map(_sample_shape, result.samples)),
    }


def _sample_shape(sample: Sample) -> Shape:
    graded = {"agreement": sample.agreement, "grade": sample.grade}
    return _reply_shape(sample.call, sample.carriers) | graded


def _reply_shape(call: ModelCall, carriers: Sequence[str] | None = None) -> Shape:
    shape: Shape = {"text": said(call), "model": call.model, "finish_reason": call.finish_reason}
    if extraction := call.extraction:
        shape["flaw"] = extraction.flaw
        shape["candidates"] = [
            {"text": each.text, "action": each.action}
            | ({} if carriers is None else {"carries": each.text in carriers})
            for each in extraction.candidates
        ]
    return shape
