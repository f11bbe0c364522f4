"""The memory system was given the fact, and never stored it.

extracted, and never landed                   storage      the first failed call, or else the extraction
sent to be embedded, and that failed          storage      the embedding
handed over, and not in what came of it       extraction   the extraction, the summary, or a memory API's write
cut in two by chunking                        extraction   the write
"""

from __future__ import annotations

from itertools import pairwise

from msgspec.structs import replace

from ...interceptors.structmem import is_about_relations
from ...model import (
    END_OF_TIME,
    Candidate,
    Change,
    Decision,
    ModelCall,
    Operation,
    Statement,
    Suspect,
    Version,
)
from ..fates import FLAWS, decisions, extraction_of, failed_write
from ..judges import Passage
from ..lineage.clues import LOOK_ALIKES, STEP
from . import sight
from .case import change_of, search_of
from .finding import CONFIDENT, DOUBTFUL, ON_TOPIC, Finding, broken, nearest, quoted, undetermined
from .journey import Journey, Judged, carriers, was_given

_RETRY = "Check the result of every embedding and write, and retry the ones that fail."


def never_landed(journey: Journey) -> Finding | None:
    found = carriers(journey.candidates)
    if not found:
        return None
    # What was salvaged from a broken reply counts only if no other try proposed the fact.
    found = [j for j in found if _is_usable(journey.graph.operations[j.item.operation])] or found
    # The first proposal: a failed write's text is a candidate too, and a retry repeats it.
    copy = min((j for j in found if j.text == found[0].text), key=lambda j: j.item.at)
    proposer = journey.graph.operations[copy.item.operation]
    decision = next((d for d in decisions(journey.graph, proposer) if d.candidate.text == copy.text), None)
    finding = _not_stored(journey, copy, proposer, decision or failed_write(Candidate(copy.text), proposer))
    stored = [j for history in journey.histories for j in history if j.item.written_by in journey.downstream]
    return replace(finding, copy=copy).at_most(copy.ruling.confidence).unless_carried_by(stored)


def _is_usable(call: Operation) -> bool:
    extraction = extraction_of(call)
    return extraction is None or (call.ok and extraction.is_usable)


def _not_stored(journey: Journey, copy: Judged[Statement], proposer: Operation, decision: Decision) -> Finding:
    graph, text = journey.graph, quoted(copy.text)
    if decision.fate == "unknown" and journey.case.recall:
        return _not_recalled(journey, copy, proposer)
    if decision.fate == "unknown":
        summary = f"The extractor kept {text}, but memtap cannot tell whether it was stored, or found again."
        reason = f"{decision.why[0].upper()}{decision.why[1:]}."
        return undetermined("stored", summary, decision.why, [reason], [Suspect(proposer, 0.2, "the last step seen")])
    cause = graph.operations[decision.operation or proposer.id]
    if (extraction := extraction_of(cause)) and (extraction.flaw or not cause.ok):
        return unusable(cause)
    why = decision.why
    if decision.fate in ("stored", "superseding", "duplicate"):
        # The second of two calls reworded the fact, or merged it away, before anything was written.
        deciders = [link.other.id for link in graph.links.out_of(proposer.id) if link.other.kind == "extract"]
        cause = graph.operations[deciders[0]] if deciders else proposer
        why = (
            "it was taken for a duplicate" if decision.fate == "duplicate" else "what was written in its place lacks it"
        )
    finding = Finding(
        "storage",
        cause,
        f"{text} was {'extracted' if proposer.kind == 'extract' else 'sent to the store'}, but never stored: {why}.",
        broken("stored", why, cause),
        "Tell the update prompt to keep every new detail."
        if cause.id != proposer.id and cause.kind == "extract"
        else _RETRY,
    )
    if cause.id == proposer.id and cause.kind == "extract" and (unseen := sight.hidden_embedder(journey.case)):
        finding = finding.at_most(DOUBTFUL, unseen)
    return finding.unless_hidden(
        sight.around(graph, cause.ended_at, min(cause.ended_at + sight.JUST, journey.case.read_at))
    )


def _not_recalled(journey: Journey, copy: Judged[Statement], proposer: Operation) -> Finding:
    """SimpleMem's write and search are both out of sight. An entry in any other prompt shows that it was written."""
    extraction, text = extraction_of(proposer), quoted(copy.text)
    rank = [candidate.text for candidate in extraction.candidates].index(copy.text) + 1 if extraction else 0
    shown = next((use.prompt for use in journey.graph.links.uses_of(proposer.id) if use.rank == rank), None)
    suspects = [Suspect(journey.case.answer, 0.8 if shown else 0.5, "its search may have missed the entry")]
    if shown:
        summary = f"{text} must have been stored, as {shown} was given it, but memtap cannot tell why it was not found."
    else:
        summary = f"The extractor kept {text}, but memtap cannot tell whether it was stored, or found again."
        suspects.append(Suspect(proposer, 0.2, "the last step seen"))
    return undetermined(
        "returned" if shown else "stored",
        summary,
        "stored, by inference; the search is out of sight" if shown else "the store is out of sight",
        sight.hidden_search(journey.case),
        suspects,
        "Look for the entry in get_all_memories(). If it is there, raise semantic_top_k.",
    )


