"""Remove secrets from bytes, without parsing them.

Valid JSON stays valid, and all else in it stays as it was. A pattern runs only where `signs` has seen a sign of it,
so a new one needs a sign there. Each takes linear time and constant memory on any input.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from urllib.parse import quote

from .signs import FIELD, SHAPE, signs_in

REDACTED = b"[redacted]"

UNMISTAKABLE_LENGTH = 16
"""A secret this long does not occur by chance, so it is removed even from the middle of a word."""

MAX_SEARCH_BYTES = 2**31
"""The work of removing known secrets from one text: about two seconds. It grows with their number times its length."""
_STEP_BYTES = 2048
"""What one step in Python counts for, in bytes searched."""
_PASSES = 16
"""What a pattern's pass over a byte counts for."""
MAX_FIELDS = 250_000
"""Text fields in one body whose names end like a credential's. They are counted only if one is a credential."""

Span = tuple[int, int]


class TooManySecretsError(ValueError):
    """Removing them all would hold up the recorder."""


def _after(*prefixes: str) -> str:
    """True just behind one of the prefixes, where that starts a word. A JSON escape ends the word before."""
    return "(?:{})".format(
        "|".join(rf"(?<={prefix})(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix}))" for prefix in prefixes)
    )


def _any_number_of(*choices: str) -> str:
    """Without backtracking, which costs memory for each one. Python before 3.11.5 loses its place without the (?!)."""
    return "(?:{}|(?!))*+".format("|".join(choices))


JSON_TEXT = r'[^"\\]*+' + _any_number_of(r'\\.[^"\\]*+')
"""What stands between a JSON string's quotes."""

# In each pattern below, the last group is the secret.
# A real key's tail has a digit or a capital; that of "sk-learn-compatible-estimators" has neither.
_TAIL = r"(?<=[a-z0-9].)(?=[\w*-]{20})%s(?=[a-z_-]{0,64}+[A-Z0-9*])([\w*-]+)"
_SHAPES = [
    re.compile(pattern.encode())
    for pattern in (
        "-" + _TAIL % _after("sk-", "m0-", "ck-", "xai-", "pplx-", "nvapi-", "xox[abp]-"),
        "_" + _TAIL % _after("sk_", "gsk_", "pcsk_", "hf_", "gh[pousr]_", "github_pat_"),
        r"memtap_([0-9a-f]{64})",
        r"Bearer (?=[A-Za-z._~+/-]*+[0-9])([\w.~+/-]{20,}=*)",
        rf"(eyJ{_after('eyJ')}(?<![+/_-]eyJ)[\w-]{{8,}}+\.eyJ[\w-]{{4,}}+\.[\w-]*)",
        rf"(AIza{_after('AIza')}(?<![+/]AIza)[\w-]{{35}})(?![\w+/=-])",
        rf"(AKIA{_after('AKIA')}(?<![+/]AKIA)[A-Z0-9]{{16}})(?![\w+/=])",
        r'://[^\s"\\/:@]{0,128}+:([^\s"\\/@]{1,256}+)@',
    )
]

_FIELD_ENDINGS = ("key", "password", "passwd", "secret", "token", "authorization")
_CREDENTIAL_FIELD = re.compile(
    rb"(?:(?:api|secret|private|access|subscription)[_-]?key|password|passwd|secret|authorization"
    rb"|(?:access|refresh|id|auth|api|bearer|session)[_-]?token)\Z",
    re.IGNORECASE,
)
_BARE_TOKEN = re.compile(rb"(?=.*[0-9])[\w.~+/=-]{24,}")
"""A field named just `token` is a credential only with such a value; log probabilities use the name too."""
_LONGEST_FIELD_ENDING = len("subscription_key")


def _field(quote_mark: str, value: str) -> re.Pattern[bytes]:
    ending = "|".join(f"(?<={ending}{quote_mark})" for ending in _FIELD_ENDINGS)
    return re.compile(rf"{quote_mark}(?=\s*+:)(?i:{ending})\s*+:\s*+{quote_mark}({value})".encode())


_FIELDS = (
    _field('"', JSON_TEXT),
    # JSON inside a JSON string, as in the arguments of a tool call.
    _field(r'\\"', _any_number_of(r'[^"\\]++', r"\\\\\\.", r'\\\\[^"\\]', r'\\[^"\\]')),
)

_LOOKS_LIKE_JSON = re.compile(rb'\s*+(?:[{\["]|(?:data|event|id)?:)')
_STRING = re.compile(rf'"({JSON_TEXT})("\s*+:|"|\\?\Z)'.encode(), re.DOTALL)
_COULD_BE_SYNTAX = re.compile(
    (_any_number_of(r"[-+.\deE\s,:{}\[\]]++", "true", "false", "null") + r'|.*["\\].*').encode(), re.DOTALL
)
_WORD_START = re.compile(rb"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9A-Fa-f]{4})")
_ESCAPE = re.compile(rb"\\(?:u[0-9A-Fa-f]{4}|.|)")
_WHOLE_ESCAPES = re.compile(
    _any_number_of(r"[^\\]++", r"\\u[0-9A-Fa-f]{4}", r"\\(?!u[0-9A-Fa-f]{0,3}\Z)[\s\S]").encode()
)
_ONE_SPELLING = re.compile(rb"[\w.~-]*")


