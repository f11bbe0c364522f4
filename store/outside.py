"""What lies outside a grant and has touched something inside it. These queries alone read past the views.

Their results say what to mask and what to doubt. None of them may be shown.
"""

from __future__ import annotations

from collections.abc import Collection

import msgspec

from ..filters import Scalar
from ..model import SECOND, Micros, Value
from ..text import key, plain
from .database import Database, Texts
from .scope_views import Limits

JUST_BEFORE, RECENT_SEARCHES = 600 * SECOND, 8
"""Where `check` looks for the search of a stranger whose hits are in a prompt."""
OPENING_CHARS = 60
_ONE_SPAN = 60 * SECOND
"""Calls this close are joined, since each rule of `check` goes through all the spans."""
_TEXT = "coalesce(s.text, (SELECT text FROM main.statements WHERE n = s.text_in))"

_decode_fields = msgspec.json.Decoder(dict[str, Scalar | tuple[Scalar, ...]]).decode


class Intruders(Value, frozen=True):
    """What came from outside into one user's calls, less what is that user's as well."""

    texts: frozenset[str] = frozenset()
    memories: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    """Their owners' ids and their metadata, which a tool's result may spell out beside them."""


class Stray(Value, frozen=True):
    """A hit from outside."""

    version: int
    user: str | None


