"""From a typed function to a route: its parameters, how they are read, and what it returns."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints

import msgspec

from ..errors import InputError
from ..recorder.redaction.queries import Queries, as_recorded
from ..store.grants import Role
from .site import Site

Function = TypeVar("Function", bound=Callable[..., Any])

_LARGEST = 2**31
_IDS = {"user", "agent", "session", "memory", "id", "store", "collection"}
_OWN_NAMES = {"operation", "cause", "before", "since", "until", "at", "fate", "format", "name"}
"""Parameters that hold times and memtap's own names. Their digits could pass for a phone number."""
_WHERE = re.compile(r"(.*) - at `\$\.(\w+).*`")


def doc(text: str, **limits: Any) -> msgspec.Meta:
    """For `Annotated`. The limits are msgspec's, such as `ge` and `le`."""
    return msgspec.Meta(description=text, **limits)


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST"]
    path: str
    function: Callable[..., Any]
    """Takes a `Site`, then parameters by keyword: from the path, and from the query or else the body."""
    page: str | None
    saved_as: str | None
    """The name of the file, for a page that is downloaded."""
    role: Role

    @cached_property
    def parameters(self) -> type[msgspec.Struct]:
        types = get_type_hints(self.function, include_extras=True)
        _, *declared = inspect.signature(self.function).parameters.values()
        fields = [(p.name, types[p.name], *([] if p.default is p.empty else [p.default])) for p in declared]
        name = self.function.__name__.title().replace("_", "") + "Request"
        return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)  # pyright: ignore[reportArgumentType]

    @cached_property
    def result(self) -> Any:
        return get_type_hints(self.function, include_extras=True)["return"]

    @cached_property
    def _repeatable(self) -> set[str]:
        info = msgspec.inspect.type_info(self.parameters)
        assert isinstance(info, msgspec.inspect.StructType)
        kinds = {field.name: getattr(field.type, "type", field.type) for field in info.fields}  # Less any `doc`.
        return {name for name, kind in kinds.items() if isinstance(kind, msgspec.inspect.CollectionType)}

    def from_query(self, pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
        """A form sends its empty fields too. They count as not given."""
        given: dict[str, Any] = {}
        for name, value in pairs:
            if value and name in self._repeatable:
                given.setdefault(name, []).append(value)
            elif value:
                given[name] = value
        return given

    def call(self, site: Site, given: Mapping[str, Any]) -> Any:
        """The result, as plain JSON values."""
        return msgspec.json.decode(msgspec.json.encode(self.run(site, given)))

    def run(self, site: Site, given: Mapping[str, Any]) -> Any:
        """Every text is first redacted as the recording was: else it would match nothing, and a flag would keep it."""
        arguments, as_id = msgspec.structs.asdict(self._read(given)), Queries(site.graph).id
        typed = {name: text for name, text in arguments.items() if isinstance(text, str) and name not in _OWN_NAMES}
        ids = {name: as_id(text) for name, text in typed.items() if name in _IDS}
        as_text = as_recorded(site.recording, ids.get("user") or _user_of(site, arguments.get("operation")))
        texts = {name: text and as_text(text) for name, text in typed.items() if name not in _IDS}
        return self.function(site, **arguments | ids | texts)

    def _read(self, given: Mapping[str, Any]) -> msgspec.Struct:
        known = self.parameters.__struct_fields__
        if unknown := [name for name in given if name not in known]:
            raise InputError(f"There is no parameter {unknown[0]!r}. This takes {', '.join(known) or 'none'}.")
        try:
            read = msgspec.convert(given, self.parameters, strict=False)
        except msgspec.ValidationError as error:
            where = _WHERE.fullmatch(str(error))
            problem = f"The parameter {where[2]!r} cannot be used. {where[1]}" if where else str(error)
            raise InputError(f"{problem}. /api describes each parameter.") from None
        for name, value in msgspec.structs.asdict(read).items():
            if isinstance(value, int) and abs(value) > _LARGEST:
                raise InputError(f"The parameter {name!r} is too large. Give a number up to {_LARGEST}.")
        return read


def _user_of(site: Site, operation: str | None) -> str | None:
    found = site.graph.operations.named(operation.strip()) if operation and site.graph.redactions() else None
    return found.scope.user if found else None


ENDPOINTS: list[Endpoint] = []
"""Filled by importing `endpoints`."""


def endpoint(
    path: str,
    *,
    page: str | None = None,
    saved_as: str | None = None,
    method: Literal["GET", "POST"] = "GET",
    role: Role | None = None,
) -> Callable[[Function], Function]:
    """Serve the function at /api + `path`, and with `page` that template at `path`.

    Unless `role` says otherwise, a GET needs a token that may read, and a POST one that may administer.
    """
    needed = role or ("read" if method == "GET" else "admin")

    def register(function: Function) -> Function:
        ENDPOINTS.append(Endpoint(method, path, function, page, saved_as, needed))
        return function

    return register
