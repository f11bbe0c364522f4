"""What every reporting command shares: `--json`, and text that cannot drive a terminal."""

from __future__ import annotations

import json
from collections.abc import Sequence

import click

from ..controls import printable, printable_json

__all__ = ["in_ascii", "json_option", "print_json", "print_table", "printable", "tell"]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

_LOOK_ALIKES = dict(zip("✓✗“”→…", '+x"">~', strict=True))
"""One character each, so that columns stay aligned."""


def in_ascii(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler. With `replace`, every step of a verdict would get the `?` of an unknown one."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(_LOOK_ALIKES.get(mark, "?") for mark in error.object[error.start : error.end]), error.end


def print_json(document: object) -> None:
    click.echo(printable_json(json.dumps(document, indent=2, ensure_ascii=False)).encode())


def tell(message: str) -> None:
    """On standard error, so that it never mixes with a document."""
    click.echo(printable(message), err=True)


def print_table(rows: Sequence[Sequence[str | None]]) -> None:
    """One line for each row, however narrow the terminal, so that grep finds whole entries."""
    cells = [[printable(cell or "-") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