def unusable(call: Operation) -> Finding:
    extraction = extraction_of(call)
    why = FLAWS[extraction.flaw] if call.ok and extraction and extraction.flaw else f"the call failed ({call.error})"
    return Finding(
        "extraction",
        call,
        f"The {'extraction' if extraction else 'summary'} that was given the fact came to nothing: {why}.",
        broken("extracted", why, call),
        "Raise the extraction's token limit, or add fewer messages at a time."
        if extraction and extraction.flaw == "truncated"
        else "Use a model with a JSON mode for extraction, and retry when its reply cannot be used.",
    )


def never_embedded(journey: Journey) -> Finding | None:
    """An agent that stores messages as they are gets no further than the embedding that fails."""
    graph, source = journey.graph, journey.source
    if source is None or journey.handovers:
        return None
    until = min(source.item.at + STEP, journey.case.answer.started_at)
    embeds = sight.embeddings(journey.case, source.item.at, until)
    tries = [embed for embed in embeds if sight.embeds_text(embed, source.text)]
    if not tries or any(embed.ok for embed in tries):
        return None
    why = f"its embedding failed ({tries[0].error})"
    summary = f"{quoted(source.text)} was on its way to the store, but {why}."
    finding = Finding("storage", tries[0], summary, broken("stored", why, tries[0]), _RETRY, copy=source)
    return finding.unless_hidden(sight.around(graph, source.item.at, until))


def not_extracted(journey: Journey) -> Finding | None:
    source = journey.source
    if source is None or not journey.handovers:
        return None
    call = _answerable(journey.handovers)
    # A memory API's write stands for its extraction only where that call is hidden.
    inner = [link.other.id for link in journey.graph.links.into(call.id) if link.other.kind == "extract"]
    inner = [id for id in inner if was_given(journey.graph.operations[id], source.item)]
    call = journey.graph.operations[inner[0]] if inner and call.kind != "extract" else call
    if call.kind == "generate":
        saved = nearest(_made(journey))
        if saved is None or (saved.ruling.topic < ON_TOPIC and saved.ruling.outcome != "contradicts"):
            return None  # The model saved something else, so this fact was never handed over.
        finding = _dropped_by_model(journey, call).at_most(DOUBTFUL, "The chat model chose what to save, by a tool.")
    elif isinstance(call.detail, ModelCall):
        finding = _dropped_by_model(journey, call)
    elif (change := change_of(call)) and change.messages:
        finding = _dropped_by_api(journey, call, change)
    else:
        finding = _split(call, nearest(_made(journey)))
    finding = replace(finding, copy=source).unless_carried_by([*_made(journey), *journey.in_prompt])
    for gap in sight.gaps(journey.graph, call.started_at, journey.case.read_at)[:1]:
        finding = finding.at_most(DOUBTFUL, gap)
    return finding


def _answerable(handovers: list[Operation]) -> Operation:
    """Of the calls whose job was to keep facts, the first try that worked."""
    tries = [o for o in handovers if not (isinstance(o.detail, ModelCall) and is_about_relations(o.detail))]
    return min(tries or handovers, key=lambda call: (not call.ok, not _is_usable(call)))


def _made(journey: Journey) -> list[Judged[Statement] | Judged[Version]]:
    """All that the memory system made of the source."""
    texts = [j for j in (*journey.candidates, *journey.summaries) if j.item.operation in journey.downstream]
    return [*texts, *(j for history in journey.histories for j in history if j.item.written_by in journey.downstream)]


def _dropped_by_model(journey: Journey, call: Operation) -> Finding:
    extraction = extraction_of(call)
    if not call.ok or (extraction and not extraction.is_usable):
        return unusable(call).unless_hidden(sight.gaps(journey.graph, call.ended_at, call.ended_at + sight.JUST))
    rejected = [decision for decision in decisions(journey.graph, call) if decision.fate == "rejected"]
    passages = [Passage(decision.candidate.text, "memory", derived=True) for decision in rejected]
    for copy in carriers(journey.judge(rejected, passages))[:1]:
        why = f": {quoted(reason)}" if (reason := copy.item.candidate.reasoning) else ""
        summary = f"The extraction found {quoted(copy.text)}, and rejected it{why}."
        suggestion = "Lower the bar for what is worth keeping, or exempt facts of this kind."
        return Finding("extraction", call, summary, broken("extracted", "rejected", call, copy), suggestion)
    made = [j for j in (*journey.candidates, *journey.summaries) if j.item.operation == call.id]
    return _dropped(journey, call, nearest(made), len(made))


