"""Tokens, and the log of what was asked with them. Both are in the journal, and so encrypted and erased with it."""

from __future__ import annotations

import hashlib
import re
import secrets

import msgspec

from ..errors import InputError, NotFoundError
from ..model import SECOND, Micros, Value, iso, now
from .database import ERASURE_WAIT_SECONDS, LOCK_WAIT_SECONDS, Database, Row, marks
from .grants import EVERYTHING, Grant
from .keys import read_secret

PREFIX = "memtap_"
"""By which a secret scanner can know a token."""
ENTRIES_OF_A_TOKEN = 50_000
"""Each token has its own allowance, so that none can push another's entries out."""
ENTRIES_OF_STRANGERS = 1000
REPEAT = 300 * SECOND
"""A page that is left open asks the same thing every second. It gets one entry in this time."""
_STRANGERS_A_MINUTE = 10
_LOOKED_BACK = 200
_SHORTEST = 24

_TOKEN = "name, role, users, agents, created_at, expires_at, revoked_at"
_ENTRY = "at, token, address, method, route, user_id, operation, status"


class Token(Value, frozen=True):
    """All that is known of a token, which is not its secret."""

    name: str
    grant: Grant
    created_at: Micros = 0
    expires_at: Micros | None = None
    revoked_at: Micros | None = None

    @property
    def state(self) -> str:
        if self.revoked_at is not None:
            return "revoked"
        return "expired" if self.expires_at is not None and self.expires_at <= now() else "active"

    def shape(self) -> dict[str, object]:
        times = {"created_at": self.created_at, "expires_at": self.expires_at, "revoked_at": self.revoked_at}
        about = {"name": self.name, **msgspec.structs.asdict(self.grant), "state": self.state}
        return {**about, **{name: None if at is None else iso(at) for name, at in times.items()}}


class Entry(Value, frozen=True):
    """One request. Nothing in it is a text that the visitor chose."""

    at: Micros
    token: str | None
    address: str
    method: str
    route: str
    user: str | None
    operation: str | None
    status: int


