"""What a user's memories and summaries would have been, had the calls that made them been patched.

Each such call is sent again with the input that it had. A later call sees the new output of the one that feeds it (a
list of facts, or the summary so far), but the existing memories that it is shown stay as they were recorded.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...model import Candidate, ModelCall, Operation, Place, Scope, Version
from ...patches import Patch
from ...store import Recording
from ..fates import second_call
from ..lineage.versions import fields_of
from ..replay.bodies import Splice, rewrite
from ..replay.endpoint import Reply, Request
from ..replay.grading import read_as
from .calls import Calls, Endpoints, patched
from .layout import replacing
from .limits import OutOfReach
from .rerun import Rerun, recorded_request
from .shelf import Memory, Revision, Shelf
from .vectors import Floats, Vectors, cosine

_SAME_MODEL = 0.98
"""The least cosine between a recorded vector and a new one of the same text."""


class Variant(NamedTuple):
    """A patch, and which memory calls are sent again for it: those that `resend` would change."""

    patch: Patch
    resend: Patch

    @classmethod
    def of(cls, patch: Patch) -> Variant:
        return cls(patch, patch)

    @property
    def control(self) -> Variant:
        """The same calls with no change, so that another draw from the model is not put down to the patch."""
        return Variant(Patch(), self.resend)


class Remembering:
    def __init__(self, recording: Recording, vectors: Vectors, variant: Variant, endpoints: Endpoints, calls: Calls):
        self._recording, self._graph, self._vectors = recording, recording.graph, vectors
        self._variant, self._endpoints, self._calls = variant, endpoints, calls
        self._outputs: dict[str, ModelCall | None] = {}
        self._embedded: dict[str, Floats] = {}
        self._places: dict[str, set[Place]] = {}

    def changes_any(self, operations: Sequence[Operation]) -> bool:
        """Whether one of these calls now gives something else."""
        self._send(operations)
        return any(_proposals(self._outputs[each.id]) != _proposals(_call(each)) for each in operations)

    def summaries(self, rerun: Rerun) -> Iterator[Splice]:
        """The new text of each summary that went straight into the answer's prompt."""
        self._send(rerun.summaries)
        for summary in rerun.summaries:
            if (old := _text(_call(summary))) != (new := _text(self._outputs[summary.id])):
                yield _in_place_of(rerun.case.call, old, new)

    def revision(self, shelf: Shelf, writers: Sequence[Operation]) -> Revision:
        """`writers` are the memory calls that came before the shelf's search, oldest first."""
        self._send(writers)
        revision: dict[str, Memory | None] = {}
        undone: dict[str, Version] = {}
        actions: list[tuple[Operation, Candidate]] = []
        for writer in self._writing_to(shelf, writers):
            old, new = _proposals(_call(writer)), _proposals(self._outputs[writer.id])
            if new != old and (_step(writer) != "facts" or second_call(self._graph, writer) is None):
                undone |= {v.written_by or "": v for v in self._written(writer) if not _is_among(v, new)}
                if not self._places[writer.id]:
                    revision |= dict.fromkeys(_unlinked(shelf, writer, [each for each in old if each not in new]))
                actions += [(writer, candidate) for candidate in new if candidate not in old]
        for memory in {version.memory for version in undone.values() if version.place == shelf.search.place}:
            history = self._graph.memories.history(memory, shelf.search.place)
            left = [v for v in history if v.since <= shelf.operation.started_at and v.written_by not in undone]
            revision[memory] = shelf.memory(left[-1]) if left and left[-1].live else None
        return self._carried_out(shelf, revision, actions) if actions else revision

    def _writing_to(self, shelf: Shelf, writers: Sequence[Operation]) -> list[Operation]:
        """A call that wrote nothing would write where the others did. If none did, any collection may be theirs."""
        for writer in writers:
            if writer.id not in self._places:
                self._places[writer.id] = {version.place for version in self._written(writer)}
        usual = {place for writer in writers for place in self._places[writer.id]} or {shelf.search.place}
        return [writer for writer in writers if shelf.search.place in (self._places[writer.id] or usual)]

    def _carried_out(
        self, shelf: Shelf, revision: dict[str, Memory | None], actions: Sequence[tuple[Operation, Candidate]]
    ) -> Revision:
        self._embed(shelf, [candidate.text for _, candidate in actions if candidate.action != "delete"])
        held = {memory.text: memory for memory in shelf.live() if memory.id not in revision}
        held |= {memory.text: memory for memory in revision.values() if memory}
        for number, (writer, candidate) in enumerate(actions):
            old = held.pop(candidate.target or candidate.text, None) if candidate.action != "add" else None
            if candidate.action == "delete":
                revision |= {old.id: None} if old else {}
            elif candidate.text not in held:
                like = old or self._sibling(shelf, writer)
                floats = self._embedded[candidate.text]
                id = old.id if old else f"new-{number}"
                revision[id] = held[candidate.text] = Memory(id, candidate.text, like.fields, like.since, floats.copy)
        return revision

    def _sibling(self, shelf: Shelf, writer: Operation) -> Memory:
        """A new memory is filed as the call's others were, or else as the user's nearest in time."""
        if written := [version for version in self._written(writer) if version.live]:
            return shelf.memory(written[0])
        search, user = shelf.search, writer.scope.user
        others = self._graph.memories.live(shelf.operation.started_at, user=user, place=search.place)
        nearest = min(others, key=lambda version: abs(version.since - writer.ended_at), default=None)
        pinned = {
            c.field: c.values[0]
            for c in (search.filter.conditions() if search.filter else ())
            if c.op == "in" and c.values
        }
        fields = fields_of(nearest) if nearest else pinned
        return Memory("", "", fields, writer.ended_at, lambda: None)

    def _written(self, writer: Operation) -> Iterator[Version]:
        for link in self._graph.links.out_of(writer.id):
            if link.other.kind in ("write", "update", "delete"):
                yield from self._graph.memories.written_by(link.other.id)

    def _embed(self, shelf: Shelf, texts: Sequence[str]) -> None:
        if not (wanted := [text for text in dict.fromkeys(texts) if text not in self._embedded]):
            return
        embeds = [link.other.id for link in self._graph.links.into(shelf.operation.id) if link.other.kind == "embed"]
        query, recorded = shelf.search.query, self._vectors.sent_by(shelf.operation)
        if not embeds or not query or recorded is None:
            raise OutOfReach("its agent's embedding calls are not in the recording, so no new memory can be embedded")
        like = recorded_request(self._recording, self._graph.operations[embeds[0]]).exchange
        again, *made = (np.array(v, np.float32) for v in self._endpoints.embeddings.embed(like, [query, *wanted]))
        if again.shape != recorded.shape or float(cosine(again, recorded)) < _SAME_MODEL:
            raise InputError(
                f"The endpoint at {self._endpoints.embeddings.host} does not give the vectors that were recorded. "
                "Name the agent's own embedding model's address with --embedding-endpoint."
            )
        self._embedded.update(zip(wanted, made, strict=True))

    def _send(self, operations: Sequence[Operation]) -> None:
        """In waves, since a call that another feeds must wait for it."""
        feeders: dict[str, Operation | None] = {}
        waiting: dict[str, Operation] = {}
        unseen = list(operations)
        while unseen:
            if (operation := unseen.pop()).id not in waiting and operation.id not in self._outputs:
                waiting[operation.id], feeders[operation.id] = operation, self._feeder(operation)
                unseen += filter(None, [feeders[operation.id]])
        while waiting:
            ready = [id for id in waiting if (feeder := feeders[id]) is None or feeder.id in self._outputs]
            requests = {id: self._request(waiting[id], feeders[id]) for id in ready}
            sent = {id: request for id, request in requests.items() if request}
            replies = dict(zip(sent, self._calls.ask(self._endpoints.memory, list(sent.values())), strict=True))
            for id in ready:
                recorded, reply = _call(waiting.pop(id)), replies.get(id)
                # A blank reply to an unchanged call would erase memories, and the patch would seem to bring them back.
                stands = id not in sent or (reply is not None and reply.is_blank and not sent[id].is_changed)
                self._outputs[id] = recorded if stands else reply and _output(recorded, reply)

    def _feeder(self, operation: Operation) -> Operation | None:
        if operation.kind == "summarize" or _step(operation) == "decide":
            links = self._graph.links.into(operation.id)
            earlier = [link.other.id for link in links if link.other.kind == operation.kind and link.other.ok]
            return self._graph.operations[max(earlier)] if earlier else None
        return None

    def _request(self, operation: Operation, feeder: Operation | None) -> Request | None:
        """None if the call would be just as it was, so that its recorded reply stands."""
        if not self._variant.resend.prompts:
            return None
        recorded = recorded_request(self._recording, operation)
        fed = recorded
        if feeder and (old := _handed_on(_call(feeder))) != (new := _handed_on(self._outputs[feeder.id])):
            call = _call(operation)
            fed = recorded._replace(body=rewrite(recorded.body, call, [_in_place_of(call, old, new)]))
        if patched(fed, self._variant.resend) == recorded:
            return None
        return patched(fed, self._variant.patch)


