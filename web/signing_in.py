"""The form by which a browser trades a token for a session."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ..store import Journal
from ..store.access import Token, digest_of
from . import pages
from .bodies import read_body
from .credentials import Sessions, token_of
from .gate import SIGN_IN, unauthorized, visit_of
from .options import Options

_OWN_PAGE = re.compile(r"/(?![/\\]|sign-)[!-~]*")
"""A browser reads //host and /\\host as another site, and drops tabs and line breaks first."""


def form(request: Request, status: int = 200, problem: str | None = None, then: str | None = None) -> Response:
    """It takes the place of the page that was asked for, and leads back there."""
    target = b"?".join(filter(None, (request.scope["raw_path"], request.scope["query_string"]))).decode("latin-1")
    data = {"problem": problem, "then": target if then is None else then}
    headers = unauthorized().headers if status == 401 else None
    return HTMLResponse(pages.render("sign_in.html", "", {}, data), status, headers)


async def sign_in(options: Options, sessions: Sessions, request: Request) -> Response:
    visit = visit_of(request)
    if not visit.needs_token:
        return RedirectResponse("/", 303)
    if request.method != "POST":
        return form(request)
    fields = dict(parse_qsl((await read_body(request)).decode(errors="replace")))
    digest, then = digest_of(fields.get("token", "").strip()), fields.get("then", "")
    visit.token = await run_in_threadpool(_find, options, digest)
    if not visit.is_admitted:
        return form(request, 401, "That token is unknown, expired or revoked.", then)
    if not visit.grant.allows("read"):
        return form(request, 403, "That token may only flag answers, so there is nothing for it to see here.", then)
    response = RedirectResponse(then if _OWN_PAGE.fullmatch(then) else "/", 303)
    # A reverse proxy may have ended the TLS. The browser knows, and says so.
    secure = visit.secure or request.headers.get("origin", "").lower().startswith("https://")
    sessions.begin(digest, request, response, secure=secure)
    return response


async def sign_out(sessions: Sessions, request: Request) -> Response:
    response = RedirectResponse(SIGN_IN, 303)
    sessions.end(request, response)
    return response


def _find(options: Options, digest: str) -> Token | None:
    with Journal.open(options.db) as journal:
        return token_of(journal.access, digest)
