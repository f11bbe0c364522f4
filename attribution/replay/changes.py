"""The changes that a user asks for."""

from __future__ import annotations

from typing import NamedTuple

from ... import patches
from ...errors import InputError
from ...text import shorten
from ..verdicts.finding import quoted
from .bodies import Splice
from .grading import Goal
from .plans import Arm, Plan, control, samples_for
from .prompt import Prompt, Slot
from .requests import Request


class Changes(NamedTuple):
    restore: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    """Each is a memory's id, an operation's, or text."""
    instructions: str | None = None
    patch: patches.Patch | None = None
    temperature: float | None = None
    max_tokens: int | None = None


def plan_changes(prompt: Prompt, changes: Changes, goal: Goal, samples: int | None = None) -> Plan:
    """With a goal there is a control too, since a reply may be right this time with no change at all."""
    arms = [control(prompt)] if changes == Changes() or goal != Goal() else []
    if changes != Changes():
        arms.append(_changed(prompt, changes))
    return Plan(prompt, goal, tuple(arms), samples or samples_for([arm.request for arm in arms]))


def with_settings(request: Request, *, temperature: float | None = None, max_tokens: int | None = None) -> Request:
    change = patches.PromptChange(when="", temperature=temperature, max_tokens=max_tokens)
    patched = _apply(patches.Patch((change,)), request)
    return request._replace(body=patched.body) if patched else request


def _changed(prompt: Prompt, changes: Changes) -> Arm:
    if changes.restore and prompt.operation.kind != "generate":
        raise InputError(
            f"A fact can be restored only to an answer's prompt, and this is an {prompt.operation.kind} call."
        )
    removed = [slot for name in changes.remove for slot in _named(prompt, name)]
    edits: list[Splice] = [] if changes.instructions is None else prompt.instructing(changes.instructions)
    request = prompt.edited([*edits, *prompt.adding(changes.restore), *prompt.removing(removed)])
    notes = [
        *(f"instructions {quoted(text)}" for text in filter(None, [changes.instructions])),
        *dict.fromkeys(f"removed {quoted(slot.text)}" for slot in removed),
        *(f"restored {quoted(fact)}" for fact in changes.restore),
    ]
    if changes.patch is not None:
        if (patched := _apply(changes.patch, request)) is None:
            raise InputError(
                f"The patch changes nothing in {prompt.operation.id}: no `when` of its prompts stands in this call's "
                "instructions, or the change is there already. Replay makes no search, so it applies none of those."
            )
        request, notes = request._replace(body=patched.body), [*notes, *patched.notes]
    settings = {"temperature": changes.temperature, "token cap": changes.max_tokens}
    notes += [f"{name} {value:g}" for name, value in settings.items() if value is not None]
    request = with_settings(request, temperature=changes.temperature, max_tokens=changes.max_tokens)
    return Arm("changed", request, tuple(notes))


def _apply(patch: patches.Patch, request: Request) -> patches.Patched | None:
    """A route's upstream may hold a part of the path that tells the protocol."""
    return patches.apply(patch, request.exchange.upstream + request.exchange.target, request.body)


def _named(prompt: Prompt, name: str) -> list[Slot]:
    if found := [slot for slot in prompt.slots if slot.memory == name]:
        return found
    graph = prompt.case.graph
    if operation := graph.operations.named(name):
        # An extraction stands for the writes that it led to.
        ids = {
            operation.id,
            *(link.other.id for link in graph.links.out_of(operation.id) if link.other.kind != "retrieve"),
        }
        if found := [slot for slot in prompt.slots if slot.written_by in ids or slot.source == operation.id]:
            return found
        raise InputError(f"Nothing that {operation.id} wrote or returned is in the prompt of {prompt.operation.id}.")
    if found := prompt.holding(name):
        return found
    raise InputError(
        f"The prompt holds no memory with the id {shorten(name, 60)!r}, and no such text. "
        f"`memtap show {prompt.operation.id}` prints it."
    )
