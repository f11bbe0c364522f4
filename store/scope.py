"""A recording as a limited token sees it. This is the one place where a scope is enforced.

Rows outside the grant are gone, by the views of `scope_views`. What came from outside into a row that stays, such as
another user's memory in a prompt, is masked as the row is read. So no endpoint and no export knows about scopes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar, cast

import msgspec
from msgspec.structs import replace

from ..errors import ForbiddenError
from ..filters import Filter
from ..model import END_OF_TIME, Change, Hit, Micros, Operation, Place, Scope, Search, Statement, Version
from ..text import terms
from .census import Census, Traffic
from .database import Database, Row
from .feedback import Feedbacks
from .grants import Grant
from .memories import Memories
from .omissions import Omissions
from .operations import Operations
from .outside import Intruders, Outside, Stray
from .scope_views import GRAPH_UNLIMITED, JOURNAL_UNLIMITED, WITHHELD, Limits, graph_rules, journal_rules, shadow
from .statements import Corpus, Statements, Users

T = TypeVar("T")

BLOT = "█"
STRANGER = "(another user)"
_BLOTTED = BLOT * 12
_ALIAS = "withheld-"
_STRUCTURAL = {"role", "action", "step", "flaw", "mode", "op", "field", "scores_are", "place", "vector", "digest"}
"""Fields that hold memtap's own words, which a memory may happen to equal."""
_MEMORY_IDS = {"id", "ids", "memory"}


class Mask(Protocol):
    def __call__(self, text: str, /) -> str:
        """With blots over the intruders. Its length stays, so that every offset into it still holds."""
        ...


MaskMaker = Callable[[Intruders], Mask]


class Confinement:
    def __init__(self, graph: Database, journal: Database, grant: Grant, make_mask: MaskMaker) -> None:
        limits = Limits(grant)
        self.grant, self.outside, self._graph = grant, Outside(graph, limits), graph
        self.intruders = cache(self.outside.intruders)
        self.hidden_spans = cache(self.outside.spans)
        self._mask = cache(make_mask)
        self._holds_own = cache(self.outside.holds_own)
        self._is_stranger = cache(self.outside.is_stranger)
        graph.define("masked", self._masked)
        graph.define("masked_excerpt", self._masked_excerpt)
        graph.define("holds_own", self._holds_own)
        journal.define("is_own", self._is_own)
        journal.define("masked_about", self._masked_about)
        shadow(graph, graph_rules(limits), GRAPH_UNLIMITED)
        shadow(journal, journal_rules(limits), JOURNAL_UNLIMITED)
        self.operations = _Operations(graph, self)
        self.memories = _Memories(graph, self)
        self.statements = _Statements(graph)
        self.census = _Census(graph, journal.path)
        self.feedback = _Feedbacks(journal)
        self.omissions = _Omissions(journal, journal.value("SELECT id FROM recording"))

    def look_again(self) -> None:
        """What was found out holds for one snapshot of the graph."""
        for found in (self.intruders, self.hidden_spans, self._mask, self._holds_own, self._is_stranger):
            found.cache_clear()

    def _is_own(self, operation: str) -> bool:
        return self._graph.value("SELECT 1 FROM operations WHERE id = ?", [operation]) is not None

    def _masked(self, user: str | None, text: str | None) -> str | None:
        return self._mask(intruders)(text) if text and (intruders := self.intruders(user)).texts else text

    def _masked_excerpt(self, user: str | None, text: str | None) -> str | None:
        """It may begin in the middle of an intruder, where no mask would find that."""
        return "" if self.intruders(user).texts else text

    def _masked_about(self, answer: str, text: str | None) -> str | None:
        """A flag's text, whole or not at all. A mask would confirm a token's guesses to it, word by word."""
        if text is None or not self.intruders(self.operations.head(answer).scope.user).texts:
            return text
        return WITHHELD if BLOT.encode() in msgspec.json.encode(self.operations[answer].detail) else text

    def masked(self, operation: Operation) -> Operation:
        o, user = operation, operation.scope.user
        match o.detail:
            case Search() as search:
                strays = self.outside.strays(o.id)
                hits = (self._hit(hit, strays.get(rank), user) for rank, hit in enumerate(search.hits, 1))
                aliases = {search.hits[rank - 1].id: _alias(stray) for rank, stray in strays.items()}
                delivery = search.delivery
                delivery = delivery and replace(delivery, ids=tuple(aliases.get(id, id) for id in delivery.ids))
                detail = replace(search, hits=tuple(hits), delivery=delivery, filter=self._filter(search.filter))
            case Change() as change if self._is_foreign(change.scope) or change.memory in self.intruders(user).memories:
                detail = Change(change.place, change.mode, change.memory and WITHHELD, change.text and _BLOTTED)
                detail = replace(detail, scope=Scope(self.shown_user(change.scope.user, user)))
            case Change() as change:
                detail = replace(change, filter=self._filter(change.filter))
            case detail:
                pass
        error = WITHHELD if o.error and self.outside.shares_call(o.id) else o.error
        if self.intruders(user) == Intruders():
            return replace(o, detail=detail, error=error)
        detail, error, patch = self._throughout((detail, error, o.patch), user)
        return replace(o, detail=detail, error=error, patch=patch)

    def _hit(self, hit: Hit, stray: Stray | None, asker: str | None) -> Hit:
        if stray:
            return Hit(_alias(stray), _BLOTTED, hit.score, Scope(self.shown_user(stray.user, asker)))
        return replace(hit, scope=Scope(STRANGER)) if self._is_foreign(hit.scope) else hit

    def shown_user(self, owner: str | None, asker: str | None) -> str | None:
        return owner if owner in (None, asker, *(self.grant.users or ())) else STRANGER

    def _is_foreign(self, scope: Scope) -> bool:
        parts = ((scope.user, self.grant.users), (scope.agent, self.grant.agents))
        return any(name is not None and granted is not None and name not in granted for name, granted in parts)

    def _filter(self, filter: Filter | None) -> Filter | None:
        if filter is None:
            return None
        values = tuple(STRANGER if self._is_stranger(str(value)) else value for value in filter.values)
        return replace(filter, values=values, parts=tuple(self._filter(part) for part in filter.parts))

    def _throughout(self, value: T, user: str | None, field: str = "") -> T:
        """Every text in it, so that a field that is added to an operation later is masked too."""
        found: Any = value
        if isinstance(value, str):
            is_id = field in _MEMORY_IDS and value in self.intruders(user).memories
            found = WITHHELD if is_id else self._masked(user, value)
        elif isinstance(value, msgspec.Struct):
            names = (name for name in value.__struct_fields__ if name not in _STRUCTURAL)
            found = replace(value, **{name: self._throughout(getattr(value, name), user, name) for name in names})
        elif isinstance(value, tuple):
            found = tuple(self._throughout(item, user, field) for item in cast("tuple[object, ...]", value))
        elif isinstance(value, dict):
            found = {name: self._throughout(item, user) for name, item in cast("dict[str, object]", value).items()}
        return found


