"""With no expected answer: what in the prompt supplied the claim, and where was that born?

A stage is named only where the record shows a fault. What a user really said may simply be true.
"""

from __future__ import annotations

import shlex

from msgspec.structs import replace

from ...model import Origin, Source, Step, Suspect, Verdict, Version
from ..judges import Fact, Passage
from .births import Birth, birth_of, first_said
from .case import Case
from .finding import DOUBTFUL, Finding, quoted, undetermined
from .rivals import leak_of, stale
from .suppliers import SUPPLIES, Part, ranked_parts

_SUSPECTS = 8
_NEWER_MEMORIES = 40
_WITHOUT_EXPECTED = 0.85
"""The most for a verdict that does not know the right answer."""

_BORN: dict[Source, str] = {
    "user": "goes back to the user's own words",
    "other_user": "goes back to another user's words",
    "assistant": "goes back to the assistant's words, not the user's",
    "tool": "goes back to a tool result, not to the user",
    "document": "was written to the store directly",
    "instructions": "goes back to a prompt's instructions, not to the user",
    "extractor": "the memory's model made up",
    "unknown": "is older than the recording, or was written outside it",
}


def explain_claim(case: Case) -> Verdict:
    ranked = ranked_parts(case)[:_SUSPECTS]
    total = max(1.0, sum(score for score, _ in ranked))
    suspects = sorted((_suspect(case, part, round(score / total, 2)) for score, part in ranked), key=lambda s: -s.score)
    used = Step("used", "broken", "the claim", case.answer, case.claim)
    unsupported = not ranked or ranked[0][0] < SUPPLIES
    if unsupported and case.unseen_history:
        finding, origin, steps = _maybe_unseen(case), Origin("unknown"), (used,)
    elif unsupported:
        finding, origin, steps = _unsupported(case, used), Origin("model", case.answer, case.claim), (used,)
        suspects.insert(0, Suspect(case.answer, finding.confidence, "no part of the prompt says it"))
    else:
        part = ranked[0][1]
        birth = birth_of(case, part)
        finding, origin = _fault(case, part, birth, used).at_most(_WITHOUT_EXPECTED), birth.origin
        steps = (*birth.steps, Step("in_prompt", "ok", "supplied the claim", case.answer, part.text), used)
        if finding.stage == "scope":
            origin = replace(origin, source="other_user")
    return Verdict(
        *(case.answer, finding.stage, finding.cause, round(finding.confidence, 2), finding.summary, steps),
        *(tuple(suspects), finding.blind_spots, finding.suggestion, case.claim),
        origin=origin,
    )


def _maybe_unseen(case: Case) -> Finding:
    summary = "Nothing in the recorded part of the prompt supports the claim, and the provider added more."
    return undetermined("in_prompt", summary, "a part of the prompt is not recorded", case.unseen_history)


def _unsupported(case: Case, used: Step) -> Finding:
    return Finding(
        "response",
        case.answer,
        "Nothing in the prompt supports the claim, so the model came up with it itself.",
        used,
        "Pass --expected with the right answer to see whether memory lost it.",
    ).at_most(0.6, "A fact that is missing from the prompt can only be found with --expected.")


def _fault(case: Case, part: Part, birth: Birth, used: Step) -> Finding:
    if part.hit and (finding := leak_of(case, part.hit) or _superseded(case, part.hit.version)):
        return finding
    summary = f"The claim comes from {quoted(part.text)}, which {_BORN[birth.origin.source]}."
    memory = part.hit and shlex.quote(part.hit.hit.id)
    reach = f" `memtap impact {memory}` lists the answers that this memory reached." if memory else ""
    if culprit := birth.passed_off_by:
        stage = "update" if culprit.kind == "update" else "extraction"
        finding = Finding(stage, culprit, summary, used, f"If it is wrong, delete or correct it.{reach}")
        doubt = "A memory that rewords its message heavily looks made up."
        return finding.at_most(DOUBTFUL, doubt) if birth.origin.source == "extractor" else finding
    suggestion = f"Pass --expected with the right answer to follow that forward.{reach}"
    doubt = "Without the right answer, memtap cannot tell whether that was wrong or another fact was lost."
    return Finding("undetermined", None, summary, used, suggestion).at_most(0.0, doubt)


def _suspect(case: Case, part: Part, score: float) -> Suspect:
    operations = case.graph.operations
    if part.hit:
        writer, rank = part.hit.version.written_by, part.hit.rank
        reason = f"{'wrote' if writer else 'returned'} a memory that is in the prompt, at rank {rank}"
        return Suspect(operations[writer or part.hit.search.id], score, reason, part.text, part.hit.hit.id)
    if part.summary:
        what = "summary" if operations[part.summary].kind == "summarize" else "memory"
        return Suspect(operations[part.summary], score, f"wrote the {what} that is in the prompt", part.text)
    return Suspect(first_said(case, part.text), score, f"first held this {part.role} message", part.text)


def _superseded(case: Case, version: Version) -> Finding | None:
    """A finding if a newer live memory contradicts this one."""
    graph, fact = case.graph, Fact(version.text or "", case.question)
    wanted = case.judge.search_terms(fact)
    found = graph.statements.search(case.users, wanted, ["memory"], until=case.read_at, limit=_NEWER_MEMORIES)
    newer = [statement for statement in found if statement.at > version.since and statement.memory != version.memory]
    for statement, ruling in zip(newer, case.rule(fact, [Passage(s.text, "memory") for s in newer]), strict=True):
        if ruling.outcome == "contradicts":
            then = [v for v in graph.memories.history(statement.memory or "") if v.since <= case.read_at][-1:]
            if then and then[0].live and then[0].text == statement.text:
                return stale(case, version, then[0]).at_most(min(ruling.confidence, DOUBTFUL))
    return None
