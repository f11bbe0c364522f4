"""Prompts that hold an outdated memory, the worst hits, or none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import comb

from msgspec.structs import replace

from ...model import Hit, ModelCall, Operation, Place, Search, Use, Value, Version
from ...store import Link
from ...text import counted
from ..lineage.clues import last_said
from ..lineage.spans import Haystack
from ..lineage.versions import fields_of, first_written
from .audit import Audit, Fault, quoted
from .conflicts import corrections
from .wording import asks, bearing, is_personal

_DATE = re.compile(r"\b(?:19|20)\d\d\b|\b\d{1,2}/\d{1,2}\b|\b1\d{9}\b|\b(?:ago|yesterday)\b")
_RELEVANT = 1 / 3
"""Of a question's words: a hit that holds this many is no weak hit."""
_HALF = 0.5
_MANY = 20
"""Hits that reached a prompt. The weakest of this many lies about at the agent's threshold."""
_SAMPLED = 100
"""Searches from which the agent's habits are learned."""
_SOLE_CANDIDATE = 0.6
"""The confidence of an edge that rests on timing alone and has no rival. A guess among twins counts for less."""
_HABIT = 3
"""Questions answered without their hits, from a collection that never fed a prompt, before that is no chance."""
_UNLIKELY = 3
"""Ways to choose as many hits. With fewer, taking just the farthest must happen twice to count."""
_AGAINST = -2.0
"""The weight of a choice that passes over the best hit and is not the farthest ones, as a reranker's is."""


def outdated(audit: Audit, operation: Operation, call: ModelCall) -> Iterator[Fault]:
    supplied = audit.supplied(operation)
    for use, old in supplied:
        for life in audit.once(corrections, (old.scope.user, old.number)):
            new, searched = life.version, audit.operation(use.source).started_at
            shown = next((other for other, version in supplied if version.number == new.number), None)
            if not life.covers(searched) or (shown and _is_dated(call, use) and _is_dated(call, shown)):
                continue
            if not shown and (audit.has_gap(new.since, searched) or _is_out_of_scope(audit, use, new)):
                continue
            how = "both, with no dates" if shown else "only the older one"
            message = f"{quoted(new.text)} was stored and left {quoted(old.text)} live. A prompt held {how}."
            guilty = audit.operation(first_written(audit.graph, new).written_by or use.source)
            yield Fault(guilty, audit.name(old.place), message, (old.written_by, use.source, operation.id))
            break


def _is_out_of_scope(audit: Audit, use: Use, new: Version) -> bool:
    """The search was for another session, or for an owner under a key that memtap does not know."""
    search = audit.operation(use.source).detail
    return isinstance(search, Search) and search.filter is not None and search.filter.admits(fields_of(new)) is False


def _is_dated(call: ModelCall, use: Use) -> bool:
    """On its own line, or on a line just above that is little more than a date."""
    text = call.messages[use.message].text
    *above, before = text[: use.start].split("\n")
    line = before + text[use.start :].partition("\n")[0]
    following = text[use.end :].split("\n", 2)[1:2]
    labels = [label for label in (*above[-1:], *following) if len(label.split()) <= 4]
    return any(map(_DATE.search, (line, *labels)))


def farthest(audit: Audit, operation: Operation, call: ModelCall) -> Iterator[Fault]:
    uses = audit.uses_in(operation.id)
    for source in dict.fromkeys(use.source for use in uses):
        ranks = {use.rank for use in uses if use.source == source}
        found = audit.operation(source)
        search = found.detail
        if 1 in ranks or found.kind != "retrieve" or not isinstance(search, Search):
            continue
        used = [search.hits[rank - 1] for rank in sorted(ranks)]
        if len({hit.scope.user for hit in search.hits} - {None}) > 1:
            continue  # The agent may be filtering by user itself.
        hits = [hit for hit in search.hits if hit.text]
        best, query = hits[0], search.query or last_said(call)
        if best.score is None or best.score == used[0].score or _is_in(call, [best]):
            continue
        texts, where = {hit.text for hit in used}, audit.name(search.place)
        is_tail = all(hit.text in texts for hit in hits[hits.index(used[0]) :])
        lead = bearing(query, best.text) - max(bearing(query, hit.text) for hit in used)
        telling = lead >= _RELEVANT or comb(len(hits), len(used)) >= _UNLIKELY
        weight = _AGAINST if lead < 0 or not is_tail else 1.0 if telling else 0.5
        message = (
            f"A prompt held the farthest {len(used)} of {counted(len(hits), 'hit')} from {where}, and not the nearest, "
            f"{quoted(best.text)}, whose {search.scores_are or 'score'} was {best.score:.3g}."
        )
        yield Fault(found, where, message, (operation.id,), weight=weight)


