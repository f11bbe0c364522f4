"""What production mode stores, and what becomes of flagged answers' verdicts. docs/retention.md gives the method.

Usage: bench_retention.py FOLDER [--window TURNS] [--keep WHAT] [--only PART] [RECORDING...]
FOLDER is one that `bench_attribution.py record` made. Three more recordings are generated there.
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
DAY, DAYS_TURNS = 86_400 * SECOND, 1536
DAYS = {
    "few-facts": (4, (0, 0, 1)),
    "short-sessions": (4, recordings.FACTS),
    "long-sessions": (16, recordings.FACTS),
}
"""Generated recordings: the mean number of turns in a session, and how many facts a turn may tell."""


class Case(NamedTuple):
    answer: Operation
    expected: str


def day_of_traffic(turns: int, facts: Sequence[int]) -> Iterator[list[Exchange]]:
    """Users arrive all day, and each has one session."""
    opener = Agent("", recordings.START)
    opener.open_collection()
    yield opener.take()
    for number in range(users := DAYS_TURNS // turns):
        start = recordings.START + (number + 1) * DAY // users
        yield recordings.cohort(f"day-{number}", start, users=1, width=recordings.WIDE, turns=turns, facts=facts)


def passes(full: Recording, kept: Recording, retention: Retention, flagged: Collection[str]) -> Iterator[Micros]:
    """Gives `kept` the same calls, and yields the moment of each pass.

    A flag is a bare thumbs-down that comes at once. A pass comes just before it, unless there was one in the last
    quarter of a window, as a proxy would have it. Other passes would change nothing that is measured.
    """
    flags, last, waiting = {exchange_of(id): id for id in flagged}, full.journal.last_seq(), list[Exchange]()
    due_at = 0
    for entry in full.journal.entries(0, last):
        waiting += filter(None, [full.journal.get(entry.id)])
        if (entry.id in flags and entry.ended_at >= due_at) or entry.seq == last:
            kept.journal.append(waiting)
            waiting.clear()
            prune(kept, retention, moment=entry.ended_at)
            due_at = entry.ended_at + retention.max_age // 4
            yield entry.ended_at
        if entry.id in flags:
            kept.journal.feedback.add(Feedback(flags[entry.id], entry.ended_at))


def beliefs(graph: Graph) -> set[object]:
    return {(v.scope.user, v.memory, v.text, v.written_by) for v in graph.memories.live(END_OF_TIME - 1)}


def faults(graph: Graph) -> set[tuple[str, str]]:
    return {(finding.rule, id) for finding in checks.check(graph) for id in finding.guilty}


def storage(full: Recording, scratch: Path, retention: Retention) -> str:
    answers = [answer.id for answer in full.graph.operations.newest(answers=True)]
    flagged = random.Random(0).sample(answers, round(len(answers) * FLAGGED_SHARE))
    with Recording.open(scratch / "storage.db", create=True) as kept:
        list(passes(full, kept, retention, flagged))
        found = faults(kept.graph)
        return (
            f"{len(flagged)} of {len(answers)} answers flagged; {kept.journal.count()} of {full.journal.count()} calls "
            f"kept; {full.size() / 1e6:.1f} MB to {kept.size() / 1e6:.2f} MB, {1 - kept.size() / full.size():.1%} less "
            f"(the journal alone {1 - kept.journal.size() / full.journal.size():.1%}); "
            f"beliefs {'the same' if beliefs(kept.graph) == beliefs(full.graph) else 'CHANGED'}; "
            f"check finds {len(found)} faults, {len(found - faults(full.graph))} of them not in the full recording"
        )


def verdicts(full: Recording, scratch: Path, retention: Retention, cases: Sequence[Case]) -> Counter[str]:
    """Each answer is explained once it has left the window, and its flag is then taken back."""
    tally, waiting = Counter[str](), sorted(cases, key=lambda case: case.answer.ended_at)
    with Recording.open(scratch / "verdicts.db", create=True) as kept:

        def compare_up_to(moment: Micros) -> None:
            while waiting and waiting[0].answer.ended_at < moment:
                answer, expected = waiting.pop(0)
                before = explain(full.graph, answer, expected=expected)
                after = explain(kept.graph, kept.graph.operations[answer.id], expected=expected)
                kept.journal.feedback.add(Feedback(answer.id, answer.ended_at, wrong=False))
                outcome = "undetermined" if after.stage == "undetermined" else "different"
                outcome = "same" if blame(before) == blame(after) else outcome
                said = when_said(before, retention.max_age)
                if outcome == "different" or (outcome, said) == ("undetermined", IN_WINDOW):
                    print(f"  {answer.id} {said}: {brief(before)}, then {brief(after)}")
                tally.update([f"{said}: {outcome}", f"{before.stage}: {outcome}"])

        for moment in passes(full, kept, retention, [case.answer.id for case in cases]):
            compare_up_to(moment - retention.max_age)
        prune(kept, retention, moment=cases[-1].answer.ended_at + DAY)
        compare_up_to(END_OF_TIME)
    return tally


def brief(verdict: Verdict) -> str:
    return f"{verdict.stage} {verdict.cause.id if verdict.cause else '-'} at {verdict.confidence}"


def blame(verdict: Verdict) -> tuple[str, str | None]:
    return verdict.stage, verdict.cause and verdict.cause.id


def when_said(verdict: Verdict, window: Micros) -> str:
    tellings = (step for each in (verdict, *verdict.facts) for step in each.steps if step.name == "said")
    said = [step.operation.started_at for step in tellings if step.operation]
    if not said:
        return "(no source)"
    return IN_WINDOW if min(said) >= verdict.answer.started_at - window else "(said before it)"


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
            recordings.record(path, day_of_traffic(*DAYS[name]))
        with Recording.open(path) as full, tempfile.TemporaryDirectory() as scratch:
            catch_up(full)
            starts = [answer.started_at for answer in full.graph.operations.newest(answers=True)]
            window = production.max_age if name in DAYS else given.window * (starts[0] - starts[-1]) // len(starts)
            retention = replace(production, max_age=window)
            if given.only != "verdicts":
                print(f"{name}: {storage(full, Path(scratch), retention)}", flush=True)
            cases = [Case(find_operation(full.graph, c.operation), c.expected) for c, _ in pairs if c.db == path.name]
            if cases and given.only != "storage":
                total += verdicts(full, Path(scratch), retention, cases)
    for outcome, count in sorted(total.items()):
        print(f"{count:5}  {outcome}")


if __name__ == "__main__":
    main()
