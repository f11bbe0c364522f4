"""The patch file: TOML that a person can read, edit or write from nothing."""

from __future__ import annotations

import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast

from msgspec.structs import asdict, replace

from ..errors import InputError
from ..files import decode, replacing
from .changes import Edit, Patch, PromptChange, SearchChange, Trial, digest
from .table import Table

FORMAT = 1

_KEYS = ("format", "status", "note", "digest", "held_out", "prompt", "search")
_HEADING = "A memtap patch. Apply it with `memtap run --patch FILE` or `memtap serve --patch FILE`."
_EDITED = "Its changes were edited after it was verified."
_UNPROVEN = "It says that it is verified, but lacks the digest that `memtap fix` writes."
_LARGEST_BYTES = 4 << 20


def read_patch(path: str | os.PathLike[str]) -> Patch:
    """Raises InputError. A patch counts as verified only while its changes are those that were tried."""
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_BYTES + 1)
    except OSError as problem:
        raise InputError(f"Cannot read the patch {path}: {problem.strerror}. Check its name.") from None
    if len(data) > _LARGEST_BYTES:
        raise InputError(f"{path} is too large to be a patch. Check its name.")
    return parse_patch(data, str(path))


def parse_patch(data: bytes, name: str) -> Patch:
    try:
        values = tomllib.loads(decode(data))
    except UnicodeError:
        raise InputError(f"The patch {name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as problem:
        raise InputError(
            f"The patch {name} is not valid TOML: {problem}. Put text in straight quotes, and text of several lines "
            'between """ and """.'
        ) from None
    if not values:
        raise InputError(f"The patch {name} is empty. Add a [[prompt]] or a [[search]], or check its name.")
    if type(format := values.get("format")) is int and format > FORMAT:
        raise InputError(f"The patch {name} has format {format}, and this memtap reads {FORMAT}. Upgrade memtap.")
    top = Table(name, values, _KEYS)
    top.count("format")
    trial = top.table("held_out", Trial.__struct_fields__)
    patch = Patch(
        prompts=tuple(map(_prompt, top.tables("prompt", PromptChange.__struct_fields__))),
        searches=tuple(map(_search, top.tables("search", SearchChange.__struct_fields__))),
        verified=top.choice("status", ("verified", "unverified")) == "verified",
        note=top.text("note", may_be_blank=True) or "",
        held_out=trial and _trial(trial),
    )
    written = top.text("digest")
    if written not in (None, digest(patch)):
        # The note and the figures are about other changes than these.
        edited = _EDITED if patch.verified else "Its changes were edited after memtap wrote it."
        return Patch(patch.prompts, patch.searches, note=edited)
    return replace(patch, verified=False, note=_UNPROVEN) if patch.verified and not written else patch


def _prompt(table: Table) -> PromptChange:
    change = PromptChange(
        when=table.text("when") or table.missing("when", "Give some text that the instructions to change hold."),
        prepend=table.text("prepend"),
        append=table.text("append"),
        replace=table.pairs("replace"),
        max_tokens=table.count("max_tokens"),
        temperature=table.number("temperature", (0, 2)),
        why=table.text("why", may_be_blank=True) or "",
    )
    if change == PromptChange(change.when, why=change.why):
        table.fail("this changes nothing. Add 'prepend', 'append', 'replace', 'max_tokens' or 'temperature'.")
    return change


def _search(table: Table) -> SearchChange:
    backends = ("chroma", "qdrant", "mem0")
    backend = table.choice("backend", backends) or table.missing("backend", f"Give one of {', '.join(backends)}.")
    change = SearchChange(
        backend=cast("Literal['chroma', 'qdrant', 'mem0']", backend),
        when_hits=table.count("when_hits"),
        hits=table.count("hits"),
        threshold=table.number("threshold", (0, 1) if backend == "mem0" else None),
        why=table.text("why", may_be_blank=True) or "",
    )
    if backend == "chroma" and change.threshold is not None:
        table.fail("Chroma's queries have no 'threshold'. Remove it, and use 'hits' to get more or fewer.")
    if change.hits is None and change.threshold is None:
        table.fail("this changes nothing. Add 'hits' or 'threshold'.")
    return change


def _trial(table: Table) -> Trial:
    def count(key: str) -> int:
        value = table.count(key, 0)
        return table.missing(key, "Put it back, or remove the whole table.") if value is None else value

    counts = map(count, ("cases", "passed_before", "fixed", "broken"))
    return Trial(*counts, added_tokens=table.number("added_tokens"), model=table.text("model", may_be_blank=True))


def write_patch(patch: Patch, path: str | os.PathLike[str]) -> None:
    """The file appears whole or not at all. Raises InputError, also for a patch that `read_patch` would refuse."""
    _write(_document(patch), path)


def mark_patch(patch: Patch, path: str | os.PathLike[str]) -> None:
    """As `write_patch`, but a file that has these very changes keeps its comments and its layout."""
    import tomlkit

    with suppress(OSError, ValueError, InputError):
        document, marks = tomlkit.parse(decode(Path(path).read_bytes())), _marks(patch)
        for key in {"note", "held_out"} - marks.keys():
            document.pop(key, None)  # pyright: ignore[reportUnknownMemberType]
        for key, value in marks.items():
            document[key] = value
        if parse_patch((text := document.as_string()).encode(), str(path)) == patch:
            return _write(text, path)
    return write_patch(patch, path)


def _write(text: str, path: str | os.PathLike[str]) -> None:
    try:
        data = text.encode()
    except UnicodeError:
        raise InputError(f"Cannot write the patch {path}: its text is not valid Unicode.") from None
    parse_patch(data, str(path))
    try:
        with replacing(Path(path)) as file:
            file.write(data)
    except OSError as problem:
        raise InputError(f"Cannot write the patch {path}: {problem.strerror}. Choose another place.") from None


def _marks(patch: Patch) -> dict[str, Any]:
    status = "verified" if patch.verified else "unverified"
    values = _set({"format": FORMAT, "status": status, "note": patch.note, "digest": digest(patch)})
    if patch.held_out:
        values["held_out"] = _set(asdict(patch.held_out))
    return values


def _document(patch: Patch) -> str:
    import tomlkit

    values = _marks(patch)
    values |= {key: list(map(_change, of)) for key, of in (("prompt", patch.prompts), ("search", patch.searches)) if of}
    return f"# {_HEADING}\n{tomlkit.dumps(values)}"  # pyright: ignore[reportUnknownMemberType]


def _change(change: Edit) -> dict[str, Any]:
    return _set({"why": change.why} | asdict(change))


def _set(values: dict[str, Any]) -> dict[str, Any]:
    return {key: _readable(value) for key, value in values.items() if value not in (None, "", {})}


def _readable(value: object) -> object:
    """A carriage return survives only as an escape, which a string of one line gives it."""
    import tomlkit
    from tomlkit.items import String, StringType, Trivia

    if isinstance(value, dict):
        return {old: _readable(new) for old, new in cast("dict[str, str]", value).items()}
    if not isinstance(value, str) or "\n" not in value or "\r" in value:
        return value
    lines = "\n".join(tomlkit.string(line).as_string()[1:-1] for line in value.split("\n"))
    return String(StringType.MLB, value, "\n" + lines, Trivia())
