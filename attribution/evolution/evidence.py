"""The edges between the nodes that are drawn, each with a sentence that says what it rests on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...model import INFERRED, Change, Edge, Embedding, Extraction, ModelCall, Operation, Search, Use, Version
from ...text import counted
from ..lineage.clues import last_said
from ..lineage.libraries import PLANS
from ..lineage.spans import contains
from ..shapes import preview
from ..walk import has_resurfaced, hit_edge
from .picture import Arrow
from .sketch import Fold, Sketch, node_of, said_in
from .wording import closest_message, handed_over, quote, said_by_user

_QUOTES = 5
_Told = tuple[str, Sequence[str | None]]
"""A sentence, and the words that it speaks of."""


def arrows_of(sketch: Sketch, folds: Sequence[Fold], *, cause: str | None) -> list[Arrow]:
    """One for each pair of nodes at most."""
    links = sketch.graph.links.among(sketch.operations())
    arrows = (
        *(_link(sketch, edge) for edge in links),
        *_versions(sketch),
        *_hits(sketch, links),
        *_messages(sketch),
        *(arrow for fold in folds for arrow in _folded(fold)),
    )
    unique = list({(arrow.source, arrow.target): arrow for arrow in arrows}.values())
    if cause:
        _mark_paths(sketch, [arrow for arrow in unique if not arrow.folded], cause)
    return unique


def _mark_paths(sketch: Sketch, arrows: Sequence[Arrow], cause: str) -> None:
    """From each operation that was asked for, and from where an extraction's messages were said."""
    pairs = [(arrow.source, arrow.target) for arrow in arrows]
    named = {id for id, drawn in sketch.drawn.items() if drawn.named}
    told = {
        source
        for source, target in pairs
        if target in named
        and sketch.operation(target).kind == "extract"
        and (source == said_in(target) or sketch.operation(source).kind == "generate")
    }
    after, before = _reached(named | told, pairs), _reached({cause}, [(target, source) for source, target in pairs])
    for arrow in arrows:
        arrow.to_cause = arrow.source in after and arrow.target in before


def _reached(starts: set[str], pairs: Sequence[tuple[str, str]]) -> set[str]:
    while more := {far for near, far in pairs if near in starts} - starts:
        starts = starts | more
    return starts


def _arrow(edge: Edge, reason: str, quotes: Sequence[str | None] = ()) -> Arrow:
    texts = [text for text in quotes if text]
    if len(texts) > _QUOTES:
        reason += f" The first {_QUOTES} of {len(texts):,} are quoted."
    return Arrow(
        source=edge.source,
        target=edge.target,
        evidence=edge.evidence,
        confidence=edge.confidence,
        inferred=edge.evidence in INFERRED,
        reason=reason,
        quotes=[quote(text) for text in texts[:_QUOTES]],
    )


def _folded(fold: Fold) -> Iterator[Arrow]:
    held = counted(len(fold.members), *fold.series.noun)
    reason = f"This line stands for the edges of {held} {fold.series.remark}. Open the fold for their evidence."
    for source, target in ((fold.source, fold.id), (fold.id, fold.target)):
        if source and target:
            quiet = fold.series.quiet
            yield Arrow(
                source=source, target=target, evidence=None, confidence=None, folded=True, quiet=quiet, reason=reason
            )


def _messages(sketch: Sketch) -> Iterator[Arrow]:
    for id, drawn in sketch.drawn.items():
        if drawn.handed_to:
            message = closest_message(handed_over(sketch.operation(drawn.handed_to)), drawn.about)
            reason = "These words stand in the call's own request. No recorded model call is linked to them."
            yield _arrow(Edge(id, drawn.handed_to, "text"), reason, [message.text])


# By a memory's id


