"""`explain`."""

from __future__ import annotations

import click

from ..attribution.judges import Judge
from ..attribution.shapes import verdict_shape
from ..errors import InputError
from ..model import Verdict
from .cases import Case
from .output import json_option, print_json
from .session import open_recording
from .settings import Settings
from .verdicts import (
    Batch,
    explain_case,
    explain_cases,
    finish,
    gather_cases,
    judge_usage,
    open_judge,
    recorded_case,
    with_judge,
)


@click.command()
@click.argument("operation", metavar="[OP]", required=False)
@click.option("--expected", metavar="TEXT", help="What the answer should have said.")
@click.option("--evidence", metavar="TEXT", help="The words in which the user gave the fact.")
@click.option("--claim", metavar="TEXT", help="The wrong part of the answer.")
@click.option("--question", metavar="TEXT", help="In place of OP: the newest answer to this question.")
@click.option("--user", metavar="ID", help="Whose answer it is.")
@click.option("--cases", metavar="FILE", help="Explain each row of a JSON Lines, JSON, CSV or TSV file.")
@json_option
@with_judge
def explain(settings: Settings, cases: str | None, as_json: bool, **flags: str | None) -> None:
    """Name the operation that made an answer wrong.

    OP is an answer's id, the provider's id for the call, or `last`. With --expected, the right fact
    is followed forward from the user. Without, the answer's claim is followed back to its origin.
    """
    case = Case(0, **flags)
    if case.operation and case.question:
        raise InputError("Give OP or --question, not both.")
    if cases is not None and case._replace(user=None) != Case(0):
        raise InputError("With --cases, each row names its own answer and what was expected. Leave out the rest.")
    with open_recording(settings.db) as recording, open_judge(settings) as judge:
        if cases is None:
            _report_one(explain_case(recording.graph, recorded_case(recording.graph, case), judge), judge, as_json)
        else:
            _report_many(explain_cases(recording.graph, gather_cases(recording, cases), judge, user=case.user), as_json)


def _report_one(verdict: Verdict, judge: Judge, as_json: bool) -> None:
    if as_json:
        print_json({**verdict_shape(verdict), "judge": {"name": judge.name, "usage": judge_usage(judge)}})
    else:
        from .render import print_verdict

        print_verdict(verdict)


def _report_many(batch: Batch, as_json: bool) -> None:
    if as_json:
        print_json([{**verdict_shape(verdict), "line": case.line} for case, verdict in batch.explained])
    else:
        from .render import print_verdicts

        print_verdicts([(case.line, verdict) for case, verdict in batch.explained])
    finish(batch)
