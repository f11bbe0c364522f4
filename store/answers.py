"""Finding answers without loading them."""

from __future__ import annotations

from collections.abc import Collection

from ..model import END_OF_TIME, Micros, Scope, Value
from .database import Database, Texts
from .statements import TEXT

_SAYS = f"""
    EXISTS (
        WITH RECURSIVE turn (n) AS (
            SELECT o.n UNION SELECT p.n FROM turn CROSS JOIN links l ON l.target = turn.n
            CROSS JOIN operations p ON p.n = l.source WHERE p.kind = 'generate' AND NOT p.is_answer
        )
        SELECT 1 FROM turn CROSS JOIN statements s ON s.operation = turn.n
        WHERE s.role IN ('user', 'assistant') AND {TEXT} GLOB ?
    )
"""
"""Where the model first asked for tools, the question was new in that earlier call."""


class Wanted(Value, frozen=True):
    scope: Scope = Scope()
    since: Micros = 0
    until: Micros = END_OF_TIME
    words: tuple[str, ...] = ()
    """Each stands in the question or in the reply, in any letter case."""
    among: Collection[str] | None = None


class Answers:
    def __init__(self, db: Database) -> None:
        self._db = db

    def newest(self, wanted: Wanted, limit: int, *, before: str | None = None) -> list[str]:
        """Their ids, newest first. `before` is the last id of the previous page."""
        w = wanted
        optional = {
            "o.user_id = ?": w.scope.user,
            "o.agent_id = ?": w.scope.agent,
            "o.session_id = ?": w.scope.session,
            "o.id IN (SELECT value FROM json_each(?))": None if w.among is None else Texts.of(w.among),
            "(o.started_at, o.n) < (SELECT started_at, n FROM operations WHERE id = ?)": before,
        }
        conditions = [(sql, value) for sql, value in optional.items() if value is not None]
        conditions += [("o.started_at >= ?", w.since), ("o.started_at <= ?", w.until)]
        conditions += [(_SAYS, _holding(word)) for word in w.words]
        rows = self._db.rows(
            "SELECT id FROM operations o WHERE o.kind = 'generate' AND o.is_answer "
            f"AND {' AND '.join(sql for sql, _ in conditions)} ORDER BY o.started_at DESC, o.n DESC LIMIT ?",
            [*(value for _, value in conditions), limit],
        )
        return [id for (id,) in rows]


def _holding(word: str) -> str:
    """A GLOB pattern, since LIKE knows the letter cases of ASCII alone."""

    def any_case(character: str) -> str:
        forms = sorted({form for form in (character, character.lower(), character.upper()) if len(form) == 1})
        return f"[{''.join(forms)}]" if len(forms) > 1 or character in "*?[" else character

    return f"*{''.join(map(any_case, word))}*"
