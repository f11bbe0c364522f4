"""Unknown is not absent: would the recording have shown it?

Each function returns the blind spots that it finds, as sentences. An empty list means that it would.
"""

from __future__ import annotations

import re

from ...interceptors.structmem import is_batch
from ...model import END_OF_TIME, FORGOTTEN, SECOND, Embedding, Micros, ModelCall, Operation, Statement
from ...store import Graph
from ...text import key, terms, words
from ..lineage.clues import LOOK_ALIKES, STEP
from ..lineage.spans import contains
from ..lineage.versions import watched_clue
from .case import Case, change_of, search_of
from .finding import clock, quoted

JUST = 30 * SECOND
"""How close to a call its companions come: the search before an answer, the write after an extraction."""
_LOOKED_AT = 30
_OPENING_CHARS = 40
_DIGITS = re.compile(r"\d+")

_REASONS = {
    "overflow": "the recorder fell behind",
    "unclean_stop": "the recorder was stopped abruptly",
    "write_failed": "the journal could not be written",
    "outbox_full": "a sidecar's outbox was full",
    "silent_sidecar": "a sidecar has not shipped what it saw",
    "late_arrival": "calls arrived late, and have not been put in order yet",
}


def gaps(graph: Graph, since: Micros, until: Micros) -> list[str]:
    """A call that was recorded but could not be derived hides as much as one that was lost."""
    return [
        f"The recording has a gap from {clock(gap.started_at)} to {clock(gap.ended_at)}: {_REASONS[gap.reason]}."
        for gap in graph.gaps()
        if gap.started_at <= until and gap.ended_at >= since
    ][:3] + unread(graph, since, until, failed=True)


def pause(graph: Graph, since: Micros, until: Micros) -> str | None:
    """Weaker than a gap: an agent that is pointed at a stopped proxy cannot work, but it may have run without."""
    for start, end in graph.pauses():
        if start <= until and end >= since:
            return f"memtap was not running from {clock(start)} to {clock(end)}; the agent may have run without it."
    return None


def interruption(case: Case) -> str | None:
    return next(iter(gaps(case.graph, 0, case.read_at)), None) or pause(case.graph, 0, case.read_at)


def unread(graph: Graph, since: Micros, until: Micros, *, failed: bool = False) -> list[str]:
    return [
        f"memtap could not read {call.method} {call.path} on the route {call.route} ({call.reason.replace('_', ' ')})."
        for call in graph.unread(since, until, limit=1, failed=failed)
    ]


def around(graph: Graph, since: Micros, until: Micros) -> list[str]:
    return list(dict.fromkeys(gaps(graph, since, until) + unread(graph, since, until)))


def hidden_handover(case: Case, source: Statement) -> list[str]:
    """Signs that a message did go to a memory system, along a path that the proxy does not see."""
    graph, until = case.graph, case.answer.started_at
    soon = min(source.at + STEP, until)
    for head in graph.operations.following("retrieve", source.at, soon, _LOOKED_AT, user=source.user):
        search = search_of(graph.operations[head.id])
        if search.while_adding and contains(search.query or "", source.text):
            return [f"The memory library began to add the message ({head.id}), but its model call is not recorded."]
    for embed in _unused_embeddings(case, source.at, soon):
        if embeds_text(embed, source.text):
            return [f"The message was embedded ({embed.id}), but no recorded store received the vector."]
    if unreadable := _stray_token_ids(case, source.at, soon):
        return unreadable
    writes = [head.id for head in graph.operations.following("write", source.at, until, _LOOKED_AT, user=source.user)]
    unexplained = [write for write in writes if _is_unexplained(graph, write)]
    # An extractor out of sight leaves its mark on the next write, or on most of them; an odd one is no sign.
    if unexplained and (unexplained[0] == writes[0] or 2 * len(unexplained) >= len(writes)):
        return [f"No recorded call produced the memory that {unexplained[0]} wrote, so an extractor may be hidden."]
    return _compressed(case, source) or _unknown_extractor(case, source, soon) or around(graph, source.at, until)


def _compressed(case: Case, source: Statement) -> list[str]:
    """StructMem may drop words from a message, inside its own process, before an extractor gets it."""
    graph, said, until = case.graph, set(words(source.text)), case.answer.started_at
    for later in graph.statements.search(case.users, terms(source.text), ["user"], until=until, limit=_LOOKED_AT):
        call = graph.operations[later.operation].detail
        if (
            later.at > source.at
            and said.issuperset(words(later.text))
            and isinstance(call, ModelCall)
            and is_batch(call)
        ):
            return [f"{later.operation} was given {quoted(later.text)}, which may be the message after compression."]
    return []


def _is_unexplained(graph: Graph, write: str) -> bool:
    change = change_of(graph.operations[write])
    made = any(link.other.kind in ("generate", "extract", "summarize") for link in graph.links.into(write))
    # Mem0 gives a role to a message that it stores as it is, with no extraction.
    return change is not None and not (made or change.messages or "role" in change.fields or _rewrites(graph, write))


def _rewrites(graph: Graph, write: str) -> bool:
    return any(graph.memories.history(v.memory)[0].number != v.number for v in graph.memories.written_by(write))


