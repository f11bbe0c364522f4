"""What a rule concludes, and how far it can be trusted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from ...model import Micros, Operation, Stage, Step, StepName, Suspect, Value, iso
from ...text import shorten
from .journey import Judged

CONFIDENT = 0.8
"""At or above this a verdict may be acted on without a look at its evidence."""
DOUBTFUL = 0.7
"""The most for a verdict with a named reason for doubt."""
GUESSED = 0.55
"""The most for a verdict that follows a message of which the judge is unsure."""
CERTAIN = 0.97
"""The most for any verdict: all rest on a judge."""

ON_TOPIC = 0.3
"""A text with this much of `Ruling.topic` is about the fact."""

_QUOTE_CHARS = 110

SPEAKERS: dict[str, str] = {
    "user": "by the user",
    "other_user": "by another user",
    "assistant": "by the assistant",
    "tool": "in a tool result",
    "instructions": "in a prompt's instructions",
    "document": "in a document",
}


class Finding(Value, frozen=True):
    stage: Stage
    cause: Operation | None
    summary: str
    step: Step
    """Where the journey ends."""
    suggestion: str | None = None
    confidence: float = CERTAIN
    copy: Judged[Any] | None = None
    """The copy of the fact that got furthest."""
    suspects: tuple[Suspect, ...] = ()
    blind_spots: tuple[str, ...] = ()

    def at_most(self, confidence: float, because: str | None = None) -> Finding:
        spots = (*self.blind_spots, because) if because else self.blind_spots
        return replace(self, confidence=min(self.confidence, confidence), blind_spots=spots)

    def unless_carried_by(self, others: Iterable[Judged[Any]]) -> Finding:
        """The finding stands only if none of these texts carries the fact after all."""
        finding = self
        for other in sorted(others, key=lambda other: -other.ruling.score)[:3]:
            if other.ruling.outcome == "unsure":
                doubt = f"The judge cannot tell whether {quoted(other.text)} carries the fact."
                return finding.at_most(min(DOUBTFUL, 1 - other.ruling.score / 2), doubt)
            if not other.carries:
                finding = finding.at_most(other.ruling.confidence)
        return finding

    def unless_hidden(self, blind_spots: Sequence[str]) -> Finding:
        """The finding rests on something's absence, so it falls if that thing could have gone unseen."""
        if not blind_spots:
            return self
        suspects = (Suspect(self.cause, 0.5, self.step.note), *self.suspects) if self.cause else self.suspects
        summary = f"memtap cannot tell: {self.step.note}, but the recording has a blind spot there."
        finding = undetermined(self.step.name, summary, self.step.note, blind_spots, suspects)
        return replace(finding, copy=self.copy)


def broken(name: StepName, note: str, operation: Operation | None = None, shown: Judged[Any] | None = None) -> Step:
    return _step(name, "broken", note, operation, shown)


def passed(name: StepName, note: str, operation: Operation | None = None, shown: Judged[Any] | None = None) -> Step:
    return _step(name, "ok", note, operation, shown)


def _step(
    name: StepName, status: Literal["ok", "broken"], note: str, operation: Operation | None, shown: Judged[Any] | None
) -> Step:
    lost = shown.ruling.lost if shown and status == "broken" and not shown.carries else ()
    return Step(name, status, note, operation, shown.text if shown else None, lost)


def undetermined(
    name: StepName,
    summary: str,
    note: str,
    blind_spots: Sequence[str],
    suspects: Sequence[Suspect] = (),
    suggestion: str = "Send that traffic through memtap too, and ask again.",
) -> Finding:
    step = Step(name, "unknown", note)
    return Finding("undetermined", None, summary, step, suggestion, 0.0, None, tuple(suspects), tuple(blind_spots))


def quoted(text: str) -> str:
    return f"“{shorten(text, _QUOTE_CHARS)}”"


def nearest(judged: Iterable[Judged[Any]]) -> Judged[Any] | None:
    """The text that comes closest to the fact."""
    return max(judged, key=lambda j: (j.ruling.outcome == "contradicts", j.ruling.score + j.ruling.topic), default=None)


def clock(moment: Micros) -> str:
    return f"{iso(moment)[:19]}Z"
