"""Measures how often the rule M18 fires on simulated extractions. docs/benchmark.md gives the method.

Users differ in how much they talk and tell, and have moods that last. Each draws facts from a stock of their own, so
duplicates rise by themselves. The calls go through the rule's own code from the point where it has read the graph.
Given RECORDINGS, it plants changes in their extractions instead.
"""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import click
from memtap.attribution.drift import Call, extractors, read_calls, shifts
from memtap.attribution.drift.calls import Job
from memtap.attribution.drift.instructions import Prompt
from memtap.model import END_OF_TIME, SECOND, Fate
from memtap.store import Recording
from msgspec.structs import replace

_PROMPTS = [Prompt("", frozenset({f"Extract memories, as extractor {number}"})) for number in range(2)]


@dataclass(frozen=True)
class Scenario:
    """What happens at one moment, somewhere in the middle half of a run."""

    kept: float = 1.0
    """From then on, the chance that a fact is extracted."""
    rejected: float = 0.1
    """From then on, the chance that a new candidate is rejected."""
    burst: bool = False
    """One user sends a quarter of the run's calls in a row, with nothing to remember in them."""
    mix: bool = False
    """Those who tell least begin to talk six times as often."""
    stock: int = 400
    """The facts that a user has to tell."""
    omits_known: bool = False
    """The extractor leaves out what is stored already, so that yield falls as the store fills."""
    second_extractor: bool = False
    """It finds a third as much, and its share of the calls goes from 20% to 80%."""
    questions: bool = False
    """Everybody turns from telling to asking."""
    newcomers: float = 1.0
    """How much users who arrive later tell, in as many words."""


HEALTHY = {
    "Nothing": Scenario(),
    "A burst by one user": Scenario(burst=True),
    "Quiet users talk more": Scenario(mix=True),
    "Duplicates rise as stores fill": Scenario(stock=25),
    "Yield falls as stores fill": Scenario(stock=25, omits_known=True),
    "A second extractor's share grows": Scenario(second_extractor=True),
    "Users turn to asking": Scenario(questions=True),
    "Newcomers have half as much to tell": Scenario(newcomers=0.5),
}
SHIFTED = {
    "Yield falls by 80%": Scenario(kept=0.2),
    "Yield falls by 50%": Scenario(kept=0.5),
    "Yield falls by 50%, with a burst": Scenario(kept=0.5, burst=True),
    "Yield falls by 20%": Scenario(kept=0.8),
    "Rejections go from 10% to 40%": Scenario(rejected=0.4),
}


@dataclass(frozen=True)
class Population:
    users: int
    calls: int
    stay: int | None = None
    """The mean number of calls after which a user leaves and another comes."""


POPULATIONS = {
    "1 user, 200 calls": Population(1, 200),
    "8 users, 400": Population(8, 400),
    "25 users, 1,200": Population(25, 1200),
    "40 users, 2,000": Population(40, 2000),
    "Short visits, 800": Population(10, 800, stay=12),
    "Short visits, 2,000": Population(10, 2000, stay=12),
}


@dataclass
class User:
    name: str
    tells: float
    talks: float
    wordy: float = 1.0
    mood: float = 1.0
    known: set[int] = field(default_factory=set)


