"""From a capture, which holds keys, to an exchange, which may be stored."""

from __future__ import annotations

import codecs
import re
from functools import lru_cache, partial
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from ..model import Alteration, Capture, Exchange, Flaw, PatchMark
from .decoding import UndecodableError, decode
from .nesting import within_nesting_limit
from .scrubbing import TooManySecretsError
from .secrets import Keyring, Secrets
from .signs import FIELD, STREAM, Kind, signs_in

# Mem0's server takes and returns keys on these paths. A store's collection may have any name.
_CREDENTIAL_PATH = re.compile(r"(?!.*/(collections|tenants)/).*/(configure|auth|api-keys|oauth2?)(/|$)")
_UTF16_STARTS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{")
_STARTS_AS_JSON = re.compile(rb"\s*+[{\[]")
_UTF8_WINDOW_BYTES = 1024 * 1024


class _Body(Struct):
    data: bytes = b""
    signs: set[str] = set()
    cut: bool = False
    too_deep: bool = False
    unreadable: bool = False

    def scrub(self, secrets: Secrets, *, error_response: bool = False) -> None:
        if self.data:
            self.data = secrets.scrub(self.data, error_response=error_response, signs=self.signs)
            # Only now, so that the cut cannot leave half of a key behind.
            shallow = within_nesting_limit(self.data, stream=STREAM in self.signs)
            self.data, self.too_deep = shallow, len(shallow) < len(self.data)


def to_exchange(capture: Capture, keyring: Keyring) -> Exchange:
    secrets = Secrets(keyring)
    request_headers = secrets.strip_headers(capture.request_headers)
    response_headers = secrets.strip_headers(capture.response_headers)
    path, mark, query = capture.target.partition("?")
    target = (path + mark).encode() + (secrets.strip_query(query.encode()) if query else b"")
    request, response = _Body(), _Body()
    try:
        if not _is_about_credentials(path):
            request = _read(capture.request_body, request_headers.kept, secrets, "request")
            response = _read(capture.response_body, response_headers.kept, secrets, "response")
            request.scrub(secrets)
            response.scrub(secrets, error_response=(capture.status or 0) >= 400)
    except TooManySecretsError:
        # The ones that were not reached may be echoed anywhere, so little more than the path is kept.
        request = response = _Body(unreadable=True)
        request_headers.kept = response_headers.kept = {}
        target = path.encode()

    upstream, error = capture.upstream.encode(), (capture.error or "").encode()
    # These are short and nearly always clean, so they are looked at together first.
    together = b" ".join([upstream, target, error, *request_headers.kept.values(), *response_headers.kept.values()])
    text = bytes.decode if together.isascii() and not secrets.may_be_in(together) else partial(_scrubbed, secrets)
    flaws: dict[Flaw, bool] = {
        "request_cut": request.cut or request.too_deep,
        "response_cut": (response.cut and capture.outcome == "complete") or response.too_deep,
        "request_unreadable": request.unreadable,
        "response_unreadable": response.unreadable,
    }
    return Exchange(
        id=capture.id,
        started_at=capture.started_at,
        ended_at=capture.ended_at,
        route=capture.route,
        upstream=text(upstream),
        method=capture.method,
        target=text(target),
        request_headers=request_headers.as_text(text),
        request_body=request.data,
        status=capture.status,
        response_headers=response_headers.as_text(text),
        response_body=response.data,
        first_byte_at=capture.first_byte_at,
        connection=capture.connection,
        outcome=capture.outcome,
        error=capture.error and text(error),
        flaws=tuple([flaw for flaw, found in flaws.items() if found or flaw in capture.flaws]),
        patch=capture.patch and _scrubbed_mark(capture.patch, secrets, with_text=bool(request.data)),
    )


def _scrubbed_mark(mark: PatchMark, secrets: Secrets, *, with_text: bool) -> PatchMark:
    """A patch's text is a part of the body, and is kept only as far as the body is."""

    def clean(text: str) -> str:
        return text and _scrubbed(secrets, secrets.strip_fields(text.encode()))

    def cleaned(alteration: Alteration) -> Alteration:
        rewordings = alteration.rewordings if with_text else ()
        return replace(alteration, rewordings=tuple(replace(r, old=clean(r.old), new=clean(r.new)) for r in rewordings))

    return replace(mark, alterations=tuple(map(cleaned, mark.alterations)))


@lru_cache(maxsize=64)
def _is_about_credentials(path: str) -> bool:
    return bool(_CREDENTIAL_PATH.match(unquote(path)))


def _read(data: bytes, headers: dict[str, bytes], secrets: Secrets, kind: Kind) -> _Body:
    """A body that cannot be searched for secrets is not kept."""
    whole = True
    if encoding := headers.get("content-encoding"):
        try:
            data, whole = decode(data, _text(encoding))
        except UndecodableError:
            return _Body(unreadable=True)
    if data.startswith(_UTF16_STARTS):
        return _Body(unreadable=True)
    content_type = headers.get("content-type", b"").lower()
    # curl labels any body as a form, so the label alone does not make it one.
    if b"x-www-form-urlencoded" in content_type and not _STARTS_AS_JSON.match(data):
        data = secrets.strip_query(data)
    signs = signs_in(data, kind)
    if FIELD in signs:
        data = secrets.strip_fields(data)
        signs = signs_in(data, kind)
    return _Body(data, signs, cut=not whole, unreadable=b"json" in content_type and not is_utf8(data))


def is_utf8(data: bytes) -> bool:
    """A body that was cut may end inside a character. Text takes up to four times the room, so it goes in windows."""
    if data.isascii():
        return True
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _UTF8_WINDOW_BYTES):
            decoder.decode(data[start : start + _UTF8_WINDOW_BYTES])
    except UnicodeDecodeError:
        return False
    return True


def _scrubbed(secrets: Secrets, value: bytes) -> str:
    return _text(secrets.scrub(value))


def _text(value: bytes) -> str:
    """Python's clients send a header as UTF-8, Node's as Latin-1."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")
