"""The API's description, made from the endpoints' own types and docstrings."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any, TypedDict

import msgspec

from .. import __version__
from . import endpoints
from .bodies import Download
from .endpoint import Endpoint

Json = dict[str, Any]

_SUMMARY = "Everything that memtap's UI shows. A page's JSON is at the page's own path, after /api."
_A_FILE: Json = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}
_FAILURES = {
    "400": "A parameter or the body cannot be used.",
    "401": "A token is needed, and none was sent that is known, unexpired and unrevoked.",
    "403": "The token does not allow this, or the request came from another site or under a foreign host name.",
    "404": "Nothing in the recording, or in the token's scope, goes by that name.",
    "503": "The recording cannot be opened, or the judge failed.",
}


class Error(TypedDict):
    error: str


@cache
def description() -> Json:
    kinds = (kind for each in endpoints.ALL for kind in (each.parameters, each.result))
    types = [Error, *(bytes if kind is Download else kind for kind in kinds)]
    (error, *schemas), components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    paths: Json = {}
    for each, sent, result in zip(endpoints.ALL, schemas[::2], schemas[1::2], strict=True):
        summary, _, more = (inspect.getdoc(each.function) or "").partition("\n\n")
        paths.setdefault(f"/api{each.path}", {})[each.method.lower()] = {
            "operationId": each.function.__name__,
            "summary": " ".join(summary.split()),
            "description": " ".join(more.split()),
            **(_with_body(sent) if each.method == "POST" else _with_query(each, components)),
            "x-role": each.role,
            "responses": {
                "200": {"description": "Done.", **(_A_FILE if each.result is Download else _content(result))},
                **{status: {"description": why, **_content(error)} for status, why in _FAILURES.items()},
            },
        }
    info = {"title": "memtap", "version": __version__, "description": _SUMMARY}
    parts = {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return {"openapi": "3.1.0", "info": info, "security": [{"token": []}, {}], "paths": paths, "components": parts}


def _with_body(schema: Json) -> Json:
    return {"requestBody": {"required": True, **_content(schema)}}


def _with_query(endpoint: Endpoint, components: Json) -> Json:
    whole = components.pop(endpoint.parameters.__name__)
    return {
        "parameters": [
            {
                "name": name,
                "in": "path" if f"{{{name}}}" in endpoint.path else "query",
                "required": name in whole["required"],
                "description": schema.pop("description", ""),
                "schema": schema,
            }
            for name, schema in whole["properties"].items()
        ]
    }


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
