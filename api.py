"""memtap from Python. The names in `__all__` keep working from release to release; no other module promises that.

    with open_recording("memtap.db") as recording:
        verdict = recording.explain("last", expected="Lisbon")

The other names are what a third-party interceptor needs. docs/extending.md has examples of both.
"""

from __future__ import annotations

from itertools import islice
from os import PathLike
from typing import Self, get_args

from . import attribution, store
from .address import locate
from .attribution.lookup import find_answer, find_operation
from .errors import InputError, MemtapError, NotFoundError, StoreBusyError, StoreError
from .filters import Filter
from .interceptors.call import Act, Call, Protocol, changed, housekeeping, searched
from .interceptors.payload import Json
from .model import (
    END_OF_TIME,
    Candidate,
    Change,
    Embedding,
    Exchange,
    Extraction,
    Hit,
    Kind,
    Message,
    ModelCall,
    Operation,
    Place,
    Reading,
    Scope,
    Search,
    Verdict,
    Version,
)
from .recorder.derive import catch_up
from .recorder.extensions import Plugin, plugins
from .recorder.redaction.queries import Queries

__all__ = [
    "Act",
    "Call",
    "Candidate",
    "Change",
    "Embedding",
    "Exchange",
    "Extraction",
    "Filter",
    "Hit",
    "InputError",
    "Json",
    "MemtapError",
    "Message",
    "ModelCall",
    "NotFoundError",
    "Operation",
    "Place",
    "Plugin",
    "Protocol",
    "Reading",
    "Recording",
    "Scope",
    "Search",
    "StoreError",
    "Verdict",
    "Version",
    "changed",
    "housekeeping",
    "open_recording",
    "plugins",
    "searched",
]

_PATIENCE_SECONDS = 60.0


def open_recording(path: str | PathLike[str] = "memtap.db") -> Recording:
    """A text may be a `postgresql://` URL."""
    return Recording(store.Recording.open(locate(path)))


class Recording:
    """Each method first catches up with the journal, so a proxy may go on recording. For use in one thread."""

    def __init__(self, opened: store.Recording) -> None:
        self._opened = opened

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened.close()

    def operations(
        self,
        kind: Kind | None = None,
        *,
        user: str | None = None,
        agent: str | None = None,
        session: str | None = None,
        limit: int | None = None,
    ) -> list[Operation]:
        """Newest first."""
        if kind not in (None, *get_args(Kind)):
            raise InputError(f"There is no kind {kind!r}. The kinds are {', '.join(get_args(Kind))}.")
        with (graph := self._graph()).snapshot():
            scope = Scope(*(name and Queries(graph).id(name) for name in (user, agent, session)))
            found = graph.operations.newest(kinds=[kind] if kind else [], scope=scope)
            return list(islice(found, limit))

    def operation(self, name: str) -> Operation:
        """By its id, the provider's id for the call, or `last` for the newest answer."""
        with (graph := self._graph()).snapshot():
            return find_operation(graph, name)

    def beliefs(self, user: str) -> list[Version]:
        """The user's live memories, oldest first."""
        with (graph := self._graph()).snapshot():
            return graph.memories.live(END_OF_TIME - 1, user=Queries(graph).id(user))

    def explain(
        self,
        answer: Operation | str | None = None,
        *,
        question: str | None = None,
        expected: str | None = None,
        evidence: str | None = None,
        claim: str | None = None,
        user: str | None = None,
    ) -> Verdict:
        """As `memtap explain` does, with the local judge. Give the answer, or the question that it was to."""
        if answer is not None and question is not None:
            raise InputError("Give the answer or its question, not both.")
        name = answer.id if isinstance(answer, Operation) else answer
        with (graph := self._graph()).snapshot():
            user = user and Queries(graph).id(user)
            found = find_answer(graph, name, question=question and Queries(graph, user).text(question), user=user)
            queries = Queries(graph, user or found.scope.user)
            expected, evidence, claim = (text and queries.text(text) for text in (expected, evidence, claim))
            return attribution.explain(graph, found, expected=expected, evidence=evidence, claim=claim, user=user)

    def _graph(self) -> store.Graph:
        if not catch_up(self._opened, patience=_PATIENCE_SECONDS):
            raise StoreBusyError("Another process holds the graph, and does not advance it. Try again later.")
        return self._opened.graph
