"""The API's description, made from the endpoints' own types and docstrings."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any, TypedDict

import msgspec

from .. import __version__
from . import endpoints
from .endpoint import Endpoint

Json = dict[str, Any]

_SUMMARY = "Everything that memtap's UI shows. A page's JSON is at the page's own path, after /api."
_FAILURES = {
    "400": "A parameter or the body cannot be used.",
    "403": "The request came from another site, or under a foreign host name.",
    "404": "Nothing in the recording goes by that name.",
    "503": "The recording cannot be opened, or the judge failed.",
}


class Error(TypedDict):
    error: str


@cache
def description() -> Json:
    types = [Error, *(kind for each in endpoints.ALL for kind in (each.parameters, each.result))]
    (error, *schemas), components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    paths: Json = {}
    for each, sent, result in zip(endpoints.ALL, schemas[::2], schemas[1::2], strict=True):
        summary, _, more = (inspect.getdoc(each.function) or "").partition("\n\n")
        paths.setdefault(f"/api{each.path}", {})[each.method.lower()] = {
            "operationId": each.function.__name__,
            "summary": " ".join(summary.split()),
            "description": " ".join(more.split()),
            **(_with_body(sent) if each.method == "POST" else _with_query(each, components)),
            "responses": {
                "200": {"description": "Done.", **_content(result)},
                **{status: {"description": why, **_content(error)} for status, why in _FAILURES.items()},
            },
        }
    info = {"title": "memtap", "version": __version__, "description": _SUMMARY}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": components}}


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
