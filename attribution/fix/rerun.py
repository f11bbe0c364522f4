"""One recorded answer, and the request that its agent would have sent under a patch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from ...model import Operation, Verdict
from ...store import Graph, Recording
from ..judges import Judge
from ..replay.bodies import Splice, rewrite
from ..replay.endpoint import Request
from ..verdicts.case import Case
from ..verdicts.omitted import removed_before
from .layout import Layout, first_layout, learn_layout
from .limits import OutOfReach
from .shelf import Memory, Shelf
from .vectors import Vectors

_ORDERS: tuple[Callable[[list[Memory]], list[Memory]], ...] = (
    lambda ranked: ranked,
    lambda ranked: ranked[::-1],
    lambda ranked: sorted(ranked, key=lambda memory: memory.since),
    lambda ranked: sorted(ranked, key=lambda memory: -memory.since),
)


class Listing(NamedTuple):
    """Where one search's hits stand in the prompt."""

    message: int
    layout: Layout
    order: Callable[[list[Memory]], list[Memory]]
    most: int | None
    """The agent shows only so many, however many it gets."""

    def splice(self, found: list[Memory]) -> Splice:
        text = self.layout.render([memory.item for memory in self.order(found[: self.most])])
        return Splice(self.message, self.layout.start, self.layout.end, text)


class Rerun:
    def __init__(
        self, recording: Recording, vectors: Vectors, verdict: Verdict, expected: str, judge: Judge, user: str | None
    ) -> None:
        self._recording, self._vectors = recording, vectors
        self.verdict, self.expected = verdict, expected
        self.case = Case(recording.graph, verdict.answer, judge, user, None, expected)
        self._listings: dict[Shelf, Listing] = {}

    @cached_property
    def request(self) -> Request:
        return recorded_request(self._recording, self.case.answer)

    @cached_property
    def shelves(self) -> list[Shelf]:
        searches = (search for search, _ in self.case.searches.values())
        return [Shelf(self._recording.graph, self._vectors, search) for search in searches if search.ok]

    @cached_property
    def summaries(self) -> list[Operation]:
        """Those that went straight into the prompt."""
        sources = (self._recording.graph.operations[use.source] for use in self.case.uses)
        return list({source.id: source for source in sources if source.kind == "summarize"}.values())

    @cached_property
    def needed(self) -> list[str]:
        """The stored texts that the answer needed, by its verdict."""
        verdicts = self.verdict.facts or (self.verdict,)
        return [s.quote for v in verdicts for s in v.steps if s.name == "stored" and s.status == "ok" and s.quote]

    @cached_property
    def has_lost_memory_calls(self) -> bool:
        """Some of its user's calls were removed, and the one that made or missed a memory that it needs is gone."""
        if not removed_before(self.case):
            return False
        if self.verdict.stage == "none":
            writes = (self._recording.graph.links.into(use.written_by) for use in self.case.uses if use.written_by)
            return not all(any(link.other.kind in ("extract", "summarize") for link in links) for links in writes)
        wrong = (verdict for verdict in self.verdict.facts or (self.verdict,) if verdict.stage != "none")
        return not all(any(step.name == "extracted" and step.operation for step in each.steps) for each in wrong)

    @property
    def guessed(self) -> bool:
        """Some prompt that was built rests on an assumed layout."""
        return any(listing.layout.guessed for listing in self._listings.values())

    @property
    def merged(self) -> bool:
        """Some prompt that was built holds the hits of two searches that found the same memory."""
        texts = [text for shelf in self.shelves for text in {memory.text for memory in shelf.given}]
        return bool(self._listings) and len(set(texts)) < len(texts)

    def with_splices(self, splices: Sequence[Splice]) -> Request:
        if splices and self.case.call.previous_id:
            raise OutOfReach("the provider keeps a part of its prompt")
        return self.request._replace(body=rewrite(self.request.body, self.case.call, splices))

    def shown(self, shelf: Shelf) -> list[Memory]:
        """In the order of the prompt."""
        return [memory for _, _, memory in self._placed(shelf)]

    def most_shown(self, shelf: Shelf) -> int | None:
        shown = len(self.shown(shelf))
        return shown if shown < len({memory.text for memory in shelf.given}) else None

    def splice(self, shelf: Shelf, found: list[Memory]) -> Splice | None:
        """None if the prompt would stay as it is."""
        most = self.most_shown(shelf)
        if [(m.id, m.text) for m in found[:most]] == [(m.id, m.text) for m in shelf.given[:most]]:
            return None
        if shelf not in self._listings:
            self._listings[shelf] = self._listing(shelf, most)
        return self._listings[shelf].splice(found)

    def _placed(self, shelf: Shelf) -> list[tuple[int, int, Memory]]:
        """Each hit that is in the prompt, after its message and its offset, in that order."""
        given = {memory.id: memory for memory in shelf.given}
        mine = (hit for hit in self.case.returned if hit.search.id == shelf.operation.id and hit.hit.id in given)
        placed = ((hit.use.message, hit.use.start, given[hit.hit.id]) for hit in mine if hit.use)
        return sorted(placed, key=lambda place: place[:2])

    def _listing(self, shelf: Shelf, most: int | None) -> Listing:
        placed, shown, messages = self._placed(shelf), self.shown(shelf), self.case.call.messages
        if not placed:
            return Listing(0, first_layout(messages[0].text), _ORDERS[0], most)
        texts = [memory.text for memory in shown]
        order = next((o for o in _ORDERS if [memory.text for memory in o(shelf.given[:most])] == texts), None)
        if order is None or placed[0][0] != placed[-1][0]:
            raise OutOfReach("its agent picks, orders or spreads the hits in a way that memtap cannot repeat")
        position = placed[0][0]
        layout = learn_layout(messages[position].text, [m.item for m in shown], [start for _, start, _ in placed])
        return Listing(position, layout, order, most)


def was_patched(graph: Graph, answer: Operation) -> bool:
    searches = (
        graph.operations[link.other.id] for link in graph.links.into(answer.id) if link.other.kind == "retrieve"
    )
    return any(operation.patch for operation in (answer, *searches))


def recorded_request(recording: Recording, operation: Operation) -> Request:
    request = Request.of(recording, operation)
    if request is None or not request.is_whole:
        raise OutOfReach("a request that it needs is not whole in the recording")
    return request
