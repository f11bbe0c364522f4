"""The sidecars that ship to a shared store. Every time here is by the server's clock.

A sidecar's `until` is its promise: every call that ended before then has been shipped. Its `state` is

    running   admission waits for its promise
    silent    admission has stopped waiting. What it may have seen since its promise counts as a gap
    retired   it is not expected back, so that gap has an end
    stopped   it shipped everything, and left
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...model import END_OF_TIME, SECOND, Gap, Micros, Value
from ..database import Blobs, Numbers
from ..outbox import Parcel
from .arrivals import Arrivals
from .engine import NOW, Postgres
from .imports import Imports
from .readings import Readings

PATIENCE: Micros = 10 * SECOND
"""A sidecar that is well is heard from several times a second."""

Post = Literal["pruning", "checking", "mending", "gauging"]
"""Work that one process does at a time."""

_COLUMNS = "id, name, state, shipped, until, heard_at, skew, waiting"
_SHIP = f"""
    WITH moved AS (
        UPDATE sidecars SET shipped = ?, until = greatest(until, least(?, {NOW})), heard_at = {NOW},
            state = ?, skew = ?, waiting = ?
        WHERE id = ? AND shipped = ? AND state != 'retired' AND (SELECT count(*) FROM redactions) = ?
        RETURNING heard_at
    ), added AS (
        INSERT INTO arrivals (received_at, at, shift, is_call, size, record)
        SELECT heard_at, least(at + shift, heard_at), shift, is_call = 1, size, record
        FROM moved, unnest(?, ?, ?, ?, ?) WITH ORDINALITY AS p (at, shift, is_call, size, record, place) ORDER BY place
    )
    SELECT ? OR EXISTS (SELECT 1 FROM arrivals) FROM moved
