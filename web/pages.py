"""Templates, and the few functions that they may call.

A template gets `data`, its endpoint's JSON, and `query`, the parameters that were given. Whatever it prints is
escaped, and control characters are spelled out.
"""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from ..attribution.verdicts.finding import CONFIDENT
from ..controls import printable_lines
from ..model import INFERRED
from ..store.access import Token
from ..text import WORD, counted, fold, shorten, term
from . import charts

STATIC = Path(__file__).with_name("static")


def link(path: str, /, **query: object) -> str:
    """A URL of this site. Parameters that are None, false or empty are left out, and a list is repeated."""
    given = {name: "true" if value is True else value for name, value in query.items() if value is not False}
    encoded = urlencode({name: value for name, value in given.items() if value not in (None, "")}, doseq=True)
    return quote(path) + (f"?{encoded}" if encoded else "")


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable_lines(value)
    return "" if value is None else value


def _exact(text: str | None) -> Markup:
    """For a form's value, which must come back as it was."""
    return escape(text or "").replace("\r", Markup("&#13;"))


def _marked(text: str, words: Collection[str]) -> Markup:
    """The text with these words marked, in any of their forms."""
    parts: list[str] = []
    done = 0
    for start, end in _places(text, words):
        parts += [printable_lines(text[done:start]), Markup("<mark>{}</mark>").format(text[start:end])]
        done = end
    return Markup().join([*parts, printable_lines(text[done:])])


def _around(text: str, words: Collection[str], limit: int) -> str:
    """At most about `limit` characters of the text, from shortly before the first of these words."""
    first = next(_places(text, words), (0, 0))[0]
    start = max(0, min(first - limit // 4, len(text) - limit))
    return "…" * (start > 0) + text[start : start + limit] + "…" * (start + limit < len(text))


def _places(text: str, words: Collection[str]) -> Iterator[tuple[int, int]]:
    if wanted := {term(fold(word)) for phrase in words for word in WORD.findall(phrase)}:
        yield from (word.span() for word in WORD.finditer(text) if term(fold(word[0])) in wanted)


def _coded(text: str, opening: str = "memtap ") -> Markup:
    """Code stands between backticks. Advice may quote a user's, so there only commands count."""
    pieces = enumerate(map(printable_lines, re.split(f"`({opening}[^`]*)`", text)))
    return Markup().join(Markup("<code>{}</code>").format(piece) if n % 2 else piece for n, piece in pieces)


def _inlined(*names: str) -> dict[str, str]:
    """Static files as one text, with the hash by which a policy admits it."""
    text = "\n".join((STATIC / name).read_text("utf-8") for name in names)
    return {"text": Markup(text), "hash": f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"}


templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"link": link, "inlined": _inlined, "offline": False}  # pyright: ignore[reportAttributeAccessIssue]
templates.globals |= {"charts": charts, "INFERRED": INFERRED, "CONFIDENT": CONFIDENT}  # pyright: ignore[reportAttributeAccessIssue]
templates.filters |= {  # pyright: ignore[reportAttributeAccessIssue, reportUnknownMemberType]
    "around": _around,
    "coded": _coded,
    "counted": counted,
    "exact": _exact,
    "figure": charts.figure,
    "marked": _marked,
    "number": "{:,}".format,
    "shorten": shorten,
}


def render(
    template: str,
    path: str,
    query: Mapping[str, Any],
    data: object,
    revision: str | None = None,
    token: Token | None = None,
) -> str:
    """`here(**changes)` is the page's own URL, with some parameters changed. `token` is the visitor's."""
    here, page = partial(link, path, **query), templates.get_template(template)
    return page.render(data=data, path=path, query=query, here=here, revision=revision, token=token)