def _versions(sketch: Sketch) -> Iterator[Arrow]:
    for earlier, later in (pair for history in sketch.histories for pair in pairwise(history)):
        source, target = node_of(earlier), node_of(later)
        are_drawn = source in sketch.drawn and target in sketch.drawn
        if source != target and are_drawn and not has_resurfaced(sketch.graph, later):
            doubtful = min(earlier, later, key=lambda version: version.confidence)
            what = "deleted" if not later.live else "replaced" if earlier.live else "brought back"
            reason = f"Both are about the memory {quote(later.memory)}, which the second {what}.{_doubt(doubtful)}"
            texts = [earlier.text, later.text if later.text != earlier.text else None]
            yield _arrow(hit_edge(source, target, doubtful.confidence), reason, texts)


def _hits(sketch: Sketch, links: Sequence[Edge]) -> Iterator[Arrow]:
    versions = {version.number: version for node in sketch.drawn for version in sketch.versions(node)}
    for id in sketch.operations():
        if not isinstance(search := sketch.operation(id).detail, Search):
            continue
        prompts = [e.target for e in links if e.source == id and sketch.operation(e.target).kind == "generate"]
        prompts = [prompt for prompt in prompts if sketch.drawn[prompt].focus] or prompts
        used = {use.rank: use for prompt in prompts for use in sketch.uses_in(prompt) if use.source == id}
        by_writer: defaultdict[str, dict[int, Version]] = defaultdict(dict)
        for rank, number in sketch.graph.links.ranks(id, versions):
            by_writer[node_of(versions[number])][rank] = versions[number]
        for writer, hits in by_writer.items():
            ranks = sorted(hits, key=lambda rank: rank not in used)
            told = [_hit(search, rank, hits[rank], used if prompts else None) for rank in ranks[:_QUOTES]]
            doubtful = min(hits.values(), key=lambda version: version.confidence)
            edge, texts = hit_edge(writer, id, doubtful.confidence), [hits[rank].text for rank in ranks]
            arrow = _arrow(edge, " ".join(told) + _doubt(doubtful), texts)
            arrow.rank, arrow.quiet = ranks[0], bool(prompts) and ranks[0] not in used and all(texts)
            yield arrow


def _hit(search: Search, rank: int, version: Version, used: dict[int, Use] | None) -> str:
    score = search.hits[rank - 1].score
    told = f"The search returned the memory {quote(version.memory)} at rank {rank:,} of {len(search.hits):,}"
    told += "." if score is None else f", with a {search.scores_are or 'score'} of {score:.3g}."
    if used is None:
        return told
    if rank in used:
        return f"{told} It is in the prompt{'' if used[rank].whole else ', cut short'}."
    if search.delivery and version.memory not in search.delivery.ids:
        return f"{told} The memory library did not pass it on, so it was left out of the prompt."
    return (
        f"{told} It was left out of the prompt."
        if version.text
        else f"{told} Its text was not recorded, so it may or may not be in the prompt."
    )


def _doubt(version: Version) -> str:
    if version.confidence == 1:
        return ""
    return " The memory API never said which add made the memory. This one was chosen by its words or its time."


# By a link


def _link(sketch: Sketch, edge: Edge) -> Arrow:
    source, target = sketch.operation(edge.source), sketch.operation(edge.target)
    uses = [use for use in sketch.uses_in(target.id) if use.source == source.id]
    if edge.evidence == "trace":
        return _arrow(edge, f"Both calls carry the trace id {target.trace}.")
    if edge.evidence == "timing" and isinstance(source.detail, Search) and target.kind == "generate" and not uses:
        gap = (target.started_at - source.ended_at) / 1000
        return _arrow(
            edge, f"{_unused(source.detail)} The search ended {gap:,.0f} ms before, so it may be this call's."
        )
    reason, quotes = _in_prompt(source, target, uses) if uses else _matched(sketch, edge, source, target)
    if edge.evidence == "timing":
        reason += " Other calls fit equally well, so this one was chosen by its timing."
    return _arrow(edge, reason, quotes)


