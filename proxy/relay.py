"""Which route a request is for. `Passage` does the rest."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import partial

from ..model import Capture
from . import faults
from .connections import Connection, Handler
from .holding import Holding
from .messages import Request
from .passage import Lane, Passage
from .patching import Patcher
from .reports import Reports
from .routes import REPORTS_KEY_VARIABLE, REPORTS_SEGMENT, Route, climbs_out
from .upstreams import Pool, tls_context

_FIRST_SEGMENT = re.compile(rb"/?([^/?]*)(.*)", re.DOTALL)


class Relay:
    def __init__(
        self,
        routes: Sequence[Route],
        hand_over: Callable[[Capture], None],
        note_delay: Callable[[float], None],
        patcher: Patcher | None = None,
    ) -> None:
        tls = tls_context()
        self._lanes = {
            route.name: Lane(route, Pool(route, tls if route.scheme == "https" else None), hand_over, note_delay)
            for route in routes
        }
        self._reports = Reports(os.environ.get(REPORTS_KEY_VARIABLE), hand_over, patcher)
        self._pass = partial(_hold_or_pass, patcher) if patcher else Passage

    def by_prefix(self, client: Connection, request: Request) -> Handler:
        """The main port, where the path's first segment names the route."""
        segment, target = _FIRST_SEGMENT.findall(request.target)[0]
        if lane := self._lanes.get(name := segment.decode(errors="replace")):
            if lane.route.base_path and climbs_out(target):
                return client.refuse(faults.outside_route(lane.route))
            return self._pass(lane, target, client, request)
        if name == REPORTS_SEGMENT:
            return self._reports.receive(target, client, request)
        return client.refuse(faults.unknown_route(name, self._lanes))

    def at_root(self, route: Route, client: Connection, request: Request) -> Handler:
        """A route's own port."""
        target = request.target
        # A whole URL names another host. `*` names the server, which is more than a base path.
        is_path = target[:1] == b"/" or (target == b"*" and not route.base_path)
        if not is_path or (route.base_path and climbs_out(target)):
            return client.refuse(faults.outside_route(route))
        return self._pass(self._lanes[route.name], target, client, request)


def _hold_or_pass(patcher: Patcher, lane: Lane, target: bytes, client: Connection, request: Request) -> Handler:
    path = lane.route.base_path + target.decode(errors="replace")
    held = patcher.hold(request.method.decode(), path, request.headers)
    return Holding(held, lane, target, client, request) if held else Passage(lane, target, client, request)
