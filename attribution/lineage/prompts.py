"""What a prompt was built from: the previous turn, searches whose hits are in it, and summaries."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ...interceptors import quoted_turns
from ...interceptors.patched import added_to, as_written
from ...model import SECOND, Evidence, Message, ModelCall, Search, Use
from ...store import Graph, Head
from ...text import key, terms
from . import clues
from .kept import continued, last_reply_in
from .matching import Matcher, Option, Standing, is_firm
from .spans import Haystack, Span, contains, needle

FEEDS = key("feeds a prompt")
CONTINUES = key("continues")

_RECENT_SEARCHES = 8
"""Looked at whatever the index says: a search may have no text at all, or only very short hits."""
_USED_SEARCHES = 6
"""Searches that already fed another prompt and are checked again, as a retry or a cache reuses them."""
_TELLING_HITS = 3
_JUST_BEFORE = 30 * SECOND
_TIMING_CONFIDENCE = 0.6
_UNCHAINED_MESSAGES = 8
"""Where no earlier call explains the history, memories are looked for this far from either end of it."""
_QUESTION_LABEL = re.compile(r"^\W*(?:user )?(?:question|query|input|message|human|user)\W*:[ \t]*", re.I | re.M)
_QUESTION_END = re.compile(r"\n(?:\s*\n|\W*[\w ]{1,30}:)")


class _Fit(NamedTuple):
    """How a search relates to the prompt."""

    option: Option
    search: Search
    asked: bool
    """Its query is the user's question, or the argument of this turn's tool call."""
    spans: dict[int, Span]
    """By the hit's position."""


def link_prompt(matcher: Matcher, call: ModelCall) -> None:
    evidence: Evidence = "text"
    if turns := continued(matcher.graph, call, matcher.me.started_at):
        last_reply, telling, evidence = -1, True, "id"  # The provider has the history, so all that is sent is new.
    else:
        last_reply = last_reply_in(call)
        turns, telling = _previous_turns(matcher, call, last_reply)
    # A long shared history says whose call this is. A shared "You're welcome" has to wait for the searches.
    choice = matcher.choose(matcher.options(turns, CONTINUES))
    if choice and telling and not choice.rivals and choice.source.basis != "guessed":
        matcher.join(choice, CONTINUES, evidence)

    haystack = Haystack({i: call.messages[i].text for i in _new_positions(call, last_reply if turns else None)})
    replied = call.messages[last_reply] if last_reply >= 0 else reply_of(matcher.graph, turns)
    tool_calls = turns if replied and replied.tool_calls else []
    # A hit's words inside a summary were supplied by the summary.
    summarised = _summaries_in(matcher, haystack)
    added = [Span(i, *span) for i in {one.message for one in call.rewordings} for span in added_to(call, i)]
    _link_searches(matcher, call, haystack, tool_calls, [span for _, span in summarised] + added)
    summaries = _take_summaries(matcher, summarised)
    if last_reply < 0 and not turns and not matcher.graph.links.uses_in(matcher.me.id):
        turns = _pasted_turns(matcher, call)
    if earlier := matcher.take(turns, CONTINUES, evidence) or next(iter(summaries), None):
        matcher.graph.operations.set_thread(matcher.me.id, earlier.thread)


def reply_of(graph: Graph, calls: list[Head]) -> Message | None:
    """The calls are look-alikes, so any one's will do."""
    call = graph.operations[calls[0].id].detail if calls else None
    return call.reply if isinstance(call, ModelCall) else None


def _previous_turns(matcher: Matcher, call: ModelCall, last_reply: int) -> tuple[list[Head], bool]:
    """The calls whose reply this prompt repeats, and whether more than the reply alone matched."""
    keys = clues.history(as_written(call).messages[: last_reply + 1]) if last_reply >= 0 else []
    for clue in keys:
        if found := matcher.earlier(clue, within=matcher.me.started_at):
            return found, clue != keys[-1] or bool(call.messages[last_reply].tool_calls)
    return [], False


def pasted_chat(text: str) -> list[Message]:
    """The turns of a chat that is sent as one message, if it ends with the user's, or with a cue for the reply."""
    turns = list(quoted_turns(text))
    cued = bool(turns) and turns[-1].role == "assistant" and not turns[-1].text
    turns = turns[: len(turns) - cued]
    return turns if turns and turns[-1].role == "user" and (cued or len(turns) > 2) else []


def query_of(search: Search, prompt: str) -> str | None:
    """A query that was embedded as token ids, or out of sight, has no text. A template's label may still show it."""
    if search.query is not None or search.vector is None:
        return search.query
    before, *labelled = _QUESTION_LABEL.split(prompt)
    if len(labelled) != 1:
        return None
    question, *after = _QUESTION_END.split(labelled[0].strip(), maxsplit=1)
    return question.strip() if before.strip() or after else None


