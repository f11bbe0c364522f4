"""Choosing among look-alike sources, and spreading the user along the chosen edges.

Invariants:

1. A matched edge never joins two users. (An id can: that is a leak, and the graph must show it.)
2. A user that is `stated` or `linked` is never changed.
3. Where several sources fit equally well, the choice is a guess. Its edge says so, and so does
   every user that spreads through it.
4. A guess yields to evidence. An operation that needs a source held by a guess takes it, and the
   loser chooses again. This is how two users who say the same words at once end up apart, in
   whatever order their calls finish.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from ...model import INFERRED, SECOND, Basis, Edge, Evidence, Operation, Scope
from ...store import Graph, Head, Link
from ...text import key
from . import clues

_RIVAL_SPAN = 10 * SECOND
"""A look-alike that ended this long before the chosen source began is a leftover, not a rival."""
_MAX_ROUNDS = 3
"""How often one arrival may make the same operation choose again."""
_HABIT = 4
"""Calls on a connection that are looked at to see whether one user has it to themselves."""


class Standing(IntEnum):
    """How available a source is; lower is better."""

    FREE = 0
    LOOSE = 1
    """Taken, but only by guesses."""
    TAKEN = 2


class Option(NamedTuple):
    source: Head
    standing: Standing
    takers: list[Link]


class Choice(NamedTuple):
    option: Option
    rivals: list[Head]

    @property
    def source(self) -> Head:
        return self.option.source


def is_firm(head: Head) -> bool:
    return head.scope.user is not None and head.basis != "guessed"


class Matcher:
    """Links one new operation, and then whichever earlier ones that disturbs."""

    def __init__(self, graph: Graph, rules: Callable[[Matcher, Operation], None]) -> None:
        self.graph = graph
        self._rules = rules
        self._queue: deque[str] = deque()
        self._settled: set[str] = set()
        self.me: Head
        """The operation whose sources are being chosen."""

    def link(self, operation: str) -> None:
        rounds: Counter[str] = Counter()
        self._queue.append(operation)
        while self._queue:
            current = self._queue.popleft()
            rounds[current] += 1
            if rounds[current] <= _MAX_ROUNDS:
                self._choose_sources(current)

    def _choose_sources(self, operation: str) -> None:
        graph = self.graph
        for link in graph.links.into(operation):
            if link.claim is not None:
                graph.links.remove(link.edge)
        self.me = graph.operations.head(operation)
        if self.me.basis == "guessed" and operation not in self._settled and not self._vouched_for():
            self._assign(self.me, Scope(), "stated")
        self._rules(self, graph.operations[operation])

    def _vouched_for(self) -> bool:
        return any(link.claim is not None and is_firm(link.other) for link in self.graph.links.out_of(self.me.id))

    def earlier(self, clue: int, within: int = clues.STEP) -> list[Head]:
        """Operations that left this clue and ended before this one began, newest first."""
        start = self.me.started_at
        found = self.graph.operations.with_clue(clue, start - within, start, clues.LOOK_ALIKES)
        return [head for head in found if head.id != self.me.id]

    def anchored(self, probes: set[int], within: int = clues.STEP) -> list[Head]:
        start = self.me.started_at
        present = self.graph.operations.clues_among(probes, start - within, start)
        return list({head.id: head for clue in present for head in self.earlier(clue, within)}.values())

    def options(self, sources: Iterable[Head], claim: int) -> list[Option]:
        """How available each source is. `claim` names what this operation wants, which each can give once."""
        sources, found = list(sources), list[Option]()
        claimed = self.graph.links.claiming([source.id for source in sources], claim) if sources else {}
        for source in sources:
            takers = claimed.get(source.id, [])
            loose = all(link.guessed for link in takers)
            standing = Standing.FREE if not takers else Standing.LOOSE if loose else Standing.TAKEN
            found.append(Option(source, standing, takers))
        return found

    def choose(self, options: list[Option]) -> Choice | None:
        me = self.me
        if not (open_ := [option for option in options if self._may_take(option)]):
            return None
        if traced := [o for o in open_ if me.trace is not None and o.source.trace == me.trace]:
            return Choice(min(traced, key=lambda o: (o.standing, -o.source.ended_at)), [])
        likely = me.scope.user or (self._connections_user() if len(open_) > 1 else None)
        best = min(
            open_,
            key=lambda o: (
                o.standing if self._may_evict(o) else Standing.TAKEN,
                self._is_foreign(o.source),
                likely is not None and o.source.scope.user != likely,
                -o.source.ended_at,
            ),
        )
        rivals = [] if is_firm(best.source) and is_firm(me) else _rivals(best, options)
        return Choice(best, [rival for rival in rivals if not self.is_ruled_out(rival)])

    def is_ruled_out(self, source: Head) -> bool:
        """Certainly another user's. While this operation's own user is a guess, no source is."""
        return self._is_foreign(source) and is_firm(source) and is_firm(self.me)

    def _may_take(self, option: Option) -> bool:
        """Only an operation that is sure of its user takes a source from another's guess."""
        if not self._is_foreign(option.source):
            return True
        movable = not is_firm(option.source) and option.source.id not in self._settled
        return is_firm(self.me) and movable and self._may_evict(option)

    def _may_evict(self, option: Option) -> bool:
        """What was settled for this arrival stays, or two operations could take turns for ever."""
        return all(taker.guessed and taker.other.id not in self._settled for taker in option.takers)

    def take(self, sources: Iterable[Head], claim: int, evidence: Evidence, confidence: float = 1.0) -> Head | None:
        """Link to the best of these sources, unless this operation is already linked to one of them."""
        sources = list(sources)
        linked = {link.other.id for link in self.graph.links.into(self.me.id)} if sources else set[str]()
        if held := next((source for source in sources if source.id in linked), None):
            return held
        choice = self.choose(self.options(sources, claim))
        if choice:
            self.join(choice, claim, evidence, confidence)
        return choice.source if choice else None

    def join(self, choice: Choice, claim: int, evidence: Evidence, confidence: float = 1.0) -> None:
        graph, source, me = self.graph, choice.source, self.me
        if evidence in INFERRED and me.trace is not None and source.trace == me.trace:
            evidence, confidence = "trace", 1.0
        certain = not choice.rivals and evidence not in INFERRED
        if choice.rivals:
            evidence, confidence = "timing", confidence / (len(choice.rivals) + 1)
        # Nothing rests on whose an embedding is, so a guess among those is not worth revisiting.
        if source.kind != "embed":
            graph.operations.add_clues(me, [key("rival", rival.id) for rival in choice.rivals])
        if self._may_evict(choice.option):
            for taker in choice.option.takers:
                graph.links.remove(taker.edge)
                self._requeue(taker.other.id)
        self._settled.update((source.id, me.id))
        self._spread(me, source, certain)
        self._spread(source, me, certain)
        graph.links.add(Edge(source.id, me.id, evidence, round(confidence, 3)), claim, guessed=not certain)
        if certain and source.kind != "embed":
            self._revisit_guessers(source)

    def _revisit_guessers(self, source: Head) -> None:
        """With this source spoken for, those who might have meant it have one rival fewer."""
        since = source.ended_at
        for guesser in self.graph.operations.with_clue(
            key("rival", source.id), since, since + clues.STEP, clues.LOOK_ALIKES
        ):
            if any(link.guessed for link in self.graph.links.into(guesser.id)) and guesser.id != self.me.id:
                self._requeue(guesser.id)

    def _spread(self, known: Head, to: Head, certain: bool) -> None:
        if known.scope.user is None or is_firm(to):
            return
        basis: Basis = "linked" if certain and is_firm(known) else "guessed"
        # Between two guesses that differ, the operation now choosing is the one that had the choice.
        if to.scope.user is None or basis == "linked" or (is_firm(known) and to.scope.user != known.scope.user):
            own = to.scope if to.scope.user in (None, known.scope.user) else Scope()
            scope = Scope(known.scope.user, own.agent or known.scope.agent, own.session or known.scope.session)
            self._assign(to, scope, basis)

    def _assign(self, head: Head, scope: Scope, basis: Basis) -> None:
        graph = self.graph
        graph.operations.set_scope(head.id, scope, basis)
        if scope.user != head.scope.user and head.kind != "embed":  # An embedding states nothing.
            graph.statements.move(head.id, scope.user)
        if head.id == self.me.id:
            self.me = graph.operations.head(head.id)
        elif head.kind != "embed":
            self._requeue(head.id)
        if scope.user is None:
            return
        for link in (*graph.links.into(head.id), *graph.links.out_of(head.id)):
            if link.claim is None:
                continue
            if conflicts := link.other.scope.user not in (None, scope.user):
                graph.links.remove(link.edge)
            learns = link.other.scope.user is None or (basis == "linked" and not is_firm(link.other))
            if conflicts or learns:
                self._requeue(link.edge.target)

    def _requeue(self, operation: str) -> None:
        if operation not in self._queue:
            self._queue.append(operation)

    def _is_foreign(self, source: Head) -> bool:
        return None not in (source.scope.user, self.me.scope.user) and source.scope.user != self.me.scope.user

    def _connections_user(self) -> str | None:
        calls = self.earlier(key("connection", self.me.connection))[:_HABIT] if self.me.connection else []
        users = {call.scope.user for call in calls if is_firm(call)}
        return users.pop() if len(users) == 1 else None


def _rivals(best: Option, options: list[Option]) -> list[Head]:
    """The other sources that could just as well be the right one."""
    chosen = best.source
    others = [o for o in options if o is not best and o.source.ended_at >= chosen.started_at - _RIVAL_SPAN]
    rivals = [o for o in others if o.standing is Standing.FREE or best.standing is Standing.TAKEN]
    # A source that a guess holds is a rival if its taker could move to one that is in play, and so on.
    earliest = min(o.source.ended_at for o in (best, *rivals))
    loose = [o for o in others if o.standing is Standing.LOOSE and best.standing is not Standing.TAKEN]
    for option in sorted(loose, key=lambda o: -_latest_start(o)):
        if _latest_start(option) >= earliest:
            rivals.append(option)
            earliest = min(earliest, option.source.ended_at)
    same = is_firm(chosen) and chosen.scope.user
    return [o.source for o in rivals if not (is_firm(o.source) and o.source.scope.user == same)]


def _latest_start(option: Option) -> int:
    return max(taker.other.started_at for taker in option.takers)
