"""The commands that are timed, each with what it must print."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .plants import Plant


class Query(NamedTuple):
    name: str
    arguments: Sequence[str]
    is_right: Callable[[Any], bool]
    """Given the command's JSON."""


def explaining(plants: Sequence[Plant]) -> Iterator[Query]:
    for plant in plants:
        name = f"{plant.stage}, {plant.expected}" if plant.expected else "backward"
        yield _explain(f"`explain`: {name}", plant, plant.answer)


def everything(oldest: Sequence[Plant], newest: Sequence[Plant], memories: int) -> Iterator[Query]:
    """For the plants of the recording's first user and of its last. The first has so many memories."""
    yield from explaining(oldest)
    backward, last = next(plant for plant in oldest if plant.expected is None), oldest[-1]
    yield _explain("`explain --question`, one that many ask", backward, "--question", backward.question)
    yield _explain("`explain last`", newest[-1], "last", with_user=False)
    yield Query("`trace`", ["trace", last.answer], lambda found: last.told in [o["id"] for o in found["operations"]])
    yield Query("`beliefs`", ["beliefs", "--user", last.user], lambda found: len(found) == memories)
    yield Query("`status`", ["status"], lambda found: found["pending"] == found["unrecognised"] == 0)


def _explain(name: str, plant: Plant, *which: str, with_user: bool = True) -> Query:
    def is_right(verdict: Any) -> bool:
        cause = verdict["cause"] and verdict["cause"]["id"]
        return (verdict["answer"]["id"], verdict["stage"], cause) == (plant.answer, plant.stage, plant.cause)

    expected = ["--expected", plant.expected] if plant.expected else []
    return Query(name, ["explain", *which, *expected, *["--user", plant.user] * with_user], is_right)