def _pasted_turns(matcher: Matcher, call: ModelCall) -> list[Head]:
    replies = [turn.text for turn in pasted_chat(clues.last_said(call)) if turn.role == "assistant"]
    return matcher.earlier(clues.of_text("said", replies[-1]), within=matcher.me.started_at) if replies else []


def _new_positions(call: ModelCall, last_reply: int | None) -> list[int]:
    count = len(call.messages)
    return [
        i
        for i, message in enumerate(call.messages)
        if message.role == "system"
        or (i > last_reply if last_reply is not None else min(i, count - 1 - i) < _UNCHAINED_MESSAGES)
    ]


def _link_searches(
    matcher: Matcher,
    call: ModelCall,
    haystack: Haystack,
    tool_calls: list[Head],
    reserved: list[Span],
) -> None:
    fits = _fits(matcher, call, haystack, tool_calls, reserved)
    related = [fit for fit in fits if _is_related(matcher.me, fit)]
    # A search that looks like part of an add counts only if nothing else explains the prompt.
    related = [fit for fit in related if not fit.search.while_adding] or [
        fit for fit in related if fit.spans and fit.option.standing is Standing.FREE
    ]
    if not related:
        _link_by_timing(matcher, call, fits)
        return
    covered: list[Span] = []
    rivals: list[Head] = []
    places: set[tuple[str, str]] = set()
    while related:
        leaders = _leaders(related) if not places else related[:1]
        choice = matcher.choose([fit.option for fit in leaders])
        if choice is None:
            return
        fit = next(fit for fit in leaders if fit.option is choice.option)
        rivals = rivals or choice.rivals  # Further searches follow from the first, and are no surer than it.
        matcher.join(choice._replace(rivals=rivals), FEEDS, "text")
        _record_uses(matcher, choice.source, fit.spans)
        if fit.asked or fit.search.query is None:
            _note_question(matcher, call, fit.search)
        covered += fit.spans.values()
        places.add(_target(fit))
        related = [
            other
            for other in sorted(related, key=lambda other: (other.option.standing, -other.option.source.ended_at))
            if other is not fit
            and other.option.source.scope.user in (None, matcher.me.scope.user)
            and (_adds_to(other, covered) or (other.asked and _target(other) not in places and not other.option.takers))
        ]


def _note_question(matcher: Matcher, call: ModelCall, search: Search) -> None:
    """The query is what the user said, without the template round it, and that is what an agent stores."""
    matcher.graph.operations.add_clues(matcher.me, clues.said(query_of(search, clues.last_said(call)) or ""))


def _is_related(me: Head, fit: _Fit) -> bool:
    """A search that fed another prompt is used again by a retry or a cache. A few shared words show neither."""
    if fit.option.standing is not Standing.TAKEN:
        return bool(fit.spans) or fit.asked
    used = max(len(fit.search.hits), 1)
    return bool(fit.spans) and (fit.asked or is_firm(me) or len(fit.spans) >= min(used, _TELLING_HITS))


def _fits(
    matcher: Matcher, call: ModelCall, haystack: Haystack, tool_calls: list[Head], reserved: list[Span]
) -> list[_Fit]:
    graph, me, question = matcher.graph, matcher.me, clues.last_said(call)
    requested = [link.other for call in tool_calls for link in graph.links.out_of(call.id)]
    candidates = {
        head.id: head
        for head in (
            *requested,
            *matcher.earlier(clues.of_text("query", question)),
            *matcher.anchored(clues.probes("in prompt", haystack.lines())),
            *graph.operations.recent(
                "retrieve", me.started_at - clues.STEP, me.started_at, _RECENT_SEARCHES, user=me.scope.user
            ),
        )
        if head.kind in ("retrieve", "read") and head.ended_at <= me.started_at and not matcher.is_ruled_out(head)
    }
    options = matcher.options(sorted(candidates.values(), key=lambda head: -head.ended_at), FEEDS)
    used = [o for o in options if o.standing is Standing.TAKEN and all(t.other.kind == "generate" for t in o.takers)]
    options = [o for o in options if o.standing is not Standing.TAKEN] + used[:_USED_SEARCHES]
    searches = [(o, s) for o in options if isinstance(s := graph.operations[o.source.id].detail, Search)]

    quoted = [(o, s) for o, s in searches if s.query and contains(question, s.query) and not s.while_adding]
    asked = [
        (o, s.query)
        for at, (o, s) in enumerate(quoted)
        if s.query and not any(_is_only_a_hit(s.query, newer, question) for _, newer in quoted[:at])
    ]
    # Where messages are stored as they are, an earlier turn's query is in the prompt too, as a hit.
    queries = {query for o, query in asked if o.standing is not Standing.TAKEN} or {query for _, query in asked}
    own_words = reserved + _own_words(call, haystack, queries)
    return [
        _Fit(
            option,
            search,
            option.source in requested or search.query in queries or _extends(search, question),
            haystack.place([hit.text for hit in search.hits], own_words + _whole_turns(call, haystack, search)),
        )
        for option, search in searches
    ]


