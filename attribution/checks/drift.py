"""An extractor that began to behave differently."""

from __future__ import annotations

from collections.abc import Iterator

from ...model import END_OF_TIME, ModelCall, Operation
from ...text import counted
from ..drift import Shift, Switch, extractors, read_calls, shifts
from ..drift.contrasts import Contrast
from ..drift.shifts import MeasureName
from .audit import Audit, Fault, quoted

_AROUND = (250, 2000)
"""How many extractions on each side of the checked span serve as evidence: as many as it holds, within these limits."""
_NAMES: dict[MeasureName, str] = {
    "yield": "candidates per extraction",
    "empty": "empty extractions",
    "rejected": "rejected candidates",
    "duplicate": "duplicates",
    "superseding": "candidates that replace a memory",
}


def drifted(audit: Audit, operation: Operation, _: ModelCall) -> Iterator[Fault]:
    for cause, message, earlier in audit.once(_guilty, None).get(operation.id, ()):
        yield Fault(operation, cause, message, related=(earlier,))


def _guilty(audit: Audit, _: None) -> dict[str, list[tuple[str, str, str]]]:
    """For each call that shows a shift: the shift's first call, its description, and the last call before it."""
    graph, (fewest, most) = audit.graph, _AROUND
    within = graph.survey.moments("extract", audit.since, audit.before)
    reach = min(max(len(within), fewest), most)
    earlier = graph.survey.moments("extract", 0, audit.since, last=reach)
    later = graph.survey.moments("extract", audit.before, END_OF_TIME)[:reach]
    calls = read_calls(graph, (graph.operations[id] for id, _ in (*earlier, *within, *later)))
    guilty: dict[str, list[tuple[str, str, str]]] = {}
    for shift in shifts(extractors(calls)):
        if shift.after[0].at >= audit.since:
            fault = shift.after[0].id, _describe(shift), shift.before[-1].id
            for call in shift.examples:
                guilty.setdefault(call.id, []).append(fault)
    return guilty


def _describe(shift: Shift) -> str:
    moves = "; ".join(_move(name, contrast) for name, contrast in shift.moved.items())
    compared = f"{len(shift.before):,} extractions before and {len(shift.after):,} after, from {_among(shift)}"
    cause = _change(shift) or "No change of model or instructions is recorded at that moment."
    step = "decisions" if shift.extractor.job.step == "decide" else "extractions"
    return f"The {step} of {shift.after[0].model or 'the memory API'} shifted: {moves} ({compared}). {cause}"


def _among(shift: Shift) -> str:
    first = next(iter(shift.moved.values()))
    if all(call.user is None for call in shift.after):
        return "users who cannot be told apart"
    if first.design == "other users":
        return f"{counted(first.users, 'user')}, mostly not the same ones"
    return "one user" if first.users == 1 else f"the same {first.users:,} users"


def _move(name: MeasureName, contrast: Contrast) -> str:
    shown = "{:.2f}" if name == "yield" else "{:.0%}"
    before, after = shown.format(contrast.before), shown.format(max(0, contrast.after))
    return f"{_NAMES[name]} {'rose' if contrast.after > contrast.before else 'fell'} from {before} to {after}"


def _change(shift: Shift) -> str | None:
    switch: Switch | None = shift.switch
    if switch is None:
        return None
    changes = [f"model changed from {switch.old.model} to {switch.new.model}"] * (switch.old.model != switch.new.model)
    if switch.added:
        changes.append(f"instructions gained {quoted(switch.added[0])}")
    elif switch.removed:
        changes.append(f"instructions lost {quoted(switch.removed[0])}")
    whose = "the" if switch in shift.extractor.switches else "the second call's"
    return f"At that moment {whose} {' and the '.join(changes)}."
