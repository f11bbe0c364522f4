"""Operations in the graph, and the clues by which a later one finds an earlier one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import msgspec

from ..model import (
    END_OF_TIME,
    Basis,
    Change,
    Kind,
    Micros,
    ModelCall,
    Operation,
    PatchMark,
    Scope,
    Search,
    Value,
    exchange_of,
)
from .database import Database, Numbers, Row, marks
from .details import Details
from .graph_schema import N

HEAD = (
    "o.id, o.kind, o.started_at, o.ended_at, o.ok, o.user_id, o.agent_id, o.session_id, o.basis, o.thread, "
    "o.connection, o.trace"
)
_WHOLE = f"{HEAD}, o.backend, o.error, o.outcome_unknown, o.request_id, o.route, o.detail, o.patch"
_PAGE = 200


class Head(Value, frozen=True):
    """An operation without its payload: enough to choose among candidates, and cheap to load."""

    id: str
    kind: Kind
    started_at: Micros
    ended_at: Micros
    ok: bool
    scope: Scope
    basis: Basis
    thread: str | None
    """For a model call: the first call of the conversation that it continues."""
    connection: str
    trace: str | None


def around_call(operation: str) -> tuple[str, str]:
    """Between these two lie the ids of all operations of its exchange."""
    exchange = exchange_of(operation)
    return f"{exchange}.", f"{exchange}/"


def head_of(row: Row) -> Head:
    return Head(row[0], row[1], row[2], row[3], bool(row[4]), Scope(*row[5:8]), *row[8:12])


class Operations:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._details = Details(db)

    def add(self, operation: Operation) -> None:
        o, call = operation, operation.detail if isinstance(operation.detail, ModelCall) else None
        is_answer = o.kind == "generate" and call is not None and call.reply is not None and not call.reply.tool_calls
        row = (
            *(o.id, o.kind, o.backend, o.started_at, o.ended_at, o.ok, *msgspec.structs.astuple(o.scope), o.basis),
            *(o.id if call else None, o.connection, o.trace, o.error, o.outcome_unknown, o.request_id),
            *(call and call.completion_id, o.route, is_answer),
            self._details.pack(o.id, o.detail),
            o.patch and _encoded(o.patch),
        )
        self._db.run(f"INSERT INTO operations VALUES (NULL, {marks(row)})", row)

    def set_scope(self, operation: str, scope: Scope, basis: Basis) -> None:
        self._db.run(
            "UPDATE operations SET user_id = ?, agent_id = ?, session_id = ?, basis = ? WHERE id = ?",
            [scope.user, scope.agent, scope.session, basis, operation],
        )

    def set_detail(self, operation: str, detail: Change | Search) -> None:
        packed = self._details.pack(operation, detail)
        self._db.run("UPDATE operations SET detail = ? WHERE id = ?", [packed, operation])

    def set_patch(self, operation: str, patch: PatchMark) -> None:
        self._db.run("UPDATE operations SET patch = ? WHERE id = ?", [_encoded(patch), operation])

    def set_thread(self, operation: str, thread: str | None) -> None:
        self._db.run("UPDATE operations SET thread = ? WHERE id = ?", [thread, operation])

    def __getitem__(self, operation: str) -> Operation:
        return self._whole(self._db.rows(f"SELECT {_WHOLE} FROM operations o WHERE id = ?", [operation])[0])

    def head(self, operation: str) -> Head:
        return head_of(self._db.rows(f"SELECT {HEAD} FROM operations o WHERE id = ?", [operation])[0])

    def of_exchange(self, operation: str) -> list[str]:
        """The ids of every operation of the same call."""
        sql = "SELECT id FROM operations WHERE id > ? AND id < ? ORDER BY n"
        return [id for (id,) in self._db.rows(sql, around_call(operation))]

    def count(self) -> int:
        """Rows are numbered from 1 and never deleted, so this needs no scan."""
        return self._db.value("SELECT max(n) FROM operations") or 0

    def has(self, kind: Kind) -> bool:
        return self._db.value("SELECT 1 FROM operations WHERE kind = ? LIMIT 1", [kind]) is not None

    def count_by_kind(self, since: Micros) -> dict[Kind, int]:
        # The plus keeps SQLite from reading the whole index by kind.
        rows = self._db.rows("SELECT +kind, count(*) FROM operations WHERE started_at >= ? GROUP BY 1", [since])
        return {row[0]: row[1] for row in rows}

    def named(self, name: str) -> Operation | None:
        """By its id, its exchange's id or the provider's id. A provider's id that repeats means the newest."""
        for column, value in (("id", name), ("id", f"{name}.0"), ("request_id", name), ("completion_id", name)):
            rows = self._db.rows(
                f"SELECT {_WHOLE} FROM operations o WHERE {column} = ? ORDER BY +started_at DESC, n LIMIT 1", [value]
            )
            if rows:
                return self._whole(rows[0])
        return None

    def newest(
        self,
        *,
        kinds: Sequence[Kind] = (),
        scope: Scope | None = None,
        since: Micros = 0,
        before: Micros = END_OF_TIME,
        answers: bool = False,
    ) -> Iterator[Operation]:
        """Newest first, by start, loaded a page at a time."""
        wanted = dict(
            zip(("user_id", "agent_id", "session_id"), msgspec.structs.astuple(scope or Scope()), strict=True)
        )
        stated = {column: value for column, value in wanted.items() if value is not None}
        conditions = [f"{column} = ?" for column in stated] + ["started_at >= ?", "(started_at, n) < (?, ?)"]
        conditions += [f"kind IN ({marks(kinds)})"] * bool(kinds) + ["is_answer"] * answers
        sql = (
            f"SELECT {_WHOLE}, n FROM operations o WHERE {' AND '.join(conditions)} "
            f"ORDER BY started_at DESC, n DESC LIMIT {_PAGE}"
        )
        cursor = (before, 0)
        while rows := self._db.rows(sql, [*stated.values(), since, *cursor, *kinds]):
            yield from (self._whole(row[:-1]) for row in rows)
            cursor = (rows[-1][2], rows[-1][-1])

    def recent(self, kind: Kind, since: Micros, until: Micros, limit: int, *, user: str | None = None) -> list[Head]:
        """Those that ran entirely within the span, newest first; anyone's, unless a user is named."""
        rows = self._db.rows(
            f"SELECT {HEAD} FROM operations o WHERE {'' if user is None else 'user_id = ? AND '} kind = ? "
            "AND started_at BETWEEN ? AND ? AND ended_at <= ? ORDER BY started_at DESC, n DESC LIMIT ?",
            [*([] if user is None else [user]), kind, since, until, until, limit],
        )
        return [head_of(row) for row in rows]

    def following(self, kind: Kind, since: Micros, until: Micros, limit: int, *, user: str | None) -> list[Head]:
        """Those that began within the span, oldest first: this user's, or for None those of no known user."""
        rows = self._db.rows(
            f"SELECT {HEAD} FROM operations o WHERE user_id IS ? AND kind = ? AND started_at BETWEEN ? AND ? "
            "ORDER BY started_at, n LIMIT ?",
            [user, kind, since, until, limit],
        )
        return [head_of(row) for row in rows]

    def users(self, limit: int) -> list[str]:
        found: list[str] = []
        while len(found) < limit:
            user = self._db.value("SELECT min(user_id) FROM operations WHERE user_id > ?", [found[-1] if found else ""])
            if user is None:
                break
            found.append(user)
        return found

    def add_clues(self, operation: Operation | Head, keys: Collection[int]) -> None:
        if keys:
            self._db.run(
                f"INSERT INTO clues SELECT value, ?, {N} FROM json_each(?) WHERE true ON CONFLICT DO NOTHING",
                [operation.ended_at, operation.id, Numbers.of(keys)],
            )

    def with_clue(self, key: int, since: Micros, until: Micros, limit: int) -> list[Head]:
        """Those that left this clue and ended within the span, newest first."""
        rows = self._db.rows(
            f"SELECT {HEAD} FROM clues c JOIN operations o ON o.n = c.operation "
            "WHERE key = ? AND at BETWEEN ? AND ? ORDER BY at DESC, operation DESC LIMIT ?",
            [key, since, until, limit],
        )
        return [head_of(row) for row in rows]

    def clues_among(self, keys: Collection[int], since: Micros, until: Micros) -> list[int]:
        """Which of many keys were left within the span."""
        rows = self._db.rows(
            "SELECT value FROM json_each(?) "
            "WHERE EXISTS (SELECT 1 FROM clues c WHERE c.key = value AND at BETWEEN ? AND ?) ORDER BY value",
            [Numbers.of(keys), since, until],
        )
        return [key for (key,) in rows]

    def _whole(self, row: Row) -> Operation:
        head = head_of(row)
        backend, error, outcome_unknown, request_id, route, recipe, patch = row[12:]
        detail = self._details.unpack(head.id, recipe)
        return Operation(
            *(head.id, head.kind, backend, head.started_at, head.ended_at, detail, head.ok),
            *(error, bool(outcome_unknown), request_id, head.scope, head.basis, route, head.connection, head.trace),
            patch=patch and msgspec.json.decode(patch, type=PatchMark),
        )


def _encoded(patch: PatchMark) -> str:
    return msgspec.json.encode(patch).decode()