def _is_in(call: ModelCall, hits: list[Hit]) -> bool:
    prompt = Haystack(dict(enumerate(message.text for message in call.messages)))
    return bool(prompt.place([hit.text for hit in hits]))


def unused(audit: Audit, operation: Operation, call: ModelCall) -> Iterator[Fault]:
    question = last_said(call)
    if not operation.ok or call.reply is None or call.reply.tool_calls or not asks(question):
        return
    for link in audit.graph.links.into(operation.id):
        if link.other.kind != "retrieve" or audit.graph.links.uses_of(link.other.id):
            continue
        search = audit.operation(link.other.id).detail
        if not isinstance(search, Search) or search.while_adding:
            continue
        # A search that asked for no payload has hits with no text.
        returned = zip(search.hits, audit.returned_by(link.other.id), strict=False)
        hits = [replace(hit, text=version.text, scope=version.scope) for hit, version in returned]
        hits = [hit for hit in hits if hit.text and hit.scope.user in (None, operation.scope.user)]
        if not hits or audit.has_gap(link.other.ended_at, operation.ended_at):
            continue
        query = question if link.guessed else search.query or question
        best = max(hits, key=lambda hit: bearing(query, hit.text))
        weight = _worth(audit.once(_habits, search.place), search, best, query, link)
        if audit.uses_in(operation.id):  # The best hits of several searches may have been taken.
            weight = 0 if audit.once(_habits, search.place).fed else min(weight, 1 / _HABIT)
        if weight and not _is_in(call, hits):
            where = audit.name(search.place)
            message = (
                f"A search of {where} returned {counted(len(hits), 'hit')}, such as {quoted(best.text)}, "
                f"and the prompt that answered {quoted(question)} held none."
            )
            yield Fault(operation, where, message, (link.other.id,), weight=weight)
            return


class _Habits(Value, frozen=True):
    """What the agent does with the hits from one place."""

    fed: bool
    taken: list[float]
    """The closeness of each hit that reached a prompt, weakest first."""
    cuts: bool
    """It has left out the weakest hits of a search."""


def _habits(audit: Audit, place: Place) -> _Habits:
    searches, taken, cuts = audit.graph.survey.feeding(place, _SAMPLED), list[float](), False
    for id in searches:
        search, ranks = audit.operation(id).detail, {use.rank for use in audit.graph.links.uses_of(id)}
        if isinstance(search, Search):
            taken += [c for rank in ranks if (c := _closeness(search, search.hits[rank - 1])) is not None]
            cuts |= max(ranks) < len(search.hits)
    return _Habits(bool(searches), sorted(taken), cuts)


def _closeness(search: Search, hit: Hit) -> float | None:
    return None if hit.score is None else -hit.score if search.scores_are == "distance" else hit.score


def _worth(habits: _Habits, search: Search, best: Hit, query: str, link: Link) -> float:
    """The weight of leaving out these hits. A threshold on the score rightly drops weak ones."""
    sure, about = min(link.edge.confidence / _SOLE_CANDIDATE, 1.0), bearing(query, best.text)
    closeness = _closeness(search, search.hits[0])
    if about >= _RELEVANT:
        weaker = closeness is not None and bool(habits.taken) and closeness < habits.taken[0]
        return 0 if habits.cuts and weaker and (about <= _HALF or len(habits.taken) >= _MANY) else sure
    if link.guessed:
        return 0
    if not habits.fed:
        return sure if is_personal(query) else 1 / _HABIT
    usual = closeness is not None and bool(habits.taken) and closeness >= habits.taken[len(habits.taken) // 2]
    return sure if is_personal(query) and (usual or (search.final and not habits.cuts)) else 0
