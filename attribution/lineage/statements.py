"""Which texts are new in a call.

History that is sent again, and memories that were pasted into a prompt, are not: a fact's origin is
the call in which someone first said it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...interceptors import saved_by_tool
from ...interceptors.patched import added_to, as_written
from ...interceptors.simplemem import recall_of
from ...model import Change, Extraction, Message, ModelCall, Operation, Search, Statement
from ...store import Graph
from ...text import WORD, shorten
from .kept import continued, last_reply_in
from .prompts import CONTINUES, pasted_chat, query_of, reply_of
from .spans import without

_LONG_MESSAGE = 4000
"""Beyond this many characters a message is a pasted transcript or document, and is kept line by line."""
_OPENING_CHARS, _CONTEXT_CHARS = 60, 300
_LEAD_IN = re.compile(r"\W*(?:[\w' ]{1,30}[:：>])?\W*")
_LEAD_OUT = re.compile(r"[^\w\n]*(?:\n|</|$)")
_ROLE_PREFIX = re.compile(r"\W*(?:(user|human)|(assistant|ai))\s*:", re.IGNORECASE)


def record_statements(graph: Graph, operation: Operation) -> None:
    """Called once the operation is linked, since that tells what is repeated and what was pasted in."""
    if isinstance(operation.detail, Search):
        return
    blank = Statement(operation.id, "", "", operation.started_at, graph.operations.head(operation.id).scope.user)
    for statement, if_unseen in _texts(graph, operation, blank):
        if WORD.search(statement.text) and not (if_unseen and graph.statements.has(statement.user, statement.text)):
            graph.statements.add(statement)


def _texts(graph: Graph, operation: Operation, blank: Statement) -> Iterator[tuple[Statement, bool]]:
    """Each text, and whether it counts only if this user has not been seen with it before."""
    output = replace(blank, at=operation.ended_at)
    match operation.detail:
        case ModelCall(extraction=Extraction() as extraction):
            # Context is cut short by the library, so only its tool results can be new.
            yield from _conversation(blank, [m for m in extraction.earlier if m.role == "tool"], repeated=True)
            yield from _conversation(blank, extraction.new, before=extraction.earlier[-1:])
            for candidate in extraction.candidates:
                if candidate.action in ("add", "update"):
                    yield replace(output, role="candidate", text=candidate.text), False
        case ModelCall() as call if recall := recall_of(call):
            if recall.is_answer:  # The rest is the library's template, and memories.
                yield from _conversation(blank, [Message("user", recall.question), *filter(None, [call.reply])])
        case ModelCall() as call:
            yield from _prompt(graph, operation, call, blank)
            if call.reply:
                role = "summary" if operation.kind == "summarize" else "assistant"
                yield (
                    replace(output, role=role, text=call.reply.text, before=_context(as_written(call).messages[-1:])),
                    False,
                )
            if saved := saved_by_tool(call):
                yield from ((replace(output, role="candidate", text=c.text), False) for c in saved.candidates)
        case Change() as change:
            if operation.id.endswith(".0"):  # Every record of one add carries the same messages.
                yield from _conversation(blank, change.messages)
            if change.text and operation.kind != "delete" and (not operation.ok or change.ignored):
                yield replace(output, role="candidate", text=change.text), False
        case _:
            pass


def _prompt(graph: Graph, operation: Operation, call: ModelCall, blank: Statement) -> Iterator[tuple[Statement, bool]]:
    uses = graph.links.uses_in(operation.id)
    continues = any(link.claim == CONTINUES for link in graph.links.into(operation.id))
    last_reply = last_reply_in(call)
    # Where the provider keeps the history, none of it is sent again, and the turn replied to is in an earlier call.
    if kept := reply_of(graph, continued(graph, call, operation.started_at)):
        last_reply = -1
    for i, message in enumerate(call.messages):
        before = call.messages[i - 1 : i]
        if kept and all(earlier.role == "system" for earlier in call.messages[:i]):
            before = (kept,)
        if continues and i <= last_reply and message.role != "system":
            continue
        supplied = [(use.start, use.end) for use in uses if use.message == i]
        if added := added_to(call, i):  # They count as instructions, whatever message they were put into.
            yield from _lines(replace(blank, role="system"), "\n".join(message.text[a:b] for a, b in added))
        own = replace(message, text=without(message.text, supplied + added))
        if operation.kind == "summarize":
            yield from _lines(replace(blank, role="document"), own.text)
        elif message.role == "user" and (turns := pasted_chat(own.text)):
            # What comes before the last reply was recorded with the earlier calls, if they are known.
            yield from _conversation(
                blank, turns[-1:] if continues else turns, before=turns[-2:-1] if continues else ()
            )
        elif message.role == "user" and (parts := _in_template(graph, operation, own.text)):
            yield from _conversation(blank, [replace(own, text=parts[0])], before=before)
            yield from _lines(replace(blank, role="document"), parts[1])
        else:
            yield from _conversation(blank, [own], before=before, repeated=i <= last_reply)


def _in_template(graph: Graph, operation: Operation, text: str) -> tuple[str, str] | None:
    """The user's words and the rest, where a template holds this turn's query on lines of its own."""
    if "\n" not in text.strip():
        return None
    searches = (
        graph.operations[link.other.id].detail
        for link in graph.links.into(operation.id)
        if link.other.kind == "retrieve"
    )
    for query in ((query_of(search, text) or "").strip() for search in searches if isinstance(search, Search)):
        before, found, after = text.rpartition(query) if query else ("", "", "")
        stands_alone = _LEAD_IN.fullmatch(before.rpartition("\n")[2]) and _LEAD_OUT.match(after)
        if found and stands_alone and WORD.search(before + after):
            return query, f"{before}\n{after}"
    return None


def _conversation(
    blank: Statement, messages: Sequence[Message], *, before: Sequence[Message] = (), repeated: bool = False
) -> Iterator[tuple[Statement, bool]]:
    for message in messages:
        statement = replace(blank, role=message.role, text=message.text.strip(), speaker=message.name)
        if message.role == "system" or len(message.text) > _LONG_MESSAGE:
            yield from _lines(statement, message.text)
        else:
            yield replace(statement, before=_context(before)), repeated
        before = [message]


def _lines(blank: Statement, text: str) -> Iterator[tuple[Statement, bool]]:
    previous = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        prefix = _ROLE_PREFIX.match(line)
        role = blank.role if prefix is None else "user" if prefix[1] else "assistant"
        yield replace(blank, role=role, text=line, before=shorten(previous, _CONTEXT_CHARS)), True
        previous = line


def _context(messages: Sequence[Message]) -> str:
    return "".join(_ends(message.text) for message in messages if message.role != "system")


def _ends(text: str) -> str:
    """A long turn's opening, which may say who spoke and when, and its end, which is what gets replied to."""
    if len(text) > _OPENING_CHARS + _CONTEXT_CHARS:
        text = f"{text[:_OPENING_CHARS]} … {text[-_CONTEXT_CHARS:]}"
    return " ".join(text.split())