def _unknown_extractor(case: Case, source: Statement, until: Micros) -> list[str]:
    """Another model call got the message, with the instructions of calls whose output was stored."""
    operations, links = case.graph.operations, case.graph.links
    writes = operations.recent("write", 0, END_OF_TIME, _LOOKED_AT, user=source.user)
    makers = {link.other.id for write in writes for link in links.into(write.id) if link.other.kind == "generate"}
    openings = {_opening(operations[id]) for id in makers} - {_opening(case.turn[-1])}
    for user in case.users if openings else ():
        for head in operations.following("generate", source.at - 1, until, _LOOKED_AT, user=user):
            call = operations[head.id]
            prompt = call.detail.messages if isinstance(call.detail, ModelCall) else ()
            if _opening(call) in openings and any(contains(message.text, source.text) for message in prompt):
                return [f"{head.id} was given the message, and may be an extraction that memtap does not recognise."]
    return []


def _opening(call: Operation) -> str:
    """Calls made from one template begin alike."""
    messages = call.detail.messages if isinstance(call.detail, ModelCall) else ()
    return messages[0].text.partition("\n")[0][:_OPENING_CHARS] if messages else ""


def hidden_search(case: Case) -> list[str]:
    """Signs that the prompt was filled from a store that the proxy does not see."""
    graph, start = case.graph, case.turn[-1].started_at
    if case.recall:
        return ["SimpleMem searches a store inside its own process, which memtap does not see."]
    for embed in _unused_embeddings(case, start - JUST, start):
        text = embed.detail.text if isinstance(embed.detail, Embedding) else None
        if text and (contains(case.question, text) or contains(text, case.question)):
            return [f"The question was embedded ({embed.id}), but no recorded store was searched with the vector."]
    if line := _unexplained_line(case):
        return [f"The prompt holds {quoted(line)}, which no recorded search or summary supplied."]
    return _stray_token_ids(case, start - JUST, start) or around(graph, start - JUST, start)


def hidden_embedder(case: Case) -> str | None:
    """A store is searched with vectors that no recorded call made, so a failed embedding would not show."""
    by_vector = any(search_of(search).vector for search, _ in case.searches.values())
    if by_vector and not embeddings(case, 0, END_OF_TIME, limit=1):
        return "The embedder does not go through memtap, and it may have failed."
    return None


def _unexplained_line(case: Case) -> str | None:
    """A line that was put into this prompt and not into the one before. A changed date or counter is none."""
    previous = case.previous(case.turn[-1])
    if previous is None or not isinstance(previous.detail, ModelCall):
        return None
    before = _DIGITS.sub("", "\n".join(message.text for message in previous.detail.messages))
    # A summary's heading is new the first time that there is a summary.
    lines = [] if case.uses else [line for line in case.supplied_lines() if len(line.split()) >= 3]
    return next((line for line in lines if _DIGITS.sub("", line) not in before), None)


def embeddings(case: Case, since: Micros, until: Micros, limit: int = _LOOKED_AT * 4) -> list[Operation]:
    operations = case.graph.operations
    heads = [head for user in case.users for head in operations.following("embed", since, until, limit, user=user)]
    return [operations[head.id] for head in heads]


def _unused_embeddings(case: Case, since: Micros, until: Micros) -> list[Operation]:
    return [embed for embed in embeddings(case, since, until) if embed.ok and not case.graph.links.out_of(embed.id)]


def _stray_token_ids(case: Case, since: Micros, until: Micros) -> list[str]:
    """An input without text that reached no store may have been any text, the one in question too."""
    graph = case.graph
    for embed in embeddings(case, since, until):
        if isinstance(embed.detail, Embedding) and embed.detail.text is None:
            vector = embed.detail.vector
            same = graph.operations.with_clue(key("vector", vector.digest), 0, until, LOOK_ALIKES) if vector else []
            if not any(graph.links.out_of(id) for id in (embed.id, *(head.id for head in same))):
                return [f"{embed.id} was to embed token ids, which memtap cannot read, and no store got a vector."]
    return []


def unwatched_past(case: Case) -> list[str]:
    """Reasons why the fact may have been said before, or outside, the recording."""
    graph = case.graph
    if any(user.startswith(FORGOTTEN) for user in case.users if user):
        return ["The answer may be for a user who has been forgotten, with all that they said."]
    for user in case.users:
        for version in graph.memories.of_unknown_origin(user, limit=1):
            example = quoted(version.text or version.memory)
            return [f"The store holds memories that no recorded call wrote, such as {example}."]
    if not case.searches:
        return hidden_search(case) or _began_midway(case) or gaps(graph, 0, case.answer.started_at)
    watched = any(graph.operations.with_clue(watched_clue(user), 0, END_OF_TIME, 1) for user in case.users)
    places = {search_of(search).place for search, _ in case.searches.values()}
    if not watched and any(graph.memories.collection(place).empty_at is None for place in places):
        return ["The store was not watched since it was empty, so it may hold older memories."]
    return gaps(graph, 0, case.answer.started_at)


def _began_midway(case: Case) -> list[str]:
    first = case.graph.operations[case.thread or case.answer.id].detail
    if isinstance(first, ModelCall) and any(message.role == "assistant" for message in first.messages):
        return ["The recording began in the middle of this chat."]
    if case.thread == case.answer.id and not case.graph.operations.users(1):
        return ["No search and no earlier turn is recorded for this answer, so its memory may be out of sight."]
    return []


def embeds_text(operation: Operation, text: str) -> bool:
    return isinstance(operation.detail, Embedding) and contains(operation.detail.text or "", text)
