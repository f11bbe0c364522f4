"""From a capture to the journal, and back."""

from __future__ import annotations

import base64
import gzip
import json
import random
import re
import tempfile
import zlib
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import brotli
import zstandard
from memtap.interceptors import read
from memtap.recorder.decoding import UndecodableError, decode
from memtap.recorder.exchanges import to_exchange
from memtap.recorder.secrets import Keyring
from memtap.store import Journal
from msgspec.structs import replace

from tests.interceptors.streams import APIS, Said
from tests.interceptors.wire import body, exchange
from tests.recorder.captures import capture

from .inputs import Target, parts, whole
from .reading import traffic

_ENCODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstandard.compress,
}
_LIMIT = 1 << 16
_KEY = "Zq7/planted+Key0123456789abcdef"
_BODIES_IN_A_JOURNAL = 300
_DECIMALS = re.compile(rb"\[[-+0-9.eE,\s]{256,}+\]")


def _bodies() -> list[bytes]:
    return [part for sent in traffic()[::4] for part in (sent.request_body, sent.response_body) if len(part) < 3000]


def _encoded() -> Iterator[bytes]:
    for data in _bodies()[:20]:
        yield from (whole(name.encode(), encode(data)) for name, encode in _ENCODERS.items())
        yield whole(b"gzip, br", _ENCODERS["br"](gzip.compress(data) * 2))


def _check_decoding(data: bytes) -> None:
    """Any bytes decode within the limit or are refused. Encoded, they come back; cut, their beginning does."""
    names, content = parts(data, 2)
    with suppress(UndecodableError):
        assert len(decode(content, names.decode("latin-1"), _LIMIT).data) <= max(_LIMIT, len(content))
    for name, encode in _ENCODERS.items():
        packed = encode(content)
        assert decode(packed, name) == (content, True), name
        cut = decode(packed[: max(2, len(packed) * 2 // 3)], name)
        assert content.startswith(cut.data), name
        assert not cut.whole or cut.data == content, name


def _with_keys() -> Iterator[bytes]:
    nested = json.dumps({"password": 'a"b\\', "url": "postgres://ann:pw@host/db"})
    keyed = [
        {"api_key": "sk-" + "aB3" * 10, "token": "a1" * 16, "arguments": nested, "n": [1.5, True, None]},
        {"text": "Use\nBearer " + "x9" * 12 + " or eyJhbGciOiJ9.eyJzdWIi.c2ln or AKIA" + "A1" * 8, "é": "\ud83d"},
    ]
    for key in (b"ollama", b"true", b"12345678", b'a"b\\c1', b"u00e9n"):
        yield from (whole(key, body(value)) for value in keyed)
    yield from (whole(b"secret-1", data) for data in _bodies())


def _check_scrubbing(data: bytes) -> None:
    """Valid JSON stays valid whatever the key is, and a key that is put anywhere in a call is gone from it."""
    key, content = parts(data, 2)
    status = 401 if len(data) % 2 else 200
    sent = replace(capture(content, content, status=status), request_headers=((b"x-api-key", key),))
    kept = to_exchange(sent, Keyring())
    if not kept.flaws and content.lstrip().startswith((b"{", b"[")) and _is_json(content):
        assert _is_json(kept.request_body), "request"
        assert _is_json(kept.response_body), "response"

    text = content.decode(errors="replace")
    at = zlib.crc32(data) % (len(text) + 1)
    planted = text[:at] + _KEY + text[at:]
    for spelled in (planted, json.dumps({"text": planted}), json.dumps([planted]).replace("/", r"\/")):
        sent = capture(spelled.encode(), spelled.encode(), {"authorization": f"Bearer {_KEY}"}, status=status)
        kept = to_exchange(sent, Keyring())
        assert _KEY.encode() not in (kept.request_body + kept.response_body).replace(rb"\/", b"/"), "planted"


def _check_split_key(data: bytes) -> None:
    """A key that a model repeats, cut into deltas anywhere, is not in the reply that is put together again."""
    before, after = (part.decode(errors="replace") for part in parts(data, 2))
    rng, text = random.Random(data), before + _KEY + after
    api = rng.choice(list(APIS.values()))
    _, going, ending = api.twins(Said([text], text, [("note", text)] * rng.randint(0, 2), None), rng)
    sent = capture(body(api.request), api.framed(going + ending, rng), {"authorization": f"Bearer {_KEY}"})
    kept = to_exchange(replace(sent, target=api.line.split()[1]), Keyring())
    [call] = read(kept).operations
    assert _KEY not in repr(call)
    assert call.ok or kept.flaws


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data.decode())
    except (ValueError, RecursionError):
        return False
    return True


def _with_vectors() -> Iterator[bytes]:
    rng = random.Random(0)
    numbers = array("f", (rng.gauss(0, 0.05) for _ in range(130)))
    spellings: list[Any] = [numbers.tolist(), [round(n, 6) for n in numbers], base64.b64encode(numbers).decode()]
    for vector in (*spellings, list(range(200)), [1e6, *numbers]):
        yield whole(body({"vector": vector, "again": [vector]}), body({"data": [{"embedding": vector}]}))
    yield from (whole(sent.request_body, sent.response_body) for sent in traffic()[::4])


def _at_float32(data: bytes) -> bytes:
    """The journal may respell a long array of decimals, so long as its float32 values stay."""

    def respelled(found: re.Match[bytes]) -> bytes:
        try:
            return repr([number + 0.0 for number in array("f", json.loads(found[0]))]).encode()
        except (ValueError, OverflowError):
            return found[0]

    return _DECIMALS.sub(respelled, data)


class _Journals:
    """Bodies pile up in one journal, so that they share chunks."""

    def __init__(self) -> None:
        self._journal: Journal | None = None

    def check(self, data: bytes) -> None:
        if self._journal is None or self._journal.count() >= _BODIES_IN_A_JOURNAL:
            if self._journal:
                self._journal.close()
            self._folder = tempfile.TemporaryDirectory()
            self._journal = Journal.open(Path(self._folder.name, "memtap.db"), create=True)
        sent = replace(exchange("POST /", *parts(data, 2)), id=f"x{self._journal.count()}")
        self._journal.append([sent])
        with Journal.open(self._journal.path) as reader:
            kept = reader.get(sent.id)
        assert kept is not None
        assert _at_float32(kept.request_body) == _at_float32(sent.request_body), "request"
        assert _at_float32(kept.response_body) == _at_float32(sent.response_body), "response"
        assert replace(kept, request_body=sent.request_body, response_body=sent.response_body) == sent


TARGETS = {
    "decoding": Target(_encoded, _check_decoding),
    "scrubbing": Target(_with_keys, _check_scrubbing),
    "split-keys": Target(lambda: [whole(b"The key is ", b"."), whole(b'{"key": "', b'"}\n')], _check_split_key),
    "journal": Target(_with_vectors, _Journals().check),
}
