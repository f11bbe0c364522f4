"""From a request to its entry in the access log.

A path and a query hold whatever the visitor typed: users' words, or a token by mistake. So an entry has the route's
pattern, and names a user or an operation only as the recording itself spells it.
"""

from __future__ import annotations

from collections.abc import Mapping
from http import HTTPMethod
from typing import Any, NamedTuple

from ..errors import InputError
from ..model import now
from ..recorder.redaction.queries import Queries
from ..store import Journal, Recording
from ..store.access import Entry, Token
from ..store.grants import Role

NO_ROUTE = "(none)"
_SUBJECTS = ("user", "operation", "memory", "id")
_ALWAYS_ENTERED = ("/api/export",)


class Asking(NamedTuple):
    address: str
    token: Token | None
    method: str
    route: str
    role: Role | None
    """That the route needs."""
    parameters: Mapping[str, Any]
    status: int

    @property
    def known_method(self) -> str:
        return self.method if self.method in HTTPMethod.__members__ else "OTHER"


def enter(db: str, asking: Asking) -> None:
    a, is_done = asking, asking.status < 400
    names = {name: text for name in _SUBJECTS if isinstance(text := a.parameters.get(name), str) and text}
    # Entering whom `forget` has just forgotten would undo it.
    if a.token is None or a.status == 401 or (a.method == "POST" and a.role == "admin" and is_done):
        names = {}
    user = operation = None
    if names:
        with Recording.open(db) as recording, recording.graph.snapshot():
            user, operation = _subject(recording, names)
    entry = Entry(now(), a.token and a.token.name, a.address, a.known_method, a.route, user, operation, a.status)
    is_an_event = is_done and a.token is not None and (a.method == "POST" or a.route in _ALWAYS_ENTERED)
    with Journal.open(db) as journal:
        journal.access.log(entry, may_repeat=not is_an_event)


def _subject(recording: Recording, names: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Looked up beyond the token's scope, since an attempt on another user's data is what a reader looks for."""
    graph = recording.graph
    if operation := graph.operations.named(names.get("operation", "").strip()):
        return None if operation.basis == "guessed" else operation.scope.user, operation.id
    try:
        spell = Queries(graph).id
        user, memory = spell(names.get("user", "")), spell(names.get("memory") or names.get("id", ""))
    except InputError:
        return None, None
    if graph.timelines.has_calls(user) or graph.timelines.holdings(user).ever:
        return user, None
    return next((version.scope.user for version in graph.memories.history(memory, last=1)), None), None