def simulate(scenario: Scenario, population: Population, rng: random.Random) -> tuple[list[Call], int]:
    """The calls, and the position of the moment."""

    def arrive(number: int, share: float = 1.0) -> User:
        return User(f"user-{number}", share * rng.lognormvariate(0.2, 0.5), rng.lognormvariate(0, 0.7), 1 / share)

    users, calls = [arrive(-number) for number in range(population.users)], list[Call]()
    moment = rng.randrange(population.calls // 4, population.calls * 3 // 4)
    burster, weights = rng.choice(users), list[float]()
    for number in range(population.calls):
        late = number >= moment
        if number in (0, moment) or population.stay:
            weights = [*accumulate(u.talks * (6 if scenario.mix and late and u.tells < 1 else 1) for u in users)]
        [user] = rng.choices(users, cum_weights=weights)
        second = scenario.second_extractor and rng.random() < (0.8 if late else 0.2)
        setup = Job("add"), "old", _PROMPTS[second]
        if scenario.burst and number == moment:
            calls += [Call("", 0, burster.name, None, *setup, 100, ())] * (population.calls // 4)
        if rng.random() < 0.15:
            user.mood = rng.lognormvariate(-0.1, 0.45)
        asking = 0.2 if scenario.questions and late else 1.0
        facts = [rng.randrange(scenario.stock) for _ in range(_poisson(rng, user.tells * user.mood * asking))]
        told = round(40 * len(facts) * user.wordy + rng.expovariate(1 / 50) * asking)
        kept = (scenario.kept if late else 1.0) / (3 if second else 1)
        found = [fact for fact in facts if rng.random() < kept and not (scenario.omits_known and fact in user.known)]
        fates = tuple(_fate(user, fact, rng.random() < (scenario.rejected if late else 0.1)) for fact in found)
        calls.append(Call("", 0, user.name, None, *setup, told, fates))
        if population.stay and rng.random() < 1 / population.stay:
            users[users.index(user)] = arrive(number + 1, scenario.newcomers if late else 1.0)
    return [replace(call, id=str(number), at=number * SECOND) for number, call in enumerate(calls)], moment


def _fate(user: User, fact: int, rejected: bool) -> Fate:
    if fact in user.known:
        return "duplicate"
    if rejected:
        return "rejected"
    user.known.add(fact)
    return "stored"


def _poisson(rng: random.Random, mean: float) -> int:
    count, product = 0, rng.random()
    while product > math.exp(-mean):
        count, product = count + 1, product * rng.random()
    return count


def fires(scenario: Scenario, population: Population, seed: str, *, real: bool) -> tuple[bool, bool]:
    return _fires(*simulate(scenario, population, random.Random(seed)), real=real)


def _fires(calls: list[Call], moment: int, *, real: bool) -> tuple[bool, bool]:
    """With a change of the model's name at the moment, and with none.

    A real shift counts as found only at that change, or else within a tenth of the run from the moment.
    """
    switched = shifts(extractors(calls[:moment] + [replace(call, model="new") for call in calls[moment:]]))
    unannounced = shifts(extractors(calls))
    if not real:
        return bool(switched), bool(unannounced)
    near = (abs(shift.after[0].at // SECOND - moment) <= len(calls) / 10 for shift in unannounced)
    return any(shift.switch for shift in switched), any(near)


def _percentages(fired: list[tuple[bool, bool]]) -> str:
    return " / ".join(f"{100 * sum(way) / len(fired):.3g}" for way in zip(*fired, strict=True))


def _plant(path: str, runs: int, seed: str) -> str:
    """A table row for a recording, from whose extractions candidates are taken after a random moment."""
    with Recording.open(path) as recording:
        graph = recording.graph
        read = read_calls(graph, (graph.operations[id] for id, _ in graph.survey.moments("extract", 0, END_OF_TIME)))
    calls = [replace(call, at=number * SECOND) for number, call in enumerate(read)]
    if not calls:
        raise click.ClickException(f"{path} holds no extractions.")
    rng, cells = random.Random(seed), [Path(path).stem, f"{len(calls):,}", f"{len({call.user for call in calls}):,}"]
    cells.append(str(len(shifts(extractors(calls)))))
    for kept in (1, 0.5, 0.2):
        fired: list[tuple[bool, bool]] = []
        for moment in (int(len(calls) * rng.uniform(0.25, 0.75)) for _ in range(runs)):
            late = [replace(c, fates=tuple(fate for fate in c.fates if rng.random() < kept)) for c in calls[moment:]]
            fired.append(_fires(calls[:moment] + late, moment, real=kept < 1))
        cells.append(_percentages(fired))
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.option("--runs", default=40, show_default=True, help="For each figure.")
@click.option("--seed", default="1", show_default=True)
@click.argument("recordings", nargs=-1)
def main(runs: int, seed: str, recordings: tuple[str, ...]) -> None:
    if recordings:
        print("| Recording | Extractions | Users | Findings | No effect | Yield falls by 50% | By 80% |")
        print("\n".join(["|---" * 7 + "|", *(_plant(path, runs, seed) for path in recordings)]))
        return
    for title, scenarios in (("Healthy", HEALTHY), ("Shifted", SHIFTED)):
        print(f"\n| {title} | {' | '.join(POPULATIONS)} |\n|{'---|' * (1 + len(POPULATIONS))}")
        for name, scenario in scenarios.items():
            cells: list[str] = []
            for label, population in POPULATIONS.items():
                if scenario.newcomers != 1 and not population.stay:
                    cells.append("")
                    continue
                seeds = [f"{seed} {name} {label} {run}" for run in range(runs)]
                fired = [fires(scenario, population, each, real=scenarios is SHIFTED) for each in seeds]
                cells.append(_percentages(fired))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
