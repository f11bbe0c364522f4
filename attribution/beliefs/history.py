"""One memory's versions, who wrote each from which words, and the answers that were given it."""

from __future__ import annotations

from msgspec import Struct

from ...errors import NotFoundError
from ...model import INFERRED, Change, Message, ModelCall, Operation, Place, Version
from ...store import Graph
from ...text import shorten
from ..fates import extraction_of
from ..shapes import OperationShape, operation_shape
from ..turns import TurnShape, turn_shape
from .extractions import Said, first_call, given_to, said
from .paging import Paging, paged
from .revisions import FieldValue, Revision, revision


class Source(Struct):
    """The words that a version was made from."""

    operation: OperationShape
    """The call that was given them: an extraction, a chat, or the add of a memory API."""
    inferred: bool
    """The way from there to the write rests on timing or likeness."""
    said: Said


class Edition(Struct):
    number: int
    """From 1, the oldest."""
    text: str | None
    user: str | None
    change: Revision
    source: Source | None


class Home(Struct):
    """A collection that knows the memory's id."""

    store: str
    collection: str
    name: str
    """What the store calls it, where calls address it by an id."""
    versions: int


class Reach(Struct):
    """An answer whose prompt held the memory."""

    answer: TurnShape
    version: int
    whole: bool
    """False if the prompt cut it short."""


class Memory(Struct):
    id: str
    text: str | None
    """The newest, even if it has been deleted."""
    live: bool
    user: str | None
    agent: str | None
    session: str | None
    fields: dict[str, FieldValue]
    home: Home
    elsewhere: list[Home]
    """Other collections in which a memory has this id."""
    versions: list[Edition]
    """Newest first."""
    paging: Paging
    searches: int
    """How many searches by similarity returned it. Listings and reads by id do not count."""
    answers: list[Reach]
    """Newest first."""
    answers_paging: Paging


def history_of(
    graph: Graph,
    id: str,
    *,
    store: str | None = None,
    collection: str | None = None,
    page: int = 1,
    answers_page: int = 1,
    size: int = 20,
) -> Memory:
    """If several collections know the id and none is named, the one in which it changed last."""
    homes = graph.timelines.versions(id)
    asked = [place for place in homes if store in (None, place.store) and collection in (None, place.collection)]
    if not asked:
        where = " in that collection" if homes else ""
        raise NotFoundError(f"No recorded memory has the id {shorten(id, 80)!r}{where}.")
    newest = max(graph.memories.numbered([homes[place][-1] for place in asked]), key=lambda version: version.since)
    numbers = homes[newest.place]
    ordinals = {number: ordinal for ordinal, number in enumerate(numbers, 1)}
    shown, paging = paged(range(len(numbers), 0, -1), page, size)
    answers, answers_paging = paged(graph.timelines.answers(numbers), answers_page, size)
    return Memory(
        id=id,
        text=newest.text,
        live=newest.live,
        user=newest.scope.user,
        agent=newest.scope.agent,
        session=newest.scope.session,
        fields=dict(newest.fields),
        home=_home(graph, newest.place, numbers),
        elsewhere=[_home(graph, place, others) for place, others in homes.items() if place != newest.place],
        versions=[_edition(graph, numbers, ordinal) for ordinal in shown],
        paging=paging,
        searches=graph.timelines.count_searches(numbers),
        answers=[
            Reach(turn_shape(graph, graph.operations[id]), ordinals[version], whole) for id, version, whole in answers
        ],
        answers_paging=answers_paging,
    )


def _home(graph: Graph, place: Place, numbers: list[int]) -> Home:
    return Home(place.store, place.collection, graph.memories.collection(place).name, len(numbers))


def _edition(graph: Graph, numbers: list[int], ordinal: int) -> Edition:
    *earlier, version = graph.memories.numbered(numbers[max(0, ordinal - 2) : ordinal])
    change = revision(graph, earlier[0] if earlier else None, version)
    return Edition(ordinal, version.text, version.scope.user, change, _source(graph, version))


def _source(graph: Graph, version: Version) -> Source | None:
    if version.written_by is None:
        return None
    write, guessed = graph.operations[version.written_by], version.confidence < 1
    links = [link for link in graph.links.into(write.id) if link.other.kind in ("extract", "summarize", "generate")]
    if isinstance(write.detail, Change) and write.detail.messages:
        # The add of a memory API has its own words, unless a model was seen to make this very memory of others.
        links = [link for link in links if _proposed(graph.operations[link.other.id], version)]
        if not links:
            return Source(operation_shape(write), guessed, said(write.detail.messages))
    if not links:
        return None
    call = first_call(graph, graph.operations[links[-1].other.id])
    return Source(operation_shape(call), guessed or links[-1].edge.evidence in INFERRED, said(_words(call)))


def _proposed(call: Operation, version: Version) -> bool:
    extraction = extraction_of(call)
    return extraction is not None and any(candidate.text == version.text for candidate in extraction.candidates)


def _words(call: Operation) -> tuple[Message, ...]:
    if extraction := extraction_of(call):
        return given_to(extraction)
    assert isinstance(call.detail, ModelCall)
    asked = [message for message in call.detail.messages if message.role == "user"][-1:]
    return (*asked, *filter(None, [call.detail.reply]))