def memory_calls(recording: Recording, user: str | None) -> list[Operation]:
    """The calls that made this user's memories, oldest first."""
    found = recording.graph.operations.newest(kinds=["extract", "summarize"], scope=Scope(user))
    return [operation for operation in found if operation.ok and isinstance(operation.detail, ModelCall)][::-1]


def _in_place_of(call: ModelCall, old: str, new: str) -> Splice:
    for position, message in reversed(list(enumerate(call.messages))):
        if found := replacing(message.text, old, new):
            return Splice(position, *found)
    raise OutOfReach("a summary or a list of facts is reworded on its way to the next prompt")


def _call(operation: Operation) -> ModelCall:
    assert isinstance(operation.detail, ModelCall)
    return operation.detail


def _step(operation: Operation) -> str | None:
    extraction = _call(operation).extraction
    return extraction.step if extraction else None


def _output(recorded: ModelCall, reply: Reply) -> ModelCall:
    return reply.call if reply.call.extraction else read_as(recorded, reply.call)


def _text(call: ModelCall | None) -> str:
    return call.reply.text.strip() if call and call.reply else ""


def _proposals(call: ModelCall | None) -> list[Candidate]:
    """What the call asks of the store."""
    if call is None or call.extraction is None:
        return [Candidate(text)] if (text := _text(call)) else []
    usable = call.extraction.candidates if call.extraction.is_usable else ()
    return [Candidate(each.text, each.action, each.target) for each in usable if each.action != "none"]


def _handed_on(call: ModelCall | None) -> str:
    """As the next prompt holds it. Mem0 prints its facts as a Python list."""
    return repr([each.text for each in _proposals(call)]) if call and call.extraction else _text(call)


def _unlinked(shelf: Shelf, writer: Operation, proposals: Sequence[Candidate]) -> Iterator[str]:
    """The memories that came of these. An agent that adds a label or a date to each leaves no link to the call."""
    later = [memory for memory in shelf.live() if memory.since >= writer.started_at] if proposals else []
    for proposal in proposals:
        if proposal.action != "delete":
            yield from [memory.id for memory in later if proposal.text in memory.text][:1]


def _is_among(version: Version, proposals: Sequence[Candidate]) -> bool:
    """One of the proposals would have made this very change."""
    if version.live:
        return any(each.action != "delete" and each.text == version.text for each in proposals)
    return any(each.action == "delete" and version.text in (each.target, each.text) for each in proposals)
