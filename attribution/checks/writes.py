"""Facts that were on their way to the store, and did not land."""

from __future__ import annotations

from collections.abc import Iterator

from ...interceptors.mem0_prompts import is_transcript_query
from ...model import END_OF_TIME, Change, Decision, Embedding, ModelCall, Operation, Search
from ...text import counted, plain
from ..lineage.clues import LOOK_ALIKES, STEP
from ..lineage.versions import history_of
from .audit import IN_FLIGHT, Audit, Fault, quoted
from .misses import proof_of_absence
from .wording import states

_NEIGHBOURS = 64


def skipped(audit: Audit, operation: Operation, detail: ModelCall | Embedding | Change) -> Iterator[Fault]:
    if isinstance(detail, ModelCall):
        yield from _skipped_candidates(audit, operation, detail)
    elif isinstance(detail, Embedding):
        if not operation.ok and detail.text and _is_skipped_document(audit, operation, detail.text):
            message = f"The embedding of {quoted(detail.text)} failed ({operation.error}), and it was never stored."
            yield Fault(operation, _step(audit, operation), message)
    elif not (operation.ok or operation.outcome_unknown) and (text := detail.text):
        saved = audit.holds(detail.scope.user, text, operation.ended_at) or audit.sources(operation.id, "extract")
        if not saved and _is_last_word(audit, operation, text) and audit.is_over(operation):
            message = f"A write of {quoted(text)} failed ({operation.error}) and never succeeded."
            yield Fault(operation, f"write to {audit.name(detail.place)}", message)


def _is_skipped_document(audit: Audit, embed: Operation, text: str) -> bool:
    """With no memory library, only its neighbours show that a text was meant for the store and is no query."""
    graph, start, end = audit.graph, embed.started_at, embed.ended_at
    if audit.sources(embed.id, "extract") or is_transcript_query(text) or not states(text):
        return False
    said = graph.statements.same(text, 0, END_OF_TIME, LOOK_ALIKES)
    if any(s.role in ("memory", "candidate") for s in said) or audit.may_hide_sequel(embed) or not audit.is_over(embed):
        return False
    before, after = graph.survey.embeds_around(start, end, IN_FLIGHT, _NEIGHBOURS)
    fed = [{link.other.kind for link in graph.links.out_of(id)} for id in (*before[:1], *after[:1])]
    again = any(isinstance(e := audit.operation(id).detail, Embedding) and e.text == text for id in after)
    proposed = bool(audit.sources(embed.id, "generate"))
    among_writes = bool(fed) and all(kinds and kinds <= {"write", "update"} for kinds in fed)
    return not again and (among_writes or (proposed and any("write" in kinds for kinds in fed)))


def _skipped_candidates(audit: Audit, operation: Operation, call: ModelCall) -> Iterator[Fault]:
    extraction = call.extraction
    if extraction is None or not (operation.ok and extraction.candidates):
        return
    after = [link.other for link in audit.graph.links.out_of(operation.id)]
    decided = extraction.step == "facts" and any(head.ok and head.kind == "extract" for head in after)
    if (extraction.flaw and not after) or decided:
        return  # The reply was unusable, or its facts are judged with the call that decided on them.
    decisions = [d for d in audit.decisions(operation.id) if d.candidate.action in ("add", "update")]
    landed = sum(d.fate in ("stored", "superseding") for d in decisions)
    for decision in decisions:
        text = decision.candidate.text
        if decision.fate != "failed":
            continue
        tries = [audit.operation(head.id) for head in after]
        last = next((o for o in reversed(tries) if _is_try(o, decision)), operation)
        # An update that is sent as a delete and an add held its text until just before the add failed.
        if audit.holds(operation.scope.user, text, (last if last.kind == "update" else operation).ended_at):
            continue
        # Once a fact has failed by itself and others have landed, the library has given up on it.
        given_up = landed and last is not operation and len(audit.graph.operations.of_exchange(last.id)) == 1
        if _is_last_word(audit, last, text) and (given_up or audit.is_over(last)):
            guilty = audit.operation(decision.operation or operation.id)
            why = decision.why if guilty.id != operation.id else "no write followed"
            message = f"Of {counted(len(decisions), 'fact')} extracted, {landed} landed. {quoted(text)} did not: {why}."
            yield Fault(guilty, _step(audit, guilty), message, (operation.id,), (operation.scope.user,))