class Outside:
    def __init__(self, db: Database, limits: Limits) -> None:
        self._db, self._limits = db, limits

    def intruders(self, user: str | None) -> Intruders:
        limits, mine = self._limits, f"o.user_id IS ? AND {self._limits.operation('o')}"
        # Lineage joins no calls of two users. So what a stranger's search or a shared cache put into a prompt has no
        # edge, and is known only by its words.
        reached = f"""
            SELECT h.version FROM main.operations o CROSS JOIN main.hits h ON h.search = o.n
            WHERE {mine} AND o.kind IN ('retrieve', 'read')
            UNION SELECT v.n FROM main.operations o CROSS JOIN main.versions v ON v.written_by = o.n
            WHERE {mine} AND o.kind IN ('write', 'update', 'delete')
            UNION SELECT h.version FROM main.operations o CROSS JOIN main.links l ON l.target = o.n
            CROSS JOIN main.hits h ON h.search = l.source WHERE {mine} AND NOT {limits.numbered("l.source")}
            UNION SELECT v.n FROM main.operations o CROSS JOIN main.statements s ON s.operation = o.n
            CROSS JOIN main.statements m ON m.digest = s.digest AND m.at <= s.at
            CROSS JOIN main.versions v ON v.memory = m.memory AND v.text IS NOT NULL
            WHERE {mine} AND o.kind = 'generate' AND s.role IN ('system', 'tool', 'document') AND m.role = 'memory'
            UNION SELECT v.n FROM main.operations o CROSS JOIN main.statements s ON s.operation = o.n
            CROSS JOIN main.hits h ON h.search IN (
                SELECT n FROM main.operations WHERE kind = 'retrieve'
                AND started_at BETWEEN o.started_at - {JUST_BEFORE} AND o.started_at
                ORDER BY started_at DESC, n DESC LIMIT {RECENT_SEARCHES}
            ) CROSS JOIN main.versions v ON v.n = h.version
            WHERE {mine} AND o.kind = 'generate' AND s.role != 'assistant'
            AND (s.role != 'user' OR instr({_TEXT}, char(10)) > 0) AND v.user_id IS NOT o.user_id
            AND instr(v.text, ' ') > 0 AND instr({_TEXT}, substr(v.text, 1, {OPENING_CHARS})) > 0
        """
        versions = self._db.rows(
            f"SELECT memory, text, user_id, fields FROM main.versions v WHERE n IN ({reached}) "
            f"AND NOT {limits.version('v')}",
            [user] * reached.count(mine),
        )
        summaries = self._db.rows(
            f"SELECT {_TEXT} FROM main.operations o CROSS JOIN main.links l ON l.target = o.n "
            f"CROSS JOIN main.statements s ON s.operation = l.source WHERE {mine} AND o.kind IN "
            f"('generate', 'summarize', 'extract') AND s.role = 'summary' AND NOT {limits.numbered('l.source')}",
            [user],
        )
        if not (versions or summaries):
            return Intruders()
        own = self._db.rows(
            f"SELECT memory, fields FROM main.versions v WHERE user_id IS ? AND {limits.version('v')}", [user]
        )
        texts = {text for text in (*(row[1] for row in versions), *(row[0] for row in summaries)) if text}
        labels = {label for _, _, owner, fields in versions for label in (owner, *_texts_in(fields)) if label}
        known = {user, *(limits.grant.users or ()), *(label for _, fields in own for label in _texts_in(fields))}
        return Intruders(
            frozenset(text for text in texts if not self._is_also_own(user, text)),
            frozenset({row[0] for row in versions} - {row[0] for row in own}),
            frozenset(labels - known),
        )

    def _is_also_own(self, user: str | None, text: str) -> bool:
        """Many users like tea."""
        return self._exists(
            f"main.statements s WHERE user_id IS ? AND digest = ? AND {self._limits.numbered('s.operation')} "
            "AND role IN ('user', 'memory')",
            user,
            key(plain(text)),
        )

    def strays(self, search: str) -> dict[int, Stray]:
        """By rank."""
        rows = self._db.rows(
            "SELECT rank, v.n, v.user_id FROM main.operations o CROSS JOIN main.hits h ON h.search = o.n "
            f"CROSS JOIN main.versions v ON v.n = h.version WHERE o.id = ? AND NOT {self._limits.version('v')}",
            [search],
        )
        return {rank: Stray(n, user) for rank, n, user in rows}

    def is_stranger(self, name: str) -> bool:
        users = self._limits.grant.users
        tables = ("operations", "versions") if users is not None and name not in users else ()
        return any(self._exists(f"main.{table} WHERE user_id = ?", name) for table in tables)

    def shares_call(self, operation: str) -> bool:
        """Its exchange has operations outside too, as a batch of several users' records has."""
        exchange = operation.rpartition(".")[0]
        sql = f"main.operations o WHERE id > ? AND id < ? AND NOT {self._limits.operation('o')}"
        return self._exists(sql, f"{exchange}.", f"{exchange}/")

    def holds_own(self, place: int) -> bool:
        return self._exists(f"main.versions v WHERE place = ? AND {self._limits.version('v')}", place)

    def feeds(self, calls: Collection[str]) -> bool:
        """A search, a summary or a tool call outside went into one of these model calls."""
        return self._exists(
            "json_each(?) CROSS JOIN main.operations o ON o.id = value CROSS JOIN main.links l ON l.target = o.n "
            "CROSS JOIN main.operations s ON s.n = l.source "
            f"WHERE NOT s.is_answer AND NOT {self._limits.operation('s')}",
            Texts.of(calls),
        )

    def has_part_of(self, user: str | None, until: Micros) -> bool:
        """Some of this user's calls or memories are outside, or a call from outside changed one that is inside."""
        limits = self._limits
        hidden = f"started_at <= ? AND (kind != 'embed' OR NOT ok) AND NOT {limits.operation('o')}"
        if user is None:
            return self._exists(f"main.operations o WHERE {hidden}", until)
        return self._exists(f"main.operations o WHERE user_id = ? AND {hidden}", user, until) or self._exists(
            f"main.versions v WHERE user_id = ? AND since <= ? AND (NOT {limits.version('v')} "
            f"OR (written_by IS NOT NULL AND NOT {limits.numbered('v.written_by')}))",
            user,
            until,
        )

    def has_ownerless(self, until: Micros) -> bool:
        """Calls of no known user, which may be anybody's. A search or an embedding that worked loses no fact."""
        return self._exists(
            "main.operations o WHERE user_id IS NULL AND started_at <= ? AND "
            f"(kind NOT IN ('embed', 'retrieve', 'read') OR NOT ok) AND NOT {self._limits.operation('o')}",
            until,
        )

    def spans(self) -> list[tuple[Micros, Micros]]:
        """When calls outside made or changed memories that may be those of a user inside."""
        limits = self._limits
        rows = self._db.rows(
            f"SELECT started_at, ended_at FROM main.operations o WHERE NOT {limits.operation('o')} "
            "AND kind IN ('extract', 'summarize', 'write', 'update', 'delete') "
            f"AND (user_id IS NULL OR basis = 'guessed' OR user_id IN (SELECT user_id FROM {limits.all_operations})) "
            "ORDER BY started_at"
        )
        spans: list[tuple[Micros, Micros]] = []
        for start, end in rows:
            if spans and start - spans[-1][1] < _ONE_SPAN:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans

    def _exists(self, rows: str, *parameters: object) -> bool:
        return self._db.value(f"SELECT 1 FROM {rows} LIMIT 1", parameters) is not None


def _texts_in(fields: str) -> list[str]:
    values = (value if isinstance(value, tuple) else (value,) for value in _decode_fields(fields).values())
    return [value for several in values for value in several if isinstance(value, str)]
