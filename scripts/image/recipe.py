"""A Dockerfile's instructions, and the files that its .dockerignore lets in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def instructions(dockerfile: Path) -> Iterator[tuple[str, str]]:
    """Each keyword with the rest of its line."""
    text = "\n".join(_meant(dockerfile)).replace("\\\n", " ")
    for line in text.splitlines():
        keyword, _, rest = line.partition(" ")
        yield keyword.upper(), rest.strip()


def context(folder: Path) -> list[Path]:
    """The last rule that matches a file, or a folder above it, decides. Paths are relative."""
    ignore = folder / ".dockerignore"
    rules = [(line[0] == "!", _pattern(line.lstrip("!"))) for line in (_meant(ignore) if ignore.exists() else ())]

    def is_in(path: Path) -> bool:
        return next((lets_in for lets_in, rule in reversed(rules) if rule.fullmatch(path.as_posix())), True)

    found = (Path(parent, name).relative_to(folder) for parent, _, names in os.walk(folder) for name in names)
    return sorted(filter(is_in, found))


def _meant(file: Path) -> list[str]:
    return [line for line in map(str.strip, file.read_text().splitlines()) if line and not line.startswith("#")]


def _pattern(rule: str) -> re.Pattern[str]:
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", rule.strip("/"))
    return re.compile("".join(_WILDCARDS.get(part) or re.escape(part) for part in parts) + "(/.*)?")
