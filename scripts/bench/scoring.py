"""Compares verdicts with the truth. No I/O."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from memtap.text import PSEUDONYM

from .backends import Cause
from .cases import Case, Truth

CONFIDENT = 0.8


class Blamed(msgspec.Struct):
    """An operation, as memtap's JSON gives it."""

    id: str
    kind: str
    request_id: str | None
    preview: str


class Verdict(msgspec.Struct):
    stage: str
    cause: Blamed | None = None
    confidence: float = 0.0
    summary: str = ""


@dataclass(frozen=True)
class Result:
    case: Case
    truth: Truth
    verdict: Verdict

    @property
    def stage_is_right(self) -> bool:
        return self.verdict.stage == self.truth.stage

    @property
    def abstains(self) -> bool:
        return self.verdict.stage == "undetermined"

    @property
    def cause_is_right(self) -> bool:
        """A null cause counts only with its stage: else every abstention would be right about `none` and `not_seen`."""
        blamed = self.verdict.cause
        if blamed is None or not self.truth.causes:
            return blamed is None and not self.truth.causes and self.stage_is_right
        return any(_names(cause, blamed) for cause in self.truth.causes)

    @property
    def is_right(self) -> bool:
        return self.stage_is_right and self.cause_is_right

    @property
    def is_confident(self) -> bool:
        return not self.abstains and self.verdict.confidence >= CONFIDENT


def _names(cause: Cause, blamed: Blamed) -> bool:
    """One call may write several records. Their operations share its request id, and differ in their previews."""
    if blamed.request_id != cause.request_id:
        return False
    if cause.text is None:
        return True
    shown = " ".join(blamed.preview.split()).removesuffix("…").rstrip()
    # The truth is not redacted, so a pseudonym stands for any word of it. The preview may end inside one.
    parts = PSEUDONYM.split(re.sub(r"\bP(?:i|ii\w*)?$", "", shown) if blamed.preview.endswith("…") else shown)
    return bool(shown) and bool(re.match(r"\w+".join(map(re.escape, parts[::2])), " ".join(cause.text.split())))


@dataclass(frozen=True)
class Figures:
    """Shares of all the cases, abstentions included."""

    cases: int
    stage: float
    cause: float
    abstained: float
    confidently_wrong: float
    """In the stage or in the cause."""


def figures(results: Sequence[Result]) -> Figures:
    total = len(results) or 1
    return Figures(
        cases=len(results),
        stage=sum(r.stage_is_right for r in results) / total,
        cause=sum(r.cause_is_right for r in results) / total,
        abstained=sum(r.abstains for r in results) / total,
        confidently_wrong=sum(r.is_confident and not r.is_right for r in results) / total,
    )


def confusion(results: Sequence[Result]) -> Counter[tuple[str, str]]:
    """By the true stage, then the verdict's."""
    return Counter((r.truth.stage, r.verdict.stage) for r in results)


def majority(results: Sequence[Result]) -> list[Result]:
    """The same cases, all given the commonest true stage and no cause."""
    [(stage, _)] = Counter(r.truth.stage for r in results).most_common(1)
    return [Result(r.case, r.truth, Verdict(stage)) for r in results]
