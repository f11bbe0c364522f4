"""The benchmark's commands."""

from __future__ import annotations

from pathlib import Path
from random import Random

import click

from . import report
from .baseline import walk_backward
from .cases import STAGES, read_cases
from .embedders import EMBEDDERS
from .explaining import derive, explain_all, seconds_to_explain
from .labels import agreement
from .locomo import labels_file, locomo_stories, read_samples
from .memfail import memfail_stories
from .rewording import WordNet, reworded
from .scoring import majority
from .tables import table

SPLITS = {"tune": (("conv-26", "conv-30", "conv-41"), 0), "report": (("conv-42", "conv-43"), 1)}
"""LoCoMo's conversations, and the parity of MemFail's rows."""

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.group()
def cli() -> None:
    """Measures how often `memtap explain` names the right stage and cause. docs/benchmark.md gives the method."""


@cli.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--locomo", type=_FILE, required=True, help="A file laid out like locomo10.json.")
@click.option("--memfail", type=_FOLDER, required=True, help="The folder of MemFail's five CSV files.")
@click.option("--split", type=click.Choice(list(SPLITS)), required=True)
@click.option("--conversation", "conversations", multiple=True, help="In place of the split's conversations.")
@click.option("--blind", is_flag=True, help="Hide a backend from the proxy, or cut gaps into the recording.")
@click.option("--run", "only", multiple=True, help="Only this agent, or this kind of blindness.")
@click.option("--per-stage", default=30, show_default=True, help="How many cases of each stage are scored.")
@click.option("--embedder", type=click.Choice(EMBEDDERS), default="minilm", show_default=True)
@click.option("--cache", type=click.Path(path_type=Path), help="Where MiniLM's vectors are kept.  [default: in FOLDER]")
@click.option("--jobs", default=2, show_default=True)
@click.option("--seed", default=0, show_default=True, help="Another seed gives each question another plant.")
def record(
    folder: Path,
    locomo: Path,
    memfail: Path,
    split: str,
    conversations: tuple[str, ...],
    blind: bool,
    only: tuple[str, ...],
    per_stage: int,
    embedder: str,
    cache: Path | None,
    jobs: int,
    seed: int,
) -> None:
    """Drive the agents through memtap, and write the journals, the cases and the truth to FOLDER."""
    from . import record as recording  # Its clients are slow to import, and scoring needs none.

    names, parity = SPLITS[split]
    stories = locomo_stories(locomo, conversations or names), memfail_stories(memfail, parity)
    runs = recording.blind_runs(*stories) if blind else recording.main_runs(*stories)
    if unknown := set(only) - {run.name for run in runs}:
        raise ValueError(f"There is no run {min(unknown)}. Choose from {', '.join(run.name for run in runs)}.")
    runs = [run for run in runs if run.name in only or not only]
    cache = cache or folder / "vectors.sqlite"
    pairs = recording.record(runs, folder, embedder=embedder, cache=cache, per_stage=per_stage, jobs=jobs, seed=seed)
    click.echo(recording.counts(pairs))


