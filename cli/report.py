"""`report`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click

from .. import __version__
from ..address import Address, Server, means_server, typed
from ..attribution.report.diagnosis import Row, Source, diagnose
from ..errors import InputError
from ..export.files import protect_recording, whole_file
from ..model import iso, now
from ..store import Recording
from .output import json_option, print_json, tell
from .session import open_recording
from .settings import Settings
from .verdicts import Batch, Cases, explain_cases, gather_cases, judge_usage, open_judge, with_judge

_URL_BEFORE_CASES = re.compile(r"[\w+]+://[^?]*?(?:[?&](?:password=[^&]*+|[^=&]*=[^=&]*))*(?==[^@]*$|$)")
"""A password is never cut, since its end would be shown as a file's name."""


class _Subject(NamedTuple):
    db: Address
    recording: Recording
    cases: Cases


@click.command()
@click.option("--cases", metavar="FILE", help="A JSON Lines, JSON, CSV or TSV file.  [default: the flagged answers]")
@click.option("--user", metavar="ID", help="Whose answer it is, for the rows that name nobody.")
@click.option(
    "--compare",
    metavar="DB[=FILE]",
    multiple=True,
    help="Another recording to set beside it, with the same cases or its own. May be repeated.",
)
@click.option("--html", metavar="FILE", help="Also write the report as one page that needs no server.")
@json_option
@with_judge
def report(
    settings: Settings, cases: str | None, user: str | None, compare: tuple[str, ...], html: str | None, as_json: bool
) -> None:
    """Diagnose many wrong answers, and rank what to fix first.

    Failures are counted by stage, by guilty operation and by system. Doubtful and undetermined
    verdicts are counted apart, and blame nothing.
    """
    named = [(settings.db, cases), *(_compared(each, cases) for each in compare)]
    if len({db if isinstance(db, Server) else os.path.realpath(db) for db, _ in named}) < len(named):
        raise InputError("A recording is named twice. Check --db and --compare.")
    page = None if html is None else _page_path(html, named)
    with ExitStack() as stack:
        # Whatever can be refused is refused before the first verdict is paid for.
        subjects = _open(named, stack)
        out = stack.enter_context(whole_file(page)) if page else None
        judge = stack.enter_context(open_judge(settings))
        batches: list[Batch] = []
        for subject in subjects:
            batches.append(explain_cases(subject.recording.graph, subject.cases, judge, user=user))
            if batches[-1].stopped:
                break
        flags = _flags(settings, user)
        diagnosis = diagnose([_source(*pair, flags) for pair in zip(subjects, batches, strict=False)])
        problems = _problems(subjects, batches)
        about = {
            "problems": problems,
            "complete": not batches[-1].stopped,
            "judge": {"name": judge.name, "usage": judge_usage(judge)},
            "made_at": iso(now()),
            "memtap": __version__,
        }
        if out:
            from ..web.report import report_page

            out.write(report_page({**diagnosis, **about}).encode(errors="replace"))
    if as_json:
        print_json({**diagnosis, **about})
    else:
        from .report_view import print_report

        print_report(diagnosis, len(problems))
    notices = dict.fromkeys(subject.cases.notice for subject in subjects if subject.cases.notice)
    for message in (*notices, *problems, *([f"Wrote the report to {html}."] if page else [])):
        tell(message)
    if problems:
        raise click.exceptions.Exit(2)


def _compared(given: str, cases: str | None) -> tuple[Address, str | None]:
    """A file's own name may hold an equals sign, and so may each option of a URL."""
    if url := _URL_BEFORE_CASES.match(given):
        length = url.end()
    else:
        length = -1 if means_server(given) or os.path.isfile(os.path.expanduser(given)) else given.find("=")
    db, own = (given, "") if length < 0 else (given[:length], given[length + 1 :])
    if not db.strip():
        raise InputError("--compare needs a recording, as in --compare other.db or --compare other.db=cases.csv.")
    return typed(db), own or cases


def _page_path(name: str, named: Sequence[tuple[Address, str | None]]) -> Path:
    if name.strip() in ("", "-", "/dev/stdout"):
        raise InputError("--html needs a file's name, such as report.html.")
    path = Path(os.path.expanduser(name))
    for db, cases in named:
        protect_recording(path, db)
        if cases and os.path.realpath(path) == os.path.realpath(os.path.expanduser(cases)):
            raise InputError(f"{name} is the cases file. Choose another name for --html.")
    return path


def _open(named: Sequence[tuple[Address, str | None]], stack: ExitStack) -> list[_Subject]:
    """A file is read once, since it may be a pipe."""
    subjects: list[_Subject] = []
    for db, file in named:
        recording = stack.enter_context(open_recording(db))
        read = next((each.cases for each in subjects if file is not None and each.cases.file == file), None)
        try:
            subjects.append(_Subject(db, recording, read or gather_cases(recording, file)))
        except InputError as error:
            raise InputError(f"{db}: {error}" if len(named) > 1 else str(error)) from None
    return subjects


def _flags(settings: Settings, user: str | None) -> tuple[str, ...]:
    """With these, the next command reaches the same verdicts. The judge's address may hold a key, so it is left out."""
    judge = () if settings.judge == "local" else ("--judge", settings.judge)
    if judge and settings.judge_model:
        judge += ("--judge-model", settings.judge_model)
    return (*(("--user", user) if user else ()), *judge)


def _source(subject: _Subject, batch: Batch, flags: tuple[str, ...]) -> Source:
    rows = [Row(case.line, case.expected or case.evidence, verdict) for case, verdict in batch.explained]
    return Source(str(subject.db), subject.recording.graph, rows, batch.cases.file, flags)


def _problems(subjects: Sequence[_Subject], batches: Sequence[Batch]) -> list[str]:
    bad = [
        f"{subject.db}: " * (len(subjects) > 1) + f"{batch.cases.where(row.line)}: {row.problem}"
        for subject, batch in zip(subjects, batches, strict=False)
        for row in batch.bad
    ]
    return bad + [f"{subject.db} was not run." for subject in subjects[len(batches) :]]