def _is_try(operation: Operation, decision: Decision) -> bool:
    detail = operation.detail
    if isinstance(detail, Embedding | Change):
        return plain(detail.text or "") == plain(decision.candidate.text)
    return operation.kind == "extract"


def _is_last_word(audit: Audit, last: Operation, text: str) -> bool:
    """No call may have stored the text unseen. One that the store accepted and ignored has a rule of its own."""
    if audit.may_hide_sequel(last):
        return False
    tries = audit.graph.statements.same(text, last.started_at - STEP, END_OF_TIME, LOOK_ALIKES)
    writes = (audit.operation(statement.operation) for statement in tries if statement.role == "candidate")
    return not any(
        isinstance(write.detail, Change) and (write.outcome_unknown or write.detail.ignored)
        for write in writes
        if write.scope.user == last.scope.user
    )


def _step(audit: Audit, failed: Operation) -> str:
    if isinstance(failed.detail, Change | Search):
        return f"write to {audit.name(failed.detail.place)}"
    return f"{failed.kind} by {failed.detail.model}"


def ineffective(audit: Audit, operation: Operation, change: Change) -> Iterator[Fault]:
    if change.mode == "submit":
        yield from _failed_in_background(audit, operation, change)
    elif change.ignored and not _is_made_good(audit, operation, change):
        where, what = audit.name(change.place), quoted(change.text or change.memory)
        message = f"The {operation.kind} of {what} in {where} was acknowledged and had no effect: {change.ignored}."
        yield Fault(operation, f"{where}: {change.ignored.partition('(')[0].strip()}", message)
    elif operation.kind == "write" and (search := proof_of_absence(audit, operation, change)):
        where, what = audit.name(change.place), quoted(change.text or change.memory)
        message = f"The write of {what} in {where} was acknowledged, but a search that returned all it could lacked it."
        yield Fault(operation, f"{where}: never there", message, (search,))


def _is_made_good(audit: Audit, operation: Operation, change: Change) -> bool:
    """The store holds what the call wanted, as after a retry; or an unseen call may have changed what it held."""
    history = history_of(audit.graph, change.place, change.memory or "")
    if not history and operation.scope.user is None and audit.graph.omissions.include_memories():
        return True  # The record's write may have left with its user.
    before = [version for version in history if version.since <= operation.started_at][-1:]
    for version in [*before, *(version for version in history if version.since > operation.started_at)]:
        if version.live and version.text == change.text and change.scope.user in (None, version.scope.user):
            return True
    width = audit.graph.memories.collection(change.place).width
    if change.vector and width not in (None, change.vector.width):
        return bool(change.text) and audit.holds(change.scope.user, change.text or "", operation.ended_at)
    unsure = any(
        isinstance(other.detail, Change) and other.detail.memory in (None, change.memory)
        for other in audit.once(_broken_changes, None)
        if other.started_at < operation.started_at
    )
    return unsure or audit.is_blind(before[0].since if before else 0, operation.started_at)


def _broken_changes(audit: Audit, _: None) -> list[Operation]:
    return [o for o in audit.graph.operations.newest(kinds=("write", "update", "delete")) if o.outcome_unknown]


def _failed_in_background(audit: Audit, operation: Operation, change: Change) -> Iterator[Fault]:
    event = audit.graph.memories.event(operation.id)
    said = next((message.text for message in change.messages if message.role == "user"), "")
    if event is None or event.status != "failed" or audit.may_hide_sequel(operation):
        return
    users = [operation.scope.user]
    for statement in audit.graph.statements.same_from(users, said, operation.ended_at, END_OF_TIME, LOOK_ALIKES):
        again = audit.operation(statement.operation)
        if again.ok and again.scope.user == operation.scope.user and isinstance(again.detail, Change):
            return
    where = audit.name(change.place)
    message = f"An add of {quoted(said)} was accepted by {where}, and then failed ({event.error or 'no reason given'})."
    yield Fault(operation, f"{where}: the event failed", message)
