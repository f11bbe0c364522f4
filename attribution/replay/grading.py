"""A new reply beside the recorded one, and beside what was wanted. The judge decides, as it does for a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...interceptors.purpose import classify
from ...model import ModelCall
from ...text import plain
from ..judges import Fact, Passage, Ruling
from .endpoint import Reply
from .prompt import Prompt

Agreement = Literal["same", "agrees", "differs", "unsure"]
Grade = Literal["right", "wrong", "unsure"]


class Goal(NamedTuple):
    """A right reply says `expected`; or, with none, does not make the `claim`."""

    expected: str | None = None
    evidence: str | None = None
    claim: str | None = None

    @property
    def wanted(self) -> str | None:
        return self.expected or self.evidence


class Sample(NamedTuple):
    call: ModelCall
    agreement: Agreement
    """With the recorded reply."""
    grade: Grade | None = None
    carriers: tuple[str, ...] = ()
    """Of an extraction: the candidates that hold what was expected or claimed."""


def said(call: ModelCall) -> str:
    """A reply's text, with any tool that it asks for."""
    reply = call.reply
    return "\n".join(filter(None, [reply.text, *(tool.as_text for tool in reply.tool_calls)])) if reply else ""


def read_as(recorded: ModelCall, new: ModelCall) -> ModelCall:
    """A library is known by its prompt, so a reply to a changed prompt is read as one to the recorded prompt."""
    return classify(replace(new, messages=recorded.messages, extraction=None))[1]


class Grader:
    def __init__(self, prompt: Prompt, goal: Goal) -> None:
        self._case, self._recorded, self._kind, self._goal = prompt.case, prompt.call, prompt.operation.kind, goal

    def sample(self, reply: Reply) -> Sample:
        call = reply.call
        if self._kind == "generate":
            return Sample(call, self._agreement(call), self._grade(call))
        return self._remembered(read_as(self._recorded, call))

    def says(self, text: str, call: ModelCall) -> bool | None:
        """None if that cannot be told: the judge is unsure, or the reply is blank or only asks for a tool."""
        if plain(said(call)) == plain(text):
            return True
        if call.reply is None or call.reply.tool_calls or not call.reply.text.strip():
            return None
        [ruling] = self._case.rule(Fact(text, self._case.question), [Passage(call.reply.text, "answer")])
        return _carries([ruling])

    def _agreement(self, call: ModelCall) -> Agreement:
        old = said(self._recorded)
        if said(call).strip() == old.strip():
            return "same"
        if not old.strip() or any(each.reply and each.reply.tool_calls for each in (call, self._recorded)):
            return "agrees" if plain(said(call)) == plain(old) else "differs"
        return _AGREEMENTS[self.says(old, call)]

    def _grade(self, call: ModelCall) -> Grade | None:
        if wanted := self._goal.wanted:
            return _GRADES[self.says(wanted, call)]
        if claim := self._goal.claim:
            makes_it = self.says(claim, call)
            return _GRADES[None if makes_it is None else not makes_it]
        return None

    def _remembered(self, call: ModelCall) -> Sample:
        texts, goal = _kept(call), self._goal
        if said(call).strip() == said(self._recorded).strip():
            agreement = "same"
        elif call.extraction:
            agreement = _AGREEMENTS[_proposals(call) == _proposals(self._recorded)]
        else:
            agreement = self._agreement(call)
        if not (sought := goal.wanted or goal.claim):
            return Sample(call, agreement)
        fact = Fact(sought, evidence=goal.evidence, claim=not goal.wanted)
        rulings = self._case.rule(fact, [Passage(text, "memory") for text in texts])
        carriers = tuple(text for text, ruling in zip(texts, rulings, strict=True) if ruling.outcome == "carries")
        holds = _carries(rulings)
        return Sample(call, agreement, _GRADES[holds if goal.wanted or holds is None else not holds], carriers)


_AGREEMENTS: dict[bool | None, Agreement] = {True: "agrees", False: "differs", None: "unsure"}
_GRADES: dict[bool | None, Grade] = {True: "right", False: "wrong", None: "unsure"}


def _carries(rulings: Sequence[Ruling]) -> bool | None:
    outcomes = {ruling.outcome for ruling in rulings}
    return True if "carries" in outcomes else None if "unsure" in outcomes else False


def _kept(call: ModelCall) -> list[str]:
    """What memory would get."""
    if (extraction := call.extraction) is None:
        return [call.reply.text] if call.reply and call.reply.text.strip() else []
    return [each.text for each in extraction.candidates if extraction.is_usable and each.action != "delete"]


def _proposals(call: ModelCall) -> object:
    extraction = call.extraction
    return extraction and (extraction.flaw, {(each.action, plain(each.text)) for each in extraction.candidates})
