"""What a graph was derived with, besides memtap itself.

Mappings are files in a folder beside the journal, or rows of a table on a server. A graph holds a copy of them, and
whoever derives reads that copy, so every process reads a call alike. A graph whose copy differs is derived again.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

from ..errors import StoreError
from ..files import write_private
from .database import Database

Extension = Literal["mapping", "plugin"]


class Mappings(Protocol):
    def read(self) -> dict[str, str]:
        """Each mapping's text, by its name."""
        ...

    def save(self, name: str, text: str) -> None: ...

    def remove(self, name: str) -> None: ...


class MappingFolder:
    def __init__(self, journal: Path) -> None:
        self.path = Path(f"{journal}.mappings")

    def read(self) -> dict[str, str]:
        try:
            files = sorted(self.path.glob("[!.]*.toml"))
            return {file.stem: file.read_text("utf-8-sig", "replace") for file in files}
        except OSError as problem:
            raise StoreError(f"Cannot read the mapping {problem.filename}: {problem.strerror}.") from None

    def save(self, name: str, text: str) -> None:
        """In one step, since another process may be reading."""
        draft = self.path / f".{name}.{os.getpid()}"
        try:
            self.path.mkdir(mode=0o700, exist_ok=True)
            write_private(draft, text.encode())
            draft.replace(self.path / f"{name}.toml")
        except OSError as problem:
            raise StoreError(f"Cannot save the mapping in {self.path}: {problem.strerror}.") from None

    def remove(self, name: str) -> None:
        try:
            (self.path / f"{name}.toml").unlink()
        except OSError as problem:
            raise StoreError(f"Cannot remove the mapping {problem.filename}: {problem.strerror}.") from None
        with suppress(OSError):
            self.path.rmdir()


class Extensions:
    def __init__(self, db: Database, journal: Path | Mappings) -> None:
        self._db = db
        self.folder: Mappings = MappingFolder(journal) if isinstance(journal, Path) else journal

    def of(self, kind: Extension) -> dict[str, str]:
        """By name: a mapping's text, or a plug-in's distribution and version."""
        rows = self._db.rows("SELECT name, definition FROM extensions WHERE kind = ? ORDER BY name", [kind])
        return {row[0]: row[1] for row in rows}

    def set(self, kind: Extension, definitions: Mapping[str, str]) -> None:
        self._db.run("DELETE FROM extensions WHERE kind = ?", [kind])
        self._db.run_many("INSERT INTO extensions VALUES (?, ?, ?)", [(kind, *pair) for pair in definitions.items()])

    def copy_mappings(self) -> None:
        self.set("mapping", self.folder.read())

    def mappings_are_current(self) -> bool:
        return self.of("mapping") == self.folder.read()