def _unused(search: Search) -> str:
    if all(hit.text for hit in search.hits):
        return "No hit is in the prompt."
    return "No hit was found in the prompt, but one whose text was not recorded may or may not be there."


def _in_prompt(source: Operation, target: Operation, uses: Sequence[Use]) -> _Told:
    assert isinstance(target.detail, ModelCall)
    spans = [target.detail.messages[use.message].text[use.start : use.end] for use in uses]
    cut = sum(not use.whole for use in uses)
    ending = f", {cut:,} cut short." if cut else "."
    if not isinstance(source.detail, Search):
        return f"What this call wrote stands in the later prompt{ending}", spans
    verb = "stands" if len(uses) == 1 else "stand"
    return (
        f"{len(uses):,} of the search's {counted(len(source.detail.hits), 'hit')} {verb} in the prompt{ending}",
        spans,
    )


def _matched(sketch: Sketch, edge: Edge, source: Operation, target: Operation) -> _Told:
    match source.detail, target.detail:
        case Embedding(text=text, vector=vector), _:
            which = f" ({vector.width:,} dimensions, digest {vector.digest})" if vector else ""
            return f"The call sent the same vector that this embedding returned{which}.", [text]
        case Change(memory=first), Change(memory=second):
            return f"Both calls are about the memory {quote(second or first) or 'with the same id'}.", []
        case Search(query=query, hits=hits), ModelCall(extraction=Extraction()):
            shown = [query, *(hit.text for hit in hits)]
            return "The extractor was given the text that was searched for, or the memories that were found.", shown
        case Search(query=query) as search, _:
            return f"The search was made for this turn's question or tool call. {_unused(search)}", [query]
        case _, Search(query=text) | Embedding(text=text):
            return "The later call was made with words that this one produced.", [text]
        case ModelCall(extraction=Extraction()), ModelCall(extraction=Extraction(facts=facts)):
            return "The second call was given what the first one proposed.", facts
        case ModelCall(extraction=Extraction()), Change() if target.kind == "delete":
            gone = [version.text for version in sketch.written_by(target.id)]
            return "The extractor asked to delete the memory with this text.", gone
        case ModelCall(extraction=Extraction(candidates=proposed)), Change(text=text, messages=messages):
            if text and any(contains(candidate.text, text) for candidate in proposed):
                return "The text sent to the store is the text that the extractor proposed.", [text]
            return "The extractor was given the messages of this add.", [message.text for message in messages]
        case ModelCall() as call, _ if target.kind == "generate":
            return _next_turn(sketch, edge, source, call)
        case ModelCall() as call, _:
            return _taken_up(sketch, source, call, target)
        case _:
            return "The later call holds words of the earlier one.", [preview(source)]


def _next_turn(sketch: Sketch, edge: Edge, source: Operation, call: ModelCall) -> _Told:
    if edge.evidence == "id":
        return "The later call names this one, or its conversation, as what it continues.", [call.completion_id]
    if any(link.claim == PLANS and link.other.id == edge.source for link in sketch.into(edge.target)):
        return "This call planned the search for the same question.", []
    return "The later prompt repeats this call's reply as its history.", [preview(source)]


def _taken_up(sketch: Sketch, source: Operation, call: ModelCall, target: Operation) -> _Told:
    """A turn that was handed on to be remembered."""
    given = [message.text for message in handed_over(target)]
    if isinstance(target.detail, Change):
        given.append(target.detail.text or "")
    elif isinstance(target.detail, ModelCall) and not given:
        given = [message.text for message in target.detail.messages]
    said = said_by_user(sketch.graph, source.id) or last_said(call)
    whole = "\n".join(given)
    shared = [text for text in (said, call.reply and call.reply.text) if text and contains(whole, text)]
    where = {"extract": "the extractor was given", "summarize": "was summarised"}.get(
        target.kind, "was sent to the store"
    )
    return f"Words of this call stand in what {where}.", shared or [text for text in given if text]
