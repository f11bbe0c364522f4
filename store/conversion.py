"""Encrypting a recording, changing its key and decrypting it.

Invariants:

1. Nothing changes until every file has been found to open with one of the two keys, and to be in nobody's use.
2. A file is replaced in one step, by a copy that was checked. After a kill each file is whole, under one key or the
   other, and the same call finishes the work.
3. The journal is the last to be encrypted and the first to be decrypted, so no plain database lies beside an
   encrypted journal.
"""

from __future__ import annotations

import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ..errors import KeyMismatchError, StoreBusyError, StoreError
from . import cipher
from .cipher import Key
from .migrations import JOURNAL_APPLICATION_ID
from .sqlite import Sqlite, create_private

_HEADER_FIELDS = ("auto_vacuum", "application_id", "user_version")
"""What sqlcipher_export leaves out."""


def convert(journal: Path, old: Key | None, new: Key | None) -> list[Path]:
    """Returns the files that were rewritten. With no `new` key they end up plain."""
    if not journal.is_file() or cipher.is_blank(journal):
        raise StoreError(f"There is no recording at {journal}. Check --db.")
    files = [path for path in (journal, *cipher.side_files(journal)) if not cipher.is_blank(path)]
    keys = {path: _key_of(path, old, new) for path in files}
    with ExitStack() as stack:
        opened = {path: stack.enter_context(closing(_Source(path, key))) for path, key in keys.items()}
        if opened[journal].value("PRAGMA application_id") != JOURNAL_APPLICATION_ID:
            raise StoreError(f"{journal} is an SQLite database, but not a memtap recording. Check --db.")
        due = [path for path in (reversed(files) if new else files) if keys[path] is not new]
        for path in files if due else ():
            opened[path].seize()
        model = next((path for path in files if path not in due), None)
        for path in due:
            opened[path].rewrite(new, model)
            model = model or path
        return due


def _key_of(path: Path, old: Key | None, new: Key | None) -> Key | None:
    for key in (None, *filter(None, (new, old))):
        if cipher.opens(path, key):
            return key
    advice = "Check MEMTAP_ENCRYPTION_KEY." if new is None else "Give its present key as MEMTAP_OLD_ENCRYPTION_KEY."
    raise KeyMismatchError(f"{path} is encrypted with another key. {advice} Nothing was changed.")


class _Source(Sqlite):
    def __init__(self, path: Path, key: Key | None) -> None:
        """Through SQLCipher even if the file is plain, since only that can write an encrypted copy."""
        self._open(path, key.for_file(path) if key else b"")

    def seize(self) -> None:
        """Until it is closed. SQLite leaves WAL mode only for a file's sole user, and then no log is left over."""
        try:
            self.run("PRAGMA busy_timeout = 0")
            self.run("PRAGMA locking_mode = EXCLUSIVE")
            self.run("PRAGMA journal_mode = DELETE")
            self.run_script("BEGIN EXCLUSIVE;\nCOMMIT")
        except StoreBusyError:
            raise StoreBusyError(
                f"{self.path} is in use. Stop the proxy, `memtap ui` and any query on it, then try again."
            ) from None

    def rewrite(self, key: Key | None, model: Path | None) -> None:
        """The copy takes the salt of `model`, if there is one."""
        target = Path(os.path.realpath(self._file))
        draft = target.with_name(f"{target.name}.converting")
        try:
            draft.unlink(missing_ok=True)
            create_private(draft)
            self._export(draft, key.for_file(model) if key else b"")
            with suppress(PermissionError):  # Root may be converting a service's recording.
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            _flush(draft)
            for log in ("wal", "shm"):
                Path(f"{target}-{log}").unlink(missing_ok=True)
            draft.replace(target)
            _flush(target.parent)
        except OSError as error:
            raise StoreError(f"Cannot rewrite {self.path}: {error.strerror}. Mend that, and try again.") from None
        finally:
            with suppress(OSError):
                draft.unlink()

    def _export(self, draft: Path, key: bytes) -> None:
        self.run("ATTACH DATABASE ? AS draft KEY ?", [draft.as_uri(), key])
        self.run("PRAGMA draft.journal_mode = OFF")
        for field in _HEADER_FIELDS:
            self.run(f"PRAGMA draft.{field} = {self.value(f'PRAGMA main.{field}')}")
        self.run("SELECT sqlcipher_export('draft')")
        if self.value("PRAGMA draft.quick_check") != "ok" or self._census("draft") != self._census("main"):
            raise StoreError(f"The copy of {self.path} differs from it, so the file was left as it is. Check the disk.")
        self.run("DETACH DATABASE draft")

    def _census(self, schema: str) -> dict[str, int | None]:
        """All that the schema names, and each table's rows."""
        entries = self.rows(f"SELECT name, type = 'table' AND rootpage FROM {schema}.sqlite_master")
        return {
            name: self.value(f'SELECT count(*) FROM {schema}."{name}"') if is_table else None
            for name, is_table in entries
            if not name.startswith("sqlite_stat")
        }


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
