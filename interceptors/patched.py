"""A patched prompt has two readings: what the model got, and what the agent wrote. Its purpose follows the second."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ..model import ModelCall, PatchMark, Rewording


def with_rewordings(call: ModelCall, mark: PatchMark | None) -> ModelCall:
    """Finds the message that each change reworded. The mark cannot say, since APIs number their messages apart."""
    if mark is None:
        return call
    texts = {i: m.text for i, m in enumerate(call.messages) if m.role == "system"}
    texts = texts or {i: m.text for i, m in enumerate(call.messages[:1])}
    found: list[Rewording] = []
    for alteration in reversed(mark.alterations):
        for position, text in texts.items():
            if undone := _undone(text, alteration.rewordings):
                texts[position] = undone[0]
                found += [replace(rewording, message=position) for rewording in undone[1]]
                break
    return replace(call, rewordings=tuple(reversed(found)))


def _undone(text: str, rewordings: Sequence[Rewording]) -> tuple[str, list[Rewording]] | None:
    """Removing a key from the text moves what follows it, so each is taken where it is nearest."""
    found: list[Rewording] = []
    for rewording in reversed(rewordings):
        new, was_at = rewording.new, min(rewording.at, len(text))
        places = [at for at in (text.rfind(new, 0, was_at + len(new)), text.find(new, was_at)) if at >= 0]
        if not places:
            return None
        found.append(replace(rewording, at=min(places, key=lambda at: abs(at - was_at))))
        text = _undo(text, found[-1])
    return text, found


def _undo(text: str, rewording: Rewording) -> str:
    return text[: rewording.at] + rewording.old + text[rewording.at + len(rewording.new) :]


def as_written(call: ModelCall) -> ModelCall:
    """The call as its agent sent it."""
    if not call.rewordings:
        return call
    messages = list(call.messages)
    for rewording in reversed(call.rewordings):
        message = messages[rewording.message]
        messages[rewording.message] = replace(message, text=_undo(message.text, rewording))
    return replace(call, messages=tuple(messages), rewordings=())


def added_to(call: ModelCall, message: int) -> list[tuple[int, int]]:
    """The spans that a patch put before and after a message. Nobody said those words, and no memory supplied them."""
    spans: list[tuple[int, int]] = []
    for rewording in call.rewordings:
        if rewording.message == message:
            at, growth = rewording.at, len(rewording.new) - len(rewording.old)
            spans = [(start + growth, end + growth) if start >= at else (start, end) for start, end in spans]
            spans += [] if rewording.old else [(at, at + growth)]
    return spans