@cli.command()
@click.argument("folder", type=_FOLDER)
@click.option("--rebuild", is_flag=True, help="Derive the graphs again first, after a change to lineage.")
@click.option("--all", "everything", is_flag=True, help="Every recorded case, though the stages are then unbalanced.")
@click.option("--stage", "stages", type=click.Choice(STAGES), multiple=True, help="Only cases of this true stage.")
@click.option("--run", "runs", multiple=True, help="Only this agent, or this kind of blindness.")
@click.option("--reword", "wordnet", type=_FOLDER, help="Reword the expected answers, with WordNet 3.0 from here.")
@click.option("--baselines/--no-baselines", default=True)
@click.option("--misses", is_flag=True, help="List each miss, with its texts. Not for a held-out split.")
@click.option("--jobs", default=2, show_default=True)
def score(
    folder: Path,
    rebuild: bool,
    everything: bool,
    stages: tuple[str, ...],
    runs: tuple[str, ...],
    wordnet: Path | None,
    baselines: bool,
    misses: bool,
    jobs: int,
) -> None:
    """Run `memtap explain` on the cases in FOLDER, and compare its verdicts with the truth."""
    pairs = [(case, truth) for case, truth in read_cases(folder) if not runs or Path(case.db).stem in runs]
    blind = any(truth.hidden for _, truth in pairs)
    pairs = [(c, t) for c, t in pairs if (t.balanced or everything or blind) and t.stage in (stages or STAGES)]
    pairs = reworded(pairs, WordNet(wordnet)) if wordnet else pairs
    if not pairs:
        raise ValueError(f"No case in {folder} fits these flags.")
    derive(folder, pairs, rebuild=rebuild, jobs=jobs)
    results = explain_all(folder, pairs, jobs)
    for result in sorted(results, key=lambda r: (STAGES.index(r.truth.stage), r.verdict.stage)) if misses else ():
        right = result.stage_is_right if blind else result.is_right
        if not right and not (result.abstains and (blind or wordnet)):
            click.echo(report.describe_miss(result, folder) + "\n")
    if blind:
        click.echo(report.blind_scores(results))
        return
    others = {"majority": majority(results), "walk backward": walk_backward(folder, pairs)} if baselines else {}
    click.echo(report.scores(results, others, by_plant=misses))


@cli.command()
@click.argument("folder", type=_FOLDER)
@click.argument("target", type=click.Path(file_okay=False, path_type=Path))
@click.option("--redact", "detectors", default="all", show_default=True, help="As `memtap serve` takes it.")
@click.option("--values", is_flag=True, help="List each value that was replaced.")
def redact(folder: Path, target: Path, detectors: str, values: bool) -> None:
    """Copy FOLDER to TARGET as `memtap serve --redact` would have recorded it. `score TARGET` then works."""
    from .redacting import redact_all

    click.echo(redact_all(folder, target, detectors, values=values))


@cli.command("redact-cost")
@click.argument("folder", type=_FOLDER)
@click.option("--redact", "detectors", default="all", show_default=True)
@click.option("--calls", default=300, show_default=True, help="From the middle of each recording.")
def redact_cost(folder: Path, detectors: str, calls: int) -> None:
    """Compare the recorder's CPU time for a call with and without redaction."""
    from .redacting import costs

    click.echo(costs(folder, detectors, calls))


@cli.command()
@click.argument("folder", type=_FOLDER)
@click.option("--turns", default=600, show_default=True, help="Only histories of at least this many turns.")
@click.option("--cases", "count", default=40, show_default=True)
def timing(folder: Path, turns: int, count: int) -> None:
    """Time whole `memtap explain` processes, one at a time, on the longest histories in FOLDER."""
    pairs = [(case, truth) for case, truth in read_cases(folder) if truth.turns >= turns]
    if not pairs:
        raise ValueError(f"No history in {folder} has {turns} turns.")
    pairs = Random(0).sample(pairs, min(count, len(pairs)))
    derive(folder, pairs, rebuild=False, jobs=1)
    click.echo(report.timings([(truth, seconds_to_explain(folder, case)) for case, truth in pairs]))


@cli.command()
@click.option("--locomo", type=_FILE, required=True)
@click.argument("conversations", nargs=-1, required=True)
def labels(locomo: Path, conversations: tuple[str, ...]) -> None:
    """Compare the word rule with the labels files of these conversations."""
    rows = [
        [sample.sample_id, *agreement(sample.qa, sample.texts(), labels_file(locomo, sample))]
        for sample in read_samples(locomo, conversations)
    ]
    click.echo(table(["Conversation", "Taken by the rule, and labelled", "Same turns and carriers"], rows))


def main() -> None:
    try:
        cli()
    except (OSError, ValueError, RuntimeError) as error:
        raise SystemExit(f"Error: {error}") from error
