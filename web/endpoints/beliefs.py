"""What is remembered of each user, how each memory changed, and what the extractor made of what was said."""

from __future__ import annotations

from typing import Annotated

from ...attribution.beliefs.extractions import Extractions, Outcome, extractions_of
from ...attribution.beliefs.history import Memory, history_of
from ...attribution.beliefs.timeline import NOW, Beliefs, Moments, Timeline
from ...attribution.beliefs.users import Users, users
from ...attribution.lookup import find_moment, find_operation
from ...errors import InputError
from ..endpoint import doc, endpoint
from ..site import Site

User = Annotated[str | None, doc("The user's id.")]
Nobody = Annotated[bool, doc("In place of a user: what belongs to no known user, such as shared documents.")]
Page = Annotated[int, doc("Which page, from 1.", ge=1)]
Limit = Annotated[int, doc("How many to a page.", ge=1, le=1000)]
FewLimit = Annotated[int, doc("How many to a page.", ge=1, le=100)]


@endpoint("/beliefs", page="beliefs.html")
def beliefs(
    site: Site,
    *,
    user: User = None,
    nobody: Nobody = False,
    at: Annotated[str | None, doc("A time, an age such as 15m, or an operation's id. Now, if left out.")] = None,
    step: Annotated[int | None, doc("In place of `at`: just after this many changes.")] = None,
    text: Annotated[str, doc("Only the memories that hold these words, or the users whose id holds this.")] = "",
    page: Page = 1,
    limit: Limit = 50,
) -> Beliefs | Users:
    """A user's live memories at one moment, with what had just changed. With no user, the users.

    The memories are those of `memtap beliefs`, newest first. `view` says which of the two results this is.
    """
    if user is None and not nobody:
        return users(site.graph, text=text, page=page, size=limit)
    timeline = Timeline(site.graph, _whose(user, nobody))
    moment = find_moment(site.graph, at) if at else NOW
    return timeline.beliefs(moment if step is None else timeline.moment_of(step), text=text, page=page, size=limit)


@endpoint("/beliefs/moments")
def moments(site: Site, *, user: User = None, nobody: Nobody = False, page: Page = 1, limit: Limit = 1000) -> Moments:
    """The moments at which a user's memories changed, oldest first."""
    return Timeline(site.graph, _whose(user, nobody)).moments(page=page, size=limit)


@endpoint("/memory", page="memory.html")
def memory(
    site: Site,
    *,
    id: Annotated[str, doc("The memory's id in its store.")],
    store: Annotated[str | None, doc("The store's address, where several know the id.")] = None,
    collection: Annotated[str | None, doc("The collection, where several know the id.")] = None,
    page: Annotated[int, doc("Which page of versions, from 1.", ge=1)] = 1,
    answers_page: Annotated[int, doc("Which page of answers, from 1.", ge=1)] = 1,
    limit: FewLimit = 20,
) -> Memory:
    """A memory's versions as diffs, the words that each came from, and the answers whose prompt held it."""
    graph = site.graph
    return history_of(graph, id, store=store, collection=collection, page=page, answers_page=answers_page, size=limit)


@endpoint("/extractions", page="extractions.html")
def extractions(
    site: Site,
    *,
    user: User = None,
    nobody: Nobody = False,
    fate: Annotated[Outcome | None, doc("Only candidates with this fate; `nothing` for calls with none.")] = None,
    before: Annotated[str | None, doc("An operation's id, such as `older` of the previous page.")] = None,
    limit: FewLimit = 20,
) -> Extractions:
    """A user's extractions, newest first: what was said, each candidate, and what became of it.

    When a fate is sought, a page may end short or empty. There are more to read until `older` is null.
    """
    start = find_operation(site.graph, before).id if before else None
    return extractions_of(site.graph, _whose(user, nobody), fate=fate, before=start, size=limit)


def _whose(user: str | None, nobody: bool) -> str | None:
    if (user is None) != nobody:
        raise InputError("Give either `user`, or `nobody=true` for what belongs to no known user. /beliefs lists them.")
    return user
