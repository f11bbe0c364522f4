"""The access log."""

from __future__ import annotations

from typing import Annotated, TypedDict

from ...attribution.lookup import find_moment
from ...model import iso
from ...store.access import Entry
from ..endpoint import doc, endpoint
from ..site import Site
from .parameters import Moment


class EntryShape(TypedDict):
    """One request. `token` is a token's name, and `route` the pattern of a path."""

    at: str
    token: str | None
    address: str
    method: str
    route: str
    user: str | None
    operation: str | None
    status: int


class AccessLog(TypedDict):
    """`older` is the `before` of the next page, if there is one."""

    entries: list[EntryShape]
    older: int | None


def entry_shape(entry: Entry) -> EntryShape:
    e = entry
    return {
        "at": iso(e.at),
        "token": e.token,
        "address": e.address,
        "method": e.method,
        "route": e.route,
        "user": e.user,
        "operation": e.operation,
        "status": e.status,
    }


@endpoint("/access", page="access.html", role="admin")
def access(
    site: Site,
    *,
    name: Annotated[str | None, doc("Only the requests of the token that has this name.")] = None,
    user: Annotated[str | None, doc("Only those that asked about this user.")] = None,
    since: Moment = None,
    before: Annotated[int | None, doc("The previous page's `older`.")] = None,
    limit: Annotated[int, doc("How many, at most.", ge=1, le=1000)] = 100,
) -> AccessLog:
    """Who asked for what, newest first. A limited token gets the requests that asked about its users."""
    start, log = find_moment(site.graph, since) if since else 0, site.recording.journal.access
    found = log.entries(token=name, user=user, since=start, before=before, limit=limit + 1)
    older = found[limit - 1][0] if len(found) > limit else None
    return {"entries": [entry_shape(entry) for _, entry in found[:limit]], "older": older}