"""
"""One statement, so that a sidecar which is cut off halfway holds no lock."""


class Sidecar(Value, frozen=True):
    id: str
    name: str
    state: Literal["running", "silent", "retired", "stopped"]
    shipped: int
    """The number of its last parcel."""
    until: Micros
    heard_at: Micros
    skew: Micros
    """How far its clock is ahead."""
    waiting: int
    """Parcels that were still in its outbox."""


class Shipment(NamedTuple):
    parcels: Sequence[Parcel]
    until: Micros
    skew: Micros
    waiting: int
    is_last: bool = False


class Fleet:
    def __init__(self, db: Postgres) -> None:
        self._db = db
        self.arrivals, self.readings, self.imports = Arrivals(db), Readings(db), Imports(db)
        self._posts: set[Post] = set()
        self._is_worker = False
        self._watched_from = self._watched_to = 0

    def now(self) -> Micros:
        return self._db.value(f"SELECT {NOW}")

    # Shipping

    def enlist(self, id: str, name: str, since: Micros) -> Sidecar:
        """As it stood before, if it is known. `since` is a promise that a new one can keep."""
        self._db.run(
            "UPDATE runs SET stopped_at = NULL FROM sidecars s "
            "WHERE s.id = ? AND s.state = 'retired' AND runs.sidecar = s.id AND runs.stopped_at = s.heard_at",
            [id],
        )
        was_retired = self._db.value("SELECT state = 'retired' FROM sidecars WHERE id = ?", [id])
        [row] = self._db.rows(
            f"INSERT INTO sidecars (id, name, until, heard_at) VALUES (?, ?, least(?, {NOW}), {NOW}) ON CONFLICT (id) "
            "DO UPDATE SET state = CASE sidecars.state WHEN 'retired' THEN 'silent' ELSE sidecars.state END "
            f"RETURNING {_COLUMNS}",
            [id, name, since],
        )
        return replace(Sidecar(*row), state="retired") if was_retired else Sidecar(*row)

    def ship(self, id: str, after: int, redactions: int, shipment: Shipment) -> bool:
        """All or nothing. Nothing, unless the last parcel was `after` and the store has this many redactions.

        So a shipment whose answer was lost can be sent again, and none slips past a stricter redaction.
        """
        parcels, until, skew, waiting, is_last = shipment
        standing = [parcels[-1].n if parcels else after, until, "stopped" if is_last else "running", skew, waiting]
        columns = map(attrgetter, ("at", "shift", "is_call", "size"))
        numbers = (Numbers.of(map(column, parcels)) for column in columns)
        records = Blobs(parcel.record for parcel in parcels)
        is_awaited = self._db.value(_SHIP, [*standing, id, after, redactions, *numbers, records, bool(parcels)])
        if is_awaited:
            self._db.notify()
        return is_awaited is not None

    # Who is there

    def sidecars(self, *, stopped_too: bool = False) -> list[Sidecar]:
        """Oldest first. One that has long been unheard is silent, also while nothing waits for it."""
        state = f"CASE WHEN state = 'running' AND heard_at < {NOW} - {PATIENCE} THEN 'silent' ELSE state END"
        which = "" if stopped_too else "WHERE state != 'stopped'"
        sql = f"SELECT {_COLUMNS.replace('state', state)} FROM main.sidecars {which} ORDER BY n"
        return [Sidecar(*row) for row in self._db.rows(sql)]

    def retire(self, sidecar: Sidecar) -> bool:
        """Unless it has been heard from since it was listed."""
        with self._db.writing():
            retired_at = self._db.value(
                f"UPDATE sidecars SET state = 'retired', heard_at = {NOW} "
                "WHERE id = ? AND heard_at = ? AND state IN ('running', 'silent') RETURNING heard_at",
                [sidecar.id, sidecar.heard_at],
            )
            self._db.run(
                "UPDATE runs SET stopped_at = ? WHERE sidecar = ? AND stopped_at IS NULL", [retired_at, sidecar.id]
            )
        return retired_at is not None

    def can_judge_silence(self, present: Micros) -> bool:
        """A worker that has only just reached the store cannot tell a sidecar's silence from an outage of both."""
        if present - self._watched_to > PATIENCE:
            self._watched_from = present
        self._watched_to = present
        return present - self._watched_from >= PATIENCE or not (self._is_worker or self._posts)

    def horizon(self) -> Micros:
        """No running sidecar has more to ship from before this.

        One is passed over only once it has held something up. After an outage all were silent, and none is to blame.
        """
        if self.can_judge_silence(present := self.now()):
            self._db.run(
                "UPDATE sidecars SET state = 'silent' WHERE state = 'running' AND heard_at < ? "
                f"AND pg_postmaster_start_time() < statement_timestamp() - interval '{PATIENCE} microseconds' "
                "AND EXISTS (SELECT 1 FROM arrivals WHERE at > sidecars.until AND received_at < ?)",
                [present - PATIENCE] * 2,
            )
        horizon = self._db.value("SELECT min(until) FROM sidecars WHERE state = 'running'")
        return END_OF_TIME if horizon is None else horizon

    # What is missing

    def gaps(self) -> list[Gap]:
        """Those that close by themselves, when the calls arrive and are put in order."""
        sidecars, present, frontier = self.sidecars(), self.now(), self.arrivals.frontier()
        ends = {"running": frontier, "silent": present}
        unshipped = (Gap(each.until, ends.get(each.state, each.heard_at), "silent_sidecar") for each in sidecars)
        late = (Gap(*span, "late_arrival") for span in self.arrivals.late())
        return [gap for gap in (*unshipped, *late) if gap.started_at < gap.ended_at]

    def complete_until(self) -> Micros:
        """The journal is to get no more calls that ended before this, and has them in order."""
        promises = [each.until for each in self.sidecars() if each.state != "retired"]
        return min(*promises, self.arrivals.earliest(), END_OF_TIME)

    # Workers

    def join(self) -> None:
        """As a worker, for as long as this connection lasts."""
        self._db.try_lock("worker", shared=True)
        self._db.listen()
        self._is_worker = True

    def count_workers(self) -> int:
        return self._db.count_holders("worker")

    def await_work(self, seconds: float) -> None:
        self._db.await_notice(seconds)

    def call_workers(self) -> None:
        self._db.notify()

    def holds(self, post: Post) -> bool:
        """It takes the post if that is free. The server frees it when the holder's connection ends."""
        if post not in self._posts and self._db.try_lock(post):
            self._posts.add(post)
        return post in self._posts

    def is_held(self, post: Post) -> bool:
        return self._db.count_holders(post) > 0
