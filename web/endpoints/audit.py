"""All about one answer, to attach to a ticket."""

from __future__ import annotations

from typing import TypedDict

from ... import __version__
from ...errors import InputError
from ...model import iso, now
from ..endpoint import endpoint
from ..site import Site
from . import answers, graph, operations
from .parameters import Backward, Claim, Evidence, Expected, Named, Whose


class Audit(TypedDict):
    """`cause` is the guilty operation, unless there is none or it is the answer itself."""

    answer: answers.Answer
    prompt: answers.Prompt
    cause: operations.Inspection | None
    graph: graph.EvolutionGraph
    made_at: str
    memtap: str


@endpoint("/answers/{operation}/audit", page="audit.html", saved_as="memtap-audit.html")
def audit(
    site: Site,
    *,
    operation: Named,
    expected: Expected = None,
    evidence: Evidence = None,
    claim: Claim = None,
    user: Whose = None,
    backward: Backward = False,
) -> Audit:
    """An answer's verdict, guilty operation, prompt and graph.

    Without /api, it is one self-contained HTML file. If nothing is asked or flagged, the reply is followed backward.
    """
    answer = answers.answer(
        site, operation=operation, expected=expected, evidence=evidence, claim=claim, user=user, backward=backward
    )
    if answer["problem"]:
        raise InputError(answer["problem"])
    if (verdict := answer["verdict"]) is None:
        return audit(site, operation=operation, user=user, backward=True)
    id, cause = verdict["answer"]["id"], verdict["cause"] and verdict["cause"]["id"]
    steps = tuple(step["operation"]["id"] for step in verdict["steps"] if step["operation"])
    return {
        "answer": answer,
        "prompt": answers.prompt(site, operation=id, whole=True),
        "cause": operations.operation(site, operation=cause, whole=True) if cause and cause != id else None,
        "graph": graph.graph(site, operation=id, show=steps, cause=cause),
        "made_at": iso(now()),
        "memtap": __version__,
    }
