"""What counts as a secret, and how far it is pursued.

A key is removed wherever it occurs. A value that may be ordinary text (a placeholder key such as
"ollama", a short cookie, a password in a body) is removed only where it was given and from an
error response, which is where servers echo what they refuse.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from .scrubbing import (
    REDACTED,
    UNMISTAKABLE_LENGTH,
    Span,
    TooManySecretsError,
    redact,
    scrub_fields,
    scrub_shapes,
    scrub_values,
    spellings,
)
from .signs import SHAPE, STREAM, signs_in
from .streams import scrub_stream

REMEMBERED_KEYS = 8
"""The latest keys are also removed from calls that do not carry them, such as a write to a store."""

MAX_SECRETS = 20_000
MAX_SECRET_BYTES = 1024 * 1024
"""The number and the total length of the secrets that one call may hold."""
MAX_FORM_PARTS = 500_000
"""The parameters, and the percent escapes, that a form may hold."""

_HARMLESS_HEADER = re.compile(
    r"accept(-encoding)?|content-(type|length|encoding)|user-agent|date|server|traceparent"
    r"|(x-|apim-|x-amzn-)?(request|correlation)-?id|chroma-trace-id|x-memtap-.+|x-stainless-retry-count"
    r"|retry-after(-ms)?|x-should-retry|(x-|anthropic-)?rate-?limit.*"
    r"|openai-(model|version|beta|processing-ms)|anthropic-(version|beta)"
)
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|credentials?|signature|authorization|authentication)(?![a-z])"
    r"|(?<![a-z])(auth|jwt|pwd|sig)(?![a-z])|^mem0-user-id$"
)
_NOT_SECRET_NAME = re.compile(r"idempotency|websocket|rate-?limit|page|cursor")
_PLACEHOLDER = re.compile(rb"[A-Za-z]{1,12}|[0-9]{1,7}|.{1,5}", re.DOTALL)
_SCHEME_AND_TOKEN = re.compile(rb"([A-Za-z][\w-]*) +(\S.*)")
_PARAMETER = re.compile(rb"(?<![^?&;])([^?&;=]++)=([^&]*)")


def is_secret_name(name: str) -> bool:
    name = name.lower()
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET_NAME.search(name)


class Headers(Struct):
    blank: Mapping[str, str]
    """Every name, in lower case, with its value withheld."""
    kept: dict[str, bytes]

    def as_text(self, text: Callable[[bytes], str]) -> dict[str, str]:
        headers = {**self.blank}
        for name, value in self.kept.items():
            headers[name] = text(value)
        return headers


class _Layout(Struct):
    """What becomes of a list of header names. A client or a server sends the same few lists again and again."""

    blank: dict[str, str]
    kept: list[tuple[int, str]]
    repeated: list[tuple[int, str]]
    credentials: list[int]
    cookies: list[tuple[int, str]]


@lru_cache(maxsize=64)
def _layout(raw_names: tuple[bytes, ...]) -> _Layout:
    layout = _Layout({}, [], [], [], [])
    for place, raw_name in enumerate(raw_names):
        name = raw_name.decode("latin-1").lower()
        if name in ("cookie", "set-cookie"):
            layout.cookies.append((place, name))
        elif is_secret_name(name):
            layout.credentials.append(place)
        elif _HARMLESS_HEADER.fullmatch(name):
            (layout.repeated if name in layout.blank else layout.kept).append((place, name))
        layout.blank[name] = REDACTED.decode()
    return layout


class Keyring:
    """The keys of the latest calls. It lives in the recorder's memory only."""

    def __init__(self) -> None:
        self._latest: dict[bytes, None] = {}

    def add(self, key: bytes) -> None:
        self._latest.pop(key, None)
        self._latest[key] = None
        if len(self._latest) > REMEMBERED_KEYS:
            del self._latest[next(iter(self._latest))]

    def keys(self) -> Iterable[bytes]:
        return self._latest