def digest_of(secret: str) -> str:
    """A token is random and long, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def environment_token() -> tuple[str, Token] | None:
    """That of MEMTAP_TOKEN, and its hash. It may do anything, is never stored, and ends when the variable does."""
    if (secret := read_secret("MEMTAP_TOKEN")) is None:
        return None
    if not re.fullmatch(rf"[!-~]{{{_SHORTEST},}}", secret):
        raise InputError(
            f"MEMTAP_TOKEN must be at least {_SHORTEST} characters of ASCII, with no spaces. "
            "Make one with `openssl rand -hex 32`."
        )
    return digest_of(secret), Token("MEMTAP_TOKEN", EVERYTHING)


class Access:
    def __init__(self, db: Database) -> None:
        self._db = db

    # Tokens

    def create(self, name: str, grant: Grant, expires_at: Micros | None = None) -> str:
        """Returns the secret, of which only the hash is kept."""
        secret = PREFIX + secrets.token_hex(32)
        with self._db.writing():
            if any(token.name == name and token.state == "active" for token in self.tokens()):
                raise InputError(f"There is a token named {name!r} already. Revoke it, or choose another name.")
            row = [digest_of(secret), name, grant.role, _packed(grant.users), _packed(grant.agents), now(), expires_at]
            self._db.run(f"INSERT INTO tokens (digest, {_TOKEN}) VALUES ({marks(row)}, NULL)", row)
        return secret

    def tokens(self) -> list[Token]:
        return list(map(_token, self._db.rows(f"SELECT {_TOKEN} FROM tokens ORDER BY created_at")))

    def has_tokens(self) -> bool:
        """Revoked and expired ones count, so that the end of the last token opens nothing."""
        return self._db.value("SELECT 1 FROM tokens LIMIT 1") is not None

    def token(self, digest: str) -> Token | None:
        return next(map(_token, self._db.rows(f"SELECT {_TOKEN} FROM tokens WHERE digest = ?", [digest])), None)

    def revoke(self, name: str, *, purge: bool = False) -> None:
        with self._db.writing():
            if self._db.value("SELECT 1 FROM tokens WHERE name = ?", [name]) is None:
                raise NotFoundError(f"No token is named {name!r}. `memtap token list` has the names.")
            self._db.run("UPDATE tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL", [now(), name])
            if purge:
                self._db.run("DELETE FROM tokens WHERE name = ?", [name])

    def take_over(self, imported: Access, since: Micros) -> None:
        """Its tokens, which keep their secrets, and its log; both from this moment on. Under the write lock."""
        active = {token.name for token in self.tokens() if token.state == "active"}
        for digest, name, *rest in imported._db.rows(
            f"SELECT digest, {_TOKEN} FROM tokens WHERE created_at > ?", [since]
        ):
            row = [digest, f"{name}-{digest[:6]}" if name in active else name, *rest]
            self._db.run(f"INSERT INTO tokens (digest, {_TOKEN}) VALUES ({marks(row)}) ON CONFLICT DO NOTHING", row)
        entries = imported._db.rows(f"SELECT allowance, {_ENTRY} FROM access_log WHERE at > ? ORDER BY n", [since])
        self._db.run_many(f"INSERT INTO access_log VALUES (NULL, ?, {marks(_ENTRY.split())})", entries)

    # The log

    def log(self, entry: Entry, *, may_repeat: bool) -> None:
        """A refusal for want of a token goes to the strangers' allowance, whichever token was tried."""
        row, is_stranger = msgspec.structs.astuple(entry), entry.status == 401 or entry.token is None
        kept, allowance = (ENTRIES_OF_STRANGERS, [""]) if is_stranger else (ENTRIES_OF_A_TOKEN, [entry.token])
        newest = "FROM access_log WHERE allowance = ? ORDER BY n DESC"
        recent = self._db.rows(f"SELECT {_ENTRY} {newest} LIMIT {_LOOKED_BACK}", allowance)
        if may_repeat and any(other[1:] == row[1:] and 0 <= entry.at - other[0] < REPEAT for other in recent):
            return
        if is_stranger and sum(0 <= entry.at - other[0] < 60 * SECOND for other in recent) >= _STRANGERS_A_MINUTE:
            return
        # A waiting request takes up a thread, and strangers must not be able to take them all.
        with self._db.writing(LOCK_WAIT_SECONDS if is_stranger else ERASURE_WAIT_SECONDS):
            self._db.run(f"INSERT INTO access_log VALUES (NULL, ?, {marks(row)})", [*allowance, *row])
            oldest = f"SELECT n {newest} LIMIT 1 OFFSET {kept}"
            self._db.run(f"DELETE FROM access_log WHERE allowance = ? AND n <= ({oldest})", allowance * 2)

    def entries(
        self,
        *,
        token: str | None = None,
        user: str | None = None,
        since: Micros = 0,
        before: int | None = None,
        limit: int = -1,
    ) -> list[tuple[int, Entry]]:
        """Newest first, each with its number."""
        wanted = {"at >= ?": since, "token = ?": token, "user_id = ?": user, "n < ?": before}
        given = {test: value for test, value in wanted.items() if value is not None}
        sql = f"SELECT n, {_ENTRY} FROM access_log WHERE {' AND '.join(given)} ORDER BY n DESC LIMIT ?"
        return [(row[0], Entry(*row[1:])) for row in self._db.rows(sql, [*given.values(), limit])]

    def forget(self, user: str) -> int:
        """Take the id out of the log and out of every scope. Returns how many rows held it.

        An entry stays, without its subject. A token that had no other user is left with none, and sees nothing.
        """
        self._db.pragma("secure_delete = ON")
        with self._db.writing():
            changed = self._db.value("SELECT count(*) FROM access_log WHERE user_id = ?", [user])
            self._db.run("UPDATE access_log SET user_id = NULL, operation = NULL WHERE user_id = ?", [user])
            for digest, packed in self._db.rows("SELECT digest, users FROM tokens"):
                if user in (users := _unpacked(packed) or ()):
                    rest = _packed(tuple(other for other in users if other != user))
                    self._db.run("UPDATE tokens SET users = ? WHERE digest = ?", [rest, digest])
                    changed += 1
        return changed


def _packed(names: tuple[str, ...] | None) -> str | None:
    return None if names is None else msgspec.json.encode(names).decode()


def _unpacked(packed: str | None) -> tuple[str, ...] | None:
    return None if packed is None else msgspec.json.decode(packed, type=tuple[str, ...])


def _token(row: Row) -> Token:
    return Token(row[0], Grant(row[1], _unpacked(row[2]), _unpacked(row[3])), *row[4:])
