"""Each endpoint as JSON and as a page, and what both do with an error."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from ..controls import printable_json
from ..errors import ForbiddenError, InputError, MemtapError, NotFoundError
from ..store.access import Token
from ..store.grants import Role
from . import endpoints, openapi, pages, signing_in
from .bodies import MAX_BODY_BYTES as MAX_BODY_BYTES
from .bodies import Download, read_json
from .credentials import Sessions
from .endpoint import Endpoint
from .gate import SIGN_IN, SIGN_OUT, Gate, visit_of
from .guard import Guard, may_be_from_elsewhere
from .options import Options
from .site import Site, opened

T = TypeVar("T")

_STATUSES: dict[type[Exception], int] = {InputError: 400, ForbiddenError: 403, NotFoundError: 404}
_ELSEWHERE = "Nothing is at this address. This is memtap's UI port; traffic goes to --port."


def create_app(options: Options) -> ASGIApp:
    sessions = Sessions()
    routes = routes_of(options, sessions)
    handlers = dict.fromkeys([MemtapError, HTTPException, Exception], _as_error)
    app = Starlette(routes=[route for route, _ in routes], exception_handlers=cast("Any", handlers))
    return Guard(Gate(app, routes, options, sessions, _as_error))


def routes_of(options: Options, sessions: Sessions) -> list[tuple[Route | Mount, Role | None]]:
    """Each with the role that it needs."""
    plain = (
        Route("/", _home),
        Route("/healthz", _health),
        Route("/api", _reference),
        *(Route(path, _description) for path in ("/api/openapi.json", "/openapi.json")),
        Route(SIGN_IN, partial(signing_in.sign_in, options, sessions), methods=["GET", "POST"]),
        Route(SIGN_OUT, partial(signing_in.sign_out, sessions), methods=["POST"]),
        Mount("/static", StaticFiles(directory=pages.STATIC)),
    )
    routes: list[tuple[Route | Mount, Role | None]] = [(route, None) for route in plain]
    for each in endpoints.ALL:
        answer = _as_file if each.result is Download else _as_json
        routes.append((Route(f"/api{each.path}", partial(answer, each, options), methods=[each.method]), each.role))
        if each.page:
            routes.append((Route(each.path, partial(_as_page, each, options)), each.role))
    return routes


async def _sent(endpoint: Endpoint, request: Request) -> dict[str, Any]:
    if endpoint.method == "GET":
        return endpoint.from_query(request.query_params.multi_items()) | request.path_params
    visit_of(request).asked = sent = await read_json(request) | request.path_params
    return sent


async def _as_json(endpoint: Endpoint, options: Options, request: Request) -> Response:
    sent = await _sent(endpoint, request)
    return await _with_site(options, request, lambda site: _json(endpoint.call(site, sent)))


async def _as_file(endpoint: Endpoint, options: Options, request: Request) -> ASGIApp:
    sent = await _sent(endpoint, request)

    async def respond(_: Scope, __: Receive, send: Send) -> None:
        await _with_site(options, request, lambda site: endpoint.run(site, sent).stream(request, send))

    return respond


async def _as_page(endpoint: Endpoint, options: Options, request: Request) -> Response:
    # A link may have picked up parameters on its way, from a mail program for one.
    known = [pair for pair in request.query_params.multi_items() if pair[0] in endpoint.parameters.__struct_fields__]
    query = endpoint.from_query(known)

    def render(site: Site) -> Response:
        revision, data = site.revision(), endpoint.call(site, query | request.path_params)
        saved = {"Content-Disposition": f'attachment; filename="{endpoint.saved_as}"'} if endpoint.saved_as else None
        page = pages.render(endpoint.page or "", request.scope["path"], query, data, revision, _signed_in(request))
        return HTMLResponse(page, 200, saved)

    return await _with_site(options, request, render)


async def _with_site(options: Options, request: Request, respond: Callable[[Site], T]) -> T:
    def work() -> T:
        by_link = may_be_from_elsewhere(request.method, request.headers)
        with opened(options, by_link=by_link, grant=visit_of(request).grant) as site:
            return respond(site)

    return await run_in_threadpool(work)


def _signed_in(request: Request) -> Token | None:
    visit = visit_of(request)
    return visit.token if visit.is_admitted else None


def _home(request: Request) -> Response:
    return RedirectResponse(f"/answers?{request.url.query}".rstrip("?"))


def _health(_: Request) -> Response:
    return _json({"status": "ok"})


def _description(_: Request) -> Response:
    return _json(openapi.description())


def _reference(request: Request) -> Response:
    return HTMLResponse(pages.render("api.html", "/api", {}, openapi.description(), token=_signed_in(request)))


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
    elif status == 401:
        response = signing_in.form(request, status)
    else:
        data = {"error": message, "status": status}
        response = HTMLResponse(pages.render("error.html", "", {}, data, token=_signed_in(request)), status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
