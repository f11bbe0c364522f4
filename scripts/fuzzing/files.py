"""What a user writes. Each is either read or refused with an InputError."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from memtap.cli.cases import Case, read_cases
from memtap.errors import InputError
from memtap.interceptors.mapped import Mapped, MisfitError
from memtap.interceptors.mapping_file import parse_mapping
from memtap.proxy.routes import parse_route

from tests.cli.test_mapping import EXAMPLE
from tests.interceptors.test_damaged_calls import MAPPED
from tests.interceptors.test_mutations import assert_storable
from tests.interceptors.wire import body, exchange

from .inputs import Target, parts, whole

_CASES = [
    b'{"question": "Where?", "expected": ["Lisbon", 1.5], "user": "ann"}\n// Next\n{"op": "last", "claim": true}\n',
    b'```json\n{"cases": [{"question": "Where?", "evidence": "In Lisbon"}]}\n```',
    b'A title\nQuestion,Expected answer,user_id\r\n"Where, ""then""?",Lisbon,ann\n# Note\n',
    "question\texpected\nOù?\tLisboa\n".encode("utf-16"),
    "operation;claim\nlast;café\n".encode("cp1252"),
]
_ROUTES = [
    b"llm=https://api.example.com/v1/",
    b"db=http://ann:p%40ss@[::1]:8000/a b@9001",
    "é=http://bücher.test".encode(),
]


def _mappings() -> Iterator[bytes]:
    return (whole(EXAMPLE.encode(), line.encode(), body(sent), body(received)) for line, sent, received in MAPPED)


def _check_mapping(data: bytes) -> None:
    text, line, request, response = parts(data, 4)
    try:
        mapping = parse_mapping(text.decode(errors="replace"))
    except InputError:
        return
    if len((call := line.decode(errors="replace")).split()) == 2:
        with suppress(MisfitError):
            assert_storable(Mapped(mapping).read(exchange(call, request, response, route=mapping.route or "any")))


def _cases_in(data: bytes) -> list[Case]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return [row._replace(line=0) for row in read_cases(file.name).rows if isinstance(row, Case)]


def _check_cases(data: bytes) -> None:
    """Written out again as JSON Lines, the cases read the same."""
    try:
        cases = _cases_in(data)
    except InputError:
        return
    if cases:
        assert _cases_in("\n".join(json.dumps(case._asdict()) for case in cases).encode()) == cases


def _check_route(data: bytes) -> None:
    """A route's upstream is ASCII with no password, and names the same route again."""
    try:
        route = parse_route(data.decode(errors="surrogateescape"))
    except InputError:
        return
    assert route.upstream.isascii()
    assert "@" not in route.upstream
    assert parse_route(f"{route.name}={route.upstream}").upstream == route.upstream


TARGETS = {
    "mappings": Target(_mappings, _check_mapping),
    "cases": Target(lambda: _CASES, _check_cases),
    "routes": Target(lambda: [*_ROUTES, b"db=http://ann:pw@127.0.0.1:8000/base@9001"], _check_route),
}
