"""Collections, the versions of their memories, and the searches that returned each version."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import msgspec

from ..filters import Scalar
from ..model import END_OF_TIME, CollectionSeen, EventSeen, Micros, Place, Scope, Value, Version
from .database import Database, Numbers, Row, Texts
from .graph_schema import N

_COLUMNS = """
    p.store, p.collection, v.memory, v.since, v.text, v.live, w.id, s.id, v.confidence,
    v.user_id, v.agent_id, v.session_id, v.fields, v.n
"""
_JOINS = """
    JOIN places p ON p.n = v.place
    LEFT JOIN operations w ON w.n = v.written_by LEFT JOIN operations s ON s.n = v.seen_by
"""
_PLACE = "(SELECT n FROM places WHERE store = ? AND collection = ?)"

_decode_fields = msgspec.json.Decoder(dict[str, Scalar | tuple[Scalar, ...]]).decode


class Collection(Value, frozen=True):
    place: Place
    name: str = ""
    width: int | None = None
    metric: Literal["distance", "similarity"] | None = None
    empty_at: Micros | None = None
    """The first moment at which it was known to hold nothing."""


class Event(Value, frozen=True):
    """The last word from a memory API on the work that a `submit` began."""

    status: Literal["pending", "succeeded", "failed"]
    at: Micros
    error: str | None


class Memories:
    def __init__(self, db: Database) -> None:
        self._db = db

    # Collections

    def describe(self, seen: CollectionSeen, at: Micros) -> None:
        self._db.run(
            "INSERT INTO places VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (store, collection) DO UPDATE SET "
            "name = coalesce(nullif(excluded.name, ''), places.name), width = coalesce(excluded.width, places.width), "
            "metric = coalesce(excluded.metric, places.metric), "
            "empty_at = coalesce(places.empty_at, excluded.empty_at) "
            "WHERE excluded.name != '' OR excluded.width IS NOT places.width "
            "OR excluded.metric IS NOT NULL OR excluded.empty_at IS NOT NULL",
            [seen.place.store, seen.place.collection, seen.name, seen.width, seen.metric, at if seen.empty else None],
        )

    def collection(self, place: Place) -> Collection:
        found = self._collections("store = ? AND collection = ?", [place.store, place.collection])
        return found[0] if found else Collection(place)

    def collections_named(self, place: Place) -> list[Collection]:
        """Those of the store that go by `place.collection`, as id or as name; all, if that is empty."""
        return self._collections("store = ? AND ? IN ('', collection, name)", [place.store, place.collection])

    def _collections(self, condition: str, parameters: Sequence[object]) -> list[Collection]:
        rows = self._db.rows(f"SELECT * FROM places WHERE {condition} ORDER BY n", parameters)
        return [Collection(Place(row[1], row[2]), *row[3:]) for row in rows]

    # Versions

    def add(self, version: Version) -> Version:
        """Put a version in its place in the memory's history, which need not be the end."""
        v, where = version, (version.place.store, version.place.collection)
        self._db.run("INSERT INTO places VALUES (NULL, ?, ?, '', NULL, NULL, NULL) ON CONFLICT DO NOTHING", where)
        n = self._db.value(
            f"INSERT INTO versions VALUES (NULL, {_PLACE}, ?, ?, 0, ?, ?, {N}, {N}, ?, ?, ?, ?, ?) RETURNING n",
            [*where, v.memory, *_state(v)],
        )
        self._chain(v)
        return msgspec.structs.replace(v, number=n)

    def revise(self, version: Version) -> None:
        """Overwrite the version of this number, once its writer is known."""
        self._db.run(
            f"UPDATE versions SET since = ?, text = ?, live = ?, written_by = {N}, seen_by = {N}, confidence = ?, "
            "user_id = ?, agent_id = ?, session_id = ?, fields = ? WHERE n = ?",
            [*_state(version), version.number],
        )
        self._chain(version)

    def rename(self, version: Version, memory: str) -> None:
        """Give a memory the id that the store turns out to know it by."""
        self._db.run("UPDATE versions SET memory = ? WHERE memory = ?", [memory, version.memory])
        sql = f"UPDATE statements SET memory = ? WHERE operation = {N} AND memory = ?"
        self._db.run(sql, [memory, version.written_by, version.memory])

    def _chain(self, changed: Version) -> None:
        """Each version lasts until the next. Only the changed one and those around it need a look."""
        self._db.run(
            "UPDATE versions AS v SET until = coalesce((SELECT min(since) FROM versions later "
            "WHERE later.memory = v.memory AND later.place = v.place AND (later.since, later.n) > (v.since, v.n)), ?) "
            f"WHERE memory = ? AND place = {_PLACE} AND (until = 0 OR until >= ?)",
            [END_OF_TIME, changed.memory, changed.place.store, changed.place.collection, changed.since],
        )

    def history(self, memory: str, place: Place | None = None, *, last: int = -1) -> list[Version]:
        """Oldest first; all, or only the last few. Without a place: of every memory that has this id."""
        there, where = ("", []) if place is None else (f"AND v.place = {_PLACE}", [place.store, place.collection])
        newest = self._versions(f"v.memory = ? {there} ORDER BY v.since DESC, v.n DESC LIMIT ?", [memory, *where, last])
        return newest[::-1]

    def live(self, at: Micros, *, user: str | None = None, place: Place | None = None) -> list[Version]:
        """The memories live at that moment, oldest first; everyone's and everywhere, unless narrowed."""
        conditions, parameters = ["v.live AND v.since <= ? AND v.until > ?"], list[object]([at, at])
        if user is not None:
            conditions.append("v.user_id = ?")
            parameters.append(user)
        if place is not None:
            conditions.append(f"v.place = {_PLACE}")
            parameters += [place.store, place.collection]
        return self._versions(f"{' AND '.join(conditions)} ORDER BY v.since, v.n", parameters)

    def numbered(self, numbers: Sequence[int]) -> list[Version]:
        found = {v.number: v for v in self._versions("v.n IN (SELECT value FROM json_each(?))", [Numbers.of(numbers)])}
        return [found[number] for number in numbers]

    def state_at(self, memory: str, place: Place, at: Micros) -> Version | None:
        """The version in force at that moment, which may be a deletion."""
        condition = f"v.memory = ? AND v.place = {_PLACE} AND v.since <= ? ORDER BY v.since DESC, v.n DESC LIMIT 1"
        return next(iter(self._versions(condition, [memory, place.store, place.collection, at])), None)

    def written_by(self, operation: str) -> list[Version]:
        return self._versions(f"v.written_by = {N} ORDER BY v.n", [operation])

    def of_unknown_origin(self, user: str | None, limit: int) -> list[Version]:
        """Memories that searches returned and no recorded call wrote."""
        return self._versions("v.written_by IS NULL AND v.user_id IS ? AND v.live ORDER BY v.n LIMIT ?", [user, limit])

    def _versions(self, condition: str, parameters: Sequence[object]) -> list[Version]:
        sql = f"SELECT {_COLUMNS} FROM versions v {_JOINS} WHERE {condition}"
        return [_version(row) for row in self._db.rows(sql, parameters)]

    # Hits

    def newest_versions(self, place: Place, memories: Sequence[str]) -> dict[str, tuple[int, Micros, str | None]]:
        """Number, start and text of the current version of each live memory: the quick path for a search's hits."""
        rows = self._db.rows(
            "SELECT memory, v.n, since, text FROM json_each(?) CROSS JOIN versions v ON memory = value "
            f"WHERE +place = {_PLACE} AND until = ? AND live",
            [Texts.of(memories), place.store, place.collection, END_OF_TIME],
        )
        return {row[0]: (row[1], row[2], row[3]) for row in rows}

    def add_hits(self, search: str, versions: Sequence[int]) -> None:
        self._db.run(f"INSERT INTO hits SELECT {N}, key + 1, value FROM json_each(?)", [search, Numbers.of(versions)])

    def all_have_writers(self, search: str) -> bool:
        """Every memory that it returned comes from a recorded call."""
        sql = f"SELECT 1 FROM hits CROSS JOIN versions v ON v.n = version WHERE search = {N} AND written_by IS NULL"
        return self._db.value(sql, [search]) is None

    def returned_by(self, search: str, rank: int | None = None) -> list[Version]:
        """The version behind each hit, in rank order; or behind the hit of this rank."""
        rows = self._db.rows(
            f"SELECT {_COLUMNS} FROM hits h JOIN versions v ON v.n = h.version {_JOINS} "
            f"WHERE h.search = {N} AND h.rank BETWEEN ? AND ? ORDER BY h.rank",
            [search, rank or 1, rank or END_OF_TIME],
        )
        return [_version(row) for row in rows]

    def searches_returning(self, version: Version) -> list[tuple[str, int]]:
        """Each search's id, with the version's rank in it; oldest first."""
        rows = self._db.rows(
            "SELECT o.id, rank FROM hits JOIN operations o ON o.n = search WHERE version = ? "
            "ORDER BY o.started_at, o.n, rank",
            [version.number],
        )
        return [(row[0], row[1]) for row in rows]

    # Events

    def set_event(self, submit: str, seen: EventSeen, at: Micros) -> None:
        """The first report of an outcome stands: it is the earliest proof that the work was over."""
        self._db.run(
            f"INSERT INTO events VALUES ({N}, ?, ?, ?) ON CONFLICT (submit) DO UPDATE SET "
            "status = excluded.status, at = excluded.at, error = excluded.error WHERE events.status = 'pending'",
            [submit, seen.status, at, seen.error],
        )

    def event(self, submit: str) -> Event | None:
        rows = self._db.rows(f"SELECT status, at, error FROM events WHERE submit = {N}", [submit])
        return Event(*rows[0]) if rows else None


def _state(v: Version) -> Row:
    fields = msgspec.json.encode(v.fields).decode()
    return (v.since, v.text, v.live, v.written_by, v.seen_by, v.confidence, *msgspec.structs.astuple(v.scope), fields)


def _version(row: Row) -> Version:
    return Version(
        *(Place(row[0], row[1]), row[2], row[3], row[4], bool(row[5]), row[6], row[7], row[8]),
        *(Scope(*row[9:12]), _decode_fields(row[12]), row[13]),
    )
