"""A database of one table beside the journal, which may be deleted at any time."""

from __future__ import annotations

from ..address import Address
from .database import Database, connect

_APPLICATION_ID = int.from_bytes(b"mtpC")


def open_cache(address: Address, table: str) -> Database:
    """`table` is its name and its columns."""
    db = connect(address, create=True)
    try:
        if not db.stamp().tables:
            with db.writing():
                db.set_stamp(_APPLICATION_ID, 1)
                db.run(f"CREATE TABLE IF NOT EXISTS {table}")
    except BaseException:
        db.close()
        raise
    return db
