"""Lists and trees for a person."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence

from rich.text import Text
from rich.tree import Tree

from ..attribution.shapes import preview
from ..attribution.walk import Lineage
from ..model import INFERRED, Edge, Operation, Search, Version, to_datetime
from .render import clock, console, grid, label, safe

_DEPTH = 4
"""Far enough to go from an answer through its search, a write and its extraction to the message."""
_BRANCHES = 12
_USER_CHARS = 16


def whose(operation: Operation) -> str:
    user = operation.scope.user
    return "" if user is None else f"{user}?" if operation.basis == "guessed" else user


def gist(operation: Operation) -> Text:
    patched = "patched: " if operation.patch else ""
    return Text.assemble((patched, "yellow"), ("" if operation.ok else "failed: ", "red"), safe(preview(operation)))


def _one_line(text: Text) -> None:
    """Cut to a terminal's width, and left whole for a pipe."""
    console.print(text, no_wrap=True, overflow="ellipsis" if console.is_terminal else "ignore", crop=False)


def print_operations(operations: Sequence[Operation], *, more: bool) -> None:
    if not operations:
        console.print("No operations match.")
        return
    users = [safe(whose(operation), "magenta", _USER_CHARS) for operation in operations]
    user_width, id_width = max(user.cell_len for user in users), max(len(operation.id) for operation in operations)
    day = None
    for operation, user in zip(operations, users, strict=True):
        moment = to_datetime(operation.started_at)
        if day != (day := moment.date()):
            console.print(f"{day} (UTC)", style="bold")
        user.align("left", user_width)
        columns = (Text(f"{moment:%H:%M:%S}", "dim"), Text(operation.id.ljust(id_width)))
        _one_line(Text("  ").join([*columns, Text(operation.kind.ljust(9), "cyan"), user, gist(operation)]))
    if more:
        console.print("There are more: --limit 0 lists all.", style="dim")


def print_beliefs(versions: Sequence[Version]) -> None:
    table = grid("dim")
    for version in versions:
        writer = f"written by {version.written_by}" if version.written_by else "writer not recorded"
        note = f"\nmemory {version.memory}, {writer}{' (inferred)' if version.confidence < 1 else ''}"
        table.add_row(
            clock(version.since) if version.since else "earlier",
            Text.assemble(safe(version.text or "(no text recorded)"), safe(note, "dim")),
        )
    console.print(table if versions else "No live memories.")


def print_lineage(lineage: Lineage, roots: Sequence[str], *, backward: bool, full: bool) -> None:
    """Breadth first, so that each operation stands once, as near to the root as it can."""
    operations = {operation.id: operation for operation in lineage.operations}
    leading = {edge.source for edge in lineage.edges}
    onward: defaultdict[str, list[tuple[str, Edge]]] = defaultdict(list)
    for edge in lineage.edges:
        near, far = (edge.target, edge.source) if backward else (edge.source, edge.target)
        if full or _is_telling(operations[far], far in leading):
            onward[near].append((far, edge))
    trees = [Tree(_node(operations[root], None), guide_style="dim") for root in roots]
    shown = set(roots)
    queue = deque((root, tree, 0) for root, tree in zip(roots, trees, strict=True))
    while queue:
        current, tree, depth = queue.popleft()
        branches = [(far, edge) for far, edge in onward[current] if far not in shown]
        for far, edge in branches if full else branches[:_BRANCHES] if depth < _DEPTH else []:
            shown.add(far)
            queue.append((far, tree.add(_node(operations[far], edge)), depth + 1))
    for tree in trees:
        console.print(tree)
    summary = f"{len(operations)} operations in all."
    if lineage.prompts:
        summary += f" The memory was in the prompt of {len(lineage.prompts)}: {', '.join(lineage.prompts[:_BRANCHES])}"
        summary += ", …" if len(lineage.prompts) > _BRANCHES else "."
    hidden = len(operations) - len(shown)
    console.print(f"\n{summary} --full shows the other {hidden}." if hidden else f"\n{summary}", style="dim")


def _is_telling(operation: Operation, leads_on: bool) -> bool:
    """Embeddings, and searches that fed no answer, would bury the rest."""
    if operation.kind in ("retrieve", "read"):
        return leads_on and not (isinstance(operation.detail, Search) and operation.detail.while_adding)
    return operation.kind != "embed" or not operation.ok


def _node(operation: Operation, edge: Edge | None) -> Text:
    line = Text.assemble(label(operation), " ", safe(whose(operation), "magenta", _USER_CHARS))
    if edge and edge.evidence in INFERRED:
        line.append(f" inferred by {edge.evidence}, {edge.confidence:.2f}", "yellow")
    elif edge:
        line.append(f" by {edge.evidence}", "dim")
    return Text.assemble(line, "\n", gist(operation), no_wrap=True, overflow="ellipsis")
