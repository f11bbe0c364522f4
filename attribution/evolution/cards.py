"""What each node says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ...model import Change, Embedding, Extraction, Micros, ModelCall, Operation, Search, Version, iso
from ...text import counted, sentences
from ..fates import FLAWS
from ..lineage.clues import last_said
from ..shapes import preview
from ..walk import has_resurfaced
from .picture import LANES, Arrow, Fact, Folded, Lane, Node, Role
from .sketch import MOST_COUNTED, Drawn, Fold, Sketch, is_operation
from .wording import closest_message, from_the_point, handed_over, likeness, quote, said_by_user

_LISTED = 8
"""Candidates or memories that one node's detail lists."""
_ACTIONS = {"update": "Update", "delete": "Delete", "none": "Leave"}
_CHANGED: dict[str, Role] = {"write": "written", "update": "updated", "delete": "deleted"}


class Card(NamedTuple):
    at: Micros
    node: Node


def cards_of(sketch: Sketch, folds: Sequence[Fold], arrows: Sequence[Arrow], *, cause: str | None) -> list[Card]:
    """Oldest first."""
    cards = [*(_card(sketch, id, drawn) for id, drawn in sketch.drawn.items()), *map(_fold, folds)]
    nodes = {card.node.id: card.node for card in cards}
    centre = {version.memory for drawn in sketch.drawn.values() if drawn.focus for version in drawn.versions}
    for id, drawn in sketch.drawn.items():
        node, onward = nodes[id], [arrow for arrow in arrows if arrow.source == id]
        node.focus, node.shown, node.cause = drawn.focus, drawn.named, id == cause
        hits = [arrow for arrow in onward if arrow.rank and not nodes[arrow.target].plumbing]
        if hits and all(hit.quiet for hit in hits) and node.memory not in centre:
            node.quiet, node.note = not drawn.named, "; ".join(filter(None, ["left out of the prompt", node.note]))
        if node.role == "embedded" and onward:
            node.lane = nodes[onward[0].target].lane
    # Of the records of one call, the tenth follows the ninth.
    return sorted(cards, key=lambda card: (card.at, LANES.index(card.node.lane), len(card.node.id), card.node.id))


def _card(sketch: Sketch, id: str, drawn: Drawn) -> Card:
    if drawn.handed_to:
        return _messages(id, sketch.operation(drawn.handed_to), drawn.about)
    if not is_operation(id):
        return _unrecorded(sketch, id, drawn.versions[0])
    operation = sketch.operation(id)
    match operation.detail:
        case ModelCall(extraction=Extraction() as extraction):
            node = _extraction(operation, extraction, drawn.about)
        case ModelCall() as call:
            node = _model_call(sketch, operation, call, drawn)
            node.is_answer = operation.kind == "generate" and call.reply is not None and not call.reply.tool_calls
        case Embedding() as embedding:
            node = _node(operation, "embedded", "memory", "Embedded", preview(operation), Model=embedding.model)
            node.plumbing = True
        case Search() as search:
            node = _search(sketch, operation, search)
        case Change() as change:
            node = _change(sketch, operation, change, drawn)
    if not operation.ok:
        node.failed, node.note = True, "outcome unknown" if operation.outcome_unknown else "failed"
        node.facts += _facts(Error=operation.error)
    links, drawn_operations = sketch.graph.links, sketch.operations()
    node.hidden_sources = links.count_neighbours(id, drawn_operations, backward=True)
    node.hidden_targets = links.count_neighbours(id, drawn_operations, backward=False)
    return Card(operation.started_at, node)


def _node(operation: Operation, role: Role, lane: Lane, title: str, text: str | None, **facts: str | None) -> Node:
    return Node(
        id=operation.id,
        role=role,
        lane=lane,
        at=iso(operation.started_at),
        title=title,
        text=quote(text),
        facts=_facts(**facts),
        operation=operation.id,
        kind=operation.kind,
        user=None if operation.basis == "guessed" else operation.scope.user,
    )


def _facts(**texts: str | None) -> list[Fact]:
    return [Fact(label, quote(text)) for label, text in texts.items() if text]


def _listed(facts: Iterable[Fact], total: int) -> list[Fact]:
    listed = list(islice(facts, _LISTED))
    return listed + _facts(And=f"{total - _LISTED:,} more" if total > _LISTED else None)


def _messages(id: str, handed_to: Operation, about: str) -> Card:
    messages = handed_over(handed_to)
    message = closest_message(messages, about)
    node = _said(handed_to, message.text, about, By=message.name or message.role)
    node.id, node.kind = id, None
    node.facts += _facts(Seen="only when it was handed over to be remembered, so it was said by this time")
    node.note = f"one of {len(messages):,} messages" if len(messages) > 2 else None
    return Card(handed_to.started_at, node)


def _model_call(sketch: Sketch, operation: Operation, call: ModelCall, drawn: Drawn) -> Node:
    reply = preview(operation) if call.reply is None or not call.reply.text else call.reply.text
    if operation.kind == "summarize":
        return _summary(sketch, operation, reply)
    if operation.kind == "extract":
        return _node(operation, "extracted", "extracted", "Extracted", reply, Model=call.model)
    said, tools = said_by_user(sketch.graph, operation.id) or last_said(call), call.reply and call.reply.tool_calls
    if drawn.answers:
        title = "Called a tool" if tools else "Answered"
        return _node(operation, "answered", "answered", title, reply, Asked=said, Model=call.model)
    if not tools and likeness(drawn.about, reply) > likeness(drawn.about, said):
        node = _said(operation, reply, drawn.about, Asked=said)
        node.note = "by the assistant"
    else:
        node = _said(operation, said or reply, drawn.about, Reply=reply)
        node.note = quote(f"the model called {', '.join(tool.name for tool in tools)}") if tools else None
    return node


