"""PostgreSQL's errors, in words a user can act on. The detail of one can quote a row, so it is never shown."""

from __future__ import annotations

import re

import psycopg

from ...address import Server
from ...errors import StoreDownError, StoreError
from ..database import locked

_BUSY = ("55P03", "40P01", "40001")
"""A lock timed out; a deadlock; a row changed under a snapshot."""
_REFUSAL = re.compile(r"password|does not exist|pg_hba|not permitted to log in|permission denied|certificate")
"""libpq gives no code for a connection that failed."""
_BAD_OPTION = re.compile(r'invalid (port number|integer value|"?\w+"? value)')
_ADVICE = {
    "42501": "The role needs CREATE and TEMPORARY on the database, and must own memtap's schemas.",
    "25006": "The server is read-only. Name the primary.",
    "53100": "The server's disk is full. Free some space.",
    "42P01": "A table of memtap's is gone. If the recording was dropped or rebuilt meanwhile, try again.",
    "3F000": "A schema of memtap's is gone. If the recording was dropped meanwhile, try again.",
    "57014": "Somebody cancelled the statement. Try again.",
}


def of_connecting(server: Server, error: psycopg.Error | UnicodeError) -> StoreError:
    if isinstance(error, UnicodeError):
        return StoreError(f"PostgreSQL cannot use {server}: its URL or password is not UTF-8. Check --db.")
    said = re.sub(r"^.*(?:failed|FATAL|is bad):\s+", "", str(error).strip().partition("\n")[0]).rstrip(". ")
    if isinstance(error, psycopg.ProgrammingError) or _BAD_OPTION.match(said):
        return StoreError(f"PostgreSQL cannot use the URL {server}: {said}. Check --db.")
    if "database" in said and "does not exist" in said:
        return StoreError(f"Cannot open {server}: {said}. Create it with `createdb`, or check --db.")
    if _REFUSAL.search(said):
        return StoreError(f"Cannot sign in to {server}: {said}. Check --db and MEMTAP_DB_PASSWORD.")
    return StoreDownError(f"Cannot reach {server}: {said}. Check --db, and that PostgreSQL is running.")


def of_statement(server: Server, error: psycopg.Error, *, is_lost: bool) -> Exception:
    """An error that is the fault of one value stays as it is, so that only that value's exchange is given up on."""
    code = error.sqlstate or ""
    if is_lost:
        return StoreDownError(f"The connection to {server} was lost. Try again when PostgreSQL is back.")
    if code in _BUSY:
        return locked(server)
    if code in _ADVICE or code.startswith(("53", "57", "58", "XX")):
        return StoreError(f"{server}: {error.diag.message_primary}. {_ADVICE.get(code, 'See the log of the server.')}")
    return error
