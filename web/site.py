"""What one request sees."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import Any

from .. import attribution
from ..address import locate
from ..attribution.judges import Judge, make_judge
from ..attribution.verdicts.case import Case
from ..errors import InputError
from ..model import Operation, Verdict
from ..recorder.redaction.queries import Queries
from ..store import Graph, Recording, Rulings
from ..store.grants import EVERYTHING, Grant
from .doubts import doubted
from .masks import Mask
from .options import Options


class Site:
    """For one thread. Files are opened for each request, so a rebuilt or replaced recording needs no restart."""

    def __init__(
        self, options: Options, recording: Recording, stack: ExitStack, *, by_link: bool, grant: Grant = EVERYTHING
    ) -> None:
        self.grant = grant = _as_recorded(grant, recording.graph)
        self.options = options
        self.recording = recording
        self._stack = stack
        self._snapshot = stack.enter_context(ExitStack())
        self._by_link = by_link
        recording.confine(grant, Mask)
        self.look_again()

    @property
    def graph(self) -> Graph:
        return self.recording.graph

    def look_again(self) -> None:
        """The graph stands still for a request, unless it asks for the newest state with this."""
        self._snapshot.close()
        if confinement := self.recording.confinement:
            confinement.look_again()
        self._snapshot.enter_context(self.graph.snapshot())

    def look_away(self) -> None:
        """A reader keeps the graph's old pages in its log, where an erasure cannot reach them."""
        self._snapshot.close()

    @cached_property
    def judge(self) -> Judge:
        o = self.options
        if self._by_link and o.judge == "model":
            # A reload would not help: Chromium tells it as another site's request too.
            raise InputError(
                "Another site may have sent you here, and the model judge costs money. "
                "Press Explain on the answer's page to ask it."
            )
        cache = self._stack.enter_context(closing(Rulings(locate(o.db))))
        return make_judge(o.judge, endpoint=o.judge_endpoint, model=o.judge_model, cache=cache)

    def explain(self, answer: Operation, **asked: Any) -> Verdict:
        """Takes what `attribution.explain` does. Endpoints ask here, so that a limited token is told its limits."""
        verdict = attribution.explain(self.graph, answer, judge=self.judge, **asked)
        if confinement := self.recording.confinement:
            return doubted(verdict, Case(self.graph, answer, self.judge, None, None), confinement)
        return verdict

    def revision(self) -> str:
        """Changes whenever a page may have. It tells a limited token nothing of others' traffic."""
        journal, graph = self.recording.journal, self.graph
        progress = graph.sweep.count_versions() if self.grant.is_limited else graph.derived_up_to
        return f"{journal.id[:8]}.{journal.edition}-{graph.operations.count()}-{progress}-{journal.feedback.count()}"


def _as_recorded(grant: Grant, graph: Graph) -> Grant:
    """A token from before redaction began names its users in the clear, and their later calls do not."""
    queries = Queries(graph)

    def both(ids: tuple[str, ...] | None) -> tuple[str, ...] | None:
        try:
            return ids and tuple(dict.fromkeys((*ids, *map(queries.id, ids))))
        except InputError:  # Without the key, the token sees less.
            return ids

    return Grant(grant.role, both(grant.users), both(grant.agents))


@contextmanager
def opened(options: Options, *, by_link: bool = False, grant: Grant = EVERYTHING) -> Generator[Site]:
    """`by_link` says that another site may have sent the browser here."""
    with ExitStack() as stack:
        yield Site(options, stack.enter_context(Recording.open(options.db)), stack, by_link=by_link, grant=grant)
