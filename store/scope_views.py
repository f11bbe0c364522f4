"""Temporary views that take the names of a recording's tables, and hold only the rows within a grant.

Every query of the connection reads the views, whether it was written with scopes in mind or not, and none can write.
A table that has no rule here is shown empty.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import get_args

from ..model import Flaw, Value
from .database import Database
from .grants import Grant

WITHHELD = "(withheld)"


class Rule(Value, frozen=True):
    """What is shown of a table, which goes by `t` in these expressions."""

    rows: str = "true"
    columns: Mapping[str, str] = {}
    """Those that are shown as something else."""
    only: Collection[str] | None = None
    """The others are NULL."""


class Limits:
    """A grant as conditions on the real tables. The pluses leave each query with the plan that it was written for."""

    def __init__(self, grant: Grant) -> None:
        self.grant = grant

    def operation(self, o: str) -> str:
        """A guess at whose call it is may be wrong, so it opens the call to nobody."""
        return f"({self._filed(o)} AND {o}.basis != 'guessed')"

    @property
    def all_operations(self) -> str:
        """What follows FROM, for a count. Here the index by user does help."""
        return f"main.operations y WHERE {self.operation('y').replace('+', '')}"

    def numbered(self, n: str) -> str:
        return f"EXISTS (SELECT 1 FROM main.operations x WHERE x.n = {n} AND {self.operation('x')})"

    def version(self, v: str) -> str:
        """What another user said is theirs, whomever it was filed under."""
        if self.grant.users is None:
            return self._filed(v)
        stranger = f"w.n = {v}.written_by AND w.user_id IS NOT NULL AND w.basis != 'guessed' AND NOT {self.user('w')}"
        return f"({self._filed(v)} AND NOT ({v}.live AND EXISTS (SELECT 1 FROM main.operations w WHERE {stranger})))"

    def user(self, row: str) -> str:
        return _among(f"{row}.user_id", self.grant.users)

    def _filed(self, row: str) -> str:
        return f"({self.user(row)} AND {_among(f'{row}.agent_id', self.grant.agents)})"


def graph_rules(limits: Limits) -> dict[str, Rule]:
    seen, own = limits.numbered, limits.version("v")
    thread = f"SELECT id FROM main.operations y WHERE y.id = t.thread AND {limits.operation('y')}"
    calls = f"SELECT count(DISTINCT rtrim(id, '0123456789')) FROM {limits.all_operations}"
    remembered = f"SELECT 1 FROM main.versions v WHERE v.memory = t.memory AND +v.user_id IS t.user_id AND {own}"
    text, before = (
        f"coalesce(t.{column}, (SELECT text FROM main.statements WHERE n = t.{column}_in))"
        for column in ("text", "replies_to")
    )
    reason = _either(_among("t.reason", ("unrecognised", *get_args(Flaw))), "t.reason", "'failed'")
    return {
        "operations": Rule(
            limits.operation("t"), {"thread": _either("t.thread != t.id", f"coalesce(({thread}), t.id)", "t.thread")}
        ),
        "links": Rule(f"{seen('t.source')} AND {seen('t.target')}"),
        "uses": Rule(f"{seen('t.source')} AND {seen('t.prompt')}"),
        "clues": Rule(seen("t.operation")),
        "events": Rule(seen("t.submit")),
        "places": Rule("holds_own(t.n)"),
        "versions": Rule(limits.version("t"), {"text": "masked(t.user_id, t.text)"}),
        "hits": Rule(f"{seen('t.search')} AND EXISTS (SELECT 1 FROM main.versions v WHERE v.n = t.version AND {own})"),
        "statements": Rule(
            f"{limits.user('t')} AND {seen('t.operation')} AND (t.memory IS NULL OR EXISTS ({remembered}))",
            {
                "text": f"masked(t.user_id, {text})",
                "replies_to": f"masked_excerpt(t.user_id, {before})",
                **{column: _no(column) for column in ("text_in", "replies_to_in")},
            },
        ),
        # Whose these calls were is unknown, and a path may name them. Any verdict must know that they happened.
        "unread": Rule(columns={"exchange": "''", "path": f"'{WITHHELD}'", "reason": reason}),
        "progress": Rule(columns={"derived": f"({calls})", "unread": "0", "exchange": "NULL"}),
    }


def journal_rules(limits: Limits) -> dict[str, Rule]:
    grant, texts = limits.grant, ("expected", "evidence", "claim", "note")
    return {
        # No bodies: those are as they were relayed, and nothing in them is masked.
        "exchanges": Rule(
            columns={"request_headers": _either("is_own(t.id || '.0')", "t.request_headers")}, only=("seq", "id")
        ),
        "feedback": Rule("is_own(t.operation)", {name: f"masked_about(t.operation, t.{name})" for name in texts}),
        "holds": Rule("is_own(t.operation)"),
        "access_log": Rule(limits.user("t") if grant.agents is None else "false"),
    }


GRAPH_UNLIMITED = (
    *("chunks", "primers", "extensions"),
    *("statement_counts", "statement_terms", "statement_totals", "statement_vocabulary"),
)
"""Reached only by way of a row that is shown. The index has no texts, and gives numbers to look up in `statements`."""
JOURNAL_UNLIMITED = ("chunks", "recording", "gaps", "runs", "omissions", "redactions")
"""When and how memtap was looking, which a verdict must know. They name nobody."""


def shadow(db: Database, rules: Mapping[str, Rule], unlimited: Collection[str]) -> None:
    tables, views = db.columns(), dict[str, str]()
    for table in tables.keys() - unlimited:
        rule = rules.get(table, Rule("false"))
        plain = {name: f't."{name}"' if rule.only is None or name in rule.only else _no(name) for name in tables[table]}
        columns = ", ".join(f'{rule.columns.get(name, shown)} AS "{name}"' for name, shown in plain.items())
        views[table] = f'SELECT {columns} FROM main."{table}" t WHERE {rule.rows}'
    db.shadow(views, tables.keys() & unlimited)


def _no(column: str) -> str:
    """NULL, of that column's type."""
    return _either("false", f't."{column}"')


def _either(condition: str, then: str, otherwise: str = "NULL") -> str:
    return f"CASE WHEN {condition} THEN {then} ELSE {otherwise} END"


def _among(column: str, values: Collection[str] | None) -> str:
    """Never NULL, so that it can be negated. A view takes no parameters, and hexadecimal needs no quoting."""
    if values is None:
        return "true"
    if not values:
        return "false"
    listed = ", ".join(f"CAST(x'{value.encode().hex()}' AS TEXT)" for value in values)
    return f"(+{column} IS NOT NULL AND +{column} IN ({listed}))"
