"""`memtap stress`."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..address import Address, local_file
from ..errors import InputError
from ..store.database import exists
from ..text import counted
from .output import json_option, print_json, tell
from .session import open_recording, progress_bar
from .settings import Settings
from .spending import Amount
from .verdicts import open_judge, with_judge

if TYPE_CHECKING:
    from ..stress.ledger import Ledger
    from ..stress.plan import Model, Plan
    from ..stress.results import Results
    from ..stress.systems import Choice
    from ..stress.tasks import Group, Task

_ROWS = 20
_INTERRUPTED = 130
_RESUME = "All that was finished is kept. Run the same command to go on."
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--system",
    "systems",
    metavar="NAME[=URL]",
    multiple=True,
    help="long-context, rag-chroma, rag-qdrant, mem0, evermemos, amem, simplemem, structmem, or your own as "
    "module:Class or file.py:Class. URL is its server. May be repeated.",
)
@click.option("--endpoint", metavar="BASE_URL", help="The OpenAI-compatible API that answers, or `stand-in`.")
@click.option("--model", metavar="NAME", help="Its model.")
@click.option("--memory-endpoint", metavar="BASE_URL", help="For the system's own model.  [default: --endpoint]")
@click.option("--memory-model", metavar="NAME", help="That model.  [default: --model]")
@click.option("--embedding-endpoint", metavar="BASE_URL", help="For embeddings.  [default: --endpoint]")
@click.option("--embedding-model", metavar="NAME", help="The model that embeds.")
@click.option(
    "--task",
    "tasks",
    metavar="NAME",
    multiple=True,
    help="conditional-easy, conditional-hard, coexisting, persona or long-hop. May be repeated.  [default: all]",
)
@click.option(
    "--data",
    metavar="PATH",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A MemFail CSV file, or a folder of them. May be repeated.  [default: generated rows]",
)
@click.option(
    "--rows", metavar="N", type=click.IntRange(1, 2000), help=f"Of each task.  [default: {_ROWS}, or a file's]"
)
@click.option("--seed", metavar="N", type=int, help="For generated rows.  [default: 0]")
@click.option("--store-size", metavar="N", type=click.IntRange(1), help="The most rows that share one store.")
@click.option("-k", "--k", "ks", metavar="N[,N...]", multiple=True, help="Memories to ask for.  [default: 5]")
@click.option("--fail-under", metavar="SHARE", help="Exit with 1 if any score is below this, such as 0.8 or 80%.")
@click.option("--html", metavar="FILE", type=_FILE, help="Write the results as one page with plots.")
@click.option("--cases-out", metavar="FILE", type=_FILE, help="Write the answers as cases for report, replay and fix.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=Amount(0, 86_400, min_open=True),
    default=60,
    show_default=True,
    help="For each model call.",
)
@click.option("--restart", is_flag=True, help="Drop the earlier results of the systems that are named.")
@click.option("--dry-run", is_flag=True, help="Show the size of the run, and send nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before the run.")
@json_option
@with_judge
def stress(
    settings: Settings,
    fail_under: str | None,
    html: Path | None,
    cases_out: Path | None,
    restart: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Put memory systems through MemFail's five tasks, and trace each failure to an operation.

    It runs only on the systems and endpoints that you name; the key comes from MEMTAP_STRESS_API_KEY.
    The same command resumes a run that stopped. To try it with no key:

    \b
      memtap stress --system rag-chroma --endpoint stand-in
    """
    from ..stress.ledger import Ledger
    from ..stress.results import results
    from ..stress.run import run, work_left

    plan, least = _plan(**flags), _share(fail_under)
    _check_outputs(settings.db, _inputs(plan, flags["data"]), html, cases_out)
    ledger = Ledger(settings.db)
    is_shared = exists(ledger.db) and not ledger.is_begun
    restarted = [system.name for system in plan.systems] if restart else []
    if restart:
        ledger.forget(restarted)
    ledger.check(plan.settings())
    with open_judge(settings) as judge:
        size = _size(plan, ledger)
        if is_shared:
            tell(f"The run will be added to the recording {ledger.db}. To keep it apart, give another --db.")
        if dry_run:
            return print_json(size) if as_json else None
        if size["questions_left"] and not yes and (is_shared or not _is_harmless(plan)):
            _ask_first()
        try:
            with ledger.held(plan.settings(), restart=restarted):
                problems: list[str] = []
                if (left := work_left(plan, ledger)).questions:
                    with progress_bar("Stressing", sum(left)) as advance:
                        problems = run(plan, ledger, tell, advance)
                answered = size["questions"] - work_left(plan, ledger).questions
                with open_recording(settings.db) as recording, progress_bar("Grading", answered) as advance:
                    found = results(
                        plan,
                        ledger,
                        recording.graph,
                        judge,
                        judge_model=settings.judge_model,
                        least=least,
                        problems=problems,
                        advance=advance,
                    )
        except KeyboardInterrupt:
            tell(f"Interrupted. {_RESUME}")
            raise click.exceptions.Exit(_INTERRUPTED) from None
    _deliver(found, html, cases_out, as_json)
    for problem in found.problems:
        tell(f"Error: {problem}")
    if found.problems or not found.complete:
        tell(_RESUME.replace("the same command", "the same command, without --restart,") if restart else _RESUME)
        raise click.exceptions.Exit(2)
    if found.threshold and found.threshold.missed:
        raise click.exceptions.Exit(1)
    return None