def is_withheld(version: Version) -> bool:
    return version.number < 0


def _alias(stray: Stray) -> str:
    return f"{_ALIAS}{stray.version}"


class _Operations(Operations):
    def __init__(self, db: Database, confinement: Confinement) -> None:
        super().__init__(db)
        self._confinement = confinement

    def count(self) -> int:
        return self._db.value(f"SELECT count(*) FROM {Limits(self._confinement.grant).all_operations}")

    def _whole(self, row: Row) -> Operation:
        return self._confinement.masked(super()._whole(row))


class _Memories(Memories):
    """A hit from outside keeps its rank, and a stand-in takes the place of its version."""

    def __init__(self, db: Database, confinement: Confinement) -> None:
        super().__init__(db)
        self._confinement = confinement
        self._stand_ins: dict[str, Version] = {}

    def returned_by(self, search: str, rank: int | None = None) -> list[Version]:
        own, strays = super().returned_by(search, rank), self._confinement.outside.strays(search)
        if not strays or not (found := self._confinement.operations.named(search)):
            return own
        return list(self._in_order(found, iter(own), strays, rank))

    def _in_order(
        self, search: Operation, own: Iterator[Version], strays: dict[int, Stray], only: int | None
    ) -> Iterator[Version]:
        assert isinstance(search.detail, Search)
        for rank, hit in enumerate(search.detail.hits, 1):
            if only in (None, rank) and rank in strays:
                stand_in = Version(search.detail.place, hit.id, 0, hit.text, scope=hit.scope)
                yield self._stand_ins.setdefault(hit.id, replace(stand_in, number=-strays[rank].version))
            elif only in (None, rank):
                yield next(own)

    def history(self, memory: str, place: Place | None = None, *, last: int = -1) -> list[Version]:
        return [self._stand_ins[memory]] if memory in self._stand_ins else super().history(memory, place, last=last)


class _Statements(Statements):
    def search(
        self, users: Users, any_of: Sequence[str], roles: Sequence[str], *, until: Micros = END_OF_TIME, limit: int
    ) -> list[Statement]:
        """The index holds the words under a mask too, and finding a statement by one would give it away."""
        found = super().search(users, any_of, roles, until=until, limit=limit)
        return [each for each in found if BLOT not in each.text or not set(any_of).isdisjoint(terms(each.text))]

    def corpus(self, users: Users) -> Corpus:
        """The index has no view, and how often a word occurs tells whether somebody has said it."""
        sql = "SELECT 1 FROM operations WHERE user_id IS ? LIMIT 1"
        return super().corpus([user for user in users if self._db.value(sql, [user])])


class _Omissions(Omissions):
    def count(self) -> int:
        """They are kept by user alone, so it is unknown how many were within the grant."""
        return 0


class _Census(Census):
    def traffic(self) -> list[Traffic]:
        raise ForbiddenError("This is about the whole recording. It takes a token that is not limited.")


class _Feedbacks(Feedbacks):
    def count(self) -> int:
        return self._db.value("SELECT count(*) FROM feedback")