def _dropped(journey: Journey, call: Operation, closest: Judged[Statement] | None, count: int) -> Finding:
    assert journey.source is not None
    who = "summary" if call.kind == "summarize" else "extraction"
    said = f"The {who} was given {quoted(journey.source.text)}"
    if closest is None:
        summary, note = f"{said} and kept nothing of it.", "nothing was extracted"
    elif closest.ruling.outcome == "contradicts":
        summary, note = f"{said} and turned it into {quoted(closest.text)}.", "distorted"
    elif call.kind == "summarize":
        summary, note = f"{said} and left the fact out.", "left out of the summary"
    else:
        summary = (
            f"{said} and dropped the fact, keeping {'only' if count == 1 else 'others such as'} {quoted(closest.text)}."
        )
        note = (
            "not in the one memory that was extracted" if count == 1 else f"in none of the {count} extracted memories"
        )
    suggestion = f"Tell the {who} prompt to keep facts of this kind, with their numbers, dates and conditions."
    return Finding("extraction", call, summary, broken("extracted", note, call, closest), suggestion)


def _dropped_by_api(journey: Journey, add: Operation, change: Change) -> Finding:
    """The extraction ran on the server. That it is over, and what came of it, must be shown."""
    graph = journey.graph
    event = graph.memories.event(add.id)
    if (not add.ok and not add.outcome_unknown) or (event and event.status == "failed"):
        why = f"the add failed ({add.error or (event and event.error) or 'no reason given'})"
        summary = f"The memory API was given the fact, but {why}."
        return Finding(
            "storage", add, summary, broken("stored", why, add), "Check the outcome of every add, and retry."
        )
    made = [
        j for history in journey.histories for j in history if j.item.written_by in journey.downstream and j.item.live
    ]
    finding = _dropped(journey, add, nearest(made), len(made))
    if (add.ok and not change.deferred) or (event and event.status == "succeeded"):
        return finding
    listings = [
        head
        for head in graph.operations.following("read", add.ended_at, END_OF_TIME, LOOK_ALIKES, user=add.scope.user)
        if (search := search_of(graph.operations[head.id])).exhaustive and search.place == change.place
    ]
    if not listings:
        return undetermined(
            "extracted",
            "The memory API was given the fact, but never showed what it made of it.",
            "the add ran on the server, and its outcome was not fetched",
            ["A hosted add is asynchronous, and neither its finished event nor a full listing is recorded."],
            [Suspect(add, 0.5, "the server may have dropped the fact")]
            + [Suspect(search, 0.5, "the search may have missed it") for search, _ in journey.case.searches.values()],
            "List the user's memories once through memtap (get_all), then explain again.",
        )
    if add.backend == "evermemos":
        return finding.at_most(
            DOUBTFUL, "EverMemOS buffers messages until a topic ends or a flush; these may wait yet."
        )
    if made or listings[-1].started_at > min(add.ended_at + sight.JUST, journey.case.read_at):
        return finding.at_most(0.88)
    return finding.at_most(DOUBTFUL, "The listing came so soon after the add that the server may not have finished.")


def _split(write: Operation, piece: Judged[Statement] | Judged[Version] | None) -> Finding:
    return Finding(
        "extraction",
        write,
        "The text was cut into chunks in the middle of the fact, so no stored chunk holds all of it.",
        broken("extracted", "split between chunks", write, piece),
        "Cut chunks at sentence ends, and let them overlap.",
    )


def split_by_chunking(journey: Journey) -> Finding | None:
    """Two chunks that were written one after the other hold the fact between them."""
    firsts = sorted((h[0] for h in journey.histories if h[0].item.written_by), key=lambda j: j.item.number)
    pairs = [
        (a, b)
        for a, b in pairwise(firsts)
        if a.item.number + 1 == b.item.number
        and a.item.place.collection
        and _cut_mid_sentence(a.text)
        and b.item.since <= journey.case.read_at
        and not any(link.other.kind == "extract" for link in journey.graph.links.into(a.item.written_by or ""))
    ]
    joined = [Passage(f"{a.text}{glue}{b.text}", "memory") for glue in (" ", "") for a, b in pairs]
    wholes = carriers(journey.judge(pairs * 2, joined))
    for whole in [j for j in wholes if journey.source or j.ruling.confidence >= CONFIDENT][:1]:
        first = whole.item[0]
        finding = _split(journey.graph.operations[first.item.written_by or ""], first)
        return replace(finding, copy=journey.source).at_most(whole.ruling.confidence).unless_carried_by(whole.item)
    return None


def _cut_mid_sentence(text: str) -> bool:
    return text.rstrip().rstrip("\"'”")[-1:] not in ".!?)。！？"