# From flags to a plan


def _plan(
    systems: Sequence[str],
    tasks: Sequence[str],
    data: Sequence[Path],
    rows: int | None,
    seed: int | None,
    store_size: int | None,
    ks: Sequence[str],
    timeout: float,
    **named: str | None,
) -> Plan:
    from ..stress.plan import Plan

    chosen = _systems(systems)
    if not named["endpoint"]:
        raise InputError(
            "Name the answering model with --endpoint BASE_URL and --model NAME. memtap calls no address that you "
            "did not name. To try the plumbing with no model, give --endpoint stand-in."
        )
    reader = _model("", named["endpoint"], named["model"], None)
    memory = _model("memory", named["memory_endpoint"], named["memory_model"] or named["model"], reader)
    embedder = _model("embedding", named["embedding_endpoint"], named["embedding_model"], reader)
    plan = Plan(chosen, _groups(tasks, data, rows, seed, store_size), _ks(ks), reader, memory, embedder, timeout)
    # A user's own system may name its models itself.
    for part, model in replace(plan, systems=tuple(system for system in chosen if system.adapter)).models.items():
        if not model.name:
            flag = "--model" if part == "answering" else f"--{part}-model"
            raise InputError(f"Name the {part} model at {model.host} with {flag} NAME.")
    return plan


def _systems(specs: Sequence[str]) -> tuple[Choice, ...]:
    from msgspec import structs

    from ..stress.plan import address
    from ..stress.systems import ADAPTERS, choose

    if not specs:
        raise InputError(f"Name a system with --system: {', '.join(ADAPTERS)}, or module:Class or file.py:Class.")
    chosen: dict[str, Choice] = {}
    for spec in specs:
        for system in map(choose, [spec] if ":" in spec else _words([spec])):
            system = structs.replace(system, target=system.target and address(system.target, "--system"))
            if chosen.setdefault(system.name, system) != system:
                raise InputError(f"Two systems are called {system.name}. Run them with a --db each.")
            system.require()
    return tuple(chosen.values())


def _model(part: str, endpoint: str | None, name: str | None, reader: Model | None) -> Model:
    """The answering endpoint's key goes to no other host."""
    from ..stress.plan import KEY_VARIABLE, STAND_IN, Model, address

    url = endpoint.strip() if endpoint else reader.endpoint if reader else ""
    if url == STAND_IN:
        return Model(STAND_IN, STAND_IN)
    url = re.sub(r"/(?:chat/completions|embeddings)$", "", address(url, f"--{part}{'-' * bool(part)}endpoint"))
    own = f"MEMTAP_STRESS_{part.upper()}_API_KEY"
    is_shared = reader is None or (url.split("/")[:3] == reader.endpoint.split("/")[:3] and own not in os.environ)
    return Model(url, (name or "").strip(), KEY_VARIABLE if is_shared else own)


def _groups(
    names: Sequence[str], data: Sequence[Path], count: int | None, seed: int | None, most: int | None
) -> tuple[Group, ...]:
    from ..stress.generated import generate
    from ..stress.published import read_published
    from ..stress.tasks import TASKS, grouped

    wanted = [name.lower().replace("_", "-") for name in _words(names)]
    if unknown := [name for name in wanted if name not in (*TASKS, "conditional")]:
        raise InputError(f"There is no task called {unknown[0]!r}. The tasks are {', '.join(TASKS)}.")
    tasks: list[Task] = [task for task in TASKS if not wanted or {task, task.partition("-")[0]} & set(wanted)]
    if not data:
        return tuple(
            group for task in tasks for group in grouped(task, generate(task, count or _ROWS, seed or 0), most)
        )
    if seed is not None:
        raise InputError("--seed is for generated rows, so it has no effect with --data. Leave one out.")
    read = read_published([path.expanduser() for path in data])
    if missing := [name for name in wanted if not any(task.startswith(name) for task in read)]:
        raise InputError(f"--data holds no rows of {missing[0]}. It has {', '.join(read)}.")
    return tuple(group for task in tasks if task in read for group in grouped(task, read[task][:count], most))


