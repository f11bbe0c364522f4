"""The baseline: the same search, budget and changes, with no verdict to say where to look."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from memtap.attribution.fix.leads import Lead, marker
from memtap.attribution.fix.remedies import HITS, REMEDIES, job_of
from memtap.attribution.fix.rerun import Rerun
from memtap.attribution.fix.scratch import Scratch
from memtap.patches import Edit, PromptChange, SearchChange
from memtap.store import Graph

_MOST_HITS = 20


def blind_leads(graph: Graph, scratch: Scratch, tuning: Sequence[Rerun], seed: int) -> list[Lead]:
    """Each of the agent's prompts and its search is suspected of every wrong answer, in a random order."""
    random, first = Random(seed), tuning[0]
    wrong = [rerun for rerun in tuning if rerun.verdict.stage != "none"]
    random.shuffle(wrong)
    shelf = first.shelves[0]
    assert shelf.backend
    hits = [hits for hits in HITS if hits <= _MOST_HITS and hits > (shelf.limit or 0)]
    choices: dict[str, list[Edit]] = {"search": [SearchChange(shelf.backend, shelf.limit, each) for each in hits]}
    for calls in filter(None, ([first.case.answer], scratch.writers(first))):
        job, when = job_of(calls[0]), marker(graph, calls)
        choices[job] = [PromptChange(when, append=remedy.instruction) for remedy in REMEDIES if remedy.job == job]
    # A change that makes no difference to a few extraction calls is dropped as early here as it is with verdicts.
    probed = {"extraction": scratch.writers(first)}
    leads = [Lead(job, wrong, random.sample(edits, len(edits)), probed.get(job, ())) for job, edits in choices.items()]
    return random.sample(leads, len(leads))
