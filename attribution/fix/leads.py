"""From verdicts to leads: a guilty operation, the answers that it spoiled, and the changes to try on it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from ...model import ModelCall, Operation, Verdict
from ...patches import Edit, Patch, PromptChange
from ...store import Graph
from ..replay.endpoint import Endpoint, EndpointError
from ..report import Culprit, culprits
from ..report.openings import opening
from . import remedies
from .calls import patched
from .limits import OutOfReach
from .proposer import propose
from .rerun import Rerun

_SHORTEST, _LONGEST = 8, 100
"""Of a marker, in characters. A shorter one would pick other prompts too."""
_OPENINGS = 30


class Lead(NamedTuple):
    label: str
    suspects: list[Rerun]
    edits: list[Edit]
    """The likeliest first."""
    calls: Sequence[Operation] = ()
    """Guilty memory calls. A change that makes no difference to them is not worth a trial."""
    obstacle: str = ""
    """Why there are no edits."""


Leads = Callable[[Patch], Sequence[Lead]]
"""What to try next, given the patch so far."""


class Attributed:
    """Doubtful verdicts count too: a lead is only a reason to try, and the trial decides."""

    def __init__(self, graph: Graph, reruns: Sequence[Rerun], proposer: Endpoint | None = None) -> None:
        self._graph, self._proposer = graph, proposer
        self._reruns = reruns
        self._written: defaultdict[str, list[PromptChange]] = defaultdict(list)
        self.warnings: list[str] = []

    def __call__(self, patch: Patch) -> list[Lead]:
        verdicts = {id(now := _under(patch, rerun)): (now, rerun) for rerun in self._reruns}
        found = culprits(self._graph, [verdict for verdict, _ in verdicts.values()], least_confidence=0)
        return [self._lead(culprit, [verdicts[id(v)] for v in culprit.verdicts]) for culprit in found]

    def _lead(self, culprit: Culprit, blamed: Sequence[tuple[Verdict, Rerun]]) -> Lead:
        lead = Lead(culprit.label, [rerun for _, rerun in blamed], [])
        try:
            if culprit.family.part == "prompt":
                calls = () if culprit.family.kind == "generate" else culprit.calls
                return lead._replace(edits=self._for_a_prompt(culprit, blamed), calls=calls)
            if culprit.family.part == "search":
                return lead._replace(edits=_for_a_search(blamed))
            raise OutOfReach("it is no prompt and no parameter")
        except OutOfReach as reason:
            return lead._replace(
                obstacle=f"No patch can help, because {reason}. {culprit.verdicts[0].suggestion or ''}".strip()
            )

    def _for_a_prompt(self, culprit: Culprit, blamed: Sequence[tuple[Verdict, Rerun]]) -> list[Edit]:
        job, calls = remedies.job_of(culprit.calls[0]), {call.id: call for call in culprit.calls}
        failures = [
            (rerun, call)
            for verdict, rerun in blamed
            if verdict.stage != "context" and verdict.cause
            if isinstance(call := calls.get(verdict.cause.id, culprit.calls[0]).detail, ModelCall)
        ]
        if not failures:
            raise OutOfReach("the agent's own code leaves the fact out of the prompt")
        when = marker(self._graph, culprit.calls)
        probe = Patch((PromptChange(when, append=when),))
        if job == "answer" and not any(patched(rerun.request, probe).is_changed for rerun, _ in failures):
            raise OutOfReach("a patch reaches only a system prompt, or else a chat's first message")
        known = remedies.for_a_prompt(when, job, failures)
        if self._proposer:
            tried = [edit.append for edit in self._written[when] if edit.append]
            try:
                self._written[when].insert(0, propose(self._proposer, when, job, failures, tried))
            except EndpointError as error:
                self.warnings.append(f"{error} Only memtap's own changes were tried from then on.")
                self._proposer = None
        return [*self._written[when], *known]


def marker(graph: Graph, calls: Sequence[Operation]) -> str:
    """Text by which a patch can pick these calls: the first line of some length that their openings share."""
    openings = [re.findall(r"\s*\S+", opening(graph, call)) for call in calls[:_OPENINGS]]
    shared = takewhile(lambda words: len(set(words)) == 1, zip(*openings, strict=False))
    lines = [line.strip() for line in "".join(words[0] for words in shared).splitlines()]
    if not (line := next((line for line in lines if len(line) >= _SHORTEST), None)):
        raise OutOfReach("its calls share no instructions by which a patch could pick them")
    return line if len(line) <= _LONGEST else line[:_LONGEST].rsplit(" ", 1)[0]


def _for_a_search(blamed: Sequence[tuple[Verdict, Rerun]]) -> list[Edit]:
    missed = [
        (rerun, shelf)
        for verdict, rerun in blamed
        for shelf in rerun.shelves
        if verdict.stage == "retrieval" and verdict.cause and shelf.operation.id == verdict.cause.id
    ]
    if not missed:
        raise OutOfReach("its filter is at fault, and a patch changes no filter")
    if missed[0][1].backend is None:
        raise OutOfReach("a patch reaches only the searches of Chroma, Qdrant and Mem0")
    if not (uncut := [(rerun, shelf) for rerun, shelf in missed if rerun.most_shown(shelf) is None]):
        raise OutOfReach(
            "the prompt takes only the top of the hits, so more would not help. If Mem0 does the cutting, "
            "record the agent with `memtap run`, whose hook can reach it"
        )
    if all(shelf.had_room and shelf.cuts_by_distance for _, shelf in uncut):
        raise OutOfReach("its threshold is a distance, which memtap does not tune. Raise it")
    if not (edits := list[Edit](remedies.for_a_search(uncut))):
        raise OutOfReach(f"the facts are not among its top {remedies.HITS[-1]}")
    return edits


def _under(patch: Patch, rerun: Rerun) -> Verdict:
    """The verdict. Once the patch brings a missed fact into the prompt, an answer that still fails is the model's."""
    verdict = rerun.verdict
    if verdict.stage == "retrieval" and rerun.needed and patch.searches:
        with suppress(OutOfReach):
            found = {m.text for shelf in rerun.shelves for m in shelf.find(patch.searches, {})}
            if found.issuperset(rerun.needed):
                verdict = replace(verdict, stage="response", cause=verdict.answer)
    return verdict
