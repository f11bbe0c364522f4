"""What each kind of operation looks for among the operations before it.

    embed (failed)   the model call that produced its text
    retrieve         the embedding of its vector; the model call that produced its query
    write, update    the embedding of its vector; the model call that produced its text, or else the
                     calls in which its text was said
    delete           the extraction that asked for it
    extract          the searches that found its existing memories; the call that proposed its facts;
                     the calls in which its messages were said
    summarize        the previous summary; the calls in which its messages were said
    generate         the previous turn; searches and summaries in its prompt (see `prompts`)

Edges that rest on a memory's id are in `versions`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from ...interceptors.simplemem import recall_of
from ...model import Change, Embedding, Extraction, Message, ModelCall, Operation, Search, Vector
from ...store import Head
from ...text import key, plain
from . import clues
from .libraries import link_decision, link_recall
from .matching import Matcher
from .prompts import FEEDS, link_prompt, link_summaries
from .spans import Haystack, contains, without

_REMEMBERS = key("remembers")
_DECIDES = key("decides")


def find_sources(matcher: Matcher, operation: Operation) -> None:
    match operation.detail:
        case Embedding(text=str(text)) if not operation.ok:
            _take_output(matcher, "embeds", text, ("output", "fact"))
        case Search() as search:
            _take_embedding(matcher, "queries", search.vector)
            if search.query:
                _take_output(matcher, "queries", search.query, ("fact",) if search.while_adding else ("output",))
        case Change() as change:
            _link_change(matcher, operation, change)
        case ModelCall(extraction=Extraction() as extraction):
            _link_extraction(matcher, extraction)
        case ModelCall() as call if operation.kind == "summarize":
            _link_summary(matcher, call)
        case ModelCall() as call if recall := recall_of(call):
            link_recall(matcher, call, recall)
        case ModelCall() as call:
            link_prompt(matcher, call)
        case _:
            pass


def _link_summary(matcher: Matcher, call: ModelCall) -> None:
    graph, me = matcher.graph, matcher.me.id
    texts = dict(enumerate(message.text for message in call.messages))
    sources = link_summaries(matcher, Haystack(texts))
    uses = graph.links.uses_in(me)
    new = {i: without(text, [(u.start, u.end) for u in uses if u.message == i]) for i, text in texts.items()}
    sources += _take_quoted_calls(matcher, Haystack(new), key("summarizes"))
    if sources:
        graph.operations.set_thread(me, sources[0].thread)


def _take_embedding(matcher: Matcher, purpose: str, vector: Vector | None) -> None:
    if vector:
        sources = matcher.earlier(key("vector", vector.digest))
        matcher.take(_made_again(matcher, sources) or sources, key(purpose), "vector")


def _made_again(matcher: Matcher, embeddings: list[Head]) -> list[Head]:
    """Embeddings of nobody's, made after this user's own had served. The agent embeds a text anew for each use.

    A library's search while adding does not count: its vector is kept for the write.
    """
    graph, user = matcher.graph, matcher.me.scope.user
    own = next((head for head in embeddings if head.scope.user == user), None) if user else None
    later = [head for head in embeddings if own and head.scope.user is None and head.started_at >= own.ended_at]
    if not own or not later or not (served := [graph.operations[link.other.id] for link in graph.links.out_of(own.id)]):
        return []
    if any(isinstance(use.detail, Search) and use.detail.while_adding for use in served):
        return []
    return [head for head in later if head.started_at >= max(use.ended_at for use in served)]


def _take_output(matcher: Matcher, purpose: str, text: str, kinds: Sequence[str]) -> Head | None:
    sources = [source for kind in kinds for source in matcher.earlier(clues.of_text(kind, text))]
    return matcher.take(sources, clues.of_text(purpose, text), "text")


def _link_change(matcher: Matcher, operation: Operation, change: Change) -> None:
    _take_embedding(matcher, "stores", change.vector)
    if change.messages:
        _take_turns(matcher, change.messages)
        _take_inner_extraction(matcher, operation, change)
    elif operation.kind == "delete":
        history = matcher.graph.memories.history(change.memory, change.place) if change.memory else []
        if text := next((v.text for v in reversed(history) if v.text and v.since <= operation.started_at), None):
            _take_output(matcher, "drops", text, ("drop",))
    elif change.text:
        producer = _take_output(matcher, "stores", change.text, ("output",))
        producer = producer or _take_output(matcher, "stores", change.text, ("piece",))
        if producer is None and not matcher.take(
            matcher.earlier(clues.of_text("said", change.text), clues.LATER), _REMEMBERS, "text"
        ):
            _take_quoted_calls(matcher, Haystack({0: change.text}), _REMEMBERS)


def _take_inner_extraction(matcher: Matcher, operation: Operation, change: Change) -> None:
    """A memory server whose own model calls pass through the proxy makes them inside the outer call."""
    clue = clues.handed_over(change.messages)
    ended = matcher.graph.operations.with_clue(clue, operation.started_at, operation.ended_at, clues.LOOK_ALIKES)
    inside = [head for head in ended if head.started_at >= operation.started_at]
    matcher.take(inside, key("answers", change.memory or ""), "text")


def _link_extraction(matcher: Matcher, extraction: Extraction) -> None:
    if extraction.step == "add":
        query = clues.transcript(extraction)
        for clue in (
            clues.of_text("context", query, *extraction.existing),
            clues.of_text("query", query),
            clues.of_text("context", None, *extraction.existing),
        ):
            if matcher.take([head for head in matcher.earlier(clue) if head.kind == "retrieve"], FEEDS, "text"):
                break
    elif extraction.step == "decide":
        _take_fact_searches(matcher, extraction)
        if not matcher.take(matcher.earlier(clues.of_text("facts", *extraction.facts)), _DECIDES, "text"):
            link_decision(matcher, extraction)
    _take_turns(matcher, extraction.new)
    if extraction.homemade and not matcher.graph.links.into(matcher.me.id):
        _take_quoted_calls(matcher, Haystack(dict(enumerate(m.text for m in extraction.new))), _REMEMBERS)


def _take_fact_searches(matcher: Matcher, extraction: Extraction) -> None:
    """One search for each fact. Together, one user's searches returned exactly the existing memories."""
    existing = {plain(text) for text in extraction.existing}
    returned: defaultdict[str | None, set[str]] = defaultdict(set)
    for_each_fact: list[list[Head]] = []
    for fact in extraction.facts:
        for_each_fact.append([])
        for head in matcher.earlier(clues.of_text("query", fact)):
            search = matcher.graph.operations[head.id].detail
            if isinstance(search, Search) and (hits := {plain(hit.text or "") for hit in search.hits}) <= existing:
                returned[head.scope.user] |= hits
                for_each_fact[-1].append(head)
    users = {user for user, hits in returned.items() if hits == existing} or set(returned)
    for searches in sorted(for_each_fact, key=len):
        matcher.take([head for head in searches if head.scope.user in users], FEEDS, "text")


