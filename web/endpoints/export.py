"""The graph for other tools."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from ...attribution.lookup import find_moment, find_operation
from ...export.excerpt import Excerpt
from ...export.formats import FORMATS, Format, writer_of
from ...model import Scope
from ...store.sweep import Selection
from ..bodies import Download
from ..endpoint import doc, endpoint
from ..site import Site
from .parameters import Moment


@endpoint("/export")
def export(
    site: Site,
    *,
    format: Annotated[Format, doc("As for `memtap export`.")] = "jsonl",
    operation: Annotated[str | None, doc("Only this operation, and all that flowed into it.")] = None,
    user: Annotated[str | None, doc("Only this user's operations.")] = None,
    agent: Annotated[str | None, doc("Only this agent's.")] = None,
    session: Annotated[str | None, doc("Only those of this session.")] = None,
    since: Moment = None,
) -> Download:
    """The file that `memtap export` writes."""
    selection = Selection(Scope(user, agent, session), find_moment(site.graph, since) if since else 0)
    root = None if operation is None else find_operation(site.graph, operation, user=user)
    ending, media_type = FORMATS[format]
    return Download(
        f"memtap.{ending}", media_type, partial(writer_of(format), Excerpt(site.recording, selection, root))
    )
