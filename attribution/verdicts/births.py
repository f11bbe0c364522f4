"""Where a claim was born: back from a prompt through memories, extractions and earlier answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...model import Message, ModelCall, Operation, Origin, Source, Step, Version
from ...text import plain
from ..fates import extraction_of
from ..judges import Fact, Passage
from ..lineage.clues import LOOK_ALIKES, STEP
from ..lineage.spans import contains
from .case import Case, change_of
from .finding import SPEAKERS
from .suppliers import SUPPLIES, Part, ranked_parts, support

_MAX_ANSWERS = 6
"""How many times a claim is followed round the loop from an answer into memory and back."""
_SAME_SUPPORT = 0.1
_PRECEDENCE = {"user": 0.2, "system": -0.2}
"""Where several inputs give a claim, the user's words come first and standing instructions last."""
_BY_ROLE: dict[str, Source] = {"user": "user", "assistant": "assistant", "tool": "tool", "system": "instructions"}
_TRUSTED: tuple[Source, ...] = ("user", "document", "unknown")


class Birth(NamedTuple):
    origin: Origin
    steps: tuple[Step, ...] = ()
    """From the birth to the store."""
    passed_off_by: Operation | None = None
    """The first call that kept as a memory what no user had said."""


def birth_of(case: Case, part: Part, answers: int = _MAX_ANSWERS) -> Birth:
    if part.hit:
        return _of_memory(case, part.hit.version, answers)
    if part.summary:
        return _in_call(case, case.graph.operations[part.summary], case.claim, answers)
    return _of_message(case, Message(part.role, part.text), first_said(case, part.text), answers)


def first_said(case: Case, text: str) -> Operation:
    same = case.graph.statements.same_from([case.user], text, 0, case.answer.started_at, LOOK_ALIKES)
    ids = [statement.operation for statement in same if statement.role != "memory"]
    return case.graph.operations[ids[0]] if ids else case.answer


def _of_memory(case: Case, version: Version, answers: int) -> Birth:
    graph = case.graph
    history = [v for v in graph.memories.history(version.memory, version.place) if v.live and v.since <= version.since]
    scores = support(case, case.claim, [v.text or "" for v in history])
    first = next(v for v, score in zip(history, scores, strict=True) if score >= scores[-1] - _SAME_SUPPORT)
    text = first.text or ""
    if first.written_by is None:
        return Birth(Origin("unknown", None, text), (Step("stored", "unknown", "by an unrecorded call", None, text),))
    write = graph.operations[first.written_by]
    maker = _maker(case, write)
    is_pruned = any(write.started_at - STEP <= omission.until for omission in graph.omissions.of(first.scope.user))
    may_lack_maker = is_pruned or any(span.since <= write.started_at <= span.until for span in graph.narrowings())
    direct = Birth(Origin("unknown" if may_lack_maker else "document", write, text))
    birth = _in_call(case, maker, text, answers) if maker else direct
    stored = Step("stored", "ok", f"as memory {first.memory}", write, text)
    culprit = write if birth.passed_off_by and write.kind == "update" else birth.passed_off_by
    return Birth(birth.origin, (*birth.steps, stored), culprit)


def _maker(case: Case, write: Operation) -> Operation | None:
    """The call whose inputs the written text was made from."""
    sources = {link.other.kind: link.other.id for link in case.graph.links.into(write.id)}
    if model := sources.get("extract") or sources.get("summarize"):
        return case.graph.operations[model]
    if (change := change_of(write)) and change.messages:
        return write
    return case.graph.operations[sources["generate"]] if "generate" in sources else None


