"""OpenTelemetry's standard variables. They hold keys, so no message here repeats a value."""

from __future__ import annotations

import base64
import os
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from ..errors import InputError
from .attributes import Attributes

_TRACES_PATH = "/v1/traces"
_PREFIX = "OTEL_EXPORTER_OTLP_"
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_DEFAULT_TIMEOUT_MS = "10000"
_SHORTEST_KEY = 6
_KEY_IN_PATH = re.compile(r"[^/]{20,}")
"""Some receivers take their key as a part of the path."""
_REMOVED = "[removed]"


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    timeout: float | None
    gzip: bool
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        """Without the password, the query and the long parts of the path, where a key may be."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{_KEY_IN_PATH.sub(_REMOVED, url.path)}"

    def without_keys(self, text: str) -> str:
        """As given, and as a URL or JSON spells them. The longest goes first, since it may hold a shorter one."""
        keys = {key for word in self._words() for key in (word, unquote(word)) if len(key) >= _SHORTEST_KEY}
        spellings = {spelling for key in keys for spelling in (key, quote(key, safe=""), key.replace("/", "\\/"))}
        for spelling in sorted(spellings, key=len, reverse=True):
            text = text.replace(spelling, _REMOVED)
        return text

    def _words(self) -> list[str]:
        """Whatever might be a key."""
        url = urlsplit(self.url)
        words = [word for value in self.headers.values() for word in value.split()]
        words += [url.username or "", url.password or "", *_KEY_IN_PATH.findall(url.path)]
        words += [pair.split("=", 1)[-1] for pair in url.query.split("&")]
        if url.username is not None:
            words.append(base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode())
        for word in list(words):
            with suppress(ValueError):
                words += base64.b64decode(word, validate=True).decode().split(":")
        return words


def find_endpoint(given: str | None) -> Endpoint:
    """At the URL that was given, or else at the one in the environment."""
    return Endpoint(_url(given), _headers(), _timeout(), _gzip(), _tls())


def resource_attributes() -> Attributes:
    """Phoenix files spans under the project that is named here."""
    stated = dict(_pairs("OTEL_RESOURCE_ATTRIBUTES"))
    service = _read("OTEL_SERVICE_NAME") or stated.get("service.name") or "memtap"
    return {"openinference.project.name": service, **stated, "service.name": service}


def _url(given: str | None) -> str:
    source, text = ("--endpoint", given.strip()) if given is not None else _setting("ENDPOINT")
    if given is None:
        if not text:
            raise InputError(f"There is nowhere to send to. Give --endpoint URL, or set {_PREFIX}ENDPOINT.")
        variable, protocol = _setting("PROTOCOL")
        if protocol == "grpc":
            raise InputError(
                f"{variable} asks for gRPC, and memtap sends over HTTP. Give that port's URL to --endpoint."
            )
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and re.fullmatch(r"[!-~]+", text)
    except ValueError:
        url, usable = None, False
    if not (url and usable):
        raise InputError(f"{source} is not an HTTP URL. Give one such as http://localhost:4318.")
    if source == f"{_PREFIX}TRACES_ENDPOINT":
        return text
    return url._replace(path=url.path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH).geturl()


def _headers() -> dict[str, str]:
    variable, _ = _setting("HEADERS")
    pairs = _pairs(variable)
    for number, (name, value) in enumerate(pairs, 1):
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise InputError(f"Entry {number} of {variable} has a character that no header may. Check its quotes.")
    return {name.lower(): value for name, value in pairs}


def _timeout() -> float | None:
    variable, text = _setting("TIMEOUT")
    if not re.fullmatch(r"[0-9]{1,9}", text := text or _DEFAULT_TIMEOUT_MS):
        raise InputError(f"{variable} is not a whole number of milliseconds. Give one such as {_DEFAULT_TIMEOUT_MS}.")
    return int(text) / 1000 or None


def _gzip() -> bool:
    variable, text = _setting("COMPRESSION")
    if text.lower() not in ("", "none", "gzip"):
        raise InputError(f"{variable} names a compression that memtap does not have. Give gzip or none.")
    return text.lower() == "gzip"


def _tls() -> ssl.SSLContext | None:
    (variable, authority), (own_variable, own) = _setting("CERTIFICATE"), _setting("CLIENT_CERTIFICATE")
    if not (authority or own):
        return None
    try:
        context = ssl.create_default_context(cafile=authority or None)
        if own:
            variable = f"{own_variable} or its key"
            context.load_cert_chain(own, _setting("CLIENT_KEY")[1] or None, password="")
    except OSError as error:
        raise InputError(f"{variable} is not a PEM file that can be read: {error.strerror}. Check the path.") from None
    return context


def _setting(name: str) -> tuple[str, str]:
    """A variable's name and value. The one for traces wins over the one for all signals."""
    variable = f"{_PREFIX}TRACES_{name}"
    if not _read(variable):
        variable = _PREFIX + name
    return variable, _read(variable)


def _pairs(variable: str) -> list[tuple[str, str]]:
    entries = [entry.partition("=") for entry in _read(variable).split(",") if entry.strip()]
    for number, (name, equals, _) in enumerate(entries, 1):
        if not (name.strip() and equals):
            raise InputError(f"Entry {number} of {variable} is not NAME=VALUE. Write a comma in a value as %2C.")
    return [(unquote(name).strip(), unquote(value).strip()) for name, _, value in entries]


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip().encode(errors="replace").decode()