def _words(values: Sequence[str]) -> list[str]:
    return re.findall(r"[^,\s]+", " ".join(values))


def _ks(values: Sequence[str]) -> tuple[int, ...]:
    words = _words(values or ["5"])
    if not words or not all(re.fullmatch(r"[1-9][0-9]{0,3}", word) for word in words):
        raise InputError(f"-k needs whole numbers from 1 to 9999, as in -k 3,5,10. It was given {' '.join(values)!r}.")
    return tuple(sorted(set(map(int, words))))


def _share(text: str | None) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*(%?)\s*", text)
    if not found or (share := float(found[1]) / (100 if found[2] else 1)) > 1:
        raise InputError(f"--fail-under needs a share such as 0.8 or 80%. It was given {text!r}.")
    return share


def _inputs(plan: Plan, data: Sequence[Path]) -> list[Path]:
    from ..stress.published import files_in

    files = (file for path in map(Path.expanduser, data) for file in (files_in(path) if path.is_dir() else [path]))
    return [*files, *filter(None, (system.file() for system in plan.systems))]


def _check_outputs(db: Address, inputs: Sequence[Path], *outputs: Path | None) -> None:
    """Now, and not after an hour's run."""
    from ..export.files import protect_recording

    folder = local_file(db, "stress")
    if isinstance(db, Path) and db.is_dir():
        raise InputError(f"{db} is a folder. Give --db the path of a file.")
    taken = {path.resolve() for path in inputs}
    for path in (db if isinstance(db, Path) else folder, *filter(None, outputs)):
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
    for path in filter(None, outputs):
        if str(path) == "-":
            raise InputError("--html and --cases-out need a file's name. For standard output, use --json.")
        protect_recording(path, db)
        if path.resolve() in taken or folder.resolve() in path.resolve().parents:
            raise InputError(f"{path} is another file of this run. Choose another name.")
        taken.add(path.resolve())


# Before and after


def _size(plan: Plan, ledger: Ledger) -> dict[str, Any]:
    """Shown as well."""
    from ..stress.run import work_left
    from ..stress.tasks import digest

    left, tasks = work_left(plan, ledger), dict[str, object]()
    for task in plan.tasks:
        groups = [group for group in plan.groups if group.task == task]
        told, asked = sum(len(g.told) for g in groups), sum(len(g.questions) for g in groups)
        tasks[task] = {"stores": len(groups), "conversations": told, "questions": asked, "digest": digest(groups)}
    questions = sum(len(group.questions) * len(plan.ks_of(system)) for system, group in plan.stores())
    names = ", ".join(system.name + (f" at {system.target}" if system.target else "") for system in plan.systems)
    tell(f"Systems: {names}. Tasks: {', '.join(plan.tasks)}. k: {', '.join(map(str, plan.ks))}.")
    for part, model in plan.models.items():
        tell(f"The {part} model: {model}.")
    done = f" {counted(questions - left.questions, 'answer')} in {ledger.db} will be kept, unless you --restart."
    tell(
        f"To do: {counted(left.conversations, 'conversation')} to store, with whatever calls the systems make, and "
        f"{counted(left.questions, 'question')} to answer.{done * (left.questions < questions)}"
    )
    return {
        "systems": [system.name for system in plan.systems],
        "tasks": tasks,
        "ks": plan.ks,
        "questions": questions,
        "conversations_left": left.conversations,
        "questions_left": left.questions,
    }


def _is_harmless(plan: Plan) -> bool:
    """With only the stand-in and embedded stores of ours, there is nothing to pay for and nothing to touch."""
    from ..stress.plan import STAND_IN

    scripted = all(model.endpoint == STAND_IN for model in plan.models.values())
    return scripted and all(system.adapter and not system.target for system in plan.systems)


def _ask_first() -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("Nothing was sent. Add --yes to accept this run.")
    if not click.confirm("Run?", err=True):
        raise InputError("Nothing was sent.")


def _deliver(found: Results, html: Path | None, cases: Path | None, as_json: bool) -> None:
    import msgspec

    from ..export.files import whole_file
    from ..stress.results import cases_of

    if as_json:
        print_json(msgspec.to_builtins(found))
    elif found.answers:
        from .scores import print_results

        print_results(found)
    if html and found.answers:
        from ..web.stress import page

        with whole_file(html) as file:
            file.write(page(found).encode())
        tell(f"The page is in {html}.")
    if cases and found.answers:
        rows, left_out = cases_of(found.answers)
        with whole_file(cases) as file:
            file.writelines(json.dumps(row).encode() + b"\n" for row in rows)
        unlike = f" {counted(left_out, 'right answer')} left out: `explain` would take such a reply for wrong."
        tell(f"{counted(len(rows), 'case')} written to {cases}.{unlike * bool(left_out)}")
