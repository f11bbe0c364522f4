"""Which operations are held: answers that stand flagged, and the latest at which each rule of `check` fired."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from ...attribution import checks
from ...model import FLAGGED, SECOND, Hold, Micros
from ...store import Graph, Recording
from ..policy import Retention
from .sampling import is_sampled

PER_FINDING, PER_RULE = 3, 30
"""A fault that strikes every call would otherwise keep them all. The first is for one pass."""
_CONTEXT = 1800 * SECOND
"""How much of the user's past goes with a flag, where no `max_age` says."""


def holds_at(recording: Recording, retention: Retention, moment: Micros) -> list[Hold]:
    known = {(hold.operation, hold.reason): hold for hold in recording.journal.holds.all()}
    expiry = moment - retention.keep_for if retention.keep_for else 0
    holds: list[Hold] = []
    if "flagged" in retention.keep:
        holds += _flagged(recording, known, retention.max_age or _CONTEXT)
    if "findings" in retention.keep:
        found = {(hold.operation, hold.reason): hold for hold in _found(recording, moment, retention.sample)} | known
        by_rule: defaultdict[str, list[Hold]] = defaultdict(list)
        for hold in sorted(found.values(), key=lambda hold: hold.operation):
            by_rule[hold.reason].append(hold)
        holds += [hold for rule in checks.RULES for hold in by_rule[rule][-PER_RULE:]]
    return [hold for hold in holds if hold.at >= expiry and recording.graph.sweep.row_of(hold.operation)]


def _flagged(recording: Recording, known: dict[tuple[str, str], Hold], context: Micros) -> Iterator[Hold]:
    graph = recording.graph
    for id, flag in recording.journal.feedback.flags().items():
        if held := known.get((id, FLAGGED)):
            yield Hold(id, FLAGGED, flag.at, held.since)
        elif graph.sweep.row_of(id):
            answer = graph.operations.head(id)
            yield Hold(id, FLAGGED, flag.at, _whole_since(graph, answer.scope.user, answer.started_at - context))


def _whole_since(graph: Graph, user: str | None, wanted: Micros) -> Micros:
    """Zero if that is all of the user's past."""
    removed = max((omission.until for omission in graph.omissions.of(user)), default=0)
    is_new = user is not None and not removed and graph.survey.last_start(user, 0, wanted) is None
    return 0 if is_new else max(wanted, removed)


def _found(recording: Recording, moment: Micros, sample: float) -> Iterator[Hold]:
    graph = recording.graph
    until = min(recording.complete_until(), moment)
    for finding in checks.check(graph, since=graph.omissions.horizon() + 1, complete_until=until):
        guilty = (head for head in map(graph.operations.head, finding.guilty) if is_sampled(head.scope.user, sample))
        yield from (Hold(head.id, finding.rule, moment, head.ended_at) for head in islice(guilty, PER_FINDING))
