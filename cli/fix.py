"""`fix`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..address import Address
from ..errors import InputError
from ..export.files import protect_recording
from ..patches import Patch, mark_patch, read_patch, write_patch
from ..store import Graph, Recording, Replies
from ..text import counted
from .output import json_option, print_json, tell
from .session import open_recording, progress_bar
from .settings import Settings
from .spending import Amount, Spending, with_spending
from .verdicts import Batch, explain_cases, finish, gather_cases, open_judge, with_judge

if TYPE_CHECKING:
    from ..attribution.fix import Endpoints, Labelled, Outcome, Repair
    from ..attribution.fix.rounds import Attempt
    from ..attribution.replay.endpoint import Endpoint

_DEFAULT_OUTPUT = Path("memtap.patch.toml")
_PURPOSE = "fix"


@dataclass(frozen=True)
class _Options:
    rounds: int
    budget: int | None
    tolerate: float
    samples: int | None
    seed: int
    fresh: bool
    proposer: str | None
    memory_endpoint: str | None
    embedding_endpoint: str | None


@click.command()
@click.option("--cases", metavar="FILE", help="Right and wrong answers, with `expected`.  [default: the flagged ones]")
@click.option("--user", metavar="ID", help="For the rows that name none.")
@click.option("--output", "-o", metavar="FILE", type=Path, help=f"The patch to write.  [default: {_DEFAULT_OUTPUT}]")
@click.option("--patch", "given", metavar="FILE", type=Path, help="Search for nothing: try this patch on every case.")
@click.option("--rounds", metavar="N", type=click.IntRange(1, 20), default=3, show_default=True, help="Of trials.")
@click.option("--budget", metavar="CALLS", type=click.IntRange(1), help="The most that the rounds may make.")
@click.option("--tolerate", metavar="PERCENT", type=Amount(0, 100), default=0, help="Right answers that may break.")
@click.option("--samples", metavar="N", type=click.IntRange(1, 25), help="Of each answer.  [default: 3; 1 if greedy]")
@click.option("--seed", metavar="N", default=0, help="Chooses the held-out half.")
@click.option("--fresh", is_flag=True, help="Use no reply that an earlier run kept.")
@click.option("--proposer", metavar="MODEL", help="Also try instructions that this model, at --endpoint, writes.")
@click.option("--memory-endpoint", metavar="BASE_URL", help="For extraction, update and summary calls, if elsewhere.")
@click.option("--embedding-endpoint", metavar="BASE_URL", help="For embedding new memories, if elsewhere.")
@with_spending
@json_option
@with_judge
def fix(
    settings: Settings,
    spending: Spending,
    cases: str | None,
    user: str | None,
    output: Path | None,
    given: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find a change to the guilty prompt or search, try it, and write it as a patch.

    The change is chosen on half of the cases, and judged on the other half. The steps after it are run
    again in a scratch copy, so no store is contacted. With no --endpoint, the patch is only a suggestion.
    """
    from ..attribution.fix import Repair

    options, patch = _Options(**flags), read_patch(given) if given else None
    file = _place_for_the_patch(output or given or _DEFAULT_OUTPUT, settings.db, named=bool(output or given))
    with open_recording(settings.db) as recording, open_judge(settings) as judge:
        batch = explain_cases(recording.graph, gather_cases(recording, cases), judge, user=user)
        if batch.stopped or not batch.explained:
            finish(batch)
        repair = Repair(recording, _labelled(recording.graph, batch), judge, seed=options.seed)
        if patch is None and all(rerun.verdict.stage == "none" for rerun in repair.reruns):
            raise InputError("Every answer agrees with what was expected, so there is nothing to fix.")
        account: dict[str, object] = {"cost": None, "spent": None}
        if spending.endpoint or patch:
            outcome, account = _try(repair, recording, settings.db, spending, options, patch)
        else:
            outcome = None if spending.dry_run else repair.suggest()
        written = outcome and _keep(outcome, file, is_given=given is not None and file == given)
        _report(repair, outcome, file if written else None, account, as_json)
    finish(batch)
    if outcome and not written:
        raise click.exceptions.Exit(1)


def _place_for_the_patch(file: Path, db: Address, *, named: bool) -> Path:
    """Checked before anything is paid for."""
    protect_recording(file, db)
    if file.is_dir() or not os.access(file.absolute().parent, os.W_OK):
        raise InputError(f"Cannot write the patch {file}. Name a file in a folder that exists and may be written to.")
    if file.is_file() and file.stat().st_size:
        try:
            read_patch(file)
        except InputError:
            raise InputError(
                f"{file} exists and is no patch, so it is not written over. Give another --output."
            ) from None
    # A proxy may be applying the earlier patch, so only a name that the user gave is used again.
    names = (file.with_name(f"memtap-{number}.patch.toml") for number in range(2, 10_000))
    return file if named or not file.exists() else next(name for name in names if not name.exists())


