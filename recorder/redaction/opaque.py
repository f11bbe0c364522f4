"""What may hold personal data in a form that no detector can read. None of it is kept."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from msgspec.structs import replace

from ...model import Exchange, Flaw
from ..exchanges import is_utf8
from .found import Found, Text
from .leaves import Edit, Leaf, as_bytes, as_text, edited, leaves, opens_as_json
from .pseudonyms import Key

_NOT_TEXT = re.compile(r"(?i)\s*(?:multipart|image|audio|video|font)/|.*(?:pdf|octet-stream|protobuf|grpc|msgpack|zip)")

_TOKEN_FIELD = re.compile(r"input|prompt|context|bytes|(?:\w*_)?(?:tokens|token_?ids|input_ids)", re.IGNORECASE)
_LOGPROBS_FIELD = re.compile(r"\w*log_?probs(?:_?result)?|completion_probabilities|tokens", re.IGNORECASE)
_SIGNS = [
    re.compile(sign) for sign in (rb"\[\s*+[0-9]++\s*+[,\]]", rb'rob\w*+"\s*+:\s*+[\[{]', rb'okens"\s*+:\s*+[\[{]')
]
_WHOLE_NUMBERS = re.compile(r"\[[\d\s,]*\]?")
_LEFT_OF_TOKENS = re.compile(r"\[\d{15}\]")
_CONTAINER = re.compile(r'"\s*:\s*(?=\{|\[(?!\s*\[?\s*\d))')
_decode_prefix = json.JSONDecoder(strict=False).raw_decode

_BASE64 = r"[A-Za-z0-9+/_=-]"
_LONG_RUN = re.compile(
    rf"(?<!{_BASE64}){_BASE64}{{64,}}+(?:(?:\r?\n{_BASE64}{{60,}}+)+(?:\r?\n{_BASE64}++(?![^\r\n]))?)?"
)
_DATA_URL = re.compile(rf";base64,({_BASE64}++)")
_FILE_FIELD = re.compile(r"(?:file )?data|images?|b64 json|(?:\w+ )?base64(?: \w+)?|blob")
_SHORT_FILE = re.compile(r"(?:[A-Za-z0-9+/]{4}){3,}(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_MIXED_CASE = re.compile(r"[a-z][A-Z]|[A-Z]{2}")
_DECIMAL = r"-?\d\.\d++(?:[eE][-+]?\d+)?"
_DECIMALS = re.compile(rf"\[\s*+{_DECIMAL}(?:[,\s]++{_DECIMAL}){{15,}}+\s*+\]?")
_SCORES = re.compile(r"(?:distance|score|similaritie)s?$")
_DIGEST_FIELD = re.compile(r"(?:\w+ )?(?:hash|md5|sha ?\d*|checksum)")
_DIGEST = re.compile(r"[0-9a-fA-F]{32,128}")


def without_unreadable(exchange: Exchange) -> Exchange:
    """A body that is not text is left out, as a flaw of the recording."""
    flaws: list[Flaw] = []
    if not _is_text(exchange.request_body, exchange.request_headers):
        exchange = replace(exchange, request_body=b"")
        flaws.append("request_unreadable")
    if not _is_text(exchange.response_body, exchange.response_headers):
        exchange = replace(exchange, response_body=b"")
        flaws.append("response_unreadable")
    return replace(exchange, flaws=tuple(dict.fromkeys([*exchange.flaws, *flaws]))) if flaws else exchange


def _is_text(body: bytes, headers: dict[str, str]) -> bool:
    if body and _NOT_TEXT.match(headers.get("content-type", "")) and not opens_as_json(as_text(body[:256])):
        return False
    return b"\0" not in body and is_utf8(body)


def without_tokens(exchange: Exchange, key: Key) -> Exchange:
    """Token ids and log probabilities spell a text out. A list of ids becomes one number that stands for it."""
    request, response = (_without_tokens(body, key) for body in (exchange.request_body, exchange.response_body))
    return replace(exchange, request_body=request, response_body=response)


def _without_tokens(body: bytes, key: Key) -> bytes:
    if not any(sign.search(body) for sign in _SIGNS):
        return body
    text = as_text(body)
    edits: list[Edit] = []
    for leaf in leaves(text):
        if (not edits or leaf.start >= edits[-1][1]) and (edit := _token_edit(text, leaf, key)):
            edits.append(edit)
    return as_bytes(edited(text, edits)) if edits else body


def _token_edit(text: str, leaf: Leaf, key: Key) -> Edit | None:
    if leaf.kind == "numbers" and _TOKEN_FIELD.fullmatch(leaf.field):
        ids = "".join(text[leaf.start : leaf.end].split())
        if _WHOLE_NUMBERS.fullmatch(ids) and not _LEFT_OF_TOKENS.fullmatch(ids):
            return leaf.start, leaf.end, f"[{10**14 + int.from_bytes(key.digest('tokens', ids)[:6])}]"
    if leaf.kind == "key" and _LOGPROBS_FIELD.fullmatch(leaf.field) and (opens := _CONTAINER.match(text, leaf.end)):
        try:
            return opens.end(), _decode_prefix(text, opens.end())[1], "null"
        except ValueError:  # The body was cut here.
            return opens.end(), len(text), "null"
    return None


def encoded(text: Text) -> Iterator[Found]:
    """Files in base64, vectors inside a text, and copies of a text from which it could be guessed."""
    said = text.text
    if _DIGEST_FIELD.fullmatch(text.lead) and _DIGEST.fullmatch(said):
        yield Found(0, len(said), "hash", said.lower())
    elif text.lead == "text lemmatized" or (
        _FILE_FIELD.fullmatch(text.lead) and _SHORT_FILE.fullmatch(said) and _is_random(said)
    ):
        yield Found(0, len(said), "data", said)
    elif len(said) >= 16:
        yield from (Found(*url.span(1), "data", url[1]) for url in _DATA_URL.finditer(said))
        if max(map(len, said.split()), default=0) >= 64:
            yield from (Found(*run.span(), "data", run[0]) for run in _LONG_RUN.finditer(said) if _is_random(run[0]))
        if not _SCORES.search(text.lead):
            yield from (Found(*run.span(), "data", run[0]) for run in _DECIMALS.finditer(said))


def _is_random(run: str) -> bool:
    """A long path, a rule of dashes or a hash is written with the same characters."""
    sample = run[:512]
    return len(_MIXED_CASE.findall(sample)) * 12 >= len(sample) or (len(run) > 256 and run[:256].isalnum())