def _in_call(case: Case, call: Operation, text: str, answers: int) -> Birth:
    """Which of the call's inputs gave it this text."""
    graph, extraction = case.graph, extraction_of(call)
    earlier = [link.other.id for link in graph.links.into(call.id) if link.other.kind == call.kind]
    before = next(iter(earlier), None)
    if before and extraction and extraction.step == "decide":
        for proposer in earlier:
            proposed = [s.text for s in graph.statements.of(proposer) if s.role == "candidate"]
            if max(support(case, case.claim, proposed), default=0) >= SUPPLIES:
                return _in_call(case, graph.operations[proposer], text, answers)
        return Birth(Origin("extractor", call, text), (Step("extracted", "ok", "as a decision", call, text),), call)
    extracted = (Step("extracted", "ok", "as a candidate", call, text),) if call.kind != "generate" else ()
    message = _best_input(case, call, text)
    if message is None:
        return Birth(Origin("extractor", call, text), extracted, call)
    if before and contains(graph.statements.text_of(before, "summary") or "", message.text):
        return _in_call(case, graph.operations[before], text, answers)
    birth = _of_message(case, message, _said_in(case, call, message), answers)
    if call.kind == "extract" and birth.origin.source == "user" and _distorts(case, text, message):
        changed = Step("extracted", "broken", "with its meaning changed", call, text)
        return Birth(Origin("extractor", call, text), (*birth.steps, changed), call)
    passed_off = call if birth.origin.source not in _TRUSTED and call.kind != "generate" else None
    return Birth(birth.origin, (*birth.steps, *extracted), birth.passed_off_by or passed_off)


def _distorts(case: Case, memory: str, message: Message) -> bool:
    """The memory has the message's words, but of another person, or without its "not"."""
    [ruling] = case.rule(Fact(memory), [Passage(message.text, "message", message.name)])
    return ruling.rule in ("someone else", "negated") and not ruling.lost


def _best_input(case: Case, call: Operation, text: str) -> Message | None:
    """By the claim if any input gives that, since a memory may join several messages; else by the memory's text."""
    messages = list(_inputs(call))
    for sought in (case.claim, text):
        scored = zip(support(case, sought, [message.text for message in messages]), messages, strict=True)
        if giving := [(score + _PRECEDENCE.get(m.role, 0), m) for score, m in scored if score >= SUPPLIES]:
            return max(giving, key=lambda pair: pair[0])[1]
    return None


def _inputs(call: Operation) -> Iterator[Message]:
    if change := change_of(call):
        yield from change.messages
    if not isinstance(call.detail, ModelCall):
        return
    extraction = call.detail.extraction
    if extraction:
        yield from (*extraction.new, *extraction.earlier)
    for message in call.detail.messages:
        if message.role == "system" or call.kind == "summarize":
            yield from (Message(message.role, line) for line in message.text.splitlines() if line.strip())
        elif not extraction:
            yield message
    if call.kind == "generate" and (reply := call.detail.reply):
        yield Message("assistant", " ".join([reply.text, *(tool.arguments for tool in reply.tool_calls)]).strip())


def _said_in(case: Case, call: Operation, message: Message) -> Operation:
    graph = case.graph
    for link in graph.links.into(call.id) if call.kind != "generate" else []:
        if link.other.kind == "generate" and plain(message.text) in [
            plain(s.text) for s in graph.statements.of(link.other.id)
        ]:
            return graph.operations[link.other.id]
    return call


def _of_message(case: Case, message: Message, said_in: Operation, answers: int) -> Birth:
    if message.role == "assistant" and said_in.kind == "generate" and said_in.id != case.answer.id and answers:
        # An answer is rarely the origin: it was given something in its turn.
        earlier = Case(case.graph, said_in, case.judge, case.user, case.claim)
        for score, part in ranked_parts(earlier)[:1]:
            if score >= SUPPLIES:
                return birth_of(earlier, part, answers - 1)
    source = _BY_ROLE.get(message.role, "document")
    if source == "user" and said_in.basis != "guessed" and case.user and said_in.scope.user not in (None, case.user):
        source = "other_user"
    return Birth(Origin(source, said_in, message.text), (Step("said", "ok", SPEAKERS[source], said_in, message.text),))
