"""Each endpoint as JSON and as a page, and what both do with an error."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ..controls import printable_json
from ..errors import ForbiddenError, InputError, MemtapError, NotFoundError
from . import endpoints, openapi, pages
from .endpoint import Endpoint
from .guard import Guard, may_be_from_elsewhere
from .options import Options
from .site import Site, opened

MAX_BODY_BYTES = 1 << 20
_STATUSES: dict[type[Exception], int] = {InputError: 400, ForbiddenError: 403, NotFoundError: 404}
_ELSEWHERE = "Nothing is at this address. This is memtap's UI port; traffic goes to --port."


def create_app(options: Options) -> ASGIApp:
    routes: list[BaseRoute] = [
        Route("/", _home),
        Route("/healthz", _health),
        Route("/api", _reference),
        *(Route(path, _description) for path in ("/api/openapi.json", "/openapi.json")),
        Mount("/static", StaticFiles(directory=pages.STATIC)),
    ]
    for each in endpoints.ALL:
        routes.append(Route(f"/api{each.path}", partial(_as_json, each, options), methods=[each.method]))
        if each.page:
            routes.append(Route(each.path, partial(_as_page, each, options)))
    handlers = dict.fromkeys([MemtapError, HTTPException, Exception], _as_error)
    return Guard(Starlette(routes=routes, exception_handlers=cast("Any", handlers)))


async def _as_json(endpoint: Endpoint, options: Options, request: Request) -> Response:
    sent = (
        await _body(request) if endpoint.method == "POST" else endpoint.from_query(request.query_params.multi_items())
    )
    return await _with_site(options, request, lambda site: _json(endpoint.call(site, sent | request.path_params)))


async def _as_page(endpoint: Endpoint, options: Options, request: Request) -> Response:
    # A link may have picked up parameters on its way, from a mail program for one.
    known = [pair for pair in request.query_params.multi_items() if pair[0] in endpoint.parameters.__struct_fields__]
    query = endpoint.from_query(known)

    def render(site: Site) -> Response:
        revision, data = site.revision(), endpoint.call(site, query | request.path_params)
        saved = {"Content-Disposition": f'attachment; filename="{endpoint.saved_as}"'} if endpoint.saved_as else None
        return HTMLResponse(pages.render(endpoint.page or "", request.scope["path"], query, data, revision), 200, saved)

    return await _with_site(options, request, render)


async def _with_site(options: Options, request: Request, respond: Callable[[Site], Response]) -> Response:
    def work() -> Response:
        with opened(options, by_link=may_be_from_elsewhere(request.method, request.headers)) as site:
            return respond(site)

    return await run_in_threadpool(work)


async def _body(request: Request) -> dict[str, Any]:
    """JSON, whatever the type says: `curl -d` calls it a form. It is the guard that stops another site's form."""
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send shorter texts.")
    try:
        return msgspec.json.decode(body.decode("utf-8-sig"), type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body must be one JSON object, in UTF-8. {error}.") from None


def _home(request: Request) -> Response:
    return RedirectResponse(f"/answers?{request.url.query}".rstrip("?"))


def _health(_: Request) -> Response:
    return _json({"status": "ok"})


def _description(_: Request) -> Response:
    return _json(openapi.description())


def _reference(_: Request) -> Response:
    return HTMLResponse(pages.render("api.html", "/api", {}, openapi.description()))


def _json(document: object, status: int = 200) -> Response:
    return Response(printable_json(msgspec.json.encode(document).decode()), status, media_type="application/json")


def _as_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=status):
            message = _ELSEWHERE if status == 404 else error.detail
        case MemtapError():
            status, message = _STATUSES.get(type(error), 503), str(error)
        case _:  # Starlette raises it again, and the server logs it.
            status, message = 500, f"This is a bug in memtap ({type(error).__name__}). The recording is unharmed."
    if request.scope["path"].startswith("/api/"):
        response = _json({"error": message}, status)
    else:
        response = HTMLResponse(pages.render("error.html", "", {}, {"error": message, "status": status}), status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
