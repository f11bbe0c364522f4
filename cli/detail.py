"""One operation for a person: what went in, what came out, and what was decided."""

from __future__ import annotations

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from ..attribution.fates import FLAWS, decisions
from ..attribution.particulars import particulars, rewrites
from ..attribution.shapes import prompts_reached
from ..model import Change, Embedding, Extraction, Message, ModelCall, Operation, Search, Use
from ..store import Graph
from .output import printable
from .render import clock, console, grid, indented, label, safe, section
from .views import gist, whose

_TEXT_CHARS = 1200
_ROWS = 12
_FATE_STYLES = {"stored": "green", "superseding": "green", "failed": "red", "unknown": "yellow"}


def print_operation(graph: Graph, operation: Operation, *, full: bool) -> None:
    o = operation
    failure = "outcome unknown" if o.outcome_unknown else "failed"
    console.print(Text.assemble(label(o), "" if o.ok else safe(f"  {failure}: {o.error}", "red")))
    facts = {
        "when": f"{clock(o.started_at)} UTC, {(o.ended_at - o.started_at) / 1000:,.0f} ms",
        "user": whose(o),
        "agent": o.scope.agent,
        "session": o.scope.session,
    }
    table = grid("dim")
    for name, value in (facts | particulars(graph, o)).items():
        if value not in (None, ""):
            table.add_row(name, safe(str(value)))
    if o.patch:
        title = f"{o.patch.name} ({'verified' if o.patch.verified else 'unverified'}, {o.patch.digest})"
        notes = [safe(f"{one.change}: {one.note}") for one in o.patch.alterations]
        table.add_row("patched by", Text("\n").join([safe(title, "yellow"), *notes]))
    console.print(indented(table))
    match o.detail:
        case ModelCall(extraction=Extraction() as extraction) as call:
            _print_extraction(graph, o, call, extraction, full)
        case ModelCall() as call:
            section(
                "Prompt (what memory supplied is underlined)", _messages(call.messages, full, graph.links.uses_in(o.id))
            )
            if call.reply:
                section("Reply", _messages([call.reply], full))
        case Embedding(text=text):
            section("Text", safe(text or "(token ids)"))
        case Search() as search:
            _print_hits(graph, o, search, full)
        case Change() as change:
            _print_change(graph, o, change, full)
    for title, links in (("Came from", graph.links.into(o.id)), ("Went into", graph.links.out_of(o.id))):
        table = grid("")
        for link in links if full else links[:_ROWS]:
            line = gist(graph.operations[link.other.id])
            line.no_wrap, line.overflow = True, "ellipsis"
            table.add_row(label(graph.operations[link.other.id]), line)
        if links:
            section(title, table)


def _messages(messages: Sequence[Message], full: bool, uses: Sequence[Use] = ()) -> Table:
    table = grid("dim")
    skipped = range(0) if full or len(messages) <= _ROWS else range(1, len(messages) - _ROWS + 1)
    for position, message in enumerate(messages):
        if position in skipped:
            if position == skipped.start:
                table.add_row("…", Text(f"{len(skipped)} more messages; --full shows them", "dim"))
            continue
        spans = [(use.start, use.end) for use in uses if use.message == position]
        end = len(message.text) if full else max([_TEXT_CHARS, *(stop for _, stop in spans)])
        text = safe(message.text[:end])
        for start, stop in spans:
            text.stylize("underline", len(printable(message.text[:start])), len(printable(message.text[:stop])))
        if end < len(message.text):
            text.append(f"… {len(message.text) - end:,} more characters; --full shows them", "dim")
        calls = [safe(call.as_text, "cyan") for call in message.tool_calls]
        table.add_row(safe(message.role), Text("\n").join([text, *calls] if message.text else calls))
    return table


def _print_extraction(graph: Graph, operation: Operation, call: ModelCall, extraction: Extraction, full: bool) -> None:
    if full:
        section("Prompt", _messages(call.messages, full))
    if extraction.new:
        section("New messages", _messages(extraction.new, full))
    for title, texts in (("Facts to decide on", extraction.facts), ("Existing memories", extraction.existing)):
        if texts:
            section(title, Text("\n").join(safe(text, limit=_TEXT_CHARS) for text in texts))
    if extraction.flaw:
        section(f"Reply: {FLAWS[extraction.flaw]}", safe(call.reply.text if call.reply else ""))
    table = grid("")
    for decision in decisions(graph, operation):
        candidate = decision.candidate
        notes = [
            decision.why + (f" ({decision.operation})" if decision.operation not in (None, operation.id) else ""),
            f"{candidate.action}s “{candidate.target}”"
            if candidate.action in ("update", "delete") and candidate.target
            else "",
            f"importance {candidate.importance:g}" if candidate.importance is not None else "",
            f"the model's reason: {candidate.reasoning}" if candidate.reasoning else "",
        ]
        lines = [safe(candidate.text), *(safe(note, "dim") for note in notes if note)]
        table.add_row(Text(decision.fate, _FATE_STYLES.get(decision.fate, "")), Text("\n").join(lines))
    section("Candidates", table if extraction.candidates else "None.")


def _print_hits(graph: Graph, operation: Operation, search: Search, full: bool) -> None:
    table = grid("dim", "dim", "green")
    table.add_row("rank", search.scores_are or "score", Text("prompt", "dim"), "")
    reached = prompts_reached(graph, operation, search)
    shown = len(reached) if full else max([_ROWS, *(rank for rank, ids in enumerate(reached, 1) if ids)])
    for rank, (hit, prompts) in enumerate(zip(search.hits[:shown], reached, strict=False), 1):
        score = "" if hit.score is None else f"{hit.score:.3f}"
        table.add_row(str(rank), score, "✓" if prompts else "", safe(hit.text or hit.id, limit=None if full else 300))
    if shown < len(search.hits):
        table.add_row("…", "", "", Text(f"{len(search.hits) - shown} more; --full shows them", "dim"))
    section("Hits", table if search.hits else "None.")


def _print_change(graph: Graph, operation: Operation, change: Change, full: bool) -> None:
    if change.messages:
        section("Messages", _messages(change.messages, full))
    table = grid("dim")
    versions = graph.memories.written_by(operation.id)
    for memory, before, after in rewrites(graph, versions if full else versions[:_ROWS]):
        if after is None:
            table.add_row("deleted", safe(before or memory))
            continue
        if before not in (None, after):
            table.add_row("was", safe(before))
        table.add_row("now", safe(after or memory))
    if not full and len(versions) > _ROWS:
        table.add_row("…", Text(f"{len(versions) - _ROWS} more; --full shows them", "dim"))
    if versions or change.text:
        section("Memory" if versions else "Not stored", table if versions else safe(change.text or ""))