def _labelled(graph: Graph, batch: Batch) -> list[Labelled]:
    from ..attribution.fix import Labelled, was_patched

    found: list[Labelled] = []
    left_out = Counter[str]()
    for case, verdict in batch.explained:
        if not (wanted := case.expected or case.evidence):
            left_out["with no `expected`, by which a new answer could be graded"] += 1
        elif was_patched(graph, verdict.answer):
            left_out["recorded under a patch. A patch is made from what the agent itself sends"] += 1
        else:
            found.append(Labelled(verdict, wanted, case.user))
    for why, count in left_out.items():
        tell(f"Left out: {counted(count, 'case')} {why}.")
    if not found:
        raise InputError("No case is left to work with.")
    return found


def _try(
    repair: Repair, recording: Recording, db: Address, spending: Spending, options: _Options, patch: Patch | None
) -> tuple[Outcome | None, dict[str, object]]:
    """No outcome in a dry run."""
    from ..attribution.fix import Attributed, Rules

    with _connected(db, spending, options) as (endpoints, proposer):
        scratch, tolerance = repair.scratch(endpoints, options.samples), options.tolerate / 100
        budget = 0 if patch else options.budget or repair.default_budget(scratch, options.rounds)
        cost = repair.cost(scratch, budget, patch)
        account: dict[str, object] = {"cost": spending.cost_shape(cost, endpoints.answers), "spent": None}
        _tell_of_other_calls(endpoints, proposer, remembers=repair.resends_memory_calls(scratch, patch))
        if not spending.agree(cost, endpoints.answers):
            return None, account
        if options.fresh:
            Replies(db).clear()
        leads = Attributed(recording.graph, repair.tuning, proposer)
        with progress_bar("Calling the model", cost.calls) as scratch.calls.progress:
            if patch:
                outcome = repair.verify(scratch, patch, tolerance, repair.reruns)
            else:
                outcome = repair.search(scratch, leads, Rules(options.rounds, budget, tolerance), _tell_of)
        spent = {name: asdict(endpoint.spent) for name, endpoint in endpoints._asdict().items()}
        return outcome._replace(caveats=[*outcome.caveats, *leads.warnings]), account | {"spent": spent}


def _tell_of_other_calls(endpoints: Endpoints, proposer: Endpoint | None, *, remembers: bool) -> None:
    """What the line about the cost does not show."""
    if remembers and endpoints.memory.host != endpoints.answers.host:
        tell(f"Of the calls below, those that extract, update or summarise go to {endpoints.memory.host}.")
    if remembers:
        tell(f"Not in the cost: embeddings of new memories, at {endpoints.embeddings.host}.")
    if proposer:
        tell("Not in the cost: the proposer's calls, one for each guilty prompt in each round.")


@contextmanager
def _connected(db: Address, spending: Spending, options: _Options) -> Generator[tuple[Endpoints, Endpoint | None]]:
    from ..attribution.fix import Endpoints
    from ..attribution.transport import parse_url

    with ExitStack() as stack:
        answers = stack.enter_context(spending.connect(db, _PURPOSE))

        home = (spending.endpoint or "").strip()

        def beside(job: str, url: str | None, model: str | None = None) -> Endpoint:
            """A key goes only to the scheme, host and port that it is for."""
            url = (url or home).strip()
            is_home = parse_url(url, f"--{job}-endpoint")[:2] == parse_url(home, "--endpoint")[:2]
            variable = None if is_home else f"MEMTAP_{job.upper()}_API_KEY"
            return stack.enter_context(replace(spending, endpoint=url, model=model).connect(db, _PURPOSE, variable))

        memory, embeddings = beside("memory", options.memory_endpoint), beside("embedding", options.embedding_endpoint)
        proposer = beside("proposer", home, options.proposer) if options.proposer else None
        yield Endpoints(answers, memory, embeddings), proposer


def _keep(outcome: Outcome, file: Path, *, is_given: bool) -> bool:
    """A rejected patch is written nowhere, but one that was marked verified loses its mark."""
    is_empty = not (outcome.patch.prompts or outcome.patch.searches)
    if is_empty or (outcome.status == "rejected" and not (is_given and read_patch(file).verified)):
        return False
    (mark_patch if is_given else write_patch)(outcome.patch, file)
    return outcome.status != "rejected"


def _report(
    repair: Repair, outcome: Outcome | None, file: Path | None, account: dict[str, object], as_json: bool
) -> None:
    from ..attribution.fix.shapes import lead_shape, outcome_shape
    from .repairs import print_leads, print_outcome

    if as_json:
        shape = outcome_shape(outcome, repair.leads) if outcome else {"leads": list(map(lead_shape, repair.leads))}
        print_json({**shape, "file": file and str(file), **account})
    elif outcome:
        print_outcome(outcome, repair.leads, file)
    else:
        print_leads(repair.leads)


def _tell_of(attempt: Attempt) -> None:
    from .repairs import attempt_line

    tell(attempt_line(attempt))