class Secrets:
    """Those of one call. First every part goes through a `strip_` method, which finds them; then through `scrub`."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._keys = set(keyring.keys())
        self._doubtful: set[bytes] = set()
        self._spelled: dict[bytes, set[bytes]] = {}
        self._bytes = 0

    def strip_headers(self, raw: Sequence[tuple[bytes, bytes]]) -> Headers:
        """A header that is not known to be harmless keeps only its name."""
        layout = _layout(tuple([name for name, _ in raw]))
        for place in layout.credentials:
            self._add_credential(raw[place][1].strip())
        for place, name in layout.cookies:
            pairs = raw[place][1].split(b";")
            self._add_cookies(pairs if name == "cookie" else pairs[:1])
        kept = {name: raw[place][1] for place, name in layout.kept}
        for place, name in layout.repeated:
            kept[name] += b", " + raw[place][1]
        return Headers(layout.blank, kept)

    def strip_query(self, query: bytes) -> bytes:
        """For a URL's query, and for a form."""
        return redact(query, self._secret_parameters(query))

    def strip_fields(self, body: bytes) -> bytes:
        return scrub_fields(body, self._add_doubtful)

    def may_be_in(self, data: bytes) -> bool:
        """If not, `scrub` changes no part of the data."""
        return any(map(data.__contains__, self._keys)) or SHAPE in signs_in(data)

    def scrub(self, data: bytes, *, error_response: bool = False, signs: set[str] | None = None) -> bytes:
        """`signs` are those in the data, if the caller has them. Only then is a stream read across its events."""
        known = self._keys | self._doubtful if error_response else self._keys
        clean = scrub_stream(data, known) if signs and STREAM in signs else data
        clean = scrub_values(clean, known)
        if signs is None or clean is not data:
            signs = signs_in(clean)
        return scrub_shapes(clean) if SHAPE in signs else clean

    def _secret_parameters(self, query: bytes) -> Iterator[Span]:
        # Each of these is a step in Python, and unquoting holds an object for each escape.
        if query.count(b"=") > MAX_FORM_PARTS or query.count(b"%") > MAX_FORM_PARTS:
            raise TooManySecretsError
        for match in _PARAMETER.finditer(query):
            if match[2] and is_secret_name(unquote_to_bytes(match[1]).decode("latin-1")):
                self._add_key(match[2])
                self._add_key(unquote_to_bytes(match[2]))
                yield match.span(2)

    def _add_credential(self, value: bytes) -> None:
        match = _SCHEME_AND_TOKEN.fullmatch(value)
        self._add_key(match[2] if match else value)
        if match and match[1].lower() == b"basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(match[2] + b"==").partition(b":")
                self._add_key(password)
                # Some APIs take the key as the user, and no password.
                (self._add_doubtful if password else self._add_key)(user)

    def _add_cookies(self, pairs: Iterable[bytes]) -> None:
        for pair in pairs:
            value = pair.partition(b"=")[2].strip(b' "')
            self._add_doubtful(value)
            if b"%" in value:
                self._add_doubtful(unquote_to_bytes(value))

    def _add_key(self, value: bytes) -> None:
        if not value or _PLACEHOLDER.fullmatch(value):
            self._add_doubtful(value)
            return
        self._keys |= self._spellings(value)
        if len(value) >= UNMISTAKABLE_LENGTH:
            self._keyring.add(value)

    def _add_doubtful(self, value: bytes) -> None:
        if value:
            certain = len(value) >= UNMISTAKABLE_LENGTH and b" " not in value
            (self._keys if certain else self._doubtful).update(self._spellings(value))

    def _spellings(self, value: bytes) -> set[bytes]:
        if value not in self._spelled:
            self._bytes += len(value)
            if len(self._spelled) >= MAX_SECRETS or self._bytes > MAX_SECRET_BYTES:
                raise TooManySecretsError
            self._spelled[value] = spellings(value)
        return self._spelled[value]
