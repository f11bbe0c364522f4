"""Many verdicts at once, from a cases file or from the answers flagged in the UI.

with open_recording(settings.db) as recording, open_judge(settings) as judge:
    batch = explain_cases(recording.graph, gather_cases(recording, cases), judge, user=user)
...  # use batch.explained
finish(batch)
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import NamedTuple, TypeVar

import click

from ..attribution import explain, find_answer
from ..attribution.judges import JUDGES, Judge, make_judge
from ..attribution.lookup import find_operation
from ..errors import InputError, MemtapError, NotFoundError
from ..model import Verdict
from ..recorder.redaction.queries import Queries
from ..store import Graph, Recording, Rulings
from .cases import BadRow, Case, read_cases
from .output import tell
from .session import progress_bar
from .settings import Settings, with_settings

Result = TypeVar("Result")


class Cases(NamedTuple):
    rows: list[Case | BadRow]
    file: str | None = None
    """None for the flagged answers. A row's `line` is then its place among them, from the first flagged."""
    notice: str | None = None

    def where(self, line: int) -> str:
        """A row, for a message."""
        if self.file is not None:
            return f"{self.file}, line {line}"
        return next(
            f"Flagged answer {row.operation}" for row in self.rows if isinstance(row, Case) and row.line == line
        )


class Explained(NamedTuple):
    case: Case
    verdict: Verdict


class Batch(NamedTuple):
    cases: Cases
    explained: list[Explained]
    """In the order of the rows."""
    bad: list[BadRow]
    stopped: bool = False
    """The judge failed at the last bad row, and later rows were not run."""

    @property
    def verdicts(self) -> list[Verdict]:
        return [each.verdict for each in self.explained]


# The judge


def with_judge(command: Callable[..., Result]) -> Callable[..., Result]:
    """In place of `with_settings`: the command also gets the judge's flags, which arrive in `settings`."""

    @functools.wraps(command)
    def wrapper(*args: object, settings: Settings, **kwargs: object) -> Result:
        flags = {name: kwargs.pop(name) for name in ("judge", "judge_endpoint", "judge_model")}
        return command(*args, settings=settings.override(**flags), **kwargs)

    name = click.option("--judge", metavar="NAME", help=f"{', '.join(JUDGES)}.  [default: local]")
    url = click.option("--judge-endpoint", metavar="BASE_URL", help="For the model judge: an OpenAI-compatible API.")
    model = click.option("--judge-model", metavar="NAME", help="The model that the model or onnx judge uses.")
    return name(url(model(with_settings(wrapper))))


@contextmanager
def open_judge(settings: Settings) -> Generator[Judge]:
    """Its rulings are kept beside the recording. What it spent is told at the end, even after a failure."""
    with closing(Rulings(settings.db)) as cache:
        judge = make_judge(settings.judge, endpoint=settings.judge_endpoint, model=settings.judge_model, cache=cache)
        try:
            yield judge
        finally:
            if usage := judge_usage(judge):
                spent = (
                    "{calls} calls, {prompt_tokens:,} tokens in and {completion_tokens:,} out; {cached} from the cache"
                )
                click.echo(f"The model judge: {spent.format(**usage)}.", err=True)


def judge_usage(judge: Judge) -> dict[str, int] | None:
    usage = getattr(judge, "usage", None)
    return asdict(usage) if usage else None


# The cases


def gather_cases(recording: Recording, file: str | None) -> Cases:
    """The rows of the file, or without one the flagged answers. A flag may have no `expected`."""
    if file is not None:
        rows, notice = read_cases(file)
        return Cases(rows, file, notice)
    flags = reversed(recording.journal.feedback.flags().values())
    rows: list[Case | BadRow] = [
        Case(place, flag.operation, expected=flag.expected, evidence=flag.evidence, claim=flag.claim)
        for place, flag in enumerate(flags, 1)
    ]
    if not rows:
        raise InputError(
            "No answer is flagged as wrong, and no cases were given. Flag some in `memtap ui`, or give --cases FILE: "
            "a CSV or JSON Lines file whose rows have `question` (or `operation`) and `expected`."
        )
    return Cases(rows)


def recorded_case(graph: Graph, case: Case) -> Case:
    """With the pseudonyms that a redacted recording has for its values."""
    if not (queries := Queries(graph)).is_redacted:
        return case
    user = case.user and queries.id(case.user)
    question = case.question and Queries(graph, user).text(case.question)
    queries = Queries(graph, user or _user_of(graph, case.operation, question))
    expected, evidence, claim = (text and queries.text(text) for text in (case.expected, case.evidence, case.claim))
    return case._replace(user=user, question=question, expected=expected, evidence=evidence, claim=claim)


def _user_of(graph: Graph, operation: str | None, question: str | None) -> str | None:
    return (find_operation(graph, operation) if operation else find_answer(graph, question=question)).scope.user


def explain_case(graph: Graph, case: Case, judge: Judge) -> Verdict:
    answer = find_answer(graph, case.operation, question=case.question, user=case.user)
    return explain(
        graph, answer, expected=case.expected, evidence=case.evidence, claim=case.claim, judge=judge, user=case.user
    )


def explain_cases(graph: Graph, cases: Cases, judge: Judge, *, user: str | None = None) -> Batch:
    """A bad row spoils no other, and a judge that fails loses none of the verdicts before it.

    `user` stands for the rows that name none.
    """
    user = user and Queries(graph).id(user)
    explained: list[Explained] = []
    bad: list[BadRow] = []
    with progress_bar("Explaining", len(cases.rows)) as advance:
        for row in cases.rows:
            try:
                if isinstance(row, BadRow):
                    bad.append(row)
                else:
                    case = row._replace(user=row.user or user)
                    # A flag was redacted when it was stored.
                    case = recorded_case(graph, case) if cases.file else case
                    explained.append(Explained(case, explain_case(graph, case, judge)))
            except (InputError, NotFoundError) as error:
                bad.append(BadRow(row.line, str(error)))
            except MemtapError as error:
                bad.append(BadRow(row.line, f"{error} The rows from here on were not run."))
                return Batch(cases, explained, bad, stopped=True)
            advance(1)
    return Batch(cases, explained, bad)


def print_problems(batch: Batch) -> None:
    """The file's notice and its bad rows, on standard error."""
    notices = [batch.cases.notice] if batch.cases.notice else []
    for message in notices + [f"{batch.cases.where(row.line)}: {row.problem}" for row in batch.bad]:
        tell(message)


def finish(*batches: Batch) -> None:
    """After the output: print the problems, and exit with 2 if a row was bad."""
    for batch in batches:
        print_problems(batch)
    if any(batch.bad for batch in batches):
        raise click.exceptions.Exit(2)