def redact(data: bytes, spans: Iterable[Span]) -> bytes:
    """The spans are in order and apart. `re.sub` would hold a hundred bytes for each until the end."""
    kept, view, position = io.BytesIO(), memoryview(data), 0
    for start, end in spans:
        kept.write(view[position:start])
        kept.write(REDACTED)
        position = end
    if not position:
        return data
    kept.write(view[position:])
    return kept.getvalue()


def scrub_shapes(data: bytes) -> bytes:
    """Remove what is a key by its look."""
    for pattern in _SHAPES:
        data = redact(data, (match.span(1) for match in pattern.finditer(data)))
    return data


def scrub_fields(data: bytes, found: Callable[[bytes], None]) -> bytes:
    """Remove the text of credential-named JSON fields, and report each, since it may be echoed elsewhere."""

    def reported(matches: Iterable[re.Match[bytes]]) -> Iterator[Span]:
        for match in _credentials(matches):
            found(match[1])
            yield match.span(1)

    for pattern in _FIELDS:
        data = redact(data, reported(pattern.finditer(data)))
    return data


def _credentials(fields: Iterable[re.Match[bytes]]) -> Iterator[re.Match[bytes]]:
    for count, field in enumerate(fields):
        if count == MAX_FIELDS:
            raise TooManySecretsError
        if _is_credential(field):
            yield field


def _is_credential(field: re.Match[bytes]) -> bool:
    name, value = field.string[max(0, field.start() - _LONGEST_FIELD_ENDING) : field.start()], field[1]
    return bool(
        value and (_CREDENTIAL_FIELD.search(name) or (name.endswith(b'"token') and _BARE_TOKEN.fullmatch(value)))
    )


def spellings(secret: bytes) -> set[bytes]:
    """The secret as it stands, and as JSON and URLs write it."""
    if _ONE_SPELLING.fullmatch(secret):
        return {secret}
    text = secret.decode(errors="replace")
    in_json = {json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    in_json |= {form.replace("/", r"\/") for form in in_json}
    return {secret, quote(secret, safe="").encode(), *(form.encode() for form in in_json)}


def scrub_values(data: bytes, secrets: Collection[bytes]) -> bytes:
    """Remove known secrets. The longest goes first, as a shorter one may be a part of it."""
    if present := _present(data, secrets):
        search = _Search()
        for secret in present:
            data = redact(data, search.in_body(data, secret))
    return data


def secret_spans(text: bytes, secrets: Collection[bytes]) -> Iterator[Span]:
    """Where the inside of a JSON string holds a secret of any kind. The spans may overlap."""
    search = _Search()
    for secret in _present(text, secrets):
        yield from search.in_text(text, secret, escapes=True)
    signs = signs_in(text)
    if SHAPE in signs:
        yield from (match.span(1) for pattern in _SHAPES for match in pattern.finditer(text))
    if FIELD in signs:
        yield from (match.span(1) for match in _credentials(_FIELDS[1].finditer(text)))


def _present(data: bytes, secrets: Collection[bytes]) -> list[bytes]:
    if len(data) * len(secrets) > MAX_SEARCH_BYTES:
        raise TooManySecretsError
    present = [each for each in secrets if each in data]
    present.sort(key=len, reverse=True)
    return present


class _Search:
    """Finds where known secrets stand, until `MAX_SEARCH_BYTES` are spent."""

    def __init__(self) -> None:
        self._left = MAX_SEARCH_BYTES

    def in_body(self, data: bytes, secret: bytes) -> Iterator[Span]:
        self._spend(_PASSES * len(data))
        if not _LOOKS_LIKE_JSON.match(data):
            return self.in_text(data, secret, escapes=False)
        could_be_syntax = b'"' in data if secret.isalpha() else _COULD_BE_SYNTAX.fullmatch(secret)
        return self._in_strings(data, secret) if could_be_syntax else self.in_text(data, secret, escapes=True)

    def in_text(self, text: bytes, secret: bytes, *, escapes: bool) -> Iterator[Span]:
        """With `escapes`, a secret never takes half of one: an unmistakable one takes all of it, another stays."""
        short = len(secret) < UNMISTAKABLE_LENGTH
        position = outside_escapes = 0
        while (start := text.find(secret, position)) >= 0:
            self._spend(_STEP_BYTES + len(secret))
            end = start + len(secret)
            escape = _escape_around(text, outside_escapes, start) if escapes else None
            outside_escapes = escape[1] if escape else start
            if escape and (short or b"\\" in secret):
                position = outside_escapes
            elif short and (text[end : end + 1].isalnum() or not _WORD_START.match(text, start)):
                position = start + 1
            else:
                yield escape[0] if escape else start, end
                position = outside_escapes = end

    def _in_strings(self, data: bytes, secret: bytes) -> Iterator[Span]:
        for string in _STRING.finditer(data):
            self._spend(_STEP_BYTES)
            is_name = len(secret) < UNMISTAKABLE_LENGTH and string[2].endswith(b":")
            if secret in string[1] and not is_name:
                offset = string.start(1)
                yield from (
                    (offset + start, offset + end) for start, end in self.in_text(string[1], secret, escapes=True)
                )

    def _spend(self, work: int) -> None:
        self._left -= work
        if self._left < 0:
            raise TooManySecretsError


def _escape_around(text: bytes, known: int, position: int) -> Span | None:
    """The escape that `position` is inside, if any. `known` is an earlier place outside all."""
    reached = whole.end() if (whole := _WHOLE_ESCAPES.match(text, known, position)) else known
    escape = _ESCAPE.match(text, reached) if reached < position else None
    return escape.span() if escape and escape.end() > position else None
