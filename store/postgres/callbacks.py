"""Functions of Python's in a view on the server.

The server's function looks its arguments up in a temporary table. For those that are not there it sends a notice, and
gives NULL. Their results are then added, and the query runs again. Only the rows of a run without notices are used.
"""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Iterator

import msgspec

from ..database import Texts
from .dialect import unescaped

NOTICE = "MT001"

TABLE = "CREATE TEMP TABLE results (call text PRIMARY KEY, result text) ON COMMIT DELETE ROWS"
"""Results hold for one snapshot."""
STORE = (
    "INSERT INTO pg_temp.results SELECT call, CASE WHEN known = 'y' THEN result END "
    "FROM unnest(?, ?, ?) AS r (call, known, result) ON CONFLICT DO NOTHING"
)

_TYPES = {"str": "text", "int": "bigint", "bool": "boolean"}
_decode_call = msgspec.json.Decoder(list[str | int | None]).decode


class Callbacks:
    def __init__(self) -> None:
        self.functions: dict[str, Callable[..., str | bool | None]] = {}
        self.missed: dict[str, None] = {}
        """Calls, as the server spells them."""

    def define(self, name: str, function: Callable[..., str | bool | None]) -> str:
        """The statement that makes the server's side of it."""
        self.functions[name] = function
        signature = inspect.signature(function)
        *given, returned = (
            _TYPES[annotation.removesuffix(" | None")]
            for annotation in (*(p.annotation for p in signature.parameters.values()), signature.return_annotation)
        )
        arguments = ", ".join(f"${n}" for n, _ in enumerate(given, 1))
        return f"""
            CREATE FUNCTION pg_temp.{name}({", ".join(given)}) RETURNS {returned} LANGUAGE plpgsql STABLE AS $$
            DECLARE asked text := json_build_array('{name}', {arguments}); answer text;
            BEGIN
                SELECT result INTO answer FROM pg_temp.results
                WHERE call = encode(sha256(convert_to(asked, 'UTF8')), 'hex') COLLATE "default";
                IF NOT FOUND THEN RAISE INFO USING ERRCODE = '{NOTICE}', MESSAGE = asked; END IF;
                RETURN answer::{returned};
            END $$
        """

    def answers(self) -> list[Texts]:
        """The parameters of `STORE`, for the calls that were missed. A function may itself query."""
        missed, self.missed = self.missed, {}
        return list(map(Texts.of, zip(*map(self._answer, missed), strict=True)))

    def _answer(self, call: str) -> Iterator[str]:
        name, *arguments = _decode_call(call)
        result = self.functions[str(name)](*(unescaped(one) if isinstance(one, str) else one for one in arguments))
        yield hashlib.sha256(call.encode()).hexdigest()
        yield "n" if result is None else "y"
        yield str(result)
