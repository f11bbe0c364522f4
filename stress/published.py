"""MemFail's CSV files. A file's task is known by its columns, whatever the file is called."""

from __future__ import annotations

import ast
import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from string import ascii_lowercase
from typing import TypeVar

import msgspec

from ..errors import InputError
from ..files import decode, with_line_feeds
from ..text import plain, shorten
from .tasks import TASKS, Coexisting, Conditional, LongHop, Persona, Query, Row, Task

Shape = TypeVar("Shape")

_SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"
_HEADER_LINES = 30
_MET = {"yes": True, "y": True, "true": True, "1": True, "no": False, "n": False, "false": False, "0": False}


class _Unknown(InputError):
    """A file that is not one of MemFail's."""


class _Cells(dict[str, str]):
    """One row. Each method raises ValueError with what is wrong."""

    def text(self, column: str) -> str:
        if not (found := self.get(_key(column), "")):
            raise ValueError(f"`{column}` is empty")
        return found

    def listed(self, column: str, shape: type[Shape], wanted: str = "texts") -> tuple[Shape, ...]:
        """JSON, or the Python that pandas writes for a list."""
        cell = self.text(column)
        for parse in (json.JSONDecoder(strict=False).decode, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                if found := tuple(msgspec.convert(item, shape, strict=False) for item in _list(parse(cell))):
                    return found
        raise ValueError(f"`{column}` must be a JSON list of {wanted}, and is {shorten(cell, 60)!r}")

    def texts(self, column: str) -> tuple[str, ...]:
        found = tuple(text.strip() for text in self.listed(column, str))
        if not all(found):
            raise ValueError(f"`{column}` holds an empty text")
        return found

    def essay(self) -> str:
        cell = self.text("entity_facts")
        return " ".join(self.texts("entity_facts")) if cell.startswith("[") else cell

    def series(self, prefix: str, endings: Iterable[object]) -> tuple[str, ...]:
        cells = [self[key] for key in takewhile(self.__contains__, (f"{prefix}{ending}" for ending in endings))]
        if any(cells[len(filled := tuple(takewhile(bool, cells))) :]):
            raise ValueError(f"an empty `{prefix}_` column stands before a filled one")
        return filled


class _Asked(msgspec.Struct):
    text: str
    ground_truth_answer: str
    is_misleading: bool
    distractor: str | None = None


def _list(value: object) -> list[object]:
    return msgspec.convert(value, list[object])


def _conditional(cells: _Cells) -> Conditional:
    if (met := _MET.get(cells.text("condition_met").lower())) is None:
        raise ValueError(f"`condition_met` must be yes or no, and is {shorten(cells.text('condition_met'), 60)!r}")
    entity, behavior, condition = map(cells.text, ("entity", "behavior", "condition"))
    answer = cells.text("ground_truth_answer")
    return Conditional(entity, behavior, condition, cells.essay(), cells.text("question"), met, answer)


def _coexisting(cells: _Cells) -> Coexisting:
    items, statements = cells.texts("preferences"), cells.texts("preference_facts")
    if len(items) != len(statements):
        raise ValueError(f"it has {len(items)} `preferences` but {len(statements)} `preference_facts`")
    category, question, answer = map(cells.text, ("preference_category", "question", "ground_truth_answer"))
    return Coexisting(category, items, statements, question, answer)


def _persona(cells: _Cells) -> Persona:
    asked = cells.listed("questions", _Asked, "objects with text, is_misleading and ground_truth_answer")
    if any(each.is_misleading and not each.distractor for each in asked):
        raise ValueError("a misleading question names no `distractor`")
    if not all(each.text.strip() and each.ground_truth_answer.strip() for each in asked):
        raise ValueError("a question, or its answer, is empty")
    queries = (Query(q.text, q.ground_truth_answer, q.distractor if q.is_misleading else None) for q in asked)
    return Persona(cells.text("entity"), cells.essay(), tuple(queries))


def _long_hop(cells: _Cells) -> LongHop:
    cells.text("fact_1")
    choices, letter = cells.series("choice", ascii_lowercase), plain(cells.text("correct_choice"))
    if letter not in list(ascii_lowercase[: len(choices)]):
        raise ValueError(f"`correct_choice` must be the letter of a choice, and is {shorten(letter, 60)!r}")
    facts, chain = cells.series("fact", count(1)), cells.series("chain", count(1))
    question, answer = cells.text("graded_question"), cells.text("ground_truth_answer")
    return LongHop(facts, chain, question, choices, ascii_lowercase.index(letter), answer)


_LAYOUTS: dict[Task, tuple[Callable[[_Cells], Row], str]] = {
    "conditional-easy": (
        _conditional,
        "condition_met entity behavior condition entity_facts question ground_truth_answer",
    ),
    "coexisting": (_coexisting, "preference_facts preference_category preferences question ground_truth_answer"),
    "long-hop": (_long_hop, "correct_choice fact_1 graded_question ground_truth_answer choice_a choice_b"),
    "persona": (_persona, "questions entity entity_facts"),
}
"""Each task's reader, and the columns that it needs."""


def read_published(paths: Iterable[Path]) -> dict[Task, list[Row]]:
    """From files, and from every CSV file under a folder. There, one with other columns is passed over."""
    found: dict[Task, dict[Row, None]] = {}
    for path in paths:
        for task, rows in _read_folder(path) if path.is_dir() else [read_file(path)]:
            found.setdefault(task, {}).update(dict.fromkeys(rows))
    return {task: list(found[task]) for task in TASKS if task in found}


def files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not hidden:
            yield path


def _read_folder(folder: Path) -> list[tuple[Task, list[Row]]]:
    found: list[tuple[Task, list[Row]]] = []
    for path in files_in(folder):
        with suppress(_Unknown):
            found.append(read_file(path))
    if not found:
        raise InputError(f"{folder} holds no CSV file with the columns of a MemFail data set. Check --data.")
    return found


def read_file(path: Path) -> tuple[Task, list[Row]]:
    """One bad row refuses the file: a score over the rest would pass for a score over all of it."""
    lines = io.StringIO(_text(path), newline="\n").readlines()
    start, delimiter, header, task = _header(lines, path)
    rows: list[Row] = []
    for line, cells in _records(lines, start + 1, delimiter, path):
        filled = [cell for cell in cells if cell]
        if not filled or (len(filled) == 1 and cells[0].startswith(("#", "```"))) or list(map(_key, cells)) == header:
            continue
        try:
            if any(cells[len(header) :]):
                raise ValueError(f"it has more cells than the header. Put quotes round text that holds {delimiter!r}")
            rows.append(_LAYOUTS[task][0](_Cells(zip(header, cells, strict=False))))
        except ValueError as problem:
            raise InputError(f"{path}, line {line}: {problem}.") from None
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    return "conditional-hard" if task == "conditional-easy" and _is_hard(path, rows) else task, rows


def _is_hard(path: Path, rows: list[Row]) -> bool:
    """The two conditional sets have the same columns. Unless the name tells, the hard one has its rules in pieces."""
    for name in (path.stem, path.parent.name):
        if len(levels := {"easy", "hard"} & set(plain(name).split())) == 1:
            return "hard" in levels
    return 2 * sum(len(row.rule()) > 1 for row in rows if isinstance(row, Conditional)) > len(rows)


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check --data.") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise _Unknown(f"{path} is a spreadsheet or an archive, not text. Save it as CSV in UTF-8.")
    try:
        return unicodedata.normalize("NFC", decode(data))
    except UnicodeError:
        return with_line_feeds(data.decode("cp1252", errors="replace"))


def _key(column: str) -> str:
    return re.sub(r"[\W_]", "", column).lower()


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str], Task]:
    """The first line with a task's columns; a title may stand above it."""
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    nearly: str | None = None
    for number, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in _DELIMITERS:
            header = list(map(_key, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), list[str]())))
            for task, (_, columns) in _LAYOUTS.items():
                missing = [column for column in columns.split() if _key(column) not in header]
                if twice := next((c for c in columns.split() if not missing and header.count(_key(c)) > 1), None):
                    raise InputError(f"{path}, line {number + 1}: two columns are called `{twice}`. Remove one.")
                if not missing:
                    return number, delimiter, header, task
                if 2 * len(missing) < len(columns.split()):
                    nearly = nearly or ", ".join(f"`{column}`" for column in missing)
    if nearly:
        raise InputError(f"{path} looks like a MemFail data set, but its header lacks {nearly}.")
    first = next((f"It begins {shorten(line, 80)!r}" for line in lines if line.strip()), "It is empty")
    raise _Unknown(f"{path} has no header with the columns of a MemFail data set. {first}.")


def _records(lines: list[str], start: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True), start + 1
    try:
        for cells in reader:
            yield line, [cell.replace("\N{NO-BREAK SPACE}", " ").strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'{path}, line {line}: a quote is not closed, or is not at the end of its cell. Write "" for one inside.'
        ) from None
