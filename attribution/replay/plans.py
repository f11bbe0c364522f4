"""Several versions of one call, each sent so many times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ...model import Verdict
from .cost import Cost, estimate
from .endpoint import Endpoint, Request
from .grading import Goal, Grade, Grader, Sample
from .prompt import Prompt

SAMPLES = 5
MOST = 0.75
"""The share of an arm's replies that settles it: 4 of 5. By the toss of a coin, one arm would fail and another
pass once in 28 tries."""

ArmName = Literal["control", "changed", "alone", "source", "all_removed"]
Test = Literal["loss", "rival", "response", "cap", "supplier", "invention"]
"""What a verdict comes down to: a fact was lost; another memory misled; the model had the fact; the reply was cut;
one text supplied the claim; or none did."""


class Arm(NamedTuple):
    name: ArmName
    request: Request
    changes: tuple[str, ...] = ()
    """For people."""


class Result(NamedTuple):
    arm: Arm
    samples: list[Sample]

    def count(self, grade: Grade) -> int:
        return sum(sample.grade == grade for sample in self.samples)

    @property
    def grade(self) -> Grade:
        """`unsure` also where the replies are too mixed to say."""
        most = MOST * len(self.samples)
        return "right" if self.count("right") >= most else "wrong" if self.count("wrong") >= most else "unsure"


class Plan(NamedTuple):
    prompt: Prompt
    goal: Goal
    arms: tuple[Arm, ...]
    samples: int
    verdict: Verdict | None = None
    test: Test | None = None
    untestable: str | None = None
    """Why the verdict has no arms."""

    def cost(self, endpoint: Endpoint) -> Cost:
        return estimate(endpoint, [arm.request for arm in self.arms], self.samples)

    def run(self, endpoint: Endpoint, progress: Callable[[int], None] = lambda _: None) -> list[Result]:
        sampled = sample(
            endpoint, Grader(self.prompt, self.goal), [arm.request for arm in self.arms], self.samples, progress
        )
        return [Result(*pair) for pair in zip(self.arms, sampled, strict=True)]


def control(prompt: Prompt) -> Arm:
    return Arm("control", prompt.as_recorded)


def samples_for(requests: Sequence[Request], several: int = SAMPLES) -> int:
    """A call that states no temperature gets the provider's, which is seldom 0."""
    return 1 if all(request.call().temperature == 0 for request in requests) else several


def sample(
    endpoint: Endpoint, grader: Grader, requests: Sequence[Request], times: int, progress: Callable[[int], None]
) -> list[list[Sample]]:
    repeated = [request for request in requests for _ in range(times)]
    replies = endpoint.send_all(repeated, [*range(times)] * len(requests), progress=progress)
    samples = list(map(grader.sample, replies))
    return [samples[at : at + times] for at in range(0, len(samples), times)]