def _said(operation: Operation, text: str, about: str, **facts: str | None) -> Node:
    shown = from_the_point(text, about)
    return _node(operation, "said", "said", "Said", shown, Message=text if shown != text else None, **facts)


def _summary(sketch: Sketch, operation: Operation, text: str) -> Node:
    """Every version of a rolling summary begins alike, so the card says how this one differs."""
    node = _node(operation, "summarized", "memory", "Summarised", text)
    earlier = [link.other.id for link in sketch.into(operation.id) if link.other.kind == "summarize"]
    if operation.ok and earlier and (before := sketch.graph.statements.text_of(earlier[-1], "summary")):
        old, new = dict.fromkeys(sentences(before)), dict.fromkeys(sentences(text))
        added, gone = [part for part in new if part not in old], [part for part in old if part not in new]
        node.note = counted(len(added), "new sentence")
        node.note += f", {len(gone):,} gone or reworded" if gone else ""
        node.facts = _facts(Gone=" ".join(gone))
        if 0 < len(added) < len(new):
            node.text, node.facts = quote(" ".join(["…", *added])), _facts(Summary=text) + node.facts
    return node


def _extraction(operation: Operation, extraction: Extraction, about: str) -> Node:
    candidates = sorted(extraction.candidates, key=lambda c: (c.action == "none", -likeness(about, c.text)))
    texts = [c.text if c.action == "add" else f"{_ACTIONS[c.action]}: {c.text}" for c in candidates[: _LISTED + 1]]
    title = "Decided" if extraction.step == "decide" else "Extracted"
    node = _node(operation, "extracted", "extracted", title, texts[0] if texts else "(nothing)")
    node.facts = _listed((Fact("Also", quote(text)) for text in texts[1:]), len(candidates) - 1)
    node.note = f"1 of {len(candidates):,} proposed" if len(candidates) > 1 else None
    if extraction.flaw:
        node.failed, node.note = extraction.flaw != "wrapped", FLAWS[extraction.flaw]
    return node


def _search(sketch: Sketch, operation: Operation, search: Search) -> Node:
    asked = search.query or ", ".join(search.ids[:_LISTED]) or str(search.filter or "") or "(query not recorded)"
    title = "Read" if operation.kind == "read" else "Looked up" if search.while_adding else "Retrieved"
    lane: Lane = "extracted" if search.while_adding else "retrieved"
    node = _node(operation, "retrieved", lane, title, asked, Filter=search.filter and str(search.filter))
    used = len({use.rank for use in sketch.graph.links.uses_of(operation.id)})
    node.note = counted(len(search.hits), "hit") + (f", {used:,} in a prompt" if used else "")
    node.plumbing = search.while_adding
    return node


def _change(sketch: Sketch, operation: Operation, change: Change, drawn: Drawn) -> Node:
    written = [version for version in sketch.written_by(operation.id) if not has_resurfaced(sketch.graph, version)]
    told = [own for version in drawn.versions for own in written if own.memory == version.memory]
    versions = list({version.number: version for version in (*told, *written[: _LISTED + 1])}.values())
    role = _CHANGED[operation.kind]
    title = role.capitalize() if written else "Handed over" if change.mode == "submit" else operation.kind.capitalize()
    node = _node(operation, role, "memory", title, (versions[0].text if versions else None) or preview(operation))
    if change.memory and sketch.graph.memories.history(change.memory, last=1):
        node.memory = change.memory
    if versions:
        node.memory = versions[0].memory
        node.was = quote(_text_before(sketch, versions[0])) or None
        node.facts = _listed((Fact("Also", quote(version.text)) for version in versions[1:]), len(written) - 1)
    if change.ignored:
        node.failed, node.note = True, "ignored by the store"
        node.facts += _facts(Why=change.ignored)
    elif len(written) > 1:
        node.note = f"and {counted(len(written) - 1, 'other memory', 'other memories')}"
    return node


def _text_before(sketch: Sketch, version: Version) -> str | None:
    for history in sketch.histories:
        for at, other in enumerate(history if history[0].memory == version.memory else ()):
            if other.number == version.number and at and history[at - 1].text != version.text:
                return history[at - 1].text
    return None


def _unrecorded(sketch: Sketch, id: str, version: Version) -> Card:
    was = _text_before(sketch, version)
    role: Role = "deleted" if not version.live else "updated" if was else "written"
    node = Node(
        id=id,
        role=role,
        lane="memory",
        at=iso(version.since) if version.since else None,
        title=role.capitalize(),
        text=quote(version.text) or "(no text recorded)",
        note="by no recorded call",
        was=quote(was) or None,
        facts=_facts(Seen=f"only in what the search {version.seen_by} returned" if version.seen_by else None),
        memory=version.memory,
        user=version.scope.user,
    )
    returns = sketch.graph.links.returns(version.number, MOST_COUNTED)
    node.hidden_targets = dict(Counter(kind for search, kind, _ in returns if search.id not in sketch.drawn))
    return Card(version.since, node)


def _fold(fold: Fold) -> Card:
    series, (since, until), held = fold.series, fold.span, len(fold.members)
    first = next((member.id for member in fold.members if is_operation(member.id)), None)
    node = Node(
        id=fold.id,
        role="fold",
        lane=series.lane,
        at=iso(until) if until else None,
        title=("At least " if series.cut else "") + counted(held, *series.noun),
        text=series.remark,
        quiet=series.quiet,
        fold=Folded(fold.key, held, series.cut, iso(since) if since else None, first),
    )
    return Card(until, node)
