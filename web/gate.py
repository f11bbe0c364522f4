"""Every request passes here: is a token needed, does it allow this route, and what does the access log say of it?

A route is closed unless `OPEN` names it. What a token may see behind the gate is up to `store/scope.py`.
"""

from __future__ import annotations

import hmac
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Match, Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import ForbiddenError, MemtapError, StoreError
from ..proxy.ui_process import VISITOR_HEADER, is_local
from ..store import Journal
from ..store.access import Token, environment_token
from ..store.grants import EVERYTHING, Grant, Role
from . import guard, logbook
from .credentials import Sessions, token_of
from .options import Options

log = logging.getLogger(__name__)

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
_PUBLIC = ("/healthz", "/static")
"""The same for everybody, and not logged."""
OPEN = (*_PUBLIC, SIGN_IN, SIGN_OUT)

_VISIT = "memtap.visit"
_NEEDS_TOKEN = (
    "This needs a token, sent as `Authorization: Bearer TOKEN`. If you sent one, it is unknown, expired or revoked. "
    "`memtap token create` makes one."
)
_MAY_ONLY = {"read": "read", "feedback": "flag answers"}


@dataclass
class Visit:
    address: str
    secure: bool
    needs_token: bool
    token: Token | None = None
    """As it was shown, so it may be revoked or expired."""
    asked: dict[str, Any] = field(default_factory=dict[str, Any])

    @property
    def is_admitted(self) -> bool:
        return not self.needs_token or (self.token is not None and self.token.state == "active")

    @property
    def grant(self) -> Grant:
        if not self.is_admitted:
            raise unauthorized()
        return self.token.grant if self.token else EVERYTHING


def visit_of(request: Request) -> Visit:
    return request.scope[_VISIT]


def unauthorized() -> HTTPException:
    return HTTPException(401, _NEEDS_TOKEN, {"WWW-Authenticate": 'Bearer realm="memtap"'})


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        routes: Sequence[tuple[Route | Mount, Role | None]],
        options: Options,
        sessions: Sessions,
        as_error: Callable[[Request, Exception], Response],
    ) -> None:
        """A route with no role takes any token."""
        self._app, self._routes, self._options = app, routes, options
        self._sessions, self._as_error = sessions, as_error

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if (visit := self._arrival(request)) is None:
            await _forbidden("This port is for memtap's relay. Use the UI port.")(scope, receive, send)
            return
        route, role, path_parameters = self._match(scope)
        scope[_VISIT], visit.asked = visit, {**request.query_params, **path_parameters}
        refusal: Response | None = None
        try:
            if route not in _PUBLIC or not (visit.needs_token or guard.is_local_name(request.headers)):
                await run_in_threadpool(self._identify, request, visit)
            if why := guard.refusal(request.method, request.headers, any_host=visit.needs_token):
                refusal = _forbidden(why)
            elif route not in OPEN and not (grant := visit.grant).allows(role or grant.role):
                raise ForbiddenError(f"This token may only {_MAY_ONLY[grant.role]}.")
        except (MemtapError, HTTPException) as error:
            refusal = self._as_error(request, error)
        if visit.needs_token and route not in _PUBLIC:
            send = self._logging(request, route, role, receive, send)
        await (refusal or self._app)(scope, receive, send)

    def _arrival(self, request: Request) -> Visit | None:
        """Behind the relay every connection is local, so the relay says whose it is, and shows its key."""
        o = self._options
        if o.relay_key is None:
            peer, own = (request.scope[end][0] for end in ("client", "server"))
        else:
            key, *ends = request.headers.get(VISITOR_HEADER, "").split(" ")
            if not hmac.compare_digest(key.encode(), o.relay_key.encode()):
                return None
            peer, own = ends
        return Visit(peer, o.tls, o.needs_token or not is_local(peer, own))

    def _match(self, scope: Scope) -> tuple[str, Role | None, Mapping[str, Any]]:
        """As the router will: the first that fits, or else one that takes another method."""
        found = [(*route.matches(scope), route, role) for route, role in self._routes]
        for wanted in (Match.FULL, Match.PARTIAL):
            for match, child, route, role in found:
                if match == wanted:
                    return route.path, role if match == Match.FULL else None, child["path_params"]
        return logbook.NO_ROUTE, None, {}

    def _identify(self, request: Request, visit: Visit) -> None:
        """Read anew for each request, so that making or revoking a token takes effect at once."""
        try:
            visit.needs_token = visit.needs_token or environment_token() is not None
            with Journal.open(self._options.db) as journal:
                visit.needs_token = visit.needs_token or journal.access.has_tokens()
                if visit.needs_token and (digest := self._sessions.shown(request)):
                    visit.token = token_of(journal.access, digest)
        except MemtapError as error:
            if isinstance(error, StoreError) and not visit.needs_token and guard.is_local_name(request.headers):
                raise
            log.warning("A visitor's token could not be checked. %s", error)
            raise StoreError("Tokens cannot be checked at the moment. The server's log says why.") from None

    def _logging(self, request: Request, route: str, role: Role | None, receive: Receive, send: Send) -> Send:
        """The entry is written before the first byte leaves. What cannot be logged is not shown."""
        is_withdrawn = False

        async def send_logged(message: Message) -> None:
            nonlocal is_withdrawn
            if message["type"] == "http.response.start":
                visit, status = visit_of(request), message["status"]
                asking = logbook.Asking(visit.address, visit.token, request.method, route, role, visit.asked, status)
                try:
                    await run_in_threadpool(logbook.enter, self._options.db, asking)
                except MemtapError as error:
                    log.warning("The access log missed %s %s. %s", asking.known_method, route, error)
                    # A change has been made by now, and its maker must hear so.
                    if is_withdrawn := status < 400 and (request.method != "POST" or role == "read"):
                        failure = StoreError("The access log cannot be written, so nothing is shown. Try again.")
                        await self._as_error(request, failure)(request.scope, receive, send)
            if not is_withdrawn:
                await send(message)

        return send_logged


def _forbidden(why: str) -> Response:
    return JSONResponse({"error": why}, 403)
