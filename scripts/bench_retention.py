"""What production mode stores, and what becomes of flagged answers' verdicts. docs/retention.md gives the method.

Usage: bench_retention.py FOLDER [--window TURNS] [--keep WHAT] [--only PART] [RECORDING...]
FOLDER is one that `bench_attribution.py record` made. Two more recordings are generated there.
"""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from memtap.attribution import checks, explain
from memtap.attribution.lookup import find_operation
from memtap.cli.policy import MODES
from memtap.model import END_OF_TIME, SECOND, Exchange, Feedback, Micros, Operation, Verdict, exchange_of
from memtap.recorder.derive import catch_up
from memtap.recorder.policy import Retention
from memtap.recorder.retention.pruning import prune
from memtap.store import Graph, Recording
from msgspec.structs import replace

# Last in the path, so that the root's modules shadow no library.
sys.path.append(str(Path(__file__).resolve().parent.parent))

from scripts.bench.cases import read_cases
from scripts.scale import recordings
from scripts.scale.agent import Agent

FLAGGED_SHARE = 0.01
IN_WINDOW = "(said in the window)"
CASES = 25
"""Of each recording. Every flag costs a pass."""
DAY, DAYS_TURNS = 86_400 * SECOND, 1536
DAYS = {"short-sessions": 4, "long-sessions": 16}
"""Generated recordings, with the mean number of turns in a session."""


class Case(NamedTuple):
    answer: Operation
    expected: str


def day_of_traffic(turns: int) -> Iterator[list[Exchange]]:
    """Users arrive all day, and each has one session."""
    opener = Agent("", recordings.START)
    opener.open_collection()
    yield opener.take()
    for number in range(users := DAYS_TURNS // turns):
        start = recordings.START + (number + 1) * DAY // users
        yield recordings.cohort(f"day-{number}", start, users=1, width=recordings.WIDE, turns=turns)


def in_production(full: Recording, path: Path, retention: Retention, flagged: Collection[str]) -> Recording:
    """The same calls. A flag is a bare thumbs-down, and comes just after a pass, when the window holds the least."""
    flags, last = {exchange_of(id): id for id in flagged}, full.journal.last_seq()
    kept, waiting = Recording.open(path, create=True), list[Exchange]()
    for entry in full.journal.entries(0, last):
        waiting += filter(None, [full.journal.get(entry.id)])
        if entry.id in flags or entry.seq == last:
            kept.journal.append(waiting)
            waiting.clear()
            prune(kept, retention, moment=entry.ended_at)
        if entry.id in flags:
            kept.journal.feedback.add(Feedback(flags[entry.id], entry.ended_at))
    return kept


def beliefs(graph: Graph) -> set[object]:
    return {(v.scope.user, v.memory, v.text, v.written_by) for v in graph.memories.live(END_OF_TIME - 1)}


def faults(graph: Graph) -> set[tuple[str, str]]:
    return {(finding.rule, id) for finding in checks.check(graph) for id in finding.guilty}


def storage(full: Recording, scratch: Path, retention: Retention) -> str:
    answers = [answer.id for answer in full.graph.operations.newest(answers=True)]
    flagged = random.Random(0).sample(answers, round(len(answers) * FLAGGED_SHARE))
    with in_production(full, scratch / "storage.db", retention, flagged) as kept:
        found = faults(kept.graph)
        return (
            f"{len(flagged)} of {len(answers)} answers flagged; {kept.journal.count()} of {full.journal.count()} calls "
            f"kept; {full.size() / 1e6:.1f} MB to {kept.size() / 1e6:.2f} MB, {1 - kept.size() / full.size():.1%} less "
            f"(the journal alone {1 - kept.journal.size() / full.journal.size():.1%}); "
            f"beliefs {'the same' if beliefs(kept.graph) == beliefs(full.graph) else 'CHANGED'}; "
            f"check finds {len(found)} faults, {len(found - faults(full.graph))} of them not in the full recording"
        )


def verdicts(full: Recording, scratch: Path, retention: Retention, cases: Sequence[Case]) -> Counter[str]:
    tally = Counter[str]()
    with in_production(full, scratch / "verdicts.db", retention, [case.answer.id for case in cases]) as kept:
        for answer, expected in cases:
            before = explain(full.graph, answer, expected=expected)
            after = explain(kept.graph, kept.graph.operations[answer.id], expected=expected)
            outcome = "same" if blame(before) == blame(after) else after.stage
            outcome = outcome if outcome in ("same", "undetermined") else "different"
            said = when_said(before, retention.max_age)
            if outcome == "different" or (outcome, said) == ("undetermined", IN_WINDOW):
                print(f"  {answer.id}: {blame(before)} at {before.confidence}, {blame(after)} at {after.confidence}")
            tally[f"{said}: {outcome}"] += 1
            tally[f"{before.stage}: {outcome}"] += 1
    return tally


def blame(verdict: Verdict) -> tuple[str, str | None]:
    return verdict.stage, verdict.cause and verdict.cause.id


def when_said(verdict: Verdict, window: Micros) -> str:
    tellings = (step for each in (verdict, *verdict.facts) for step in each.steps if step.name == "said")
    said = [step.operation.started_at for step in tellings if step.operation]
    if not said:
        return "(no source)"
    return IN_WINDOW if min(said) >= verdict.answer.started_at - window else "(said before it)"


def apart(cases: Sequence[Case], window: Micros) -> list[Case]:
    """So far apart that no flag keeps a part of another's window."""
    chosen: list[Case] = []
    for case in random.Random(0).sample(cases, len(cases)):
        rivals = (other.answer for other in chosen if other.answer.scope.user == case.answer.scope.user)
        if all(abs(other.started_at - case.answer.started_at) > 2 * window for other in rivals):
            chosen.append(case)
    return chosen[:CASES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--window", type=int, default=10, help="in turns, since these recordings have no pauses")
    parser.add_argument("--keep", help="in place of production's")
    parser.add_argument("--only", choices=["storage", "verdicts"])
    given = parser.parse_intermixed_args()
    production, pairs, total = MODES["production"].retention, read_cases(given.folder), Counter[str]()
    production = replace(production, keep=tuple(given.keep.split(","))) if given.keep else production
    for name in given.names or [*DAYS, *sorted({Path(case.db).stem for case, _ in pairs})]:
        path = given.folder / f"{name}.db"
        if name in DAYS and not path.exists():
            recordings.record(path, day_of_traffic(DAYS[name]))
        with Recording.open(path) as full, tempfile.TemporaryDirectory() as scratch:
            catch_up(full)
            starts = [answer.started_at for answer in full.graph.operations.newest(answers=True)]
            window = production.max_age if name in DAYS else given.window * (starts[0] - starts[-1]) // len(starts)
            retention = replace(production, max_age=window)
            if given.only != "verdicts":
                print(f"{name}: {storage(full, Path(scratch), retention)}", flush=True)
            cases = [Case(find_operation(full.graph, c.operation), c.expected) for c, _ in pairs if c.db == path.name]
            if cases and given.only != "storage":
                total += verdicts(full, Path(scratch), retention, apart(cases, window))
    for outcome, count in sorted(total.items()):
        print(f"{count:5}  {outcome}")


if __name__ == "__main__":
    main()
