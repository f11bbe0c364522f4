"""Parameters that several endpoints take."""

from __future__ import annotations

from typing import Annotated

from ...errors import InputError
from ..endpoint import doc

_NAMES = "An operation's id, the provider's id for the call, or `last` for the newest answer."

Named = Annotated[str, doc(_NAMES)]
NamedAnswer = Annotated[str | None, doc(_NAMES)]
Question = Annotated[str | None, doc("In place of `operation`: the newest answer to this question.")]
Whose = Annotated[str | None, doc("Whose answer it is, where the recording does not say.")]
Expected = Annotated[str | None, doc("What the answer should have said.")]
Evidence = Annotated[str | None, doc("The words in which the user gave the fact.")]
Claim = Annotated[str | None, doc("The wrong part of the answer.")]
Backward = Annotated[bool, doc("Follow the claim, or else the whole reply, back to its origin.")]
Whole = Annotated[bool, doc("Leave nothing out, however long.")]


def one_of(operation: str | None, question: str | None) -> None:
    if (operation is None) == (question is None):
        raise InputError("Name the answer by `operation` or by `question`, and not by both.")
