"""The flags that turn redaction on, and reading their values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import click

from ..errors import InputError
from ..recorder.policy import DETECTORS

Command = TypeVar("Command", bound=Callable[..., Any])

_ALL = tuple(name for name in DETECTORS if name != "names")
_OTHER_WORDS = {"all": _ALL, "true": _ALL, "none": (), "false": (), "off": ()}


def redaction_options(command: Command) -> Command:
    detectors = click.option(
        "--redact",
        metavar="WHAT",
        multiple=True,
        help=f"Store pseudonyms for personal data: all, or some of {', '.join(_ALL)}. `names` needs Presidio.",
    )
    patterns = click.option(
        "--redact-pattern",
        "redact_patterns",
        metavar="NAME=REGEX",
        multiple=True,
        help="Redact this too. May be repeated.",
    )
    return detectors(patterns(command))


def read_detectors(value: object) -> tuple[str, ...]:
    chosen: set[str] = set()
    for word in " ".join(map(str, _listed(value))).replace(",", " ").split():
        bare = word.lower().replace("-", "").replace("_", "").removesuffix("s")
        named = [name for name in DETECTORS if name.replace("_", "").removesuffix("s") == bare]
        if not named and word.lower() not in _OTHER_WORDS:
            raise InputError(f"There is no detector {word!r}. Give all, none, or some of {', '.join(DETECTORS)}.")
        chosen.update(named or _OTHER_WORDS[word.lower()])
    return tuple(name for name in DETECTORS if name in chosen)


def read_patterns(value: object) -> tuple[tuple[str, str], ...]:
    """No message quotes an expression, which may spell out a name."""
    from ..recorder.redaction.patterns import Pattern

    patterns: dict[str, str] = {}
    for name, expression in _named(value):
        if not isinstance(expression, str):
            raise InputError(f"The pattern {name} needs an expression in single quotes, as in mrn = 'MRN-\\d{{7}}'.")
        if patterns.setdefault(Pattern(name, expression).name, expression) != expression:
            raise InputError(f"Two patterns are named {name}. Join them with |, or rename one.")
    return tuple(patterns.items())


def _named(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        yield from cast("dict[str, object]", value).items()
        return
    # An expression may hold commas and spaces, so a variable has one pattern to a line.
    for line in filter(str.strip, (line for each in _listed(value) for line in str(each).splitlines())):
        name, equals, expression = line.partition("=")
        if not equals:
            raise InputError("A pattern needs a name. Write NAME=REGEX, as in mrn=MRN-[0-9]{7}.")
        yield name.strip(), expression.strip()


def _listed(value: object) -> list[object]:
    return list(cast("list[object]", value)) if isinstance(value, list | tuple) else [value]