def _is_only_a_hit(query: str, newer: Search, prompt: str) -> bool:
    """An earlier query was stored, and stands in the prompt as the newer search's hit. It is not what is asked now."""
    hits = (needle(hit.text) for hit in newer.hits if hit.text and contains(hit.text, query))
    rests = (needle(prompt).replace(hit, "", 1) for hit in hits)
    return any(contains(rest, newer.query or "") and not contains(rest, query) for rest in rests)


def _extends(search: Search, question: str) -> bool:
    """The agent searched for the question plus something more, such as the turns before it."""
    return not search.while_adding and bool(clues.anchor("", question)) and contains(search.query or "", question)


def _own_words(call: ModelCall, haystack: Haystack, queries: Iterable[str]) -> list[Span]:
    """Where the question stands in the prompt. A memory with the same words was not supplied there."""
    asked_in = next((i for i in reversed(range(len(call.messages))) if call.messages[i].role == "user"), None)
    spans = [span for span in haystack.find(max(queries, key=len, default="")) if span.message == asked_in]
    return spans[-1:]


def _whole_turns(call: ModelCall, haystack: Haystack, search: Search) -> list[Span]:
    """A hit that is an entire turn of the chat is in the prompt as history, not as a memory."""
    hits = {needle(hit.text) for hit in search.hits if hit.text}
    return [
        Span(i, 0, len(call.messages[i].text))
        for i, words in haystack.joined()
        if call.messages[i].role in ("user", "assistant") and words in hits
    ]


def _leaders(fits: list[_Fit]) -> list[_Fit]:
    """The searches that best explain the prompt: first by whose memories fill it, then by the question."""
    filled: defaultdict[str | None, set[Span]] = defaultdict(set)
    for fit in fits:
        filled[fit.option.source.scope.user].update(fit.spans.values())
    size = {user: sum(span.end - span.start for span in spans) for user, spans in filled.items()}

    def rank(fit: _Fit) -> tuple[int, bool, bool, bool]:
        source = fit.option.source
        return size[source.scope.user], fit.option.standing is not Standing.TAKEN, fit.asked, source.kind == "retrieve"

    best = max(map(rank, fits))
    return [fit for fit in fits if rank(fit) == best]


def _adds_to(fit: _Fit, covered: list[Span]) -> bool:
    return any(not any(span.overlaps(other) for other in covered) for span in fit.spans.values())


def _target(fit: _Fit) -> tuple[str, str]:
    return f"{fit.search.place.store} {fit.search.place.collection}", str(fit.search.filter)


def _link_by_timing(matcher: Matcher, call: ModelCall, fits: list[_Fit]) -> None:
    """Nothing of any search is in the prompt, yet one that just ended and fed nothing else may be this call's."""
    me, question = matcher.me, set(terms(clues.last_said(call)))
    options = [
        fit.option
        for fit in fits
        if fit.option.standing is Standing.FREE
        and fit.option.source.kind == "retrieve"
        and fit.option.source.ended_at >= me.started_at - _JUST_BEFORE
        and not fit.search.while_adding
        and (is_firm(me) or fit.search.query is None or _resembles(fit.search.query, question))
    ]
    if choice := matcher.choose(options):
        matcher.join(choice, FEEDS, "timing", _TIMING_CONFIDENCE)
        if (search := next(fit.search for fit in fits if fit.option is choice.option)).query is None:
            _note_question(matcher, call, search)


def _resembles(query: str, question: set[str]) -> bool:
    wanted = set(terms(query))
    return len(wanted & question) * 2 >= len(wanted)


def link_summaries(matcher: Matcher, haystack: Haystack) -> list[Head]:
    return _take_summaries(matcher, _summaries_in(matcher, haystack))


def _summaries_in(matcher: Matcher, haystack: Haystack) -> list[tuple[list[Head], Span]]:
    """Each summary that stands in the prompt, as the calls that wrote those words, and its place."""
    if not matcher.graph.operations.has("summarize"):
        return []
    writers: defaultdict[str, list[Head]] = defaultdict(list)
    for head in matcher.anchored(clues.probes("summary", haystack.lines()), within=matcher.me.started_at):
        if summary := matcher.graph.statements.text_of(head.id, "summary"):
            writers[summary].append(head)
    summaries = list(writers)
    return [(writers[summaries[position]], span) for position, span in haystack.place(summaries).items()]


def _take_summaries(matcher: Matcher, found: list[tuple[list[Head], Span]]) -> list[Head]:
    taken: list[Head] = []
    for writers, span in found:
        if head := matcher.take(writers, FEEDS, "text"):
            _record_uses(matcher, head, {0: span})
            taken.append(head)
    return taken


def _record_uses(matcher: Matcher, source: Head, spans: dict[int, Span]) -> None:
    matcher.graph.links.add_uses([Use(matcher.me.id, source.id, i + 1, *span) for i, span in spans.items()])
