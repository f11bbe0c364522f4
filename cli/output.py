"""What every reporting command shares: `--json`, and text that cannot drive a terminal."""

from __future__ import annotations

import json

import click

from ..controls import printable, printable_json

__all__ = ["in_ascii", "json_option", "print_json", "printable", "tell"]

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