def _take_turns(matcher: Matcher, messages: Sequence[Message]) -> None:
    """The model call behind each turn of a conversation that is handed over to be remembered."""
    for message, following in zip_longest(messages, messages[1:]):
        if message.role != "user":
            continue
        sources: list[Head] = []
        if following is not None and following.role == "assistant":
            sources = matcher.earlier(clues.of_text("turn", message.text, following.text), clues.LATER) or [
                head  # The agent wrapped the user's words in a template of its own.
                for head in matcher.earlier(clues.of_text("said", following.text))
                if contains(_asked_in(matcher, head), message.text)
            ]
        if not matcher.take(sources, _REMEMBERS, "text"):
            matcher.take(matcher.earlier(clues.of_text("said", message.text), clues.LATER), _REMEMBERS, "text")


def _take_quoted_calls(matcher: Matcher, haystack: Haystack, claim: int) -> list[Head]:
    """The model calls whose question or reply stands inside a longer text, such as a chunk of a chat."""
    quoting: defaultdict[tuple[str, ...], list[Head]] = defaultdict(list)
    for head in matcher.anchored(clues.probes("in said", haystack.lines()), clues.LATER):
        own = [s.text for s in matcher.graph.statements.of(head.id) if s.role in ("user", "assistant")][-2:]
        if quoted := tuple(text for text in own if clues.anchor("", text) and haystack.find(text)):
            quoting[quoted].append(head)
    taken: list[Head] = []
    accounted: set[str] = set()
    for quoted in sorted(quoting, key=lambda texts: -sum(map(len, texts))):
        # A stock reply is in many calls, and says nothing once the call that it came with is found.
        if not accounted.issuperset(quoted) and (head := matcher.take(quoting[quoted], claim, "text")):
            accounted.update(quoted)
            taken.append(head)
    return taken


def _asked_in(matcher: Matcher, head: Head) -> str:
    call = matcher.graph.operations[head.id].detail
    return clues.last_said(call) if isinstance(call, ModelCall) else ""
