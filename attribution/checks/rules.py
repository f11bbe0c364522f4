"""The table of rules, and the pass that applies it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from ...model import END_OF_TIME, Kind, Micros, Operation, Value
from ...store import Graph
from . import deletes, drift, extraction, leaks, loops, misses, origins, prompts, searches, writes
from .audit import Audit, Fault

_CHANGES: tuple[Kind, ...] = ("write", "update")
_MODEL_CALLS: tuple[Kind, ...] = ("extract", "generate")
_ADDS: tuple[Kind, ...] = ("extract", *_CHANGES)
_MEMORY_KINDS: tuple[Kind, ...] = (*_ADDS, "summarize", "delete", "read", "retrieve")


@dataclass(frozen=True)
class Rule:
    id: str
    name: str
    kinds: tuple[Kind, ...]
    find: Callable[[Audit, Operation, Any], Iterable[Fault]]
    """Given each operation of those kinds, with its detail."""
    suggestion: str


_TABLE = (
    Rule("M1", "extraction-cut-off", _MODEL_CALLS, extraction.cut_off,
         "Raise the extractor's token cap, or add fewer messages at a time."),
    Rule("M2", "extraction-unusable", _MODEL_CALLS, extraction.unusable,
         "Use a model that honours JSON mode, and turn its reasoning off for extraction."),
    Rule("M3", "input-cut", ("extract", "summarize", "generate"), extraction.input_cut,
         "Raise the server's context length (num_ctx in Ollama), or send a shorter prompt."),
    Rule("M4", "write-skipped", (*_ADDS, "embed"), writes.skipped,
         "Retry failed embeddings and writes, and make the add fail when a fact is not stored."),
    Rule("M5", "write-without-effect", _CHANGES, writes.ineffective,
         "Upsert to replace a record, and wait for each write's outcome (wait=true in Qdrant) so that errors show."),
    Rule("M6", "invented-memory", (*_MODEL_CALLS, *_CHANGES), origins.invented,
         "Delete the memory. Tell the extractor to take facts from the user's turns only, or use a stronger model."),
    Rule("M7", "feedback-loop", (*_MODEL_CALLS, *_CHANGES), loops.fed_back,
         "Hand the memory system only the user's own words, without recalled memories or replies that quote them."),
    Rule("M8", "stale-memory", ("generate",), prompts.outdated,
         "Update or delete a memory when a newer one contradicts it, or put each memory's date in the prompt."),
    Rule("M9", "deleted-not-replaced", (*_ADDS, "delete"), deletes.unreplaced,
         "Add the new fact again, and tell the model to update a contradicted memory instead of deleting it."),
    Rule("M10", "collection-dropped", ("delete",), deletes.dropped,
         "Erase a user with a delete filtered by their id, and never reset a collection that users share."),
    Rule("M11", "delete-without-effect", ("delete", "read"), deletes.undeleted,
         "Check the delete's collection, id and filter, and repeat it until a listing comes back empty."),
    Rule("M12", "cross-user-leak", ("generate",), leaks.leaked,
         "File every memory under its user's id, and filter every search by it."),
    Rule("M13", "filter-never-matches", ("retrieve", "read"), searches.unmatchable,
         "Use the same field name and type when writing and when searching."),
    Rule("M14", "embedding-model-swapped", ("retrieve",), searches.other_model,
         "Go back to the earlier model, or embed the whole collection again with the new one."),
    Rule("M15", "farthest-hits-used", ("generate",), prompts.farthest,
         "Keep the store's order: a lower distance is a closer match. Check sorts and thresholds on the score."),
    Rule("M16", "hits-not-used", ("generate",), prompts.unused,
         "Check the code that builds the prompt from the search's result, and any score threshold on the way."),
    Rule("M17", "not-yet-indexed", _CHANGES, misses.not_yet_indexed,
         "Wait for the write to finish before searching, or keep the latest turns in the prompt meanwhile."),
    Rule("M18", "extraction-drift", ("extract",), drift.drifted,
         "Compare extractions from before and after. If the new ones are worse, go back to the earlier model or "
         "prompt; if neither changed, pin the model's version."),
)  # fmt: skip
RULES = {rule.id: rule for rule in _TABLE}


class Finding(Value, frozen=True):
    """All faults of one rule that have one cause."""

    rule: str
    name: str
    message: str
    """About the first of them."""
    guilty: tuple[str, ...]
    """The operations at fault, in order of time."""
    related: tuple[str, ...]
    """Further operations that show the first fault."""
    first_seen: Micros
    users: tuple[str, ...]
    suggestion: str


def check(
    graph: Graph,
    *,
    rules: Collection[str] = (),
    since: Micros = 0,
    before: Micros = END_OF_TIME,
    user: str | None = None,
    complete_until: Micros = END_OF_TIME,
    unfinished: set[str] | None = None,
) -> list[Finding]:
    """The findings of these rules, or of all.

    Calls that ended after `complete_until` may be missing from the graph. The last call of each add that could not
    be judged for that reason goes into `unfinished`.
    """
    chosen = [rule for rule in _TABLE if not rules or rule.id in rules]
    horizon = graph.omissions.horizon()
    start = max(since, horizon + 1) if horizon else since
    audit = Audit(graph, complete_until, unfinished, since=start, before=before, horizon=horizon)
    is_partial = cache(lambda user: any(each.reason == "sampled" for each in graph.omissions.of(user)))
    faults: dict[str, defaultdict[str, list[Fault]]] = {rule.id: defaultdict(list) for rule in chosen}
    for kind in {kind for rule in chosen for kind in rule.kinds}:
        applying = [rule for rule in chosen if kind in rule.kinds]
        for operation in graph.operations.newest(kinds=[kind], since=start, before=before):  # pyright: ignore[reportArgumentType]
            for rule in () if is_partial(operation.scope.user) else applying:
                for fault in rule.find(audit, operation, operation.detail):
                    faults[rule.id][fault.cause].append(fault)
    for rule, fault in _held(graph, chosen, since, min(start, before)):
        faults[rule.id][fault.cause].append(fault)
    found = (_finding(rule, alike, user) for rule in chosen for alike in faults[rule.id].values())
    return sorted(filter(None, found), key=lambda finding: (list(RULES).index(finding.rule), finding.first_seen))


def _held(graph: Graph, rules: list[Rule], since: Micros, before: Micros) -> Iterator[tuple[Rule, Fault]]:
    """Faults from before the horizon. Each was found while its surroundings were whole, and its trace was kept."""
    audit = Audit(graph, END_OF_TIME)
    for hold in graph.holds.all() if since < before else ():
        rule = RULES.get(hold.reason)
        if rule in rules and (guilty := graph.operations.named(hold.operation)) and since <= guilty.started_at < before:
            # A rule may blame another operation than the one that it looks at.
            near = [link.other for link in (*graph.links.into(guilty.id), *graph.links.out_of(guilty.id))]
            for operation in (guilty, *(graph.operations[head.id] for head in near)):
                found = rule.find(audit, operation, operation.detail) if operation.kind in rule.kinds else ()
                yield from ((rule, fault) for fault in found if fault.guilty.id == guilty.id)


def _finding(rule: Rule, alike: list[Fault], user: str | None) -> Finding | None:
    faults = [fault for fault in alike if fault.weight > 0 and (user is None or user in _affected(fault))]
    if not faults or round(sum(fault.weight for fault in alike), 6) < 1:
        return None
    faults.sort(key=lambda fault: (fault.guilty.started_at, fault.guilty.id, [id or "" for id in fault.related]))
    first, guilty = faults[0], dict.fromkeys(fault.guilty.id for fault in faults)
    related = dict.fromkeys(id for id in first.related if id and id not in guilty)
    users = sorted({name for fault in faults for name in _affected(fault)})
    return Finding(
        *(rule.id, rule.name, first.message, tuple(guilty), tuple(related)),
        *(first.guilty.started_at, tuple(users), rule.suggestion),
    )


def _affected(fault: Fault) -> set[str]:
    return {user for user in (fault.guilty.scope.user, *fault.users) if user is not None}


def has_memory_traffic(
    graph: Graph, *, since: Micros = 0, before: Micros = END_OF_TIME, user: str | None = None
) -> bool:
    return any(graph.survey.moments(kind, since, before, user=user, last=1) for kind in _MEMORY_KINDS)
