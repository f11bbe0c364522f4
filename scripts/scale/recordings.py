"""The recordings that are measured. Each is a function of the seed, and one that is there already is reused."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from memtap.model import SECOND, Exchange, Micros
from memtap.recorder.derive import catch_up
from memtap.store import Journal, Recording

from .agent import NARROW, Agent
from .plants import History

START: Micros = 1_772_366_400 * SECOND
WIDE = 1536

FACTS = (0, 1, 1, 2, 3)
"""A turn tells one of these numbers of facts."""

_MEAN_TURNS = 16
_ARRIVALS = 120 * SECOND


def cohort(
    name: str, start: Micros, *, users: int, width: int = NARROW, turns: int = _MEAN_TURNS, facts: Sequence[int] = FACTS
) -> list[Exchange]:
    """Users whose calls overlap, in the order in which the calls end."""
    rng, exchanges = random.Random(name), list[Exchange]()
    for number in range(users):
        agent = Agent(f"user-{name}-{number}", start + rng.randrange(_ARRIVALS), width)
        for _ in range(1 + int(rng.expovariate(1 / turns))):
            agent.small_talk(rng.choice(facts))
        exchanges += agent.take()
    return sorted(exchanges, key=lambda exchange: exchange.ended_at)


def add_planted_user(paths: Sequence[Path]) -> list[History]:
    """The same one at the end of each recording, of which the last is the largest."""
    with Journal.open(paths[-1]) as journal:
        user = f"last-{journal.last_seq()}"
    histories: list[History] = []
    for path in paths:
        with Recording.open(path) as recording:
            histories.append(history := History(user, end_of(recording.journal)))
            recording.journal.append([exchange for turn in history.turns() for exchange in turn])
            catch_up(recording)
    return histories


def long_chat(seed: int, turns: int) -> Iterator[list[Exchange]]:
    """Each turn sends all the earlier ones again."""
    agent, messages = Agent(f"chat-{seed}", START), [("system", "You are a helpful assistant.")]
    for _ in range(turns):
        messages.append(("user", f"{agent.talker.fact().said} {agent.talker.question()}"))
        reply = agent.talker.advice(agent.rng.randint(2, 8))
        agent.chat(messages, reply)
        messages.append(("assistant", reply))
        yield agent.take()


def end_of(journal: Journal) -> Micros:
    last = journal.after(journal.last_seq() - 1)
    return last[1].ended_at if last else START


def record(path: Path, batches: Iterable[list[Exchange]]) -> int:
    """Journals what is not there yet, and derives it. Returns the bytes of all the bodies."""
    relayed = 0
    with Recording.open(path, create=True) as recording:
        there = recording.journal.last_seq()
        for batch in batches:
            relayed += sum(len(exchange.request_body) + len(exchange.response_body) for exchange in batch)
            recording.journal.append(batch[there:])
            there = max(0, there - len(batch))
        catch_up(recording)
    return relayed


def grow(path: Path, seed: int, operations: int, *, users: int) -> Iterator[int]:
    """Adds cohorts until the graph has so many operations, and yields its size after each."""
    with Recording.open(path) as recording:
        journal = recording.journal
        while catch_up(recording) and (size := recording.graph.operations.count()) < operations:
            yield size
            journal.append(cohort(f"{seed}-{journal.last_seq()}", end_of(journal), users=users))
